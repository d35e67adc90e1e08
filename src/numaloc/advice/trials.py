"""Simulates plans on one trace, never the same one twice."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from numaloc.advice.traffic import Traffic
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.policies.plan import Plan
from numaloc.policies.survey import Survey


@dataclass(frozen=True, eq=False)
class Trial:
    """`cost` is in cycles or, with no timing, in the seconds of `Traffic`."""

    plan: Plan
    simulations: tuple[Simulation, ...]
    total: Simulation
    cost: float


class Trials:
    """The first plan that it runs is the baseline."""

    def __init__(self, survey: Survey, options: SimulationOptions) -> None:
        self.survey, self.options = survey, options
        self._done: dict[tuple[bytes, bool], tuple[Simulation, ...]] = {}
        self._baseline: Simulation | None = None

    @property
    def runs(self) -> int:
        return len(self._done)

    def run(self, plans: Sequence[Plan], *, with_ideal: bool = False) -> list[Trial]:
        links = (False, True) if with_ideal and not self.options.counts_only else (False,)
        keys = [_fingerprint(plan) for plan in plans]
        survey, once = self.survey, replace(self.options, ideal=False)
        wanted = {
            (key, ideal): Run(survey.machine, plan, once, ideal_links=ideal)
            for key, plan in zip(keys, plans, strict=True)
            for ideal in links
            if (key, ideal) not in self._done
        }
        outcomes = simulate_runs(survey.trace, list(wanted.values()), survey.threads)
        self._done.update(zip(wanted, outcomes, strict=True))
        return [self._trial(plan, key) for plan, key in zip(plans, keys, strict=True)]

    def _trial(self, plan: Plan, key: bytes) -> Trial:
        simulations = self._done[key, False]
        if (key, True) in self._done:
            pairs = zip(simulations, self._done[key, True], strict=True)
            simulations = tuple(replace(real, ideal_cycles=ideal.cycles) for real, ideal in pairs)
        summed = simulations[0] if len(simulations) == 1 else total(simulations)
        self._baseline = self._baseline or summed
        cost = summed.cycles or (
            Traffic.of(summed).seconds(self.survey.machine) if simulations else 0
        )
        return Trial(plan, simulations, summed, cost * handicap(self._baseline, summed))


def handicap(before: Simulation, after: Simulation) -> float:
    """With `first`, another order runs other workgroups. Doing less work must not count as gain."""
    return max(before.line_requests / max(after.line_requests, 1), 1)


def _fingerprint(plan: Plan) -> bytes:
    placement = plan.placement
    queues = [array for each in plan.schedules for array in (each.dies, each.order)]
    return digest(*queues, placement.regions, placement.homes, placement.page_tables_with_data)


def digest(*arrays: ArrayLike) -> bytes:
    hashed = hashlib.sha256()
    for array in map(np.asarray, arrays):
        hashed.update(array.nbytes.to_bytes(8) + array.tobytes())
    return hashed.digest()
