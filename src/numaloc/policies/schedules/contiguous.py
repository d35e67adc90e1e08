"""Each die runs one block of consecutive ids; the blocks differ in size by at most one turn."""

from numaloc.policies.dealing import closed_form_schedule
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import Launch
from numaloc.trace.remaps import DieChunks, Remap


def contiguous(launch: Launch) -> Schedule:
    remap = Remap((DieChunks(dealt=launch.machine.dispatch_chunk),))
    return closed_form_schedule("contiguous", launch.dispatch, launch.machine, remap)
