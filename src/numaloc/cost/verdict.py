"""A dispatch's verdict in plain sentences: what crosses, what that costs, what would mend it."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from numaloc.cost.capacity import describe_spill
from numaloc.cost.results import DispatchAnalysis
from numaloc.machines import Machine
from numaloc.sharing.handoffs import Handoff
from numaloc.sharing.stores import describe_fault
from numaloc.support.units import format_bytes, format_seconds, in_words, plural
from numaloc.trace.model import Trace

if TYPE_CHECKING:
    from numaloc.cost.simulation.results import Simulation

_NEGLIGIBLE_SLOWDOWN = 1.02
_MAJOR_SHARE = 0.8
_MAX_NAMED = 3
_NOTABLE_REFETCH = 1.5


def verdict(dispatch: DispatchAnalysis, machine: Machine) -> tuple[str, ...]:
    """The sentences that `dispatch` has already follow the one on its cost."""
    if not dispatch.operands:
        return ("It touches no global memory.",)
    handoffs = sorted(dispatch.handoffs, key=lambda each: -each.size_bytes)[:2]
    faulty = (each for each in dispatch.operands if each.stores.fault)
    return (
        *(f"{describe_fault(each.name, each.stores)}." for each in faulty),
        describe_cost(dispatch.simulation) if dispatch.simulation else _unsimulated(dispatch),
        *describe_spill(dispatch.capacity),
        *dispatch.verdict,
        *_drivers(dispatch),
        *_refetching(dispatch, machine),
        *map(_handoff, handoffs),
    )


def store_warnings(dispatches: Iterable[DispatchAnalysis]) -> tuple[str, ...]:
    """One for each kernel and tensor whose stores look wrong. The verdict says more."""
    found: dict[tuple[str, str], str] = {}
    for dispatch in dispatches:
        for each in dispatch.operands:
            if each.stores.fault and (dispatch.kernel, each.name) not in found:
                what = "a race" if each.stores.fault == "race" else "a broken tiling"
                found[dispatch.kernel, each.name] = (
                    f"dispatch {dispatch.id} ({dispatch.kernel}) looks to have {what} in its "
                    f"stores to {each.name}"
                )
    return tuple(found.values())


def inference_notes(trace: Trace) -> tuple[str, ...]:
    """What had to be guessed or left out of a trace with its operands, and how to state it."""
    notes, dispatches = [], trace.dispatches
    if any(each.inferred for dispatch in dispatches for each in dispatch.operands):
        notes.append("Operands named by source line are inferred; --operands FILE names them.")
    if any(each.program.columns["sites"]["width_inferred"].any() for each in dispatches):
        notes.append("Access widths are inferred from the addresses; --width states them.")
    dropped: Counter[str] = Counter()
    for dispatch in dispatches:
        dropped.update(dispatch.dropped_lanes)
    if reasons := [f"{lanes:,} {reason}" for reason, lanes in dropped.items() if lanes]:
        notes.append(f"Lanes left out as not global memory: {', '.join(reasons)}.")
    return tuple(notes)


def describe_cost(simulation: "Simulation") -> str:
    crossing = f"{format_bytes(simulation.remote_bytes)} cross between partitions"
    if not simulation.remote_bytes:
        crossing = "Nothing crosses between partitions"
    if simulation.seconds is None:
        return f"{crossing} (counted, not timed)."
    time = format_seconds(simulation.seconds)
    if simulation.slowdown is None:
        return f"{crossing}. Simulated time: {time}."
    ideal_time = format_seconds(simulation.seconds / simulation.slowdown)
    is_free = simulation.remote_bytes > 0 and simulation.slowdown < _NEGLIGIBLE_SLOWDOWN
    free = ", so the crossing costs next to nothing" * is_free
    return (
        f"{crossing}. Simulated slowdown {simulation.slowdown:.2f}x: {time}, against "
        f"{ideal_time} with an ideal link{free}."
    )


def _unsimulated(dispatch: DispatchAnalysis) -> str:
    return (
        f"{1 - dispatch.locality:.0%} of the requested bytes live in another partition "
        "(before caches; not simulated)."
    )


def _drivers(dispatch: DispatchAnalysis) -> list[str]:
    """The operands behind most remote bytes. Those with the same remedy share a sentence."""
    if dispatch.simulation:
        remote = {each.name: each.remote_bytes for each in dispatch.simulation.operands}
    else:
        remote = {each.name: each.locality.remote_requested_bytes for each in dispatch.operands}
    total = sum(remote.values())
    by_remedy: dict[str, list[str]] = {}
    covered = 0
    for operand in sorted(dispatch.operands, key=lambda each: -remote[each.name])[:_MAX_NAMED]:
        if covered >= _MAJOR_SHARE * total:
            break
        covered += remote[operand.name]
        by_remedy.setdefault(operand.remedy.explanation, []).append(operand.name)
    return [
        f"{in_words(names)} {'drive' if names[1:] else 'drives'} "
        f"{sum(remote[name] for name in names) / total:.0%} of the remote bytes. Remedy: {remedy}."
        for remedy, names in by_remedy.items()
    ]


def _refetching(dispatch: DispatchAnalysis, machine: Machine) -> list[str]:
    """Where each die has its own L2, the schedule decides how often bytes are fetched."""
    simulation = dispatch.simulation
    if not simulation or machine.l2.side != "requester":
        return []
    if simulation.workgroups < dispatch.workgroups:  # the footprint of those that ran is unknown
        return []
    fetched = {each.name: each.levels["l2"].fetched_bytes for each in simulation.operands}
    shared = [each for each in dispatch.operands if each.subgroup_size > 1]
    shared_bytes = sum(each.reads.unique_bytes for each in shared)
    fetched_bytes = sum(fetched[each.name] for each in shared)
    is_major = 2 * fetched_bytes > sum(fetched.values())
    if not (is_major and fetched_bytes > _NOTABLE_REFETCH * shared_bytes > 0):
        return []
    return [
        f"The dies' L2s fetch shared bytes {fetched_bytes / shared_bytes:.1f} times over. "
        "`numaloc advise` looks for a workgroup order that fetches less."
    ]


def _handoff(handoff: Handoff) -> str:
    sentence = (
        f"It reads {format_bytes(handoff.size_bytes)} of {handoff.operand} that dispatch "
        f"{handoff.producer_id} wrote"
    )
    if handoff.fan_in is None:
        return f"{sentence}."
    least, most = handoff.fan_in
    producers = f"{least} to " * (least != most) + plural(most, "producer")
    return (
        f"{sentence}: each consumer from {producers}, and {handoff.same_partition:.0%} from its "
        "own partition."
    )
