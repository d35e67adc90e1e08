"""What policies make, and what the locality figures and the simulator obey."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numaloc._core import placement as core
from numaloc._core.trace import ADDRESS_LIMIT

# A table is carried over gaps up to this long, so that few regions have to be searched.
_BRIDGED_PAGES = 4096


class Rule(IntEnum):
    """Mirrors csrc/placement/placement.hpp."""

    INTERLEAVED = 0
    HASHED = 1
    TABLE = 2
    REPLICATED = 3


@dataclass(frozen=True, eq=False)
class Schedule:
    """For one dispatch. Workgroups are indices into its `workgroup_ids`.

    `dies[w]` runs workgroup w, and each die starts its own in the order that `order` lists them.
    """

    name: str
    dies: NDArray[np.uint32]
    order: NDArray[np.uint32]
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_queues(cls, name: str, workgroups: ArrayLike, dies: ArrayLike) -> "Schedule":
        """`dies[i]` runs `workgroups[i]`, each in the order given, and the dies take turns."""
        listed, die_of_listed = np.asarray(workgroups, np.uint32), np.asarray(dies, np.uint32)
        by_die = np.argsort(die_of_listed, kind="stable")
        sorted_dies = die_of_listed[by_die]
        turn = np.arange(len(listed)) - np.searchsorted(sorted_dies, sorted_dies)
        die_of_workgroup = np.empty_like(die_of_listed)
        die_of_workgroup[listed] = die_of_listed
        return cls(name, die_of_workgroup, listed[by_die[np.argsort(turn, kind="stable")]])

    def partitions(self, dies_per_partition: int) -> NDArray[np.uint32]:
        return self.dies // np.uint32(dies_per_partition)

    def ranks(self) -> NDArray[np.uint32]:
        """Each workgroup's position in `order`."""
        ranks = np.empty_like(self.order)
        ranks[self.order] = np.arange(len(self.order))
        return ranks


@dataclass(frozen=True, eq=False)
class Placement:
    """For a whole trace: `regions` and `homes` as csrc/placement/placement.hpp has them."""

    name: str
    partitions: int
    regions: NDArray[np.void]
    homes: NDArray[np.uint8]
    page_tables_with_data: bool = False

    @classmethod
    def interleaved(cls, partitions: int, page_bytes: int, hashed: bool = False) -> "Placement":
        rule = Rule.HASHED if hashed else Rule.INTERLEAVED
        regions = np.array([(0, 0, rule, page_shift(page_bytes))], core.REGION)
        return cls("interleave", partitions, regions, np.empty(0, np.uint8))

    @property
    def is_one_rule(self) -> bool:
        """Whether it treats all addresses alike, and so holds for tensors wherever they lie."""
        return len(self.regions) == 1 and self.regions["rule"][0] != Rule.TABLE

    @property
    def has_copies(self) -> bool:
        return core.EVERYWHERE in self.homes or Rule.REPLICATED in self.regions["rule"]

    def native(self) -> core.Placement:
        return core.Placement(self.partitions, self.regions, self.homes)

    def page_homes(self, pages: NDArray[np.uint64], page_bytes: int) -> NDArray[np.uint8]:
        """The home of each page's first byte."""
        return self.native().homes(pages * np.uint64(page_bytes))

    def with_rule(self, start: int, end: int, rule: Rule, page_bytes: int) -> "Placement":
        """This placement, but for the bytes [start, end), which follow a rule with no table."""
        region = np.array([(start, 0, rule, page_shift(page_bytes))], core.REGION)
        return self._overlaid(region, np.array([end], np.uint64), self.homes)

    def with_pages(
        self, pages: NDArray[np.uint64], homes: ArrayLike, page_bytes: int
    ) -> "Placement":
        """This placement, but for `pages` (ascending page numbers), which move to `homes`."""
        if not len(pages):
            return self
        numbers = pages.astype(np.int64)
        bridged = _BRIDGED_PAGES if self._is_constant_within(page_bytes) else 1
        opens = np.diff(numbers, prepend=numbers[0] - bridged - 1) > bridged
        firsts = numbers[opens]
        lengths = numbers[np.roll(opens, -1)] + 1 - firsts
        offsets = np.cumsum(lengths) - lengths
        covered = np.arange(lengths.sum()) + np.repeat(firsts - offsets, lengths)
        table = self.page_homes(covered.astype(np.uint64), page_bytes)
        table[np.searchsorted(covered, numbers)] = homes

        regions = np.empty(len(firsts), core.REGION)
        regions["start"], regions["first_home"] = firsts * page_bytes, len(self.homes) + offsets
        regions["rule"], regions["page_shift"] = Rule.TABLE, page_shift(page_bytes)
        ends = ((firsts + lengths) * page_bytes).astype(np.uint64)
        return self._overlaid(regions, ends, np.concatenate([self.homes, table]))

    def _is_constant_within(self, page_bytes: int) -> bool:
        coarse = self.regions["page_shift"] >= page_shift(page_bytes)
        return bool((coarse & (self.regions["start"] % page_bytes == 0)).all())

    def _overlaid(
        self, added: NDArray[np.void], ends: NDArray[np.uint64], homes: NDArray[np.uint8]
    ) -> "Placement":
        resumed = self.regions[np.searchsorted(self.regions["start"], ends, "right") - 1]
        shift = resumed["page_shift"]
        skipped_pages = (ends >> shift) - (resumed["start"] >> shift)
        resumed["first_home"] += skipped_pages * (resumed["rule"] == Rule.TABLE)
        resumed["start"] = ends

        old = np.concatenate([resumed, self.regions])
        above = np.searchsorted(added["start"], old["start"], "right")
        hidden = (above > 0) & (old["start"] < ends[above - 1])
        regions = np.concatenate([added, old[~hidden & (old["start"] < ADDRESS_LIMIT)]])
        _, distinct = np.unique(regions["start"], return_index=True)
        return replace(self, regions=regions[distinct], homes=homes)


@dataclass(frozen=True, eq=False)
class Plan:
    """A schedule for each dispatch of a trace, and one placement: pages stay where they are."""

    schedules: tuple[Schedule, ...]
    placement: Placement

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for each in self.schedules for text in each.warnings))


def page_shift(page_bytes: int) -> int:
    return page_bytes.bit_length() - 1
