"""Kernels by the time that they lose to the chiplets, with a model's layers folded together."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache

from numaloc.cost.simulation.results import Simulation, total
from numaloc.support.records import Record
from numaloc.trace.instances import Instance, Pattern
from numaloc.trace.model import Origin, Stage


@dataclass(frozen=True)
class KernelCost(Record):
    """The launches of one kernel with one set of shapes in one module, summed over the layers.

    `lost_seconds` is their time less that on the unified chip, and may be a little below zero.
    `shapes` are by operand. `first_id` is that of the first dispatch.
    """

    kernel: str
    module: str | None
    stage: Stage | None
    origin: Origin | None
    shapes: dict[str, tuple[int, ...] | None]
    first_id: int
    launches: int
    seconds: float
    lost_seconds: float
    flops: int | None
    memory_bytes: int
    l2_hit_rate: float | None
    indices: tuple[int, ...] = field(repr=False)


@cache
def folded(module: str | None) -> str | None:
    """`model.layers.7.mlp` is `model.layers.*.mlp`. A layer's numbered parts stay apart."""
    if module is None:
        return None
    # A number at the end names a part of a Sequential, unless it is the only one.
    pattern = r"(?<![^.])\d+(?=\.)" if re.search(r"(?<![^.])\d+\.", module) else r"(?<![^.])\d+$"
    return re.sub(pattern, "*", module)


def lost_seconds(run: Simulation) -> float:
    if not (run.seconds and run.cycles and run.unified_cycles):
        return 0.0
    return run.seconds * (1 - run.unified_cycles / run.cycles)


def rank_kernels(instances: Sequence[Instance], runs: Sequence[Simulation]) -> list[KernelCost]:
    shapes = cache(_shapes)
    groups: dict[Hashable, list[int]] = {}
    for at, each in enumerate(instances):
        groups.setdefault((folded(each.module), each.stage, shapes(each.pattern)), []).append(at)
    costs = [_cost(indices, instances, runs) for indices in groups.values()]
    return sorted(costs, key=lambda each: (-each.lost_seconds, -each.seconds))


def _shapes(pattern: Pattern) -> Hashable:
    """A log has no shapes, so there its grid tells sizes apart."""
    first = pattern.dispatch
    known = frozenset((x.name, x.dtype, x.shape) for x in first.operands if x.shape is not None)
    return first.kernel, first.origin, known, first.origin != "modelled" and first.grid


def _cost(
    indices: Sequence[int], instances: Sequence[Instance], runs: Sequence[Simulation]
) -> KernelCost:
    first, whole = instances[indices[0]], total(runs[at] for at in indices)
    flops = [instances[at].pattern.dispatch.flops for at in indices]
    return KernelCost(
        kernel=first.pattern.dispatch.kernel,
        module=folded(first.module),
        stage=first.stage,
        origin=first.pattern.dispatch.origin,
        shapes={each.name: each.shape for each in sorted(first.operands, key=lambda x: x.name)},
        first_id=first.id,
        launches=len(indices),
        seconds=whole.seconds or 0.0,
        lost_seconds=lost_seconds(whole),
        flops=None if None in flops else sum(filter(None, flops)),
        memory_bytes=whole.memory.moved_bytes,
        l2_hit_rate=whole.levels["l2"].hit_rate,
        indices=tuple(indices),
    )
