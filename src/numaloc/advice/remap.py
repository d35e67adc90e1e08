"""What a kernel author can do today: simulates the best remaps, and keeps those that help."""

from collections.abc import Sequence
from typing import NamedTuple

from numaloc.advice.remap_search import rank_remaps
from numaloc.advice.traffic import Traffic, TrafficModel
from numaloc.advice.trials import Trial, Trials, handicap
from numaloc.cost.simulation.results import Simulation
from numaloc.machines import Machine
from numaloc.policies.dealing import closed_form_schedule, grid_size
from numaloc.policies.grouping import MAX_IMBALANCE, imbalance
from numaloc.policies.plan import Plan, Schedule
from numaloc.trace.remaps import Remap

_SIMULATED = 3
_CONFIRMATIONS = 2
# A dispatch that is lighter than this, beside the heaviest, is not worth extra runs of the trace.
_HEAVY_SHARE = 0.25

# Times closer than this are a tie, which less traffic breaks.
_TIE = 0.01
# A remap that saves no time must save this much traffic to be worth its lines.
_WORTHWHILE_TRAFFIC = 0.05

IDENTITY = Remap()


class Remapped(NamedTuple):
    remaps: tuple[Remap, ...]
    trial: Trial


def find_remaps(trials: Trials, models: Sequence[TrafficModel], baseline: Trial) -> Remapped:
    """A remap for each dispatch. Dispatches try their candidates side by side, in the same runs."""
    machine, placement = trials.survey.machine, baseline.plan.placement

    def plan_of(remaps: Sequence[Remap]) -> Plan:
        schedules = (
            closed_form_schedule("remap", model.surveyed.dispatch, machine, remap)
            if remap.steps
            else schedule
            for remap, model, schedule in zip(remaps, models, baseline.plan.schedules, strict=True)
        )
        return Plan(tuple(schedules), placement)

    heavy_bytes = _HEAVY_SHARE * max((model.requested_bytes for model in models), default=0)
    ranked = [
        rank_remaps(
            model, schedule, placement, _SIMULATED if model.requested_bytes >= heavy_bytes else 1
        )
        for model, schedule in zip(models, baseline.plan.schedules, strict=True)
    ]
    ranked = list(map(_keeping_balance, ranked, models, baseline.plan.schedules))
    rounds = [
        [each[turn] if turn < len(each) else IDENTITY for each in ranked]
        for turn in range(max(map(len, ranked), default=0))
    ]
    tried = trials.run([plan_of(remaps) for remaps in rounds])
    chosen = [
        _best(
            machine, before, dict(zip(ranked[at], (t.simulations[at] for t in tried), strict=False))
        )
        for at, before in enumerate(baseline.simulations)
    ]
    # Caches carry over between dispatches, so the choices have to hold together too.
    for _ in range(_CONFIRMATIONS):
        if not any(remap.steps for remap in chosen):
            break
        (trial,) = trials.run([plan_of(chosen)])
        outcomes = zip(chosen, baseline.simulations, trial.simulations, strict=True)
        held = [_best(machine, before, {remap: after}) for remap, before, after in outcomes]
        if held == chosen and trial.cost <= baseline.cost:
            return Remapped(tuple(chosen), trial)
        chosen = held
    return Remapped((IDENTITY,) * len(models), baseline)


def _keeping_balance(remaps: Sequence[Remap], model: TrafficModel, given: Schedule) -> list[Remap]:
    """In a trace of part of a grid, a remap could gain by merely crowding that part on few dies."""
    surveyed = model.surveyed
    if surveyed.dispatch.workgroups == grid_size(surveyed.dispatch):
        return list(remaps)

    def imbalance_of(remap: Remap) -> float:
        return imbalance(
            surveyed, closed_form_schedule("", surveyed.dispatch, surveyed.machine, remap)
        )

    most = max(MAX_IMBALANCE, imbalance(surveyed, given))
    return [remap for remap in remaps if imbalance_of(remap) <= most]


def _best(machine: Machine, before: Simulation, tried: dict[Remap, Simulation]) -> Remap:
    def traffic(simulation: Simulation) -> float:
        return Traffic.of(simulation).seconds(machine) * handicap(before, simulation)

    def cycles(simulation: Simulation) -> float:
        return (simulation.cycles or 0) * handicap(before, simulation)

    helpful = {
        remap: after
        for remap, after in tried.items()
        if cycles(after) < cycles(before) * (1 - _TIE)
        or (
            cycles(after) <= cycles(before)
            and traffic(after) < traffic(before) * (1 - _WORTHWHILE_TRAFFIC)
        )
    }
    if not helpful:
        return IDENTITY
    least = min(map(cycles, helpful.values()))
    fastest = (remap for remap, after in helpful.items() if cycles(after) <= least * (1 + _TIE))
    return min(fastest, key=lambda remap: traffic(helpful[remap]))
