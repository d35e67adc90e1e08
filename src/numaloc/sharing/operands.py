"""Operands for every touched byte: the known ones, and others inferred from the sites' ranges."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress, footprint
from numaloc._core.trace import ADDRESS_LIMIT
from numaloc.errors import InputError
from numaloc.support.progress import run_all
from numaloc.trace.model import Dispatch, Operand, Trace
from numaloc.trace.repeats import originals

# Paged and gathered tensors are full of smaller holes, and allocators pack tensors 512 B apart.
_HOLE_BYTES = 2 << 20
# A site with more islands than this is a sparse gather from one tensor.
_MAX_RANGES_PER_SITE = 32
# Searching all earlier ranges for an overlap would make a long trace's cost quadratic.
_RECENT_RANGES = 4096


class _Range(NamedTuple):
    start: int
    end: int
    site: tuple[int, int]  # line and column


def with_operands(trace: Trace, threads: int | None = None) -> Trace:
    """The trace with, in each dispatch, ascending and disjoint operands that cover all it touches.

    Known operands that a dispatch does not touch are left out. Repeats share one program.
    """
    firsts = originals(trace.dispatches)
    distinct = {first: trace.dispatches[first] for first in firsts}
    covers = run_all(_cover, distinct.values(), label="Finding operands", threads=threads)
    found = dict(zip(distinct, covers, strict=True))
    names = _Names()
    dispatches = []
    for dispatch, first in zip(trace.dispatches, firsts, strict=True):
        (known, unnamed), program = found[first], distinct[first].program
        operands = sorted(known + names.assign(unnamed, known), key=lambda operand: operand.base)
        dispatches.append(replace(dispatch, program=program, operands=tuple(operands)))
    return replace(trace, dispatches=tuple(dispatches))


def intervals_of(ranges: Iterable[tuple[int, int]]) -> NDArray[np.void]:
    return np.array(list(ranges), footprint.INTERVAL)


def _cover(dispatch: Dispatch, progress: Progress) -> tuple[list[Operand], list[_Range]]:
    known = sorted((each for each in dispatch.operands if each.size_bytes), key=lambda o: o.base)
    if not known:
        return [], _infer(dispatch, progress)
    for lower, upper in pairwise(known):
        if lower.end > upper.base:
            raise InputError(f"operands {lower.name!r} and {upper.name!r} overlap")

    edges = [0, *(edge for each in known for edge in (each.base, each.end)), ADDRESS_LIMIT]
    bounds = footprint.touched_bounds(dispatch.program, intervals_of(pairwise(edges)), progress)
    touched = [each for each, end in zip(known, bounds["end"][1::2], strict=True) if end]
    outside = [(start, end) for start, end in bounds[::2].tolist() if end]
    if not outside:
        return touched, []
    parts = [
        _Range(max(start, whole.start), min(end, whole.end), whole.site)
        for whole in _infer(dispatch, progress)
        for start, end in outside
        if max(start, whole.start) < min(end, whole.end)
    ]
    regions = intervals_of(part[:2] for part in parts)
    tight = footprint.touched_bounds(dispatch.program, regions, progress).tolist()
    return touched, [
        _Range(start, end, part.site)
        for part, (start, end) in zip(parts, tight, strict=True)
        if end
    ]


def _infer(dispatch: Dispatch, progress: Progress) -> list[_Range]:
    """Sites whose ranges overlap belong together, and the earliest in the source names them."""
    sites = dispatch.program.columns["sites"][["line", "column"]].tolist()
    by_site = footprint.site_ranges(dispatch.program, _HOLE_BYTES, progress)
    ranges = sorted(
        _Range(start, end, site)
        for site, islands in zip(sites, by_site, strict=True)
        for start, end in _bridge_regular_holes(islands)
    )
    joined: list[_Range] = []
    for each in ranges:
        if joined and each.start < joined[-1].end:
            last = joined[-1]
            joined[-1] = _Range(last.start, max(last.end, each.end), min(last.site, each.site))
        else:
            joined.append(each)
    return joined


def _bridge_regular_holes(islands: NDArray[np.void]) -> list[tuple[int, int]]:
    """Join the islands of one site that lie at a regular stride, like a tensor's rows."""
    if len(islands) < 3:
        return list(islands.tolist())
    starts, ends = islands["start"], islands["end"]
    strides = np.diff(starts)
    repeated = strides[1:] == strides[:-1]
    bridged = np.append(repeated, False) | np.append(False, repeated)
    # Equal slices at multiples of one stride: some of a tensor's experts, or layers.
    sampled = np.ptp(ends - starts) == 0 and not np.any(strides % strides.min())
    if sampled or np.count_nonzero(~bridged) >= _MAX_RANGES_PER_SITE:
        bridged[:] = True
    firsts, lasts = np.append(True, ~bridged), np.append(~bridged, True)
    return list(zip(starts[firsts].tolist(), ends[lasts].tolist(), strict=True))


class _Names:
    """Names inferred operands by source line. Memory keeps its name in later dispatches."""

    def __init__(self) -> None:
        self._bounds = np.zeros((64, 2), np.int64)
        self._names: list[str] = []
        self._by_range: dict[tuple[int, int], str] = {}

    def assign(self, ranges: Sequence[_Range], known: Sequence[Operand]) -> list[Operand]:
        taken = {operand.name for operand in known}
        names: list[str | None] = []
        for each in ranges:
            earlier = self._recall(each)
            names.append(None if earlier in taken else earlier)
            taken.add(earlier or "")
        operands = []
        for each, name in zip(ranges, names, strict=True):
            if name is None:
                name = self._coin(each, taken)
                taken.add(name)
                self._remember(each, name)
            self._by_range[each[:2]] = name
            operands.append(Operand(name, each.start, each.end - each.start, inferred=True))
        return operands

    def _recall(self, each: _Range) -> str | None:
        """The name that this very range had, or else that of the recent one it overlaps most."""
        if each[:2] in self._by_range:
            return self._by_range[each[:2]]
        first = max(len(self._names) - _RECENT_RANGES, 0)
        starts, ends = self._bounds[first : len(self._names)].T
        shared = np.minimum(ends, each.end) - np.maximum(starts, each.start)
        return self._names[first + shared.argmax()] if shared.max(initial=0) > 0 else None

    def _remember(self, each: _Range, name: str) -> None:
        if len(self._names) == len(self._bounds):
            self._bounds = np.concatenate([self._bounds, self._bounds])
        self._bounds[len(self._names)] = each.start, each.end
        self._names.append(name)

    @staticmethod
    def _coin(each: _Range, taken: set[str]) -> str:
        line, column = each.site
        stem = f"line {line}" if line else f"site {column:#x}" if column else "tensor"
        name, copy = stem, 1
        while name in taken:
            copy += 1
            name = f"{stem} #{copy}"
        return name
