"""The dispatch as if its grid had its axes in another `order`, fastest first.

Axes left out of `order` follow in their usual order. The new ids are dealt as the hardware deals
them or, with `contiguous`, in one block per die.
"""

from numaloc.errors import InputError
from numaloc.policies.dealing import closed_form_schedule
from numaloc.policies.parameters import Flag, Text
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.trace.remaps import DieChunks, Remap, permute_axes

_AXES = "xyz"


def axes(surveyed: DispatchSurvey, *, order: Text = "zyx", contiguous: Flag = False) -> Schedule:
    letters = order.lower()
    if not letters or len(set(letters) & set(_AXES)) < len(letters):
        raise InputError(
            f"the axes schedule cannot use the order {order!r}; "
            "name each of x, y and z at most once, fastest first, as in axes:order=yxz"
        )
    permutation = tuple(map(_AXES.index, dict.fromkeys(letters + _AXES)))
    blocks = (DieChunks(dealt=surveyed.machine.dispatch_chunk),) if contiguous else ()
    remap = Remap(blocks + permute_axes(surveyed.dispatch.grid, permutation))
    return closed_form_schedule("axes", surveyed.dispatch, surveyed.machine, remap)
