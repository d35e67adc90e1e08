"""A GEMM's row-major tiles, walked in bands of `window` rows, in runs of `chunk` for each die.

From HipKittens it takes both steps, with ids past the last whole round of chunks left in place; 0
turns either off. Its kernel knows its `columns`; here they are by default read from the trace.
"""

from numaloc.policies.dealing import closed_form_schedule
from numaloc.policies.parameters import Count, Natural
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.trace.remaps import Bands, DieChunks, Remap, Step


def windowed(
    surveyed: DispatchSurvey, *, window: Natural = 8, chunk: Natural = 64, columns: Count = None
) -> Schedule:
    steps: list[Step] = []
    if chunk:
        steps.append(DieChunks(chunk, surveyed.machine.dispatch_chunk, keep_tail=True))
    if window:
        steps.append(Bands(columns or surveyed.columns, window))
    return closed_form_schedule(
        "windowed", surveyed.dispatch, surveyed.machine, Remap(tuple(steps))
    )
