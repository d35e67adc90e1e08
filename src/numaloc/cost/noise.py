"""How far a simulated time moves by chance: with the tensors' pages, and with the jitter's seed.

Verdicts are taken on a few draws of both. A draw does not depend on the pages that the trace
happened to have, so neither does a verdict.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from numaloc.cost.simulation.options import SimulationOptions
from numaloc.machines import Machine
from numaloc.policies.plan import Plan
from numaloc.policies.relocation import Draw
from numaloc.trace.model import Trace

SEEDS = (1, 2, 3)


class Setting(NamedTuple):
    """All that a run needs."""

    trace: Trace
    machine: Machine
    plan: Plan
    options: SimulationOptions

    def drawn(self, seed: int, threads: int | None) -> "Setting":
        draw = Draw.of(self.trace, self.machine, seed, threads)
        options = replace(self.options, seed=seed, ideal=False)
        return Setting(draw.trace, self.machine, draw.plan(self.plan), options)


class Gain(NamedTuple):
    """Two times, over the same draws. `speedup` is the ratio of their means."""

    speedup: float
    noise: float

    @classmethod
    def of(cls, before: Sequence[float], after: Sequence[float]) -> "Gain":
        speedup = fmean(before) / fmean(after) if all(after) else 1.0
        return cls(speedup, max(spread(before), spread(after)))

    def is_faster(self, least: float) -> bool:
        return self.speedup > 1 + max(self.noise, least)

    def is_slower(self, least: float) -> bool:
        return self.speedup * (1 + max(self.noise, least)) < 1


def spread(times: Iterable[float | None]) -> float:
    """The share by which the longest passes the shortest."""
    known = list(filter(None, times))
    return max(known) / min(known) - 1 if known else 0.0
