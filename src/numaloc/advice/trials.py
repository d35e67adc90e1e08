"""Simulates plans on one trace, never the same one twice."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul

import numpy as np
from numpy.typing import ArrayLike

from numaloc.advice.traffic import Traffic, past_l1
from numaloc.cost.noise import Setting
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.policies.plan import Plan, Schedule
from numaloc.policies.survey import Survey
from numaloc.trace.repeats import once_each

# Whether the links are ideal, and whether the L2s are one.
_Chip = tuple[bool, bool]
_REAL = (False, False)


@dataclass(frozen=True, eq=False)
class Trial:
    """`costs` are by dispatch, in cycles or, with no timing, in the seconds of `Traffic`."""

    plan: Plan
    simulations: tuple[Simulation, ...]
    costs: tuple[float, ...]

    @cached_property
    def total(self) -> Simulation:
        return self.simulations[0] if len(self.simulations) == 1 else total(self.simulations)

    @cached_property
    def is_sampled(self) -> bool:
        return any(each.sampled < 1 for each in self.simulations)

    @property
    def cost(self) -> float:
        return sum(self.costs)


class Trials:
    """The setting's own plan is the baseline. `counts` weigh the costs of its dispatches."""

    def __init__(self, setting: Setting, threads: int | None, counts: Sequence[int] = ()) -> None:
        self.setting, self.threads = setting, threads
        self._counts = counts or [1] * len(setting.trace.dispatches)
        self._done: dict[tuple[bytes, _Chip], tuple[Simulation, ...]] = {}

    @property
    def runs(self) -> int:
        return len(self._done)

    @cached_property
    def baseline(self) -> Trial:
        return self.run([self.setting.plan])[0]

    @cached_property
    def survey(self) -> Survey:
        """In which a byte counts for as much as the baseline moved past the L1s for it."""
        weights = once_each(past_l1, self.baseline.simulations)
        return Survey(self.setting.trace, self.setting.machine, self.threads, weights)

    def run(self, plans: Sequence[Plan], *, with_references: bool = False) -> list[Trial]:
        """`with_references` also times each plan with ideal links, and on the unified chip."""
        trace, machine, given, options = self.setting
        chips = list(Run(machine, given, replace(options, ideal=with_references)).chips.values())
        once = replace(options, ideal=False)
        keys = [_fingerprint(plan) for plan in plans]
        wanted = {
            (key, chip): Run(machine, plan, once, None, *chip)
            for key, plan in [(self._baseline_key, given), *zip(keys, plans, strict=True)]
            for chip in chips
            if (key, chip) not in self._done
        }
        outcomes = simulate_runs(trace, list(wanted.values()), self.threads)
        self._done.update(zip(wanted, outcomes, strict=True))
        return [self._trial(plan, key, chips) for plan, key in zip(plans, keys, strict=True)]

    @cached_property
    def _baseline_key(self) -> bytes:
        return _fingerprint(self.setting.plan)

    def _trial(self, plan: Plan, key: bytes, chips: Sequence[_Chip]) -> Trial:
        simulations, *references = (self._done[key, chip] for chip in chips)
        if references:
            simulations = once_each(_with_references, simulations, *references)

        def cost(before: Simulation, after: Simulation) -> float:
            time = after.cycles or Traffic.of(after).seconds(self.setting.machine)
            return time * handicap(before, after)

        costs = once_each(cost, self._done[self._baseline_key, _REAL], simulations)
        return Trial(plan, simulations, tuple(map(mul, costs, self._counts)))


def _with_references(real: Simulation, ideal: Simulation, unified: Simulation) -> Simulation:
    return replace(real, ideal_cycles=ideal.cycles, unified_cycles=unified.cycles)


def handicap(before: Simulation, after: Simulation) -> float:
    """With `first`, another order runs other workgroups. Doing less work must not count as gain."""
    return max(before.line_requests / max(after.line_requests, 1), 1)


def _fingerprint(plan: Plan) -> bytes:
    placement, queues = plan.placement, np.array(schedule_digests(plan.schedules))
    return digest(queues, placement.regions, placement.homes, placement.page_tables_with_data)


def schedule_digests(schedules: Iterable[Schedule]) -> tuple[bytes, ...]:
    return once_each(lambda each: digest(each.dies, each.order), schedules)


def digest(*arrays: ArrayLike) -> bytes:
    hashed = hashlib.sha256()
    for array in map(np.asarray, arrays):
        hashed.update(array.nbytes.to_bytes(8) + array.tobytes())
    return hashed.digest()
