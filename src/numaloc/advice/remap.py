"""Simulates the most promising safe remaps, and keeps those that help beyond the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, NamedTuple

from numaloc.advice.ensemble import Ensemble
from numaloc.advice.remap_search import plainness, rank_remaps
from numaloc.advice.traffic import Traffic, TrafficModel
from numaloc.advice.trials import Trial, Trials, handicap
from numaloc.cost.noise import Gain
from numaloc.cost.simulation.results import Simulation
from numaloc.policies.dealing import closed_form_schedule
from numaloc.policies.plan import Schedule
from numaloc.sharing.communication import Communication
from numaloc.trace.remaps import Remap
from numaloc.trace.repeats import once_each

Saving = Literal["time", "traffic"]

IDENTITY = Remap()

_SIMULATED = 4
_CONFIRMATIONS = 2
# A dispatch that is lighter than this, beside the heaviest, is not worth extra runs of the trace.
_HEAVY_SHARE = 0.25

# Less than this is no gain and no loss, however small the noise.
_TIE = 0.01
# Among candidates this close in time the traffic decides, and if that is close too, plainness.
_CLOSE, _CLOSE_TRAFFIC = 0.005, 0.15
# Runs that skip cannot rank times that are closer than this.
_CLOSE_SAMPLED = 0.02
# One draw can be this unlucky, so a candidate that loses less goes on to the others.
_UNLUCKY = 0.05
# A remap that saves no time must save this much traffic to be worth its lines.
_WORTHWHILE_TRAFFIC = 0.05


class Effort(NamedTuple):
    time: float
    traffic: float


@dataclass(frozen=True, eq=False)
class Choice:
    """What one kind of dispatch should do. `schedule` is that of `remap`, if it `saves` any.

    `has_unsafe` says that a promising order was passed over, since it would part some sharers.
    """

    model: TrafficModel
    communication: Communication
    remap: Remap = IDENTITY
    schedule: Schedule | None = None
    saves: Saving | None = None
    has_unsafe: bool = False

    def with_remap(self, remap: Remap) -> "Choice":
        dispatch, machine = self.model.surveyed.dispatch, self.model.surveyed.machine
        schedule = closed_form_schedule("remap", dispatch, machine, remap)
        return replace(self, remap=remap, schedule=schedule)

    def without_remap(self) -> "Choice":
        return replace(self, remap=IDENTITY, schedule=None, saves=None)

    def held_to(
        self, before: Effort, after: Effort, noise: float, *, is_estimate: bool
    ) -> "Choice":
        """A gain in time that was only estimated, from runs that skip, has to show again."""
        if after.time > before.time * (1 + max(noise, _TIE)):
            return self.without_remap()
        if self.saves != "time" or not is_estimate or after.time * (1 + _TIE) < before.time:
            return self
        cuts = _cuts(before.traffic, after.traffic)
        return replace(self, saves="traffic") if cuts else self.without_remap()


def measure(trials: Trials, trial: Trial, indices: Sequence[int]) -> Effort:
    """Of some dispatches together."""
    machine, baseline = trials.setting.machine, trials.baseline.simulations

    def traffic(before: Simulation, after: Simulation) -> float:
        return Traffic.of(after).seconds(machine) * handicap(before, after)

    runs = ([each[at] for at in indices] for each in (baseline, trial.simulations))
    return Effort(sum(trial.costs[at] for at in indices), sum(once_each(traffic, *runs)))


def find_remaps(
    ensemble: Ensemble, groups: Sequence[Sequence[int]], constraints: Sequence[Communication]
) -> list[Choice]:
    """By dispatch. Those of a group share a choice, and groups try theirs in the same runs."""
    first = ensemble.first
    given = first.setting.plan

    def by_dispatch(choices: Sequence[Choice]) -> list[Choice]:
        found = {at: each for group, each in zip(groups, choices, strict=True) for at in group}
        return [found[at] for at in range(len(found))]

    def schedules(choices: Sequence[Choice]) -> tuple[Schedule, ...]:
        return remapped_schedules(by_dispatch(choices), given.schedules)

    def outcome(trial: Trial, group: Sequence[int]) -> Effort:
        return measure(first, trial, group)

    def saving(trials: Sequence[Trial], group: Sequence[int]) -> Saving | None:
        old, new = (
            [outcome(each, group) for each in side] for side in (ensemble.baselines, trials)
        )
        gain = Gain.of([each.time for each in old], [each.time for each in new])
        if gain.is_faster(_TIE) and not first.setting.options.counts_only:
            return "time"
        cuts = _cuts(fmean(each.traffic for each in old), fmean(each.traffic for each in new))
        return "traffic" if cuts and not gain.is_slower(_CLOSE) else None

    times = [outcome(first.baseline, group).time for group in groups]
    ranked = [
        _candidates(
            ensemble,
            group[0],
            constraints[group[0]],
            _SIMULATED if time >= _HEAVY_SHARE * max(times) else 1,
        )
        for group, time in zip(groups, times, strict=True)
    ]
    rounds = [
        [tried[turn] if turn < len(tried) else kept for kept, tried in ranked]
        for turn in range(max((len(tried) for _, tried in ranked), default=0))
    ]
    trials = first.run([replace(given, schedules=schedules(each)) for each in rounds])
    chosen = [
        _leader(
            outcome(first.baseline, group),
            {each: outcome(trial, group) for each, trial in zip(tried, trials, strict=False)},
            _CLOSE_SAMPLED if first.baseline.is_sampled else _CLOSE,
        )
        or kept
        for group, (kept, tried) in zip(groups, ranked, strict=True)
    ]
    # Caches carry over between dispatches, so the choices have to hold together too.
    for _ in range(_CONFIRMATIONS):
        after = ensemble.run(schedules(chosen))
        savings = [saving(after, group) for group in groups]
        holds = all(saves for each, saves in zip(chosen, savings, strict=True) if each.schedule)
        chosen = [
            replace(each, saves=saves) if each.schedule and saves else each.without_remap()
            for each, saves in zip(chosen, savings, strict=True)
        ]
        if holds:
            break
    after, before = ensemble.run(schedules(chosen)), ensemble.baselines
    if Gain.of([each.cost for each in before], [each.cost for each in after]).is_slower(_TIE):
        chosen = [each.without_remap() for each in chosen]
    return by_dispatch(chosen)


def remapped_schedules(
    choices: Sequence[Choice | None], given: Sequence[Schedule]
) -> tuple[Schedule, ...]:
    pairs = zip(choices, given, strict=True)
    return tuple((choice and choice.schedule) or schedule for choice, schedule in pairs)


def _candidates(
    ensemble: Ensemble, at: int, found: Communication, count: int
) -> tuple[Choice, list[Choice]]:
    """The choice to leave a dispatch as it is, and the remaps that are worth a simulation."""
    surveyed, given = ensemble.first.survey.dispatches[at], ensemble.first.setting.plan
    kept = Choice(TrafficModel(surveyed), found)
    if found.reliance:
        return kept, []
    remaps, has_unsafe = rank_remaps(kept.model, given.schedules[at], given.placement, count, found)
    kept = replace(kept, has_unsafe=has_unsafe)
    return kept, list(map(kept.with_remap, remaps))


def _leader(before: Effort, tried: dict[Choice, Effort], close: float) -> Choice | None:
    hopeful = {
        choice: after
        for choice, after in tried.items()
        if after.time < before.time * (1 - _CLOSE)
        or (after.time <= before.time * (1 + _UNLUCKY) and _cuts(before.traffic, after.traffic))
    }
    least = min((each.time for each in hopeful.values()), default=0)
    fastest = {
        key: each.traffic for key, each in hopeful.items() if each.time <= least * (1 + close)
    }
    most = min(fastest.values(), default=0) * (1 + _CLOSE_TRAFFIC)
    leanest = (choice for choice, traffic in fastest.items() if traffic <= most)
    return min(leanest, key=lambda choice: plainness(choice.remap), default=None)


def _cuts(before: float, after: float) -> bool:
    return after < before * (1 - _WORTHWHILE_TRAFFIC)
