"""The seam to the C++ simulator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress, sim
from numaloc._core.trace import Program
from numaloc.cost.simulation.counters import to_simulation
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.results import Simulation
from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.machines.occupancy import workgroups_per_cu
from numaloc.policies.plan import Plan, Schedule
from numaloc.support.progress import run_all
from numaloc.trace.model import Dispatch, Trace

_DEFAULTS = SimulationOptions()


@dataclass(frozen=True)
class _ScheduledDispatch:
    """Mirrors csrc/sim/simulator.hpp."""

    program: Program
    operand_starts: NDArray[np.uint64]
    operand_ends: NDArray[np.uint64]
    dies: NDArray[np.uint32]
    order: NDArray[np.uint32]
    workgroups_per_cu: int
    lanes_per_wave: int
    flops_per_record: float
    cycles_per_record: float


@dataclass(frozen=True)
class Run:
    """One way to simulate a trace. `observer` watches its default run.

    With `ideal_links` the default run itself has ideal links, and no second run follows.
    """

    machine: Machine
    plan: Plan
    options: SimulationOptions = _DEFAULTS
    observer: sim.Observer | None = None
    ideal_links: bool = False

    @property
    def has_ideal_run(self) -> bool:
        return self.options.ideal and not self.options.counts_only and not self.ideal_links


def simulate_trace(
    trace: Trace,
    machine: Machine,
    plan: Plan,
    options: SimulationOptions = _DEFAULTS,
    threads: int | None = None,
) -> tuple[Simulation, ...]:
    """One result for each dispatch, whose operands must be disjoint and ascending."""
    return simulate_runs(trace, [Run(machine, plan, options)], threads)[0]


def simulate_runs(
    trace: Trace, runs: Sequence[Run], threads: int | None = None
) -> list[tuple[Simulation, ...]]:
    """`simulate_trace` for each run. All the default and ideal runs share the threads."""
    scheduled = [_schedule_all(trace, run) for run in runs]
    jobs = [(index, False) for index in range(len(runs))]
    jobs += [(index, True) for index, run in enumerate(runs) if run.has_ideal_run]

    def simulate(job: tuple[int, bool], progress: Progress) -> list[sim.Counters]:
        index, is_ideal_run = job
        run = runs[index]
        return sim.simulate(
            run.machine,
            run.plan.placement.native(),
            scheduled[index],
            progress,
            timed=not run.options.counts_only,
            ideal_links=is_ideal_run or run.ideal_links,
            page_tables_with_data=run.plan.placement.page_tables_with_data,
            observer=None if is_ideal_run else run.observer,
        )

    workgroups = sum(len(each.order) for index, _ in jobs for each in scheduled[index])
    outcomes = run_all(simulate, jobs, label="simulating", total=workgroups, threads=threads)
    counters = dict(zip(jobs, outcomes, strict=True))
    return [
        tuple(
            to_simulation(
                counters[index, False][at],
                dispatch,
                run.machine,
                workgroups=len(scheduled[index][at].order),
                timed=not run.options.counts_only,
                ideal_cycles=counters[index, True][at].cycles if run.has_ideal_run else None,
            )
            for at, dispatch in enumerate(trace.dispatches)
        )
        for index, run in enumerate(runs)
    ]


def _schedule_all(trace: Trace, run: Run) -> tuple[_ScheduledDispatch, ...]:
    if len(run.plan.schedules) != len(trace.dispatches):
        raise InputError("the plan was made for a trace with another number of dispatches")
    return tuple(
        _schedule(dispatch, schedule, run.machine, run.options)
        for dispatch, schedule in zip(trace.dispatches, run.plan.schedules, strict=True)
    )


def _schedule(
    dispatch: Dispatch, schedule: Schedule, machine: Machine, options: SimulationOptions
) -> _ScheduledDispatch:
    return _ScheduledDispatch(
        program=dispatch.program,
        operand_starts=np.array([operand.base for operand in dispatch.operands], np.uint64),
        operand_ends=np.array([operand.end for operand in dispatch.operands], np.uint64),
        dies=np.ascontiguousarray(schedule.dies, np.uint32),
        order=np.ascontiguousarray(schedule.order[: options.first], np.uint32),
        workgroups_per_cu=workgroups_per_cu(dispatch, machine),
        lanes_per_wave=dispatch.resources.lanes_per_wave,
        flops_per_record=options.assumed_flops(dispatch) / max(dispatch.records, 1),
        cycles_per_record=(options.cycles_per_access or 0) if dispatch.timing_assumed else 0,
    )
