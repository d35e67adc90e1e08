"""What a simulation counted and timed."""

import dataclasses
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numaloc.support.records import Record


@dataclass(frozen=True)
class Lookups(Record):
    """A request for something that is already on its way counts as a hit."""

    hits: int
    misses: int

    @property
    def hit_rate(self) -> float | None:
        requests = self.hits + self.misses
        return self.hits / requests if requests else None


@dataclass(frozen=True)
class Level(Lookups):
    """A cache level's traffic, in whole lines or, where the machine has them, sectors.

    `served_bytes` pass between it and the level above. It takes `fetched_bytes` from the level
    below, and sends `written_bytes` there.
    """

    served_bytes: int
    fetched_bytes: int
    written_bytes: int


@dataclass(frozen=True)
class MemoryTraffic(Record):
    read_bytes: int
    written_bytes: int

    @property
    def moved_bytes(self) -> int:
        return self.read_bytes + self.written_bytes


@dataclass(frozen=True)
class OperandTraffic(Record):
    """`requested_bytes` is what the lanes asked for, each record's distinct bytes once."""

    name: str
    line_requests: int
    requested_bytes: int
    remote_bytes: int
    levels: Mapping[str, Level]
    memory: MemoryTraffic


@dataclass(frozen=True)
class Simulation(Record):
    """One dispatch, or the sum of several. All but the ideal figures describe the default run.

    `link_bytes[a][b]` is the line payload sent from partition a to b, and sums to `remote_bytes`.
    `stall_cycles` are summed over waves. `rows` counts DRAM row hits. `operands` follow the
    dispatch's; write-backs of lines that an earlier dispatch left behind may belong to none.
    What needs timing is None or empty in a counts-only run.

    `cycles` are of the nominal clock, and `clock_hz` is the mean that the power budget allowed.
    `unified_cycles` are those of the same chip with one L2 and an ideal link. `busy_cycles` is how
    long the average matrix unit, vector unit and LDS worked. `sampled` is the share of the work
    that was simulated, and `noise` the share by which the time moves with addresses and jitter.
    A run is `rough` if workgroups that share data may fall out of step in what it skipped.
    `replay_cycles` is how long the average compute unit tried lines again that missed its TLB.
    """

    cycles: int | None
    ideal_cycles: int | None
    slowdown: float | None = field(init=False)
    chiplet_cost: float | None = field(init=False)
    seconds: float | None
    remote_bytes: int
    line_requests: int
    requested_bytes: int
    workgroups: int
    levels: Mapping[str, Level]
    memory: MemoryTraffic
    rows: Lookups | None
    tlbs: Mapping[str, Lookups]
    link_bytes: tuple[tuple[int, ...], ...]
    stall_cycles: Mapping[str, int]
    operands: tuple[OperandTraffic, ...]
    unified_cycles: int | None = None
    clock_hz: float | None = None
    busy_cycles: Mapping[str, int] = field(default_factory=dict)
    sampled: float = 1.0
    noise: float | None = field(default=None, compare=False)
    rough: bool = False
    replay_cycles: int = 0

    def __post_init__(self) -> None:
        for name, best in (("slowdown", self.ideal_cycles), ("chiplet_cost", self.unified_cycles)):
            object.__setattr__(self, name, self.cycles / best if self.cycles and best else None)


def rough_warnings(
    runs: Iterable[Simulation | None], remedy: str = "without --fast"
) -> tuple[str, ...]:
    if not any(run and run.rough for run in runs):
        return ()
    return (
        "workgroups that share data may fall out of step, which skips follow only roughly; "
        f"run {remedy} before you act on a hit rate or a small gain",
    )


def total(simulations: Iterable[Simulation]) -> Simulation:
    """The sum over dispatches. Operands of one name are added together."""
    # Repeats share one object, which is added once.
    listed = list(simulations)
    counts = Counter(map(id, listed))
    parts = [(part, counts[key]) for key, part in {id(each): each for each in listed}.items()]
    if not parts:
        return Simulation(
            None, None, None, 0, 0, 0, 0, {}, MemoryTraffic(0, 0), None, {}, (), {}, ()
        )
    by_name: dict[str, list[tuple[OperandTraffic, int]]] = {}
    for part, count in parts:
        for operand in part.operands:
            by_name.setdefault(operand.name, []).append((operand, count))

    def mean(name: str, weight: str) -> float | None:
        values = [(getattr(part, name), n * (getattr(part, weight) or 0)) for part, n in parts]
        distinct = {value for value, _ in values}
        if None in distinct:
            return None
        if len(distinct) == 1:
            return float(distinct.pop())
        return float(sum(value * n for value, n in values) / sum(n for _, n in values))

    summed: Simulation = _add(
        *zip(*parts, strict=True),
        operands=tuple(_add(*zip(*each, strict=True)) for each in by_name.values()),
        clock_hz=mean("clock_hz", "cycles"),
        sampled=mean("sampled", "requested_bytes"),
        noise=None,
        rough=any(part.rough for part, _ in parts),
    )
    return summed


def _add(values: Sequence[Any], counts: Sequence[int], **given: Any) -> Any:
    """The sum of each value that many times. A record's `given` fields are not summed."""
    first = values[0]
    if isinstance(first, str):
        return first
    if isinstance(first, Record):
        names = [f.name for f in dataclasses.fields(first) if f.init and f.name not in given]
        sums = {name: _add([getattr(value, name) for value in values], counts) for name in names}
        return type(first)(**sums, **given)
    if isinstance(first, Mapping):
        return {key: _add([value[key] for value in values], counts) for key in first}
    if isinstance(first, tuple):
        return tuple(_add(column, counts) for column in zip(*values, strict=True))
    return None if None in values else sum(map(operator.mul, values, counts))
