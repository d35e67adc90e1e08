"""Each die runs one block of consecutive ids; the blocks differ in size by at most one turn."""

from numaloc.policies.dealing import closed_form_schedule
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.trace.remaps import DieChunks, Remap


def contiguous(surveyed: DispatchSurvey) -> Schedule:
    remap = Remap((DieChunks(dealt=surveyed.machine.dispatch_chunk),))
    return closed_form_schedule("contiguous", surveyed.dispatch, surveyed.machine, remap)
