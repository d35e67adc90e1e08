"""The whole search, from a trace to the advice for each dispatch.

Everything is chosen on a sample of the dispatches, with the tensors on drawn pages. What was chosen
is then simulated on the whole trace as it was given, and those runs are the ones reported.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numaloc.advice import results
from numaloc.advice.changes import Changes, find_changes
from numaloc.advice.co_schedule import Subject
from numaloc.advice.edits import Leeway
from numaloc.advice.ensemble import Ensemble
from numaloc.advice.finer_pages import find_finer_pages
from numaloc.advice.full import Pinning, find_full
from numaloc.advice.outcome import Noise, Outcome
from numaloc.advice.remap import Choice, find_remaps, measure, remapped_schedules
from numaloc.advice.safety import find_constraints
from numaloc.advice.sample import Sample, only
from numaloc.advice.tiers import try_tiers
from numaloc.advice.trials import Trial, Trials
from numaloc.cost.noise import Setting, spread
from numaloc.policies.plan import Plan
from numaloc.trace.model import Trace

# Edits are tried on this many kinds of dispatch, if they take this share of the time.
_MAX_EDITED = 8
_EDITED_SHARE = 0.02
# What a dispatch leaves in the caches can still serve this many later ones.
_FOLLOWERS = 4
# New hardware has to gain this much over what can be done today.
_AT_STAKE = 0.02


class Findings(NamedTuple):
    """`plan` is the full one. `runs` counts simulations, of the trace or of a part of it.

    `is_blind` says that the source could not show all the ways in which workgroups communicate.
    """

    dispatches: tuple[results.DispatchAdvice, ...]
    total: results.Totals
    plan: Plan
    footprint_bytes: int
    replicated_bytes: int
    runs: int
    unsearched: int
    is_blind: bool


def search(whole: Setting, page_bytes: int, budget: float, threads: int | None) -> Findings:
    """The setting's plan is the baseline, and the full plan places pages of `page_bytes`."""
    sample, given = Sample.of(whole, threads), Trials(whole, threads)
    ensemble = Ensemble(_searching(sample.setting(whole)), threads, sample.counts)
    first = ensemble.first
    first.survey.check_page_count(min(page_bytes, whole.machine.interleave_bytes))

    given.run([whole.plan], with_references=True)
    constraints = find_constraints(given.survey, sample.kinds)
    by_place = [constraints[sample.kinds[at]] for at in sample.kept]
    proposed = find_remaps(ensemble, sample.groups, by_place)
    choices, baseline, remapped, noises = _confirmed(proposed, sample, ensemble, given)
    start = ensemble.run(remapped_schedules(choices, first.setting.plan.schedules))[0]
    subjects = [
        Subject(each.model, each.remap, (own, *filter(None, [each.schedule])), each.communication)
        for each, own in zip(choices, first.setting.plan.schedules, strict=True)
    ]
    noise = max(spread(trial.cost for trial in each.draws) for each in noises)
    found = find_full(first, subjects, start, page_bytes, budget, noise)
    finer = find_finer_pages(first, subjects, found, page_bytes, budget)

    def on_the_trace(pinning: Pinning | None, with_references: bool = False) -> Trial | None:
        if pinning is None:
            return None
        schedules = sample.spread(pinning.trial.plan.schedules, remapped.plan.schedules)
        plan = pinning.plan_for(given.survey, schedules, budget)
        return given.run([plan], with_references=with_references)[0]

    full = on_the_trace(found.chosen, with_references=True) or remapped
    most = max(baseline.cost, remapped.cost) * (1 + noise)
    slower = on_the_trace(found.slower)
    if full.cost > most:
        full, slower = remapped, slower or full
    hopes = [each.trial for each in (found.chosen if full is not remapped else None, finer) if each]
    at_stake = [
        any(
            start.costs[place] > each.costs[place] * (1 + max(noises[0].of(place), _AT_STAKE))
            for each in hopes
        )
        for place in range(len(choices))
    ]
    changes = _changes(sample, ensemble, given, choices)
    outcome = Outcome(
        given.survey,
        sample,
        page_bytes,
        constraints,
        choices,
        changes,
        at_stake,
        noises,
        baseline,
        remapped,
        full,
        slower,
        (finer.page_bytes, fine) if finer and (fine := on_the_trace(finer)) else None,
        [] if finer else try_tiers(given, baseline, full, page_bytes),
    )
    return Findings(
        outcome.advice(),
        outcome.totals(),
        full.plan,
        given.survey.footprint_bytes,
        outcome.replicated_bytes(),
        given.runs + ensemble.runs + sum(each.runs for each in changes.values()),
        sample.places.count(None),
        not all(each.is_complete for each in constraints.values()),
    )


