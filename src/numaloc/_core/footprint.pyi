"""The headers in csrc/footprint/ describe these, and the fields of their structured arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numaloc._core import Progress
from numaloc._core.placement import Placement
from numaloc._core.trace import Program

_Rows = NDArray[np.void]
_Histogram = dict[int, int]
_Footprint = tuple[int, int, int, _Histogram]
_Counts = tuple[_Footprint, _Footprint, _Histogram]
_Totals = tuple[int, int, int, int, int]
_LocalBytes = tuple[int, int, list[int]]

INTERVAL: np.dtype[np.void]
MIN_PAGE_SHIFT: int

class AccessMap:
    def __init__(
        self,
        starts: ArrayLike,
        ends: ArrayLike,
        owners: ArrayLike,
        is_write: ArrayLike,
        num_owners: int,
        low: int,
        high: int,
        progress: Progress,
        /,
    ) -> None: ...
    def moved(self, shift_bytes: int, /) -> AccessMap: ...
    def bytes_by_workgroup(self) -> _Rows: ...
    def count_sharers(self, progress: Progress, /) -> _Counts: ...
    def shared_ranges(self, progress: Progress, /) -> _Rows: ...
    def overlap_with(self, reference: int, progress: Progress, /) -> _Rows: ...
    def add_shared_bytes(
        self, bins: ArrayLike, matrix: NDArray[np.uint64], progress: Progress, /
    ) -> None: ...
    def measure_locality(
        self, partitions: ArrayLike, placement: Placement, progress: Progress, /
    ) -> _LocalBytes: ...
    def page_demand(
        self, groups: ArrayLike, num_groups: int, page_shift: int, progress: Progress, /
    ) -> tuple[NDArray[np.uint64], NDArray[np.uint64], NDArray[np.uint8]]: ...
    def first_touches(self, ranks: ArrayLike, page_shift: int, progress: Progress, /) -> _Rows: ...

class AccessPatterns:
    def __init__(self, program: Program, operands: _Rows, progress: Progress, /) -> None: ...
    def lane_runs(self, operand: int, /) -> float: ...
    def fingerprints(self, progress: Progress, /) -> list[tuple[int, int]]: ...
    def map(self, operand: int, progress: Progress, /) -> AccessMap: ...

class Handoff:
    @property
    def producer_dispatch(self) -> int: ...
    @property
    def size_bytes(self) -> int: ...
    def summarise(
        self, producer_partitions: ArrayLike, consumer_partitions: ArrayLike, /
    ) -> tuple[list[int], list[int], float] | None: ...
    def workgroup_pairs(self, limit: int, /) -> _Rows: ...

class Exchange:
    def __init__(self, map: AccessMap, progress: Progress, /) -> None: ...

class WriteHistory:
    def __init__(self) -> None: ...
    def handoffs(self, consumer: Exchange, progress: Progress, /) -> list[Handoff]: ...
    def record_writes(self, producer: Exchange, dispatch: int, /) -> None: ...

def site_ranges(program: Program, hole_bytes: int, progress: Progress, /) -> list[_Rows]: ...
def touched_bounds(program: Program, regions: _Rows, progress: Progress, /) -> _Rows: ...
def study_operand(
    exact: AccessMap,
    chunked: AccessMap,
    program: Program,
    work: ArrayLike,
    partitions: ArrayLike,
    placement: Placement,
    balance_slack: float,
    max_subgroups: int,
    max_members: int,
    progress: Progress,
    /,
) -> tuple[_Counts, _Rows, _Totals, tuple[tuple[int, ...], ...], _LocalBytes]: ...
def joint_footprints(bytes_by_workgroup: list[_Rows], /) -> tuple[_Footprint, _Footprint]: ...
def find_chunks(
    program: Program, workgroup: int, gap_bytes: int, close_with_stride: bool, progress: Progress, /
) -> tuple[_Rows, _Rows, _Rows]: ...
def all_chunks(
    program: Program, gap_bytes: int, close_with_stride: bool, progress: Progress, /
) -> _Rows: ...
