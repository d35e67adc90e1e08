"""Simulates a model's layers once.

A dispatch's time depends on its pattern and on what the caches hold of its inputs: who used each
last, and how many other bytes were used since. That is its *situation*. Only the first dispatch in
each situation is simulated, after those that leave the caches as it finds them.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.results import Simulation
from numaloc.cost.simulation.run import simulate_trace
from numaloc.cost.step.history import LastUsers, Touch
from numaloc.machines import Machine
from numaloc.policies.registry import make_plan
from numaloc.trace.instances import Instance, Pattern, dispatches_of
from numaloc.trace.model import Trace

# A cache that is not fully associative keeps a few lines for longer than its size says.
_REACH = 1.5
_LEAST_DISTANCE = 1 / 4  # of one L2; all that are shorter count as this


class _Source(NamedTuple):
    pattern: Pattern
    distance_octave: int


class _Situation(NamedTuple):
    """`sources` has None for an operand that is not read, or that no cache can still hold."""

    pattern: Pattern
    sources: tuple[_Source | None, ...]


class _Past(NamedTuple):
    """Indices: of the earliest of its sources, and of the earliest dispatch within reach."""

    situation: _Situation
    first_source: int
    horizon: int


class FoldedSimulator:
    """What it has simulated for one trace also serves for the next, if they share patterns.

    With `exact`, every dispatch is simulated whole.
    """

    def __init__(self, machine: Machine, exact: bool, threads: int | None) -> None:
        self.machine, self.options = machine, SimulationOptions(fast=not exact)
        self._threads = threads
        self._known: dict[Hashable, Simulation] = {}
        self.simulated_launches = 0

    def run(self, instances: Sequence[Instance]) -> list[Simulation]:
        """A result for each, with `sampled` 0 where another's stands for it."""
        if not self.options.fast:
            return self._run_each(instances)
        pasts = _pasts(instances, self.machine)
        firsts: dict[Hashable, int] = {}
        for at, past in enumerate(pasts):
            if past.situation not in self._known:
                firsts.setdefault(past.situation, at)
        kept = _needed(instances, pasts, [*firsts.values()], self.machine)
        results = self._run_each([instances[at] for at in kept])
        by_index = dict(zip(kept, results, strict=True))
        own = {at: by_index[at] for at in firsts.values()}
        self._known |= {key: replace(own[at], sampled=0.0) for key, at in firsts.items()}
        return [own.get(at) or self._known[past.situation] for at, past in enumerate(pasts)]

    def _run_each(self, instances: Sequence[Instance]) -> list[Simulation]:
        """Each result's operands follow its instance's."""
        if not instances:
            return []
        trace, machine = Trace(dispatches_of(instances)), self.machine.unrested
        plan = make_plan(trace, machine, None, None)
        results = simulate_trace(trace, machine, plan, self.options, self._threads)
        self.simulated_launches += len(instances)

        def in_order(instance: Instance, result: Simulation) -> Simulation:
            by_name = {each.name: each for each in result.operands}
            return replace(result, operands=tuple(by_name[x.name] for x in instance.operands))

        return list(map(in_order, instances, results))


def _needed(
    instances: Sequence[Instance], pasts: Sequence[_Past], firsts: Sequence[int], machine: Machine
) -> list[int]:
    """The indices to simulate, ascending, so that each of `firsts` is in its true situation."""
    is_kept = np.zeros(len(instances), bool)
    for at in firsts:
        is_kept[pasts[at].first_source : at + 1] = True
    while True:
        # With dispatches left out, what was long gone may seem to be in the caches still.
        kept: list[int] = np.flatnonzero(is_kept).tolist()
        seen = dict(zip(kept, _pasts([instances[at] for at in kept], machine), strict=True))
        for at in firsts:
            if seen[at].situation != pasts[at].situation:
                is_kept[pasts[at].horizon : at] = True
        if is_kept.sum() == len(kept):
            return kept


def _pasts(instances: Sequence[Instance], machine: Machine) -> list[_Past]:
    outer = [level for level in machine.caches if level != "l1"]
    reach = _REACH * sum(machine.caches[x].size_bytes * machine.instances(x) for x in outer)
    least_bytes = int(_LEAST_DISTANCE * machine.l2.size_bytes)
    users: LastUsers[Touch] = LastUsers()
    held = np.zeros(len(instances))  # by dispatch, the bytes that it was the last to touch
    pasts, horizon, since_horizon = [], 0, 0.0
    for at, instance in enumerate(instances):
        while since_horizon - held[horizon] >= reach:
            since_horizon -= held[horizon]
            horizon += 1
        sources: list[_Source | None] = []
        first_source = at
        for operand, use in zip(instance.operands, instance.pattern.uses, strict=True):
            latest = max((touch.at for touch, _ in users.within(operand)), default=-1)
            if use.read_bytes and latest >= horizon:
                distance_bytes = max(int(held[latest + 1 : at].sum()), least_bytes)
                sources.append(_Source(instances[latest].pattern, distance_bytes.bit_length()))
                first_source = min(first_source, latest)
            else:
                sources.append(None)
        pasts.append(_Past(_Situation(instance.pattern, tuple(sources)), first_source, horizon))
        for operand, use in zip(instance.operands, instance.pattern.uses, strict=True):
            for touch, size_bytes in users.within(operand):
                held[touch.at] -= size_bytes * touch.share
                since_horizon -= size_bytes * touch.share * (touch.at >= horizon)
            users.assign(operand, Touch(at, max(use) / max(operand.size_bytes, 1)))
            held[at] += max(use)
            since_horizon += max(use)
    return pasts
