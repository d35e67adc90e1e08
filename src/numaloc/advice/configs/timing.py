"""One configuration's time: its launch simulated whole or, if that is vast, a part of it scaled."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from numaloc.cost.roofline import moved_bytes
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.results import Simulation
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.machines.occupancy import workgroups_per_cu
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands
from numaloc.sources.triton.candidates import Candidate, Rehearsal
from numaloc.trace.model import Dispatch, Trace

# A step is what tracing one iteration of one workgroup costs. This many take some seconds.
_MAX_STEPS = 1 << 23
_STEPS_PER_WORKGROUP = 32
# What a workgroup's start and end are taken to cost the GPU.
_OVERHEAD_ITERATIONS = 4
_PROBED_WORKGROUPS = 256
_LEAST_ROUNDS = 4
_LONG_LOOP = 16
# Good configurations differ by less than a skip's error. This many take less time than compiling.
_EXACT_RECORDS = 1 << 21
# A close call runs again whole, if it has at most this many.
_CONFIRMED_RECORDS = 1 << 25


class Care(Enum):
    FIRST_LOOK = auto()
    CLOSE_CALL = auto()
    EXACT = auto()


class Part(NamedTuple):
    """What to simulate of a launch of `workgroups` and `flops`, which is `scale` times as long."""

    dispatch: Dispatch
    workgroups: int
    flops: float
    scale: float = 1


@dataclass(frozen=True)
class Timing:
    """`moved_bytes` is by level. `busy_seconds` is by unit, for the mean CU, and `stall_seconds`
    by cause, for the mean wave. `replay_seconds` is the mean CU's time on TLB misses.
    It `is_provisional` if it would be simulated better as a close call."""

    seconds: float
    clock_hz: float
    flops: float
    moved_bytes: dict[str, float]
    busy_seconds: dict[str, float]
    stall_seconds: dict[str, float]
    workgroups: int
    workgroups_per_cu: int
    l2_hit_rate: float | None
    sampled: float
    rough: bool
    is_provisional: bool
    replay_seconds: float = 0


def probe(candidate: Candidate) -> Rehearsal:
    """A first look at workgroups from all over the grid, which tells how long their loops are."""
    return candidate.rehearse(candidate.spread(_PROBED_WORKGROUPS), 1)


def with_accesses(rehearsal: Rehearsal) -> Rehearsal:
    if not rehearsal.dispatch.workgroups:
        raise InputError("the workgroups that were traced touch no memory")
    return rehearsal


def trace_part(candidate: Candidate, machine: Machine, exact: bool) -> Part:
    if not exact and candidate.can_be_sampled and (part := _middle_rounds(candidate, machine)):
        return part
    whole = with_accesses(candidate.rehearse()).dispatch
    return Part(whole, whole.workgroups, whole.flops or 0)


def _middle_rounds(candidate: Candidate, machine: Machine) -> Part | None:
    """What stands for a vast launch: some rounds of workgroups from the middle of its grid."""
    total, seen = candidate.workgroups, probe(candidate)
    iterations_each = seen.iterations.whole / seen.workgroups
    steps_each = iterations_each + _STEPS_PER_WORKGROUP
    if not seen.dispatch.workgroups or total * steps_each <= _MAX_STEPS:
        return None
    # Only the whole launch shows how far its workgroups drift apart, so it is worth its time.
    if total * _STEPS_PER_WORKGROUP <= _MAX_STEPS and _has_long_affine_loops(candidate):
        return None
    resident = machine.cus * workgroups_per_cu(seen.dispatch, machine)
    count = resident * max(_LEAST_ROUNDS, int(_MAX_STEPS / 4 / steps_each / resident))
    count = count if 2 * count < total else total
    limit = max(_MAX_STEPS // count, 1) if count * steps_each > _MAX_STEPS else None
    if count == total and limit is None:
        return None
    first = (total - count) // 2 // resident * resident
    dispatch, _, iterations, _ = candidate.rehearse(np.arange(first, first + count), limit)
    if not dispatch.workgroups:
        return None
    work = total * (iterations_each + _OVERHEAD_ITERATIONS)
    scale = work / (iterations.ran + count * _OVERHEAD_ITERATIONS)
    flops_scale = total * iterations_each / iterations.ran if iterations.ran else scale
    working = round(total * seen.dispatch.workgroups / seen.workgroups)
    return Part(dispatch, working, (dispatch.flops or 0) * flops_scale, scale)


def _has_long_affine_loops(candidate: Candidate) -> bool:
    """Those take no longer to trace than short ones. Their last iteration may be masked."""
    seen = candidate.rehearse(candidate.spread(_PROBED_WORKGROUPS // 16), _LONG_LOOP).iterations
    return seen.whole <= seen.entered and seen.affine > 0.9 * seen.ran


def _skips(part: Part, care: Care) -> bool:
    is_confirmed = care is Care.CLOSE_CALL and part.scale == 1
    most_records = _CONFIRMED_RECORDS if is_confirmed else _EXACT_RECORDS
    return care is not Care.EXACT and part.dispatch.records > most_records


def time_part(part: Part, machine: Machine, care: Care, threads: int | None) -> Timing:
    """Drift is slow to simulate and only costs a configuration time, so losers are spared it."""
    dispatch, workgroups, flops, scale = part
    options = SimulationOptions(ideal=False, fast=_skips(part, care))
    run = simulate_alone(
        dispatch, machine, options, threads, waits_for_drift=care is Care.CLOSE_CALL
    )
    can_improve = run.rough or (run.sampled < 1 and not _skips(part, Care.CLOSE_CALL))
    per_cu, clock_hz = workgroups_per_cu(dispatch, machine), run.clock_hz or machine.clock_hz
    # A unit's work is told at the nominal clock, so that throttling is not taken for more of it.
    busy_scale = scale * clock_hz / machine.clock_hz
    waves = min(dispatch.workgroups, per_cu * machine.cus) * dispatch.resources.waves
    # A part is whole rounds, which the launch need not be.
    stretch = scale * balance(dispatch.workgroups, machine) / balance(workgroups, machine)
    return Timing(
        seconds=launch_seconds(machine) + running_seconds(run, machine) * stretch,
        clock_hz=clock_hz,
        flops=flops,
        moved_bytes={level: each * scale for level, each in moved_bytes(run, machine).items()},
        busy_seconds={
            unit: cycles / machine.clock_hz * busy_scale for unit, cycles in run.busy_cycles.items()
        },
        stall_seconds={
            cause: cycles / waves / machine.clock_hz * stretch
            for cause, cycles in run.stall_cycles.items()
        },
        workgroups=workgroups,
        workgroups_per_cu=per_cu,
        l2_hit_rate=run.levels["l2"].hit_rate,
        sampled=run.sampled / max(scale, 1),
        rough=run.rough,
        is_provisional=care is Care.FIRST_LOOK and can_improve,
        replay_seconds=run.replay_cycles * scale / machine.clock_hz,
    )


def simulate_alone(
    dispatch: Dispatch,
    machine: Machine,
    options: SimulationOptions,
    threads: int | None = 1,
    on_one_die: bool = False,
    waits_for_drift: bool = True,
) -> Simulation:
    """From empty caches, as Triton's own benchmark runs a kernel."""
    trace = with_operands(Trace((dispatch,)), threads)
    plan = make_plan(trace, machine)
    if on_one_die:
        (schedule,) = plan.schedules
        plan = replace(plan, schedules=(replace(schedule, dies=np.zeros_like(schedule.dies)),))
    run = Run(machine, plan, options, waits_for_drift=waits_for_drift)
    return simulate_runs(trace, [run], threads)[0][0]


def launch_seconds(machine: Machine) -> float:
    return machine.launch_cycles / machine.clock_hz


def running_seconds(run: Simulation, machine: Machine) -> float:
    return (run.seconds or 0) - launch_seconds(machine)


def balance(workgroups: int, machine: Machine) -> float:
    """The mean CU's workgroups over the busiest one's."""
    return workgroups / machine.cus / math.ceil(workgroups / machine.cus)
