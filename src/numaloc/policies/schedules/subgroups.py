"""Subgroup co-scheduling, the study's remedy for partial sharing: sharers run on one die.

The study names the remedy and no algorithm. Here the heaviest sharing is joined first, and the
dies get equal counts even if that parts a subgroup. With `size`, workgroups that merely share a
page of that size count as sharers, which is what pinning needs.
"""

from numaloc.policies.grouping import MAX_IMBALANCE, cut, find_clusters
from numaloc.policies.parameters import PageSize
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey


def subgroups(surveyed: DispatchSurvey, *, size: PageSize = None) -> Schedule:
    graph = surveyed.page_graph(size) if size else surveyed.line_graph
    clusters = find_clusters(surveyed, graph, surveyed.machine.dies, MAX_IMBALANCE)
    return cut("subgroups", surveyed, clusters.workgroups)
