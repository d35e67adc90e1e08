"""The whole search, from a trace to the advice for each dispatch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from numaloc._core.placement import EVERYWHERE
from numaloc.advice import emit, results
from numaloc.advice.co_schedule import Subject
from numaloc.advice.finer_pages import Finer, find_finer_pages, mixed_operands
from numaloc.advice.full import find_full
from numaloc.advice.remap import find_remaps
from numaloc.advice.tiers import TierTrial, try_tiers
from numaloc.advice.traffic import TrafficModel, past_l1
from numaloc.advice.trials import Trial, Trials
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.policies.plan import Plan, Schedule
from numaloc.policies.survey import DispatchSurvey, Pages, Survey
from numaloc.trace.remaps import Remap


class Findings(NamedTuple):
    """`plan` is the full one. `runs` counts the times that the trace was simulated."""

    dispatches: tuple[results.DispatchAdvice, ...]
    total: results.Totals
    plan: Plan
    footprint_bytes: int
    replicated_bytes: int
    runs: int


def search(
    survey: Survey, given: Plan, options: SimulationOptions, page_bytes: int, budget: float
) -> Findings:
    """`given` is the baseline, and the full plan places pages of `page_bytes`."""
    trials = Trials(survey, options)
    (baseline,) = trials.run([given], with_ideal=True)
    trials.survey = survey = replace(survey, weights=list(map(past_l1, baseline.simulations)))
    survey.check_page_count(min(page_bytes, survey.machine.interleave_bytes))
    models = [TrafficModel(surveyed) for surveyed in survey.dispatches]
    remaps, remapped = find_remaps(trials, models, baseline)
    subjects = [
        Subject(model, remap, (before, after) if remap.steps else (before,))
        for model, remap, before, after in zip(
            models, remaps, given.schedules, remapped.plan.schedules, strict=True
        )
    ]
    found = find_full(trials, subjects, baseline, remapped, page_bytes, budget)
    finer = find_finer_pages(trials, subjects, baseline, found, page_bytes, budget)
    tiers = [] if finer else try_tiers(trials, baseline, found.chosen, page_bytes)
    remapped, full = trials.run([remapped.plan, found.chosen.plan], with_ideal=True)

    outcome = _Outcome(
        survey.dispatches, page_bytes, remaps, baseline, remapped, full, found.slower, finer, tiers
    )
    indices = range(len(survey.dispatches))
    copied = np.unique(np.concatenate([np.empty(0, np.uint64), *map(outcome.copied, indices)]))
    return Findings(
        tuple(map(outcome.advice, indices)),
        results.Totals(baseline.total, remapped.total, full.total),
        full.plan,
        survey.footprint_bytes,
        outcome.copies_bytes(len(copied)),
        trials.runs,
    )


class _Outcome(NamedTuple):
    """The chosen runs of the whole trace. Its methods take the index of a dispatch."""

    dispatches: Sequence[DispatchSurvey]
    page_bytes: int
    remaps: Sequence[Remap]
    baseline: Trial
    remapped: Trial
    full: Trial
    slower: Trial | None
    finer: Finer | None
    tiers: Sequence[TierTrial]

    def advice(self, at: int) -> results.DispatchAdvice:
        surveyed = self.dispatches[at]
        dispatch, counts = surveyed.dispatch, _per_die(surveyed, self.baseline.plan.schedules[at])
        baseline = results.Baseline(self.baseline.simulations[at], counts)
        return results.DispatchAdvice(
            dispatch.id, dispatch.kernel, dispatch.grid, baseline, self._remap(at), self._full(at)
        )

    def copied(self, at: int) -> Pages:
        pages = self.dispatches[at].page_graph(self.page_bytes).pages
        homes = self.full.plan.placement.page_homes(pages, self.page_bytes)
        return np.compress(homes == EVERYWHERE, pages)

    def copies_bytes(self, pages: int) -> int:
        return pages * self.page_bytes * (self.full.plan.placement.partitions - 1)

    def _remap(self, at: int) -> results.RemapAdvice:
        surveyed, remap, after = self.dispatches[at], self.remaps[at], self.remapped.simulations[at]
        target = remap, surveyed.machine.dies, surveyed.dispatch.grid
        return results.RemapAdvice(
            simulation=after,
            helps=bool(remap.steps),
            description=str(remap),
            speedup=results.speedup(self.baseline.simulations[at], after),
            python=emit.python_source(*target),
            triton=emit.triton_source(*target),
            hip=emit.hip_source(*target),
        )

    def _full(self, at: int) -> results.FullAdvice:
        surveyed, schedule = self.dispatches[at], self.full.plan.schedules[at]
        before, after = self.baseline.simulations[at], self.full.simulations[at]
        names = [each.name for each in surveyed.dispatch.operands]
        replicas = self._replicas(at)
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
            finer_pages=self._finer_pages(at),
            slower_plan=self.slower.simulations[at] if self.slower else None,
        )

    def _replicas(self, at: int) -> tuple[results.Replica, ...]:
        """A page that holds several operands counts for the first."""
        operands = self.dispatches[at].dispatch.operands
        ends = np.array([each.end for each in operands], np.uint64)
        owners = np.searchsorted(ends, self.copied(at) * np.uint64(self.page_bytes), "right")
        return tuple(
            results.Replica(operand.name, self.copies_bytes(count))
            for operand, count in zip(operands, np.bincount(owners).tolist(), strict=False)
            if count
        )

    def _finer_pages(self, at: int) -> results.FinerPages | None:
        if self.finer is None:
            return None
        surveyed, trial = self.dispatches[at], self.finer.trial
        fine = trial.simulations[at]
        if fine.remote_bytes >= self.full.simulations[at].remote_bytes:
            return None  # the size was chosen for the whole trace
        return results.FinerPages(
            self.finer.page_bytes,
            fine,
            results.remote_removed(self.baseline.simulations[at], fine),
            _per_die(surveyed, trial.plan.schedules[at]),
            mixed_operands(surveyed, self.baseline.simulations[at], self.page_bytes),
        )


def _per_die(surveyed: DispatchSurvey, schedule: Schedule, weigh: bool = False) -> tuple[int, ...]:
    counts = np.bincount(schedule.dies, surveyed.work if weigh else None, surveyed.machine.dies)
    return tuple(counts.astype(np.int64).tolist())
