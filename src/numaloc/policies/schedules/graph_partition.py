"""Cuts the graph of who shares which cache lines into one part for each die, with Mt-KaHyPar.

From PAVER it takes the k-way partition of a sharing graph, blind to pages. PAVER builds an ordinary
graph when the kernel is compiled, cuts it for each compute unit's L1, and steals work at run time;
this cuts the trace's hypergraph for the dies, and steals none.
"""

import numpy as np

from numaloc.policies.grouping import partition_graph
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey


def graph_partition(surveyed: DispatchSurvey) -> Schedule:
    dies = partition_graph(surveyed, surveyed.line_graph, surveyed.machine.dies)
    return Schedule.from_queues("graph-partition", np.arange(len(dies)), dies)
