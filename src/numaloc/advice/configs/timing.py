"""One configuration's time: its launch simulated whole or, if that is vast, a part of it scaled."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from numaloc.cost.roofline import moved_bytes
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.results import Simulation
from numaloc.cost.simulation.run import simulate_trace
from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.machines.occupancy import workgroups_per_cu
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands
from numaloc.sources.triton.candidates import Candidate, Rehearsal
from numaloc.trace.model import Dispatch, Trace

# A step is one iteration of one workgroup. Tracing this many takes about a second.
_MAX_STEPS = 1 << 19
# What a workgroup's start and end cost, in steps.
_STEPS_PER_WORKGROUP = 4
_PROBED_WORKGROUPS = 256
_LEAST_ROUNDS = 4
_LEAST_ITERATIONS = 64


class Part(NamedTuple):
    """What to simulate of a launch of `workgroups`, which does `scale` times its work."""

    dispatch: Dispatch
    workgroups: int
    scale: float = 1


@dataclass(frozen=True)
class Timing:
    """`moved_bytes` is by level. `busy_seconds` is by unit, for the mean CU, and `stall_seconds`
    by cause, for the mean wave."""

    seconds: float
    flops: float
    moved_bytes: dict[str, float]
    busy_seconds: dict[str, float]
    stall_seconds: dict[str, float]
    workgroups: int
    workgroups_per_cu: int
    l2_hit_rate: float | None
    sampled: float


def probe(candidate: Candidate) -> Rehearsal:
    """A first look at workgroups from all over the grid, which tells how long their loops are."""
    return candidate.rehearse(candidate.spread(_PROBED_WORKGROUPS), 1)


def with_accesses(rehearsal: Rehearsal) -> Rehearsal:
    if not rehearsal.dispatch.workgroups:
        raise InputError("the workgroups that were traced touch no memory")
    return rehearsal


def trace_part(candidate: Candidate, machine: Machine, exact: bool) -> Part:
    """A vast launch is stood for by some rounds of workgroups from the middle of its grid."""
    total = candidate.workgroups
    if not exact and candidate.can_be_sampled:
        seen = probe(candidate)
        steps_each = seen.iterations.whole / seen.workgroups + _STEPS_PER_WORKGROUP
        if seen.dispatch.workgroups and total * steps_each > 2 * _MAX_STEPS:
            resident = machine.cus * workgroups_per_cu(seen.dispatch, machine)
            rounds = max(_LEAST_ROUNDS, int(_MAX_STEPS / steps_each / resident))
            count = rounds * resident if 2 * rounds * resident < total else total
            first = (total - count) // 2 // resident * resident
            is_long = count * steps_each > 4 * _MAX_STEPS
            limit = max(_LEAST_ITERATIONS, 2 * _MAX_STEPS // count) if is_long else None
            part = candidate.rehearse(np.arange(first, first + count), limit)
            steps = part.iterations.ran + count * _STEPS_PER_WORKGROUP
            if part.dispatch.workgroups:
                is_whole = count == total and limit is None
                return Part(part.dispatch, total, 1 if is_whole else total * steps_each / steps)
    return Part(with_accesses(candidate.rehearse()).dispatch, total)


def time_part(part: Part, machine: Machine, exact: bool, threads: int | None) -> Timing:
    dispatch, scale = part.dispatch, part.scale
    run = simulate_alone(dispatch, machine, SimulationOptions(ideal=False, fast=not exact), threads)
    per_cu = workgroups_per_cu(dispatch, machine)
    waves = min(dispatch.workgroups, per_cu * machine.cus) * dispatch.resources.waves
    workgroups = dispatch.workgroups if scale == 1 else part.workgroups
    # A part is whole rounds, which the launch need not be.
    stretch = scale * balance(dispatch.workgroups, machine) / balance(workgroups, machine)
    return Timing(
        seconds=launch_seconds(machine) + running_seconds(run, machine) * stretch,
        flops=(dispatch.flops or 0) * scale,
        moved_bytes={level: each * scale for level, each in moved_bytes(run, machine).items()},
        busy_seconds={
            unit: cycles / machine.clock_hz * scale for unit, cycles in run.busy_cycles.items()
        },
        stall_seconds={
            cause: cycles / waves / machine.clock_hz * stretch
            for cause, cycles in run.stall_cycles.items()
        },
        workgroups=workgroups,
        workgroups_per_cu=per_cu,
        l2_hit_rate=run.levels["l2"].hit_rate,
        sampled=run.sampled / max(scale, 1),
    )


def simulate_alone(
    dispatch: Dispatch,
    machine: Machine,
    options: SimulationOptions,
    threads: int | None = 1,
    on_one_die: bool = False,
) -> Simulation:
    """From empty caches, as Triton's own benchmark runs a kernel."""
    trace = with_operands(Trace((dispatch,)), threads)
    plan = make_plan(trace, machine)
    if on_one_die:
        (schedule,) = plan.schedules
        plan = replace(plan, schedules=(replace(schedule, dies=np.zeros_like(schedule.dies)),))
    return simulate_trace(trace, machine, plan, options, threads)[0]


def launch_seconds(machine: Machine) -> float:
    return machine.launch_cycles / machine.clock_hz


def running_seconds(run: Simulation, machine: Machine) -> float:
    return (run.seconds or 0) - launch_seconds(machine)


def balance(workgroups: int, machine: Machine) -> float:
    """The mean CU's workgroups over the busiest one's."""
    return workgroups / machine.cus / math.ceil(workgroups / machine.cus)
