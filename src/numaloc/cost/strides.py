"""Finds the stride by which an operand's lines fall into few of a cache's sets."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numaloc._core.trace import NO_TABLE
from numaloc.kernels import merge
from numaloc.machines import Machine
from numaloc.trace.model import Dispatch, Operand
from numaloc.trace.ops import OpKind

Columns = Mapping[str, NDArray[Any]]

# Workgroups repeat one another, so the leading ops show a kernel's strides.
_MAX_OPS = 1 << 16
_MAX_PATTERNS = 8


def crowding_stride(
    dispatch: Dispatch, operand: Operand, level: str, machine: Machine
) -> int | None:
    """A stride, in bytes, whose pieces reach at most half of the level's sets."""
    cache = machine.caches[level]
    if cache.hashed:
        return None
    way_bytes = cache.size_bytes // cache.ways
    for stride_bytes, piece_bytes in _strides(dispatch.program.columns, operand):
        # Pieces start only at multiples of this, counted round the sets.
        period_bytes = math.gcd(stride_bytes, way_bytes)
        if stride_bytes and period_bytes >= 2 * max(piece_bytes, machine.line_bytes):
            return stride_bytes
    return None


def _strides(columns: Columns, operand: Operand) -> Iterator[tuple[int, int]]:
    """(stride, the bytes touched at each): within a tile, along a loop, and between accesses."""
    ops = columns["ops"][:_MAX_OPS]
    addresses = ops["address"]
    ops = ops[
        (ops["kind"] == OpKind.ACCESS) & (operand.base <= addresses) & (addresses < operand.end)
    ]
    patterns = Counter(ops[["argument", "site"]].tolist())
    for (tile, site), _ in patterns.most_common(_MAX_PATTERNS):
        starts, ends = _pieces(columns, tile, int(columns["sites"][site]["width_bytes"]))
        yield _commonest_step(starts), int(np.median(ends - starts))

        span_bytes = int(ends[-1] - starts[0])
        alike = ops[(ops["argument"] == tile) & (ops["site"] == site)]
        step_bytes, table = int(alike[0]["step_bytes"]), int(alike[0]["table"])
        if table != NO_TABLE:
            step_bytes += int(np.diff(columns["tables"][table : table + 2]).sum())
        yield abs(step_bytes), span_bytes
        yield _commonest_step(np.unique(alike["address"])), span_bytes


def _pieces(
    columns: Columns, tile: int, width_bytes: int
) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """The contiguous byte ranges of a tile, from its lowest byte."""

    def rows(name: str, starts: str, index: int) -> Any:
        return columns[name][columns[starts][index] : columns[starts][index + 1]].tolist()

    lanes = np.concatenate(
        [
            offset_bytes + start_bytes + stride_bytes * np.arange(count)
            for offset_bytes, shape, _ in rows("tile_records", "tile_starts", tile)
            for start_bytes, stride_bytes, count in rows("runs", "shape_starts", shape)
        ]
    )
    lanes -= lanes.min()
    return merge(lanes, lanes + width_bytes)


def _commonest_step(ascending: NDArray[np.uint64]) -> int:
    steps, counts = np.unique(np.diff(ascending), return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) else 0
