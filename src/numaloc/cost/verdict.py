"""A dispatch's verdict in plain sentences: what crosses, what that costs, what would mend it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from numaloc.cost.capacity import describe_spill
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.simulation.results import Simulation
from numaloc.machines import Machine
from numaloc.sharing.handoffs import Handoff
from numaloc.sharing.stores import describe_fault
from numaloc.support.units import format_bytes, format_seconds, in_words, plural
from numaloc.trace.model import Trace

_NEGLIGIBLE_SLOWDOWN = 1.02
# Below this the tensors' pages alone can move the time as much.
_SLOWDOWN_AT_STAKE = 1.05
_MAJOR_SHARE = 0.8
_NOTABLE_SHARE = 0.1
_MAX_NAMED = 3
_NOTABLE_REFETCH = 1.5


def verdict(dispatch: DispatchAnalysis, machine: Machine) -> tuple[str, ...]:
    """Faults come first, then the cost, what can be done today, and what needs new hardware.

    The sentences that `dispatch` has already follow the one on its cost.
    """
    if not dispatch.operands:
        return ("It touches no global memory.",)
    handoffs = sorted(dispatch.handoffs, key=lambda each: -each.size_bytes)[:2]
    faulty = (each for each in dispatch.operands if each.stores.fault)
    run = dispatch.simulation
    return (
        *(f"{describe_fault(each.name, each.stores)}." for each in faulty),
        describe_cost(run, machine) if run else _unsimulated(dispatch),
        *_refetching(dispatch, machine),
        *describe_spill(dispatch.capacity),
        *dispatch.verdict,
        *_occupancy(dispatch, machine),
        *map(_handoff, handoffs),
        *(_drivers(dispatch) if is_placement_at_stake(dispatch) else ()),
    )


def is_placement_at_stake(dispatch: DispatchAnalysis) -> bool:
    """Whether pinning and copying pages could gain time, as far as is known."""
    slowdown = dispatch.simulation and dispatch.simulation.slowdown
    return not slowdown or slowdown >= _SLOWDOWN_AT_STAKE


def has_private_l2s(machine: Machine) -> bool:
    return machine.l2.side != "home" and machine.dies > 1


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


def describe_cost(simulation: Simulation, machine: Machine) -> str:
    crossing = f"{format_bytes(simulation.remote_bytes)} cross between partitions"
    if not simulation.remote_bytes:
        crossing = "Nothing crosses between partitions"
    if simulation.seconds is None:
        return f"{crossing} (counted, not timed)."
    time, slowdown = format_seconds(simulation.seconds), simulation.slowdown
    if slowdown is None:
        return f"{crossing}. Simulated time: {time}."
    if (cost := simulation.chiplet_cost) and has_private_l2s(machine):
        return (
            f"Simulated chiplet cost {cost:.2f}x: {time}, against "
            f"{format_seconds(simulation.seconds / cost)} with one L2 for all dies and an ideal "
            f"link. {crossing}, and the link alone gives a slowdown of {slowdown:.2f}x."
        )
    is_free = simulation.remote_bytes > 0 and slowdown < _NEGLIGIBLE_SLOWDOWN
    free = ", so the crossing costs next to nothing" * is_free
    return (
        f"{crossing}. Simulated slowdown {slowdown:.2f}x: {time}, against "
        f"{format_seconds(simulation.seconds / slowdown)} with an ideal link{free}."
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
        remedy = operand.remedy.explanation
        if operand.remedy.action == "co-schedule":
            remedy += " (`numaloc advise` checks that the workgroups may be reordered)"
        by_remedy.setdefault(remedy, []).append(operand.name)
    return [
        f"{in_words(names)} {'drive' if names[1:] else 'drives'} "
        f"{sum(remote[name] for name in names) / total:.0%} of the remote bytes. "
        f"Remedy, which needs new hardware support: {remedy}."
        for remedy, names in by_remedy.items()
    ]


def _refetching(dispatch: DispatchAnalysis, machine: Machine) -> Iterator[str]:
    """Where each die has its own L2, the schedule decides how often bytes are fetched."""
    run = dispatch.simulation
    if not run or machine.l2.side != "requester":
        return
    if run.workgroups < dispatch.workgroups:  # the footprint of those that ran is unknown
        return
    fetched = {each.name: each.levels["l2"].fetched_bytes for each in run.operands}
    shared = [
        each
        for each in sorted(dispatch.operands, key=lambda each: -fetched[each.name])[:_MAX_NAMED]
        if each.dies_per_byte >= _NOTABLE_REFETCH
        and fetched[each.name] >= _NOTABLE_SHARE * sum(fetched.values())
        and fetched[each.name] > _NOTABLE_REFETCH * each.reads.unique_bytes > 0
    ]
    if shared:
        times = sum(fetched[o.name] for o in shared) / sum(o.reads.unique_bytes for o in shared)
        names = in_words([f"{each.name} (by {each.dies_per_byte:.2g})" for each in shared])
        yield (
            f"Several dies fetch each byte of {names}, and their L2s fetch those bytes "
            f"{times:.1f} times over. `numaloc advise` looks for a workgroup order that fetches "
            "less."
        )


def _occupancy(dispatch: DispatchAnalysis, machine: Machine) -> Iterator[str]:
    occupancy, run = dispatch.occupancy, dispatch.simulation
    # More workgroups cannot help a dispatch that is mostly its launch.
    is_long = run and run.cycles and run.cycles > 3 * machine.launch_cycles
    if 2 * occupancy.busy_cus <= machine.cus and is_long:
        yield (
            f"Only {occupancy.busy_cus} of the {machine.cus} compute units get a workgroup. Launch "
            "more workgroups, with smaller tiles or a split loop; `numaloc advise` simulates the "
            "split."
        )
    if occupancy.spill_bytes_per_lane:
        yield (
            f"Each lane spills {occupancy.spill_bytes_per_lane:,} B of registers to memory. "
            "Smaller tiles or more waves would avoid that."
        )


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
