"""Finds what binds a dispatch, by simulating again with one limit removed at a time."""

from collections.abc import Sequence
from dataclasses import replace

from numaloc.cost.diagnosis import NEGLIGIBLE_SPEEDUP, Diagnosis, Limit
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.cost.what_if import WhatIf, applies, what_ifs
from numaloc.machines import Machine
from numaloc.policies.plan import Plan
from numaloc.trace.model import Trace

# Avoidable misses are named ahead of the latency or bandwidth that they expose, if their speed-up
# is at least this large, and is this power of the other's.
_CAUSE_SPEEDUP = 1.1
_CAUSE_EXPONENT = 1 / 6
# A cache is named as too small only if this many times its size would halve its capacity misses.
# Most kernels outgrow an L1 by design, so it has to be nearer.
_WITHIN_REACH = 8
_L1_WITHIN_REACH = 2


def diagnose(
    dispatches: Sequence[DispatchAnalysis],
    trace: Trace,
    machine: Machine,
    plan: Plan,
    options: SimulationOptions,
    threads: int | None,
) -> list[Diagnosis]:
    """`dispatches` are the trace's, with their timed simulations, rooflines and misses."""
    changes = [
        change
        for change in what_ifs(machine, [each.misses or {} for each in dispatches])
        if any(applies(change, each.misses or {}) for each in dispatches)
    ]
    runs = [
        Run(
            machine.with_fields(change.fields),
            plan,
            replace(options, ideal=False, cycles_per_access=None)
            if change.kind == "compute"
            else replace(options, ideal=False),
        )
        for change in changes
    ]
    outcomes = simulate_runs(trace, runs, threads)
    return [
        _judge(
            dispatch,
            [(change, run[index].cycles) for change, run in zip(changes, outcomes, strict=True)],
        )
        for index, dispatch in enumerate(dispatches)
    ]


def _judge(dispatch: DispatchAnalysis, cycles: Sequence[tuple[WhatIf, int | None]]) -> Diagnosis:
    simulation, misses = dispatch.simulation, dispatch.misses or {}
    assert simulation is not None
    limits = [
        Limit(
            change.kind, change.level, (simulation.cycles or 1) / (changed_cycles or 1), change.text
        )
        for change, changed_cycles in cycles
        if applies(change, misses)
    ]
    if simulation.seconds and (spill_seconds := dispatch.capacity.spill_seconds):
        share_run = simulation.workgroups / dispatch.workgroups  # below 1 with `first`
        speedup = 1 + share_run * spill_seconds / simulation.seconds
        limits.append(Limit("capacity", "memory", speedup, "nothing spills (estimated)"))
    limits.sort(key=lambda each: -each.speedup)
    chosen = _binding(dispatch, limits)
    level = chosen.level
    if chosen.kind == "bandwidth" and level is None:
        level = _tightest_level(dispatch, limits)
    return Diagnosis(chosen.kind, level, chosen.speedup, tuple(limits))


def _binding(dispatch: DispatchAnalysis, limits: Sequence[Limit]) -> Limit:
    candidates = [each for each in limits if _is_within_reach(each, dispatch)]
    best = candidates[0]
    if best.kind in ("latency", "bandwidth") and best.level != "launch":
        least = max(_CAUSE_SPEEDUP, best.speedup**_CAUSE_EXPONENT)
        for each in candidates:
            if each.kind in ("capacity", "conflict") and each.speedup >= least:
                return each
    return best


def _is_within_reach(limit: Limit, dispatch: DispatchAnalysis) -> bool:
    """Nearly any kernel would gain from a cache a thousand times larger; that explains nothing."""
    level = (dispatch.misses or {}).get(limit.level or "")
    if limit.kind != "capacity" or level is None:
        return True
    curve = level.curve
    now, floor = curve.at(level.size_bytes), curve.miss_ratios[-1]
    reach = _L1_WITHIN_REACH if limit.level == "l1" else _WITHIN_REACH
    return curve.at(reach * level.size_bytes) <= (now + floor) / 2


def _tightest_level(dispatch: DispatchAnalysis, limits: Sequence[Limit]) -> str | None:
    """The level that gains most alone or, where each hides behind another, the busiest."""
    alone = next(each for each in limits if each.kind == "bandwidth" and each.level)
    if alone.speedup >= NEGLIGIBLE_SPEEDUP or not dispatch.roofline:
        return alone.level
    roofs = dispatch.roofline.levels
    return max(roofs, key=lambda level: roofs[level].utilization or 0)
