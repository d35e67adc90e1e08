"""What needs runtime or hardware support: schedule, pinning and replication, simulated together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from numaloc._core.placement import EVERYWHERE
from numaloc.advice.co_schedule import GOAL, CoScheduler, Subject
from numaloc.advice.results import remote_removed
from numaloc.advice.trials import Trial, Trials
from numaloc.policies.grouping import MAX_IMBALANCE
from numaloc.policies.hypergraph import sums
from numaloc.policies.placements.pin import pin
from numaloc.policies.placements.replicate import replicate
from numaloc.policies.plan import Plan, Schedule
from numaloc.policies.scope import Scope
from numaloc.policies.survey import Survey

# Allowed only where evener work misses the goal, and a timed run shows that it costs nothing.
_LOOSE_IMBALANCE = 1.5

# When one partition would serve this much more than the mean, near-ties are spread instead.
_HOT_PARTITION = 1.2
_SPREAD_SLACK = 0.25

_TIE = 0.01
_NOTABLE = 0.1


class Pinning(NamedTuple):
    """A pinned plan's run, and how to make the plan again for tensors at other addresses."""

    trial: Trial
    page_bytes: int
    spreads_ties: bool

    def plan_for(self, survey: Survey, schedules: tuple[Schedule, ...], budget: float) -> Plan:
        plans = pinned_plans(survey, schedules, self.page_bytes, budget)
        return list(plans)[-1] if self.spreads_ties else next(plans)


class Full(NamedTuple):
    """`chosen` has the fewest remote bytes of the plans that lose no time, unless the remap alone
    does as well. `slower` has far fewer, but loses time. `removed` is the most that either does."""

    chosen: Pinning | None = None
    slower: Pinning | None = None
    removed: float | None = None
    modelled_removed: float = 1


def find_full(
    trials: Trials,
    subjects: Sequence[Subject],
    remapped: Trial,
    page_bytes: int,
    budget: float,
    noise: float,
) -> Full:
    survey, baseline = trials.survey, trials.baseline
    if not baseline.total.remote_bytes:
        return Full()
    scheduler = CoScheduler(survey, subjects, page_bytes, budget)
    proposal = scheduler.propose(MAX_IMBALANCE)
    tried = trials.run(list(pinned_plans(survey, proposal.schedules, page_bytes, budget)))
    unspread = tried[0]

    def is_no_slower(trial: Trial) -> bool:
        return trial.cost <= baseline.cost * (1 + noise)

    def harmless(trial: Trial) -> bool:
        return is_no_slower(trial) and trial.cost <= remapped.cost * (1 + max(_TIE, noise))

    def removed(trial: Trial) -> float:
        return remote_removed(baseline.total, trial.total) or 0

    if not any(removed(trial) >= GOAL for trial in filter(harmless, tried)):
        others = []
        if any(each.remap.steps for each in subjects) or not any(map(harmless, tried)):
            others.append(remapped.plan.schedules)
        if proposal.uneven and not trials.setting.options.counts_only:
            loose = scheduler.propose(_LOOSE_IMBALANCE)
            if loose.removed > proposal.removed + _TIE:
                others.append(loose.schedules)
        plans = [list(pinned_plans(survey, each, page_bytes, budget))[-1] for each in others]
        tried += trials.run(plans)

    no_slower = list(filter(is_no_slower, tried))
    # Only reaching the goal is worth giving back some of the time that the remap gained.
    pool = [trial for trial in no_slower if removed(trial) >= GOAL] or no_slower
    eligible = [remapped, *(list(filter(harmless, pool)) or pool)]
    fewest = min(trial.total.remote_bytes for trial in eligible)
    leaders = (trial for trial in eligible if trial.total.remote_bytes <= fewest * (1 + _TIE))
    chosen = min(leaders, key=lambda trial: trial.cost)
    leanest = min(tried, key=lambda trial: trial.total.remote_bytes)
    is_notable = fewest - leanest.total.remote_bytes > _NOTABLE * baseline.total.remote_bytes
    return Full(
        None if chosen is remapped else Pinning(chosen, page_bytes, chosen is not unspread),
        Pinning(leanest, page_bytes, leanest is not unspread) if is_notable else None,
        removed(leanest if is_notable else chosen),
        proposal.removed,
    )


def pinned_plans(
    survey: Survey, schedules: tuple[Schedule, ...], page_bytes: int, budget: float
) -> Iterator[Plan]:
    """Pinned and replicated for these schedules; then the same with a hot partition relieved."""
    machine, scope = survey.machine, Scope(survey, schedules)
    pages, requested = scope.demand(page_bytes)
    for slack in (0, _SPREAD_SLACK):
        pinned = pin(scope, survey.hardware_placement(), size=page_bytes, slack=slack)
        placement = replicate(scope, pinned, size=page_bytes, budget=budget)
        homes = placement.page_homes(pages, page_bytes)
        single = np.flatnonzero(homes != EVERYWHERE)
        steps = ["pin", *["replicate"] * (len(single) < len(pages))]
        translates = machine.tlb is not None and machine.tlb.enabled
        name = ", ".join(steps + ["page-tables"] * translates)
        yield Plan(schedules, replace(placement, name=name, page_tables_with_data=translates))

        remote = requested[single].sum(axis=1) - requested[single, homes[single]]
        sent = sums(homes[single], remote, machine.partitions)
        if sent.max() <= max(_HOT_PARTITION * sent.mean(), _TIE * requested.sum()):
            break
