"""Footprints, and the three classes of sharing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from numaloc.support.records import Record

SharingClass = Literal["private", "partial", "global"]
# The least and the most bytes of a workgroup, the workgroups with any, and the histogram.
_Counted = tuple[int, int, int, dict[int, int]]


@dataclass(frozen=True)
class Footprint(Record):
    """The distinct bytes of one direction. `sharing_histogram` gives bytes by number of sharers."""

    unique_bytes: int
    per_wg_min: int
    per_wg_max: int
    num_wgs: int
    sharing_histogram: Mapping[int, int]


@dataclass(frozen=True)
class Sharing:
    """`histogram` counts the workgroups that touch each byte, reads and writes together."""

    reads: Footprint
    writes: Footprint
    histogram: Mapping[int, int]
    kind: SharingClass
    subgroup_size: int

    @property
    def touched_bytes(self) -> int:
        return sum(self.histogram.values())


def classify(histogram: Mapping[int, int], workgroups: int) -> tuple[SharingClass, int]:
    """The class, and the sharer count that covers most bytes (the larger on a tie)."""
    counts = set(histogram)
    commonest = max(counts, key=lambda sharers: (histogram[sharers], sharers), default=1)
    if counts <= {1}:
        return "private", commonest
    return ("global" if counts == {workgroups} else "partial"), commonest


def describe_sharing(counts: tuple[_Counted, _Counted, dict[int, int]], workgroups: int) -> Sharing:
    reads, writes, sharers = counts
    return Sharing(
        Footprint(sum(reads[-1].values()), *reads),
        Footprint(sum(writes[-1].values()), *writes),
        sharers,
        *classify(sharers, workgroups),
    )


def add_footprints(parts: Iterable[Footprint], joint: _Counted) -> Footprint:
    """The footprint of disjoint operands together, given their `joint_footprints`."""
    histogram: dict[int, int] = {}
    for part in parts:
        for sharers, size_bytes in part.sharing_histogram.items():
            histogram[sharers] = histogram.get(sharers, 0) + size_bytes
    return Footprint(sum(histogram.values()), *joint[:-1], dict(sorted(histogram.items())))
