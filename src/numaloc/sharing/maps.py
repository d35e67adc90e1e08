"""Who touches each byte of an operand. Workgroups are indices into `Dispatch.workgroup_ids`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numaloc._core import Progress, footprint
from numaloc._core.placement import Placement
from numaloc.errors import InputError, unknown_name
from numaloc.sharing.footprints import Sharing, describe_sharing
from numaloc.sharing.operands import intervals_of
from numaloc.support.progress import run_all
from numaloc.trace.model import Dispatch, Operand, Operation

Extent = Literal["width", "stride"]

# A smaller dispatch is mapped in less time than threads take to start.
_THREADED_RECORDS = 4096
_PINNED_PAGE_BYTES = tuple(1 << shift for shift in range(footprint.MIN_PAGE_SHIFT, 64))


@dataclass(frozen=True)
class ChunkRule:
    """How lanes become bytes. By default each covers exactly its width.

    `extent="stride"` closes each segment with its wave's intra-lane stride, as the study does, and
    chunks at most `gap_bytes` apart are joined. Both can count bytes that nobody touched.
    """

    extent: Extent = "width"
    gap_bytes: int = 0

    def __post_init__(self) -> None:
        if self.extent not in ("width", "stride"):
            raise unknown_name("extent", self.extent, ("width", "stride"))
        if not 0 <= self.gap_bytes < 1 << 48:
            raise InputError(f"the gap must be from 0 to 2^48 bytes, not {self.gap_bytes}")

    def native(self) -> tuple[int, bool]:
        return self.gap_bytes, self.extent == "stride"


class PageDemand(NamedTuple):
    """Touched pages (address // page size), ascending, and the bytes that each group requests."""

    pages: NDArray[np.uint64]
    requested_bytes: NDArray[np.uint64]
    written: NDArray[np.bool_]


class GroupCounts(NamedTuple):
    """Bytes by the number of groups of workgroups, such as dies, that touch them."""

    read_only: dict[int, int]
    written: dict[int, int]

    @property
    def mean(self) -> float:
        counts = [*self.read_only.items(), *self.written.items()]
        return sum(groups * size for groups, size in counts) / sum(size for _, size in counts)


class LocalBytes(NamedTuple):
    """`pinned[page_bytes]` is what would be local if each page went to its main requester."""

    requested: int
    local: int
    pinned: dict[int, int]

    @classmethod
    def from_native(cls, requested: int, local: int, pinned: list[int]) -> "LocalBytes":
        return cls(requested, local, dict(zip(_PINNED_PAGE_BYTES, pinned, strict=False)))


@dataclass(frozen=True, eq=False)
class AccessMap:
    """Each method is one linear pass in C++, which `progress` can cancel."""

    dispatch: Dispatch
    operand: Operand
    native: footprint.AccessMap
    progress: Progress

    def moved_to(self, dispatch: Dispatch, index: int, progress: Progress) -> "AccessMap":
        """The map of that dispatch's operand, which must have the fingerprint of this one."""
        operand = dispatch.operands[index]
        native = self.native.moved((operand.base - self.operand.base) % 2**64)
        return AccessMap(dispatch, operand, native, progress)

    def workgroup_extents(self) -> NDArray[np.void]:
        """By workgroup: distinct `read_bytes`, `written_bytes`, `touched_bytes`; `start`, `end`."""
        return self.native.bytes_by_workgroup()

    def sharing(self) -> Sharing:
        return describe_sharing(self.native.count_sharers(self.progress), self.dispatch.workgroups)

    def by_groups(self, group_of_workgroup: ArrayLike, groups: int) -> GroupCounts:
        return GroupCounts(*self.native.count_groups(group_of_workgroup, groups, self.progress))

    def page_demand(
        self, group_of_workgroup: ArrayLike, groups: int, page_bytes: int
    ) -> PageDemand:
        pages, requested, written = self.native.page_demand(
            group_of_workgroup, groups, page_bytes.bit_length() - 1, self.progress
        )
        return PageDemand(pages, requested.reshape(-1, groups), written.view(np.bool_))

    def pages(self, page_bytes: int) -> NDArray[np.uint64]:
        return self.page_demand(np.zeros(self.dispatch.workgroups), 1, page_bytes).pages

    def first_toucher(self, rank_of_workgroup: ArrayLike, page_bytes: int) -> NDArray[np.void]:
        """Each touched `page`, with the `workgroup` of least rank that touches it."""
        shift = page_bytes.bit_length() - 1
        return self.native.first_touches(rank_of_workgroup, shift, self.progress)

    def locality(self, partition_of_workgroup: ArrayLike, placement: Placement) -> LocalBytes:
        found = self.native.measure_locality(partition_of_workgroup, placement, self.progress)
        return LocalBytes.from_native(*found)


Mapper = Callable[[int, Progress], AccessMap]


class ExactMapper:
    """The `Mapper` of the default rule."""

    def __init__(self, dispatch: Dispatch, progress: Progress) -> None:
        self._dispatch = dispatch
        regions = intervals_of((each.base, each.end) for each in dispatch.operands)
        self._patterns = footprint.AccessPatterns(dispatch.program, regions, progress, ())

    def __call__(self, index: int, progress: Progress) -> AccessMap:
        native = self._patterns.map(index, progress)
        return AccessMap(self._dispatch, self._dispatch.operands[index], native, progress)

    def fingerprints(self, progress: Progress) -> list[tuple[int, int]]:
        """Equal for operands that are touched alike, wherever they lie."""
        return self._patterns.fingerprints(progress)

    def effort(self, index: int) -> float:
        """Grows with the time that an operand's map, and each pass over it, will take."""
        return self._patterns.lane_runs(index)


def operand_mapper(dispatch: Dispatch, progress: Progress, rule: ChunkRule | None = None) -> Mapper:
    """A function from an operand's index to its map, which threads may call at once.

    The dispatch must come from `with_operands`.
    """
    operands = dispatch.operands
    if rule is None or rule == ChunkRule():
        return ExactMapper(dispatch, progress)

    chunks = footprint.all_chunks(dispatch.program, *rule.native(), progress)

    def map_chunks(index: int, at: Progress) -> AccessMap:
        low, high = operands[index].base, operands[index].end
        rows = chunks[(chunks["end"] > low) & (chunks["start"] < high)]
        columns = rows["start"], rows["end"], rows["workgroup"], rows["is_write"]
        native = footprint.AccessMap(*columns, dispatch.workgroups, low, high, at)
        return AccessMap(dispatch, operands[index], native, at)

    return map_chunks


def map_sites(
    dispatch: Dispatch,
    operand: Operand,
    readers: ArrayLike,
    writers: ArrayLike,
    progress: Progress,
) -> AccessMap:
    """The map of some sites alone. Two masks say which count as reading, and which as writing."""
    roles = np.where(readers, Operation.READ, 0) | np.where(writers, Operation.WRITE, 0)
    region = intervals_of([(operand.base, operand.end)])
    patterns = footprint.AccessPatterns(dispatch.program, region, progress, roles)
    return AccessMap(dispatch, operand, patterns.map(0, progress), progress)


def map_operands(
    dispatch: Dispatch, threads: int | None = None, rule: ChunkRule | None = None
) -> tuple[AccessMap, ...]:
    """A map for each of `dispatch.operands`."""
    if dispatch.records < _THREADED_RECORDS:
        progress = Progress()
        mapper = operand_mapper(dispatch, progress, rule)
        return tuple(mapper(index, progress) for index in range(len(dispatch.operands)))
    label = "Mapping operands"
    (mapper,) = run_all(lambda each, at: operand_mapper(each, at, rule), [dispatch], label=label)
    return tuple(run_all(mapper, range(len(dispatch.operands)), label=label, threads=threads))