def _searching(setting: Setting) -> Setting:
    fast = setting.options.fast or not setting.options.counts_only
    return setting._replace(options=replace(setting.options, fast=fast))


def _confirmed(
    choices: Sequence[Choice], sample: Sample, ensemble: Ensemble, given: Trials
) -> tuple[Sequence[Choice], Trial, Trial, tuple[Noise, Noise]]:
    """Holds the remaps to the runs of the whole trace, and withdraws those that fail there.

    Gives those that are left, the runs without and with them, and the noise of each run.
    """
    plan, nothing = given.setting.plan, [None] * len(sample.places)
    while True:
        schedules = remapped_schedules(sample.spread(choices, nothing), plan.schedules)
        plans = [plan, replace(plan, schedules=schedules)]
        before, after = given.run(plans, with_references=True)
        drawn = ensemble.run(remapped_schedules(choices, ensemble.setting.plan.schedules))
        noises = Noise(ensemble.baselines, before, sample), Noise(drawn, after, sample)
        members: dict[Choice, list[tuple[int, int]]] = {}
        for at, place in enumerate(sample.places):
            if place is not None and choices[place].schedule:
                members.setdefault(choices[place], []).append((at, place))
        held = {}
        for choice, pairs in members.items():
            indices, places = zip(*pairs, strict=True)
            noise = max(each.with_given(place) for each in noises for place in set(places))
            old, new = (measure(given, each, indices) for each in (before, after))
            held[choice] = choice.held_to(old, new, noise, is_estimate=drawn[0].is_sampled)
        choices = [held.get(each, each) for each in choices]
        if all(each.schedule for each in held.values()):
            return choices, before, after, noises


def _changes(
    sample: Sample, ensemble: Ensemble, given: Trials, choices: Sequence[Choice]
) -> dict[int, Changes]:
    """By the kind of dispatch. Each is simulated alone, since a layout would reach the others."""
    whole, costs = given.setting, ensemble.first.baseline.costs
    if whole.options.counts_only or whole.options.first or not whole.plan.placement.is_one_rule:
        return {}
    times = {group[0]: sum(costs[place] for place in group) for group in sample.groups}
    found = {}
    for place in sorted(times, key=lambda place: -times[place])[:_MAX_EDITED]:
        at, talk = sample.kept[place], choices[place].communication
        if times[place] < _EDITED_SHARE * sum(costs) or not whole.trace.dispatches[at].workgroups:
            continue
        leeway = Leeway(not (talk.reliance or talk.one_die), _handed_on(whole.trace, at))
        if len(sample.places) == 1:
            found[at] = find_changes(ensemble, given, leeway)
            continue
        alone = only(whole, [at])
        draws, exact = Ensemble(_searching(alone), given.threads), Trials(alone, given.threads)
        changes = find_changes(draws, exact, leeway)
        found[at] = changes._replace(runs=changes.runs + draws.runs + exact.runs)
    return found


def _handed_on(trace: Trace, at: int) -> frozenset[str]:
    later = [each for d in trace.dispatches[at + 1 : at + 1 + _FOLLOWERS] for each in d.operands]
    return frozenset(
        own.name
        for own in trace.dispatches[at].operands
        if any(each.base < own.end and own.base < each.end for each in later)
    )
