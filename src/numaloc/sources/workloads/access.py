"""One load or store of a kernel, lowered to tiles for many workgroups at once.

The addresses of a tile, relative to its origin, and its mask stay the same over long stretches of
a loop and across most workgroups. So each part of an access tells which workgroups are alike at an
iteration (`key`) and for how many iterations they stay as they are (`steady`), and only one tile of
each kind is ever spelt out lane by lane.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numaloc._core.trace import ProgramBuilder
from numaloc.sources.workloads.index import (
    Index,
    Integers,
    Mask,
    Table,
    classify,
    highest,
    tabulate,
)
from numaloc.sources.workloads.limits import MAX_TRIPS
from numaloc.trace.model import Operation

_LANES_AT_ONCE = 1 << 20


def select(per_workgroup: Integers, workgroups: Integers) -> Integers:
    if per_workgroup.size == 1:
        return np.broadcast_to(per_workgroup, workgroups.shape)
    return per_workgroup[workgroups]


class _Edge:
    """The mask `index < 0`, without tables: an edge that the loop moves across the tile."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.signature = index.lanes
        self._all_on, self._all_off = -int(index.lanes.max()) - 1, -int(index.lanes.min())

    def _origin(self, workgroups: Integers, iteration: Integers) -> Integers:
        return select(self._index.uniform, workgroups) + self._index.step * iteration

    def key(self, workgroups: Integers, iteration: Integers) -> Integers:
        return np.clip(self._origin(workgroups, iteration), self._all_on, self._all_off)

    def steady(self, workgroups: Integers, iteration: Integers) -> Integers:
        origin, step = self._origin(workgroups, iteration), self._index.step
        if step == 0:
            return np.full_like(origin, MAX_TRIPS)
        before_edge = self._all_on - origin if step > 0 else origin - self._all_off
        past_edge = origin >= self._all_off if step > 0 else origin <= self._all_on
        return np.where(past_edge, MAX_TRIPS, np.maximum(before_edge // abs(step), 0) + 1)

    def at(self, workgroups: Integers, iteration: Integers) -> NDArray[Any]:
        return self._origin(workgroups, iteration)[:, None, None, None] + self._index.lanes < 0


class _Pattern:
    """A table, cut into the stretches of iterations over which its lanes' values do not change."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.signature = table.lane_class
        variants, self._trips, _ = table.values.shape
        changes = np.ones((variants, self._trips), bool)
        changes[:, 1:] = (table.values[:, 1:] != table.values[:, :-1]).any(axis=2)
        self._stretch: Integers = changes.cumsum() - 1
        self._stretch_ends: Integers = np.append(np.flatnonzero(changes)[1:], changes.size)
        rows = np.ascontiguousarray(table.values[changes])
        as_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
        self._kind_of_stretch: Integers = np.unique(as_bytes, return_inverse=True)[1]

    def _row(self, workgroups: Integers, iteration: Integers) -> Integers:
        variant = select(self._table.variant, workgroups)
        return np.asarray(variant * self._trips + iteration % self._trips)

    def key(self, workgroups: Integers, iteration: Integers) -> Integers:
        return self._kind_of_stretch[self._stretch[self._row(workgroups, iteration)]]

    def steady(self, workgroups: Integers, iteration: Integers) -> Integers:
        row = self._row(workgroups, iteration)
        if self._trips == 1:
            return np.full_like(row, MAX_TRIPS)
        return self._stretch_ends[self._stretch[row]] - row

    def at(self, workgroups: Integers, iteration: Integers) -> NDArray[Any]:
        variant, step = np.divmod(self._row(workgroups, iteration), self._trips)
        return self._table.values[variant, step][:, self._table.lane_class]


def _mask_part(negative: Index) -> _Edge | _Pattern:
    if not negative.tables:
        return _Edge(negative)
    table = tabulate(negative)
    return _Pattern(replace(table, values=(table.values < 0).view(np.int8)))


class Access:
    """`address` is in bytes. `site_of_width` gives the site for an instruction's bytes per lane."""

    def __init__(
        self,
        builder: ProgramBuilder,
        operation: Operation,
        address: Index,
        mask: Mask,
        *,
        threads: tuple[int, int],
        element_bytes: int,
        max_width_bytes: int,
        site_of_width: Callable[[int], int],
    ) -> None:
        self._builder, self._operation, self._site_of_width = builder, operation, site_of_width
        self._element_bytes, self._max_width_bytes = element_bytes, max_width_bytes
        self._uniform, self._step, self._lanes = address.uniform, address.step, address.lanes
        self._tables: Integers | None = None
        self._address_bits = 0
        self._spread = self._split_tables(address) if address.tables else None
        self._masks = [_mask_part(each) for each in mask.negatives if highest(each) >= 0]
        self._parts = [*self._masks, *([self._spread] if self._spread else [])]
        self._address_bits |= int(np.bitwise_or.reduce(self._uniform)) | self._step
        signatures = np.broadcast_arrays(self._lanes, *(part.signature for part in self._parts))
        self._shape = (threads[0], signatures[0].shape[1], threads[1])
        # A lane that needs one value for several items, such as their page number, loads it once.
        self._items = np.append(True, np.diff(signatures, axis=2).any(axis=(0, 1, 3)))

    def _split_tables(self, address: Index) -> _Pattern:
        """Move what all lanes have in common to the op, and return what is left."""
        trips = max(table.values.shape[1] for table in address.tables)
        table = tabulate(Index(tables=address.tables, trips=trips))
        origins = table.values[:, :, 0]
        steps = np.diff(origins)
        if steps.size and steps.min() < steps.max():
            rows = np.array([self._builder.add_table(row) for row in origins])
            self._tables = rows[table.variant]
            self._address_bits = int(np.bitwise_or.reduce(origins, axis=None))
        else:
            self._uniform = self._uniform + origins[table.variant, 0]
            self._step += int(steps[0, 0]) if steps.size else 0
        return _Pattern(replace(table, values=table.values - origins[:, :, None]))

    def steady(self, workgroups: Integers, iteration: Integers) -> list[Integers]:
        """Bounds on the number of iterations, from this one on, that one op can stand for."""
        return [part.steady(workgroups, iteration) for part in self._parts]

    def fill(self, ops: NDArray[np.void], workgroups: Integers, iteration: Integers) -> None:
        """Write each workgroup's op for a loop that starts at `iteration`."""
        keys = [part.key(workgroups, iteration) for part in self._parts]
        kinds, firsts = classify(keys or [np.zeros(1, np.int64)])
        batch = max(_LANES_AT_ONCE // math.prod(self._shape), 1)
        lowered = [
            self._lower(workgroups[some], iteration[some])
            for some in np.split(firsts, range(batch, len(firsts), batch))
        ]
        tiles, offsets, sites = (np.concatenate(each)[kinds] for each in zip(*lowered, strict=True))
        ops["argument"], ops["site"], ops["step_bytes"] = tiles, sites, self._step
        ops["address"] = select(self._uniform, workgroups) + self._step * iteration + offsets
        if self._tables is not None:
            ops["table"] = select(self._tables, workgroups) + iteration

    def _lower(self, workgroups: Integers, iteration: Integers) -> tuple[NDArray[Any], ...]:
        shape = (len(workgroups), *self._shape)
        offsets = self._lanes + (self._spread.at(workgroups, iteration) if self._spread else 0)
        offsets = np.broadcast_to(offsets, shape)[:, :, self._items]
        active = np.ones(shape, bool)
        for mask in self._masks:
            np.logical_and(active, mask.at(workgroups, iteration), out=active)
        active = active[:, :, self._items]
        vector = self._widest_vector(offsets, active)
        offsets, active = offsets[:, :, ::vector], active[:, :, ::vector]
        if self._operation == Operation.WRITE:
            active = _first_to_each_address(offsets, active)
        site = self._site_of_width(vector * self._element_bytes)
        return *self._builder.add_tiles(offsets, active), np.full(len(workgroups), site)

    def _widest_vector(self, offsets: Integers, active: NDArray[np.bool_]) -> int:
        """Like a compiler, join a lane's items that are adjacent, aligned and masked alike."""
        vector = 1
        while (width := 2 * vector * self._element_bytes) <= self._max_width_bytes:
            low, high, on = offsets[:, :, ::2], offsets[:, :, 1::2], active[:, :, ::2]
            if (
                self._address_bits % width
                or not np.array_equal(on, active[:, :, 1::2])
                or (on & ((high - low != width // 2) | (low % width != 0))).any()
            ):
                break
            offsets, active, vector = low, on, 2 * vector
        return vector


def _first_to_each_address(offsets: Integers, active: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Where several lanes hold the same element, a compiler lets only the first store it."""
    keys = np.where(active, offsets, np.iinfo(np.int64).max).reshape(len(offsets), -1)
    order = keys.argsort(kind="stable")
    first = np.ones(keys.shape, bool)
    np.put_along_axis(first, order[:, 1:], np.diff(np.take_along_axis(keys, order, 1)) != 0, 1)
    return active & first.reshape(active.shape)
