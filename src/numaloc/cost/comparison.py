"""Two analyses side by side: in all, and dispatch by dispatch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol

from numaloc.cost.noise import Gain
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.roofline import Flow, Roofline, level_label, ratio
from numaloc.cost.simulation.results import Simulation, total
from numaloc.support.records import Record
from numaloc.support.units import format_bytes, format_seconds, in_words

_LEVELS = ("l1", "l2", "llc", "memory", "link")
_NOTABLE_RATIO = 1.02
_LEAST_GAIN = 0.01
_NOTABLE_SHARE = 0.2
_MAX_NAMED = 3


@dataclass(frozen=True)
class Change(Record):
    """A figure of run A and of run B, None where a run lacks it. `ratio` is B over A."""

    a: float | None
    b: float | None
    ratio: float | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "ratio", ratio(self.b, self.a))


@dataclass(frozen=True)
class LevelChange(Record):
    moved_bytes: Change
    bytes_per_second: Change
    intensity: Change
    hit_rate: Change


@dataclass(frozen=True)
class Difference(Record):
    """The totals of some dispatches of A against those of some of B.

    `levels` are the roofline's. `operands` gives moved bytes by operand name, then by level.
    """

    launches: Change
    seconds: Change
    slowdown: Change
    chiplet_cost: Change
    flops: Change
    levels: Mapping[str, LevelChange]
    operands: Mapping[str, Mapping[str, Change]]


@dataclass(frozen=True)
class Pair(Difference):
    """Dispatches that do the same job. A kernel that only one run launches is None in the other."""

    kernel_a: str | None
    kernel_b: str | None
    ids_a: tuple[int, ...]
    ids_b: tuple[int, ...]


@dataclass(frozen=True)
class Side(Record):
    """A side with several `devices` was run as the whole chip that they make up."""

    label: str
    machine: str
    devices: int = field(default=1, repr=False)


class Simulated(Protocol):
    @property
    def simulation(self) -> Simulation | None: ...
    @property
    def roofline(self) -> Roofline | None: ...


Dispatches = Sequence[DispatchAnalysis]


def difference(a: Sequence[Simulated], b: Sequence[Simulated]) -> Difference:
    left, right = _Totals(a), _Totals(b)
    levels = [each for each in _LEVELS if each in left.moved_bytes or each in right.moved_bytes]

    def level_change(level: str) -> LevelChange:
        return LevelChange(*map(Change, left.figures(level), right.figures(level)))

    def operand_changes(name: str) -> dict[str, Change]:
        before, after = left.operands.get(name, {}), right.operands.get(name, {})
        return {level: Change(before.get(level), after.get(level)) for level in levels}

    return Difference(
        launches=Change(len(a), len(b)),
        seconds=Change(left.simulation.seconds, right.simulation.seconds),
        slowdown=Change(left.simulation.slowdown, right.simulation.slowdown),
        chiplet_cost=Change(left.simulation.chiplet_cost, right.simulation.chiplet_cost),
        flops=Change(left.flops, right.flops),
        levels={level: level_change(level) for level in levels},
        operands={name: operand_changes(name) for name in left.operands | right.operands},
    )


def pair_dispatches(a: Dispatches, b: Dispatches) -> tuple[Pair, ...]:
    """Kernels pair by name. Those left over pair in order or, as after a fusion, all as one.

    A kernel's dispatches then pair one by one where the counts agree, and are summed otherwise.
    """
    left, right = _by_kernel(a), _by_kernel(b)
    matches = [(group, right[name]) for name, group in left.items() if name in right]
    only_left = [group for name, group in left.items() if name not in right]
    only_right = [group for name, group in right.items() if name not in left]
    if len(only_left) == len(only_right):
        matches += zip(only_left, only_right, strict=True)
    elif only_left and only_right:
        matches.append((list(chain(*only_left)), list(chain(*only_right))))
    else:
        matches += [(group, []) for group in only_left] + [([], group) for group in only_right]
    pairs: list[Pair] = []
    for before, after in matches:
        if len(before) == len(after) and len(_by_kernel(before)) == len(_by_kernel(after)):
            pairs += (_pair([x], [y]) for x, y in zip(before, after, strict=True))
        else:
            pairs.append(_pair(before, after))
    return tuple(pairs)


def is_notable(seconds: Change) -> bool:
    """Whether the times differ by enough for their noise to matter."""
    return bool(seconds.a and seconds.b) and _differs(seconds)


def comparison_verdict(change: Difference, drawn: Gain | None) -> tuple[str, ...]:
    """Which run is faster, where their bytes differ, and which operands account for that.

    `drawn` sets the two times against each other over several draws, if they differ notably.
    """
    sentences = []
    seconds = change.seconds
    if seconds.a and seconds.b:
        speed, chance = "takes about as long as A", ""
        if drawn:
            is_faster = seconds.b < seconds.a
            holds = drawn.is_faster if is_faster else drawn.is_slower
            chance = f" The noise is {drawn.noise:.1%}."
            if holds(_LEAST_GAIN) and _factor(seconds) > 1 + drawn.noise:
                speed = f"is {_factor(seconds):.2f}x {'faster' if is_faster else 'slower'} than A"
            else:
                chance = (
                    " That difference does not last when the tensors move to other pages; the "
                    f"noise is {drawn.noise:.1%}."
                )
        both = f"{format_seconds(seconds.b)} against {format_seconds(seconds.a)}"
        sentences.append(f"B {speed}: {both}, simulated.{chance}")
    moved = {level: each.moved_bytes for level, each in change.levels.items()}
    shared = {level: each for level, each in moved.items() if None not in (each.a, each.b)}
    changed = {level: each for level, each in shared.items() if _differs(each)}
    if changed:
        # Of equal factors the last wins, because a byte costs more the farther out it moves.
        level = max(reversed(changed), key=lambda level: round(_factor(changed[level]), 2))
        sentences.append(_largest_change(level, changed[level], change.operands))
    elif shared:
        sentences.append("They move about the same bytes at every level.")
    return tuple(sentences)


def _factor(change: Change) -> float:
    """The larger figure over the smaller."""
    low, high = sorted((change.a or 0, change.b or 0))
    return high / low if low else math.inf if high else 1.0


def _differs(change: Change) -> bool:
    return _factor(change) >= _NOTABLE_RATIO


def _growth(change: Change) -> float:
    return (change.b or 0) - (change.a or 0)


def _largest_change(level: str, moved: Change, operands: Mapping[str, Mapping[str, Change]]) -> str:
    sentence = (
        f"Traffic differs most at the {level_label(level)}: B moves {format_bytes(moved.b or 0)} "
        f"there, and A {format_bytes(moved.a or 0)}."
    )
    shares = {name: _growth(levels[level]) / _growth(moved) for name, levels in operands.items()}
    names = sorted(shares, key=lambda name: -shares[name])[:_MAX_NAMED]
    if names := [name for name in names if shares[name] >= _NOTABLE_SHARE]:
        share = min(sum(shares[name] for name in names), 1)
        noun, verb = ("Operands", "account") if names[1:] else ("Operand", "accounts")
        sentence += f" {noun} {in_words(names)} {verb} for {share:.0%} of the difference."
    return sentence


def _by_kernel(dispatches: Dispatches) -> dict[str, list[DispatchAnalysis]]:
    groups: dict[str, list[DispatchAnalysis]] = {}
    for dispatch in dispatches:
        groups.setdefault(dispatch.kernel, []).append(dispatch)
    return groups


def _pair(a: Dispatches, b: Dispatches) -> Pair:
    return Pair(
        **vars(difference(a, b)),
        kernel_a=" + ".join(_by_kernel(a)) or None,
        kernel_b=" + ".join(_by_kernel(b)) or None,
        ids_a=tuple(each.id for each in a),
        ids_b=tuple(each.id for each in b),
    )


class _Totals:
    def __init__(self, dispatches: Sequence[Simulated]) -> None:
        self.simulation: Simulation = total(
            each.simulation for each in dispatches if each.simulation
        )
        rooflines: list[Roofline] = [each.roofline for each in dispatches if each.roofline]
        known = [each.flops for each in rooflines if each.flops is not None]
        self.flops = sum(known) if known and len(known) == len(rooflines) else None
        self.moved_bytes: dict[str, int] = {}
        self.operands: dict[str, dict[str, int]] = {}
        for roofline in rooflines:
            _add_moved(self.moved_bytes, roofline.levels)
            for operand in roofline.operands:
                _add_moved(self.operands.setdefault(operand.name, {}), operand.levels)

    def figures(self, level: str) -> Iterable[float | None]:
        """In the order of LevelChange's fields."""
        moved, cache = self.moved_bytes.get(level), self.simulation.levels.get(level)
        return (
            moved,
            ratio(moved, self.simulation.seconds),
            ratio(self.flops, moved),
            cache.hit_rate if cache else None,
        )


def _add_moved(sums: dict[str, int], flows: Mapping[str, Flow]) -> None:
    for level, flow in flows.items():
        sums[level] = sums.get(level, 0) + flow.moved_bytes
