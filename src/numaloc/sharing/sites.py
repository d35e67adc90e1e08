"""A dispatch's loads, stores and atomics by what they mean to other workgroups."""

from functools import cached_property
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from numaloc.trace.instructions import AtomicKind, Known, Ordering, Scope
from numaloc.trace.model import Dispatch, Operation
from numaloc.trace.ops import OpKind

Mask = NDArray[np.bool_]


class Sites:
    """Each mask has an entry for each of `rows`."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch = dispatch
        self.rows = rows = dispatch.program.columns["sites"]
        writes = rows["operation"] == Operation.WRITE
        self.loads: Mask = rows["operation"] == Operation.READ
        self.stores: Mask = writes & (rows["ordering"] < Ordering.RELAXED)
        self.atomics: Mask = ~self.loads & ~self.stores
        self.polls: Mask = rows["polled"] == Known.YES
        self.narrow_atomics: Mask = self.atomics & (rows["scope"] == Scope.WORKGROUP)
        self.unknown_atomics: Mask = self.atomics & (rows["scope"] == Scope.UNKNOWN)
        # What these leave in memory, or bring back, depends on who came first.
        self.signals: Mask = self.atomics & (
            writes
            | (rows["atomic_kind"] > AtomicKind.REDUCTION)
            | (rows["result_used"] == Known.YES)
        )

    @cached_property
    def scalars(self) -> Mask:
        """The sites at which every record has a single address."""
        columns = self._dispatch.program.columns
        runs, ops, shapes = columns["runs"], columns["ops"], columns["tile_records"]["shape"]
        spreads = (runs["offset_bytes"] != 0) | ((runs["count"] > 1) & (runs["stride_bytes"] != 0))
        by_shape = np.logical_or.reduceat(spreads, columns["shape_starts"][:-1])
        by_tile = np.logical_or.reduceat(by_shape[shapes], columns["tile_starts"][:-1])
        accesses = ops[ops["kind"] == OpKind.ACCESS]
        return ~np.isin(np.arange(len(self.rows)), accesses["site"][by_tile[accesses["argument"]]])

    def place(self, site: int) -> str:
        """`line 12 of scan.py`, or as much of that as is known."""
        line, column = self.rows[["line", "column"]][site].tolist()
        if not line:
            return f"instruction {column:#x}" if column else "an unknown line"
        file = self._dispatch.source_file
        return f"line {line} of {PurePath(file).name}" if file else f"line {line}"
