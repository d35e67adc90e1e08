"""Whether a working set fits device memory, and what spilling the rest would cost."""

from collections.abc import Iterable
from dataclasses import dataclass

from numaloc.machines import Machine
from numaloc.support.records import Record
from numaloc.support.units import format_bytes, format_seconds

_TIER_LABELS = {"host": "the host", "nvme": "NVMe"}


@dataclass(frozen=True)
class Spill(Record):
    """The bytes that live in a slower tier, and the estimated time for them to cross once."""

    tier: str
    size_bytes: int
    seconds: float


@dataclass(frozen=True)
class Capacity(Record):
    """What does not fit fills the host, then NVMe; `unplaced_bytes` fit in no tier."""

    working_set_bytes: int
    memory_bytes: int
    fits: bool
    spills: tuple[Spill, ...]
    unplaced_bytes: int

    @property
    def spill_seconds(self) -> float:
        return sum(each.seconds for each in self.spills)


def fit(working_set_bytes: int, machine: Machine) -> Capacity:
    memory_bytes = machine.memory.size_bytes
    left_bytes = max(working_set_bytes - memory_bytes, 0)
    spills = []
    for name, tier in (("host", machine.host), ("nvme", machine.nvme)):
        if tier and left_bytes:
            size_bytes = min(left_bytes, tier.size_bytes)
            spills.append(Spill(name, size_bytes, size_bytes / tier.bytes_per_second))
            left_bytes -= size_bytes
    fits = working_set_bytes <= memory_bytes
    return Capacity(working_set_bytes, memory_bytes, fits, tuple(spills), left_bytes)


def describe_spill(capacity: Capacity, subject: str = "Its working set") -> list[str]:
    """A sentence, if the working set does not fit."""
    if capacity.fits:
        return []
    parts = [
        f"{format_bytes(each.size_bytes)} spill to {_TIER_LABELS[each.tier]}"
        for each in capacity.spills
    ]
    if capacity.unplaced_bytes:
        parts.append(f"{format_bytes(capacity.unplaced_bytes)} have no tier to go to")
    sentence = (
        f"{subject}, {format_bytes(capacity.working_set_bytes)}, does not fit the device's "
        f"{format_bytes(capacity.memory_bytes)}: {', and '.join(parts)}."
    )
    if capacity.spills:
        sentence += (
            f" Moving them once takes an estimated {format_seconds(capacity.spill_seconds)}, "
            "which no simulated time includes."
        )
    return [sentence]


def joint_working_set(uses: Iterable[tuple[int, int, int]]) -> int:
    """The bytes that several dispatches touch, from each operand's (start, end, touched bytes).

    Where uses overlap they are taken to touch different bytes until their span is full, so this
    is exact for dense tensors and an upper bound for sparse ones.
    """
    spans: list[list[int]] = []
    for start, end, touched_bytes in sorted(uses):
        if spans and start < spans[-1][1]:
            spans[-1][1:] = max(end, spans[-1][1]), spans[-1][2] + touched_bytes
        else:
            spans.append([start, end, touched_bytes])
    return sum(min(end - start, touched_bytes) for start, end, touched_bytes in spans)
