"""TraceBuilder: other tools feed their own records, a batch of columns at a time."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numaloc._core.readers import MAX_DISPATCHES
from numaloc._core.recording import Recording
from numaloc.errors import InputError, LimitError
from numaloc.support.files import StrPath
from numaloc.trace.assembly import (
    UNKNOWN_KERNEL,
    RecordedDispatch,
    assemble_all,
    doubts_of,
    to_dispatch,
)
from numaloc.trace.columns import lanes_and_offsets, operation_codes, record_column, whole_numbers
from numaloc.trace.model import Operand, Trace
from numaloc.trace.refinement import Refinement
from numaloc.trace.widths import MAX_WIDTH_BYTES

_MAX_INDEX = 2**31 - 1
_MAX_WAVE = 127


@dataclass
class _Pending:
    recording: Recording = field(default_factory=Recording)
    kernel: str = UNKNOWN_KERNEL
    grid: tuple[int, int, int] | None = None
    flops: int | None = None


class TraceBuilder:
    """Makes a Trace from batches of records. Any method may be called from several threads.

    A record is one memory instruction of one wave. Give each wave's records in program order.
    With `filter_lanes`, the addresses are taken to be raw ones from an AMD GPU, and LDS, scratch
    and phantom lanes are dropped as they are from an Omniprobe log.
    """

    def __init__(self, *, lanes_per_wave: int = 64, filter_lanes: bool = False) -> None:
        self._lanes_per_wave = int(whole_numbers("lanes_per_wave", lanes_per_wave, 1, 64))
        self._filter_lanes = filter_lanes
        self._pending: dict[int, _Pending] = {}
        self._lock = threading.Lock()

    def add(
        self,
        addresses: ArrayLike,
        offsets: ArrayLike | None = None,
        *,
        x: ArrayLike,
        y: ArrayLike = 0,
        z: ArrayLike = 0,
        wave: ArrayLike = 0,
        operation: ArrayLike = "read",
        width_bytes: ArrayLike | None = None,
        line: ArrayLike = 0,
        column: ArrayLike = 0,
        dispatch: ArrayLike = 0,
        active: ArrayLike | None = None,
    ) -> None:
        """Add a batch. If it is refused, nothing of it is kept.

        `addresses` is a [record, lane] array, with an optional `active` mask of the same shape; an
        Arrow list column; or a flat array, in which record i is `offsets[i]:offsets[i + 1]`, or one
        lane if there are no offsets. The other arguments are each a NumPy or Arrow column with a
        value per record, or one value for all. `x`, `y` and `z` index the workgroup. `operation`
        is "read", "write" or "atomic" (or 1, 2, 3). `line` and `column` tell the kernel's
        instructions apart. Where `width_bytes` is None or 0, it is inferred for each of those.
        """
        lanes, starts = lanes_and_offsets(addresses, offsets, active)
        records = len(starts) - 1
        columns = [
            record_column(name, values, records, highest).astype(np.uint32)
            for name, values, highest in (
                ("x", x, _MAX_INDEX),
                ("y", y, _MAX_INDEX),
                ("z", z, _MAX_INDEX),
                ("wave", wave, _MAX_WAVE),
                ("line", line, 2**32 - 1),
                ("column", column, 2**32 - 1),
                ("operation", operation_codes(operation), 3),
                ("width_bytes", 0 if width_bytes is None else width_bytes, MAX_WIDTH_BYTES),
            )
        ]
        ids = record_column("dispatch", dispatch, records, 2**63 - 1)
        batches = {
            id: Recording(*batch, self._filter_lanes)
            for id, batch in _by_dispatch(ids, lanes, starts, columns)
        }
        with self._lock:
            self._open(batches)
            for id, recording in batches.items():
                self._pending[id].recording.append(recording)

    def describe(
        self,
        dispatch: int = 0,
        *,
        kernel: str | None = None,
        grid: Sequence[int] | None = None,
        flops: int | None = None,
    ) -> None:
        """State what is known of a dispatch. With no grid, an extent is the largest index + 1."""
        id = int(whole_numbers("dispatch", dispatch, 0, 2**63 - 1))
        known: dict[str, Any] = {} if kernel is None else {"kernel": str(kernel)}
        if flops is not None:
            known["flops"] = int(whole_numbers("flops", flops, 0, 2**63 - 1))
        if grid is not None:
            extents = whole_numbers("grid", grid, 1, _MAX_INDEX + 1).ravel().tolist()
            if not 1 <= len(extents) <= 3:
                raise InputError(f"grid must have 1 to 3 extents, not {len(extents)}")
            known["grid"] = (*extents, 1, 1)[:3]
        with self._lock:
            self._open([id])
            self._pending[id] = replace(self._pending[id], **known)

    def build(
        self, *, operands: StrPath | Iterable[Operand] | None = None, threads: int | None = None
    ) -> Trace:
        """The trace so far, in order of dispatch id. More batches can be added afterwards."""
        refine = Refinement(operands=operands)
        with self._lock:
            pending = sorted(self._pending.items())
            recorded = [
                RecordedDispatch(id, at.kernel, at.recording.copy(), at.grid) for id, at in pending
            ]
        assemblies = assemble_all(recorded, self._filter_lanes, refine.operands, threads)
        dispatches = tuple(
            replace(dispatch, flops=known.flops)
            for (_, known), each, assembly in zip(pending, recorded, assemblies, strict=True)
            if (dispatch := to_dispatch(each, assembly, self._lanes_per_wave))
        )
        if not dispatches:
            raise InputError("the TraceBuilder holds no access to global memory; add some first")
        doubts = dict.fromkeys(doubt for each in assemblies for doubt in doubts_of(each))
        return refine(Trace(dispatches, "TraceBuilder", tuple(doubts)))

    def _open(self, ids: Iterable[int]) -> None:
        new = [id for id in ids if id not in self._pending]
        if len(self._pending) + len(new) > MAX_DISPATCHES:
            raise LimitError(f"a trace holds at most {MAX_DISPATCHES:,} dispatches; build several")
        self._pending.update((id, _Pending()) for id in new)


_Batch = tuple[NDArray[np.uint64], NDArray[np.int64], list[NDArray[np.uint32]]]


def _by_dispatch(
    ids: NDArray[np.integer],
    lanes: NDArray[np.uint64],
    starts: NDArray[np.int64],
    columns: list[NDArray[np.uint32]],
) -> Iterator[tuple[int, _Batch]]:
    if (ids[1:] < ids[:-1]).any():
        order = np.argsort(ids, kind="stable")
        counts, old_starts = np.diff(starts)[order], starts[order]
        starts = np.concatenate([[0], np.cumsum(counts)])
        lanes = lanes[np.repeat(old_starts - starts[:-1], counts) + np.arange(starts[-1])]
        ids, columns = ids[order], [each[order] if len(each) > 1 else each for each in columns]
    records = len(starts) - 1
    bounds = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist(), records] if records else []
    for first, end in pairwise(bounds):
        part = [each[first:end] if len(each) > 1 else each for each in columns]
        yield int(ids[first]), (lanes, starts[first : end + 1], part)
