"""From the chosen runs of the whole trace to the advice for each dispatch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from numaloc._core.placement import EVERYWHERE
from numaloc.advice import emit, results
from numaloc.advice.changes import Changes
from numaloc.advice.finer_pages import mixed_operands
from numaloc.advice.remap import Choice
from numaloc.advice.sample import Sample
from numaloc.advice.tiers import TierTrial
from numaloc.advice.trials import Trial
from numaloc.cost.noise import spread
from numaloc.cost.simulation.results import Simulation
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey, Pages, Survey
from numaloc.sharing.communication import Communication
from numaloc.trace.remaps import Remap


@dataclass(frozen=True)
class Noise:
    """Of one plan: `draws` are its runs of the sample, and `given` that of the whole trace."""

    draws: Sequence[Trial]
    given: Trial
    sample: Sample

    def of(self, place: int) -> float:
        return spread(each.simulations[place].cycles for each in self.draws)

    @cached_property
    def _is_alike(self) -> bool:
        """An exact run differs from one that skips for other reasons than chance."""
        return self.draws[0].is_sampled == self.given.is_sampled

    def with_given(self, place: int) -> float:
        """Counts the traced addresses as one more draw, if that run is of the same kind."""
        runs = [each.simulations[place] for each in self.draws]
        if self.sample.kept[place] == place and self._is_alike:
            runs.append(self.given.simulations[place])
        return spread(each.cycles for each in runs)

    def on(self, run: Simulation, place: int | None) -> Simulation:
        is_known = run.cycles is not None and place is not None
        return replace(run, noise=self.with_given(place or 0)) if is_known else run

    def total(self) -> Simulation:
        whole, is_all = self.given.total, len(self.sample.kept) == len(self.sample.places)
        costs = [each.cost for each in (*self.draws, *[self.given] * (is_all and self._is_alike))]
        return replace(whole, noise=spread(costs)) if whole.cycles else whole


@dataclass(frozen=True)
class Outcome:
    """`choices` and `at_stake` are by place in the sample, and the mappings by kind or dispatch."""

    survey: Survey
    sample: Sample
    page_bytes: int
    constraints: Mapping[int, Communication]
    choices: Sequence[Choice]
    changes: Mapping[int, Changes]
    at_stake: Sequence[bool]
    noises: tuple[Noise, Noise]
    baseline: Trial
    remapped: Trial
    full: Trial
    slower: Trial | None
    finer: tuple[int, Trial] | None
    tiers: Sequence[TierTrial]

    def advice(self) -> tuple[results.DispatchAdvice, ...]:
        """Repeats whose runs came out the same share their parts."""
        others = [self.slower, self.finer and self.finer[1], *(each.trial for each in self.tiers)]
        trials = [self.baseline, self.remapped, self.full, *filter(None, others)]
        runs = (map(id, each.simulations) for each in trials)
        keys = zip(self.survey.dispatches, self.sample.places, *runs, strict=True)
        made: dict[object, results.DispatchAdvice] = {}
        found = []
        for at, (dispatch, key) in enumerate(zip(self.survey.trace.dispatches, keys, strict=True)):
            if key not in made:
                made[key] = self._advice(at)
            found.append(replace(made[key], id=dispatch.id))
        return tuple(found)

    def totals(self) -> results.Totals:
        before, after = (each.total() for each in self.noises)
        return results.Totals(
            before, after, after if self.full is self.remapped else self.full.total
        )

    def replicated_bytes(self) -> int:
        return self._copies_bytes(len(self._copied_pages))

    def _advice(self, at: int) -> results.DispatchAdvice:
        surveyed, place = self.survey.dispatches[at], self.sample.places[at]
        dispatch, counts = surveyed.dispatch, _per_die(surveyed, self.baseline.plan.schedules[at])
        baseline = results.Baseline(self.noises[0].on(self.baseline.simulations[at], place), counts)
        changes, layouts, _ = self._changes.get(self._named_kind(at), Changes())
        return results.DispatchAdvice(
            dispatch.id,
            dispatch.kernel,
            dispatch.grid,
            baseline,
            self._remap(at, place),
            self._full(at, place),
            changes,
            layouts,
        )

    def _named_kind(self, at: int) -> object:
        """A change names tensors, so it holds for the dispatches that call them the same."""
        names = frozenset(each.name for each in self.survey.trace.dispatches[at].operands)
        return self.sample.kinds[at], names

    @cached_property
    def _changes(self) -> dict[object, Changes]:
        return {self._named_kind(at): each for at, each in self.changes.items()}

    def _remap(self, at: int, place: int | None) -> results.RemapAdvice:
        choice = None if place is None else self.choices[place]
        remap, after = choice.remap if choice else Remap(), self.remapped.simulations[at]
        grid = self.survey.trace.dispatches[at].grid
        constraint = self.constraints[self.sample.kinds[at]]
        doubt = constraint.doubt if choice and choice.has_unsafe and not remap.steps else None
        python, triton, hip = _sources(remap, self.survey.machine.dies, grid)
        return results.RemapAdvice(
            simulation=self.noises[1].on(after, place),
            helps=bool(remap.steps),
            description=str(remap),
            speedup=results.speedup(self.baseline.simulations[at], after),
            python=python,
            triton=triton,
            hip=hip,
            saves=choice.saves if choice else None,
            withheld=constraint.reliance or doubt,
            caution=constraint.caution if remap.steps else None,
            searched=choice is not None,
        )

    def _full(self, at: int, place: int | None) -> results.FullAdvice:
        surveyed, schedule = self.survey.dispatches[at], self.full.plan.schedules[at]
        before, after = self.baseline.simulations[at], self.full.simulations[at]
        names = [each.name for each in surveyed.dispatch.operands]
        replicas, finer = self._replicas(surveyed), self._finer_pages(at)
        tiers = (
            results.Tier(
                tier.name,
                tuple(name for name in names if name in tier.operands),
                tier.trial.simulations[at],
                results.remote_removed(before, tier.trial.simulations[at]),
            )
            for tier in self.tiers
        )
        return results.FullAdvice(
            simulation=after,
            schedule=schedule.name,
            placement=self.full.plan.placement.name,
            replicated_bytes=sum(each.replicated_bytes for each in replicas),
            replicas=replicas,
            workgroups_per_die=_per_die(surveyed, schedule),
            records_per_die=_per_die(surveyed, schedule, weigh=True),
            speedup=results.speedup(before, after),
            remote_removed=results.remote_removed(before, after),
            gap_closed=results.gap_closed(before, after),
            tiers=tuple(tiers),
            finer_pages=finer,
            slower_plan=self.slower.simulations[at] if self.slower else None,
            helps=place is not None and self.at_stake[place],
        )

    @cached_property
    def _copied_pages(self) -> Pages:
        placement = self.full.plan.placement
        if not placement.has_copies:
            return np.empty(0, np.uint64)
        pages = self.survey.touched_pages(self.page_bytes)
        return np.compress(placement.page_homes(pages, self.page_bytes) == EVERYWHERE, pages)

    def _copies_bytes(self, pages: int) -> int:
        return pages * self.page_bytes * (self.survey.machine.partitions - 1)

    def _replicas(self, surveyed: DispatchSurvey) -> tuple[results.Replica, ...]:
        """A page that holds several operands counts for the first."""
        found, left = [], self._copied_pages
        for access in surveyed.maps:
            operand = access.operand
            bounds = [operand.base // self.page_bytes, -(-operand.end // self.page_bytes)]
            first, end = np.searchsorted(left, np.array(bounds, np.uint64))
            if first < end and (
                count := np.isin(left[first:end], access.pages(self.page_bytes)).sum()
            ):
                found.append(results.Replica(operand.name, self._copies_bytes(int(count))))
                left = np.setdiff1d(left, access.pages(self.page_bytes), assume_unique=True)
        return tuple(found)

    def _finer_pages(self, at: int) -> results.FinerPages | None:
        if self.finer is None:
            return None
        surveyed, (page_bytes, trial) = self.survey.dispatches[at], self.finer
        fine = trial.simulations[at]
        if fine.remote_bytes >= self.full.simulations[at].remote_bytes:
            return None  # the size was chosen for the whole trace
        is_searched = self.sample.places[at] is not None
        before = self.baseline.simulations[at]
        return results.FinerPages(
            page_bytes,
            fine,
            results.remote_removed(before, fine),
            _per_die(surveyed, trial.plan.schedules[at]),
            mixed_operands(surveyed, before, self.page_bytes) if is_searched else (),
        )


@lru_cache(maxsize=256)
def _sources(remap: Remap, dies: int, grid: tuple[int, int, int]) -> tuple[str, ...]:
    makers = emit.python_source, emit.triton_source, emit.hip_source
    return tuple(make(remap, dies, grid) for make in makers)


def _per_die(surveyed: DispatchSurvey, schedule: Schedule, weigh: bool = False) -> tuple[int, ...]:
    counts = np.bincount(schedule.dies, surveyed.work if weigh else None, surveyed.machine.dies)
    return tuple(counts.astype(np.int64).tolist())
