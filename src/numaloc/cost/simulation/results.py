"""What a simulation counted and timed."""

import dataclasses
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
    """A cache level's traffic, in whole lines.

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
    """

    cycles: int | None
    ideal_cycles: int | None
    slowdown: float | None = field(init=False)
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

    def __post_init__(self) -> None:
        slowdown = self.cycles / self.ideal_cycles if self.cycles and self.ideal_cycles else None
        object.__setattr__(self, "slowdown", slowdown)


def total(simulations: Iterable[Simulation]) -> Simulation:
    """The sum over dispatches. Operands of one name are added together."""
    parts = list(simulations)
    if not parts:
        return Simulation(
            None, None, None, 0, 0, 0, 0, {}, MemoryTraffic(0, 0), None, {}, (), {}, ()
        )
    by_name: dict[str, list[OperandTraffic]] = {}
    for part in parts:
        for operand in part.operands:
            by_name.setdefault(operand.name, []).append(operand)
    summed: Simulation = _add([dataclasses.replace(part, operands=()) for part in parts])
    return dataclasses.replace(summed, operands=tuple(map(_add, by_name.values())))


def _add(values: Sequence[Any]) -> Any:
    first = values[0]
    if first is None or isinstance(first, str):
        return first
    if isinstance(first, Record):
        names = [each.name for each in dataclasses.fields(first) if each.init]
        return type(first)(**{name: _add([getattr(v, name) for v in values]) for name in names})
    if isinstance(first, Mapping):
        return {key: _add([value[key] for value in values]) for key in first}
    if isinstance(first, tuple):
        return tuple(map(_add, zip(*values, strict=True)))
    return sum(values)
