"""The seam to the C++ simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress, sim
from numaloc._core.trace import Program
from numaloc.cost.simulation.counters import to_simulation
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.periods import stand_ins
from numaloc.cost.simulation.results import Simulation
from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.machines.occupancy import lds_in_l1_bytes, workgroups_per_cu
from numaloc.policies.plan import Plan, Schedule
from numaloc.support.progress import run_all
from numaloc.trace.model import Dispatch, Trace
from numaloc.trace.repeats import originals

_DEFAULTS = SimulationOptions()


@dataclass(frozen=True)
class _ScheduledDispatch:
    """Mirrors csrc/sim/simulator.hpp."""

    program: Program
    operand_starts: NDArray[np.uint64]
    operand_ends: NDArray[np.uint64]
    dies: NDArray[np.uint32]
    order: NDArray[np.uint32]
    is_pooled: bool
    workgroups_per_cu: int
    lanes_per_wave: int
    l1_lds_bytes: int
    flops_per_record: float
    cycles_per_record: float

    def runs_like(self, other: "_ScheduledDispatch") -> bool:
        return np.array_equal(self.dies, other.dies) and np.array_equal(self.order, other.order)


class _Chip(NamedTuple):
    ideal_links: bool
    unified: bool


@dataclass(frozen=True)
class Run:
    """One way to simulate a trace. `observer` watches its default run.

    With `ideal_links` the default run itself has ideal links, and with `unified` it also has one L2
    for all dies. No other run then follows. Without `waits_for_drift`, a fast run skips before
    sharers have come apart, so a `rough` time may be far too low.
    """

    machine: Machine
    plan: Plan
    options: SimulationOptions = _DEFAULTS
    observer: sim.Observer | None = None
    ideal_links: bool = False
    unified: bool = False
    waits_for_drift: bool = True

    @property
    def chips(self) -> dict[str, _Chip]:
        """What its default, ideal and unified figures come from. Some may be one run."""
        machine = self.machine
        # An L2 at the data's home is one already, and so is that of a lone die.
        has_copies = machine.l2.side != "home" and machine.dies > 1
        own = _Chip(self.ideal_links or self.unified, self.unified and has_copies)
        if own.ideal_links or not self.options.ideal or self.options.counts_only:
            return {"default": own}
        ideal = _Chip(machine.partitions > 1, False)
        return {"default": own, "ideal": ideal, "unified": ideal._replace(unified=has_copies)}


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
    """`simulate_trace` for each run. All their jobs share the threads.

    Where a dispatch need not run because an earlier one stands for it, the result is that object.
    """
    firsts = originals(trace.dispatches)
    scheduled = [_schedule_all(trace, firsts, run) for run in runs]
    jobs = list(dict.fromkeys((at, c) for at, run in enumerate(runs) for c in run.chips.values()))

    def simulate(job: tuple[int, _Chip], progress: Progress) -> list[sim.Counters]:
        index, chip = job
        run = runs[index]
        return sim.simulate(
            run.machine,
            run.plan.placement.native(),
            scheduled[index],
            progress,
            timed=run.options.is_timed,
            ideal_links=chip.ideal_links,
            page_tables_with_data=run.plan.placement.page_tables_with_data,
            unified=chip.unified,
            fast=run.options.fast,
            waits_for_drift=run.waits_for_drift,
            seed=run.options.seed % (1 << 32),
            observer=run.observer if chip == run.chips["default"] else None,
        )

    total = sum(len(d.order) for at, _ in jobs for d in scheduled[at] if not isinstance(d, int))
    outcomes = run_all(simulate, jobs, label="simulating", total=total, threads=threads)
    counters = dict(zip(jobs, outcomes, strict=True))

    def results(index: int) -> tuple[Simulation, ...]:
        run, found = runs[index], list[Simulation]()
        by_chip = {name: iter(counters[index, chip]) for name, chip in run.chips.items()}
        for dispatch, each in zip(trace.dispatches, scheduled[index], strict=True):
            if isinstance(each, int):
                found.append(found[each])
                continue
            ran = {name: next(remaining) for name, remaining in by_chip.items()}
            found.append(
                to_simulation(
                    ran["default"],
                    dispatch,
                    run.machine,
                    workgroups=len(each.order),
                    timed=not run.options.counts_only,
                    ideal_cycles=ran["ideal"].cycles if "ideal" in ran else None,
                    unified_cycles=ran["unified"].cycles if "unified" in ran else None,
                    rough=any(each.is_rough for each in ran.values()),
                )
            )
        return tuple(found)

    return [results(index) for index in range(len(runs))]


def _schedule_all(
    trace: Trace, firsts: Sequence[int], run: Run
) -> tuple[_ScheduledDispatch | int, ...]:
    """Each dispatch, or the index of an earlier one that stands for it."""
    schedules = run.plan.schedules
    if len(schedules) != len(trace.dispatches):
        raise InputError("the plan was made for a trace with another number of dispatches")
    distinct: dict[tuple[int, int], int] = {}  # by first dispatch and schedule
    made: list[_ScheduledDispatch] = []
    latest: dict[int, int] = {}
    numbers = []
    for first, dispatch, schedule in zip(firsts, trace.dispatches, schedules, strict=True):
        if (key := (first, id(schedule))) not in distinct:
            each = _schedule(dispatch, schedule, run)
            if first not in latest or not each.runs_like(made[latest[first]]):
                latest[first] = len(made)
                made.append(each)
            distinct[key] = latest[first]
        numbers.append(distinct[key])
    return tuple(
        made[numbers[at]] if earlier == at else earlier
        for at, earlier in enumerate(stand_ins(numbers))
    )


def _schedule(dispatch: Dispatch, schedule: Schedule, run: Run) -> _ScheduledDispatch:
    machine, options = run.machine, run.options
    return _ScheduledDispatch(
        program=dispatch.program,
        operand_starts=np.array([operand.base for operand in dispatch.operands], np.uint64),
        operand_ends=np.array([operand.end for operand in dispatch.operands], np.uint64),
        dies=np.ascontiguousarray(schedule.dies, np.uint32),
        order=np.ascontiguousarray(schedule.order[: options.first], np.uint32),
        # Pages that were placed for their readers ask what a chip that pins workgroups would gain.
        is_pooled=machine.dispatch_pooled and run.plan.placement.is_one_rule,
        workgroups_per_cu=workgroups_per_cu(dispatch, machine),
        lanes_per_wave=dispatch.resources.lanes_per_wave,
        l1_lds_bytes=lds_in_l1_bytes(dispatch, machine),
        flops_per_record=options.assumed_flops(dispatch) / max(dispatch.records, 1),
        cycles_per_record=(options.cycles_per_access or 0) if dispatch.timing_assumed else 0,
    )
