"""Swizzled head-first: each die runs whole attention heads, one after another, block by block.

From Choudhary et al. (arXiv 2511.02132) it takes that mapping. Their kernel knows its heads; here a
head is `blocks` ids that lie `stride` apart, and by default the workgroups that share the most.
"""

from numaloc.policies.dealing import closed_form_schedule
from numaloc.policies.parameters import Count
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.trace.remaps import Bands, DieChunks, Remap


def head_first(surveyed: DispatchSurvey, *, blocks: Count = None, stride: Count = None) -> Schedule:
    if stride is None:
        stride, seen_blocks = max(
            surveyed.lattices, key=surveyed.lattices.__getitem__, default=(1, 1)
        )
        blocks = blocks or seen_blocks
    gather = (Bands(stride, blocks),) if stride > 1 else ()
    remap = Remap((DieChunks(dealt=surveyed.machine.dispatch_chunk), *gather))
    return closed_form_schedule("head-first", surveyed.dispatch, surveyed.machine, remap)
