"""Which dispatches may be reordered. A remap is pasted into a kernel, and reaches all of them."""

from collections import Counter
from collections.abc import Sequence

from numaloc.policies.schedules.round_robin import round_robin
from numaloc.policies.survey import Survey
from numaloc.sharing.communication import Communication, find_communication

_MODELLED = (
    "this is a model of a library's kernel, whose real order is unknown and cannot be edited"
)


def find_constraints(survey: Survey, kinds: Sequence[int]) -> dict[int, Communication]:
    """By kind of dispatch, which is the index of its first."""
    found = {}
    for at in dict.fromkeys(kinds):
        surveyed = survey.dispatches[at]
        if surveyed.dispatch.origin == "modelled":
            found[at] = Communication(_MODELLED)
            continue
        found[at] = find_communication(surveyed.dispatch, surveyed.maps, round_robin(surveyed).dies)

    dispatches = survey.trace.dispatches
    variants = Counter(dispatches[at].kernel for at in found)
    reasons: dict[str, str] = {}
    for at, each in found.items():
        kernel = dispatches[at].kernel
        # An order that keeps one grid's sharers on a die may part those of another grid.
        if each.reliance or (each.one_die and variants[kernel] > 1):
            reason = each.reliance or each.doubt
            reasons.setdefault(kernel, f"in dispatch {dispatches[at].id} of this kernel, {reason}")
    return {
        at: Communication(reasons[kernel], is_complete=each.is_complete)
        if (kernel := dispatches[at].kernel) in reasons and not each.reliance
        else each
        for at, each in found.items()
    }
