"""What the hardware does: ids are dealt to the dies in turn, `chunk` at a time, from `offset`."""

import numpy as np

from numaloc.policies.dealing import deal
from numaloc.policies.parameters import Count, Natural
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey


def round_robin(
    surveyed: DispatchSurvey, *, chunk: Count = None, offset: Natural = None
) -> Schedule:
    machine, ids = surveyed.machine, surveyed.dispatch.workgroup_ids
    offset = machine.dispatch_offset if offset is None else offset
    dies = deal(ids, machine.dies, chunk or machine.dispatch_chunk, offset)
    return Schedule("round-robin", dies, np.arange(len(ids), dtype=np.uint32))
