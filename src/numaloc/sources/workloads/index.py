"""Integers that vary with the workgroup, the loop's iteration and the lane, held in parts.

A dense [workgroup, iteration, wave, item, lane] array would have billions of entries. Sums and
multiples keep the three parts apart; only `//`, `%` and look-ups that mix them make a table, and
that has one entry per distinct workgroup value, iteration and distinct lane value.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numaloc.errors import InputError
from numaloc.sources.workloads.limits import MAX_TABLE_ENTRIES, check_limit

Integers: TypeAlias = NDArray[np.int64]
# A number, or an array with one entry per workgroup.
Uniform: TypeAlias = int | NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Table:
    """The value values[variant[workgroup], iteration, lane_class[wave, item, lane]].

    As everywhere here, an axis on which nothing depends has length 1.
    """

    values: Integers
    variant: Integers
    lane_class: Integers


@dataclass(frozen=True, eq=False)
class Index:
    """uniform[workgroup] + step * iteration + lanes[wave, item, lane] + the tables.

    `trips` is the longest run of the loop on which it depends, or 0 for none.
    """

    uniform: Integers = field(default_factory=lambda: np.zeros(1, np.int64))
    step: int = 0
    lanes: Integers = field(default_factory=lambda: np.zeros((1, 1, 1), np.int64))
    tables: tuple[Table, ...] = ()
    trips: int = 0

    # Makes `array + index` ours to compute.
    __array_ufunc__: ClassVar[None] = None

    def __add__(self, other: "Index | Uniform") -> "Index":
        other = as_index(other)
        return Index(
            self.uniform + other.uniform,
            self.step + other.step,
            self.lanes + other.lanes,
            self.tables + other.tables,
            max(self.trips, other.trips),
        )

    def __radd__(self, other: Uniform) -> "Index":
        return self + other

    def __sub__(self, other: "Index | Uniform") -> "Index":
        return self + as_index(other) * -1

    def __rsub__(self, other: Uniform) -> "Index":
        return self * -1 + other

    def __mul__(self, factor: SupportsIndex) -> "Index":
        if isinstance(factor, Index) or np.size(factor) != 1:  # type: ignore[arg-type]
            raise InputError("an index can be multiplied by a number, not by an index or an array")
        by = operator.index(factor)
        tables = tuple(replace(table, values=table.values * by) for table in self.tables)
        return Index(self.uniform * by, self.step * by, self.lanes * by, tables, self.trips)

    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> "Index":
        return self._map(lambda values: values // checked_count("a divisor", divisor, least=1))

    def __mod__(self, divisor: int) -> "Index":
        return self._map(lambda values: values % checked_count("a divisor", divisor, least=1))

    def __lt__(self, other: "Index | Uniform") -> "Mask":
        return Mask((self - other,))

    def __le__(self, other: "Index | Uniform") -> "Mask":
        return self - 1 < other

    def __gt__(self, other: "Index | Uniform") -> "Mask":
        return as_index(other) < self

    def __ge__(self, other: "Index | Uniform") -> "Mask":
        return self + 1 > other

    def __eq__(self, other: "Index | Uniform") -> "Mask":  # type: ignore[override]
        return (self <= other) & (self >= other)

    def look_up(self, entries: ArrayLike) -> "Index":
        """entries[self], as a kernel reads a page table. Masked lanes may lie past its ends."""
        flat = np.asarray(entries, np.int64).ravel()
        return self._map(lambda values: flat.take(values, mode="clip"))

    def _map(self, function: Callable[[Integers], Integers]) -> "Index":
        if self.uniform.size == 1 and not self.step and not self.tables:
            return Index(lanes=function(self.lanes + self.uniform))
        table = tabulate(self)
        return Index(tables=(replace(table, values=function(table.values)),), trips=self.trips)


@dataclass(frozen=True, eq=False)
class Mask:
    """The lanes for which every one of `negatives` is below zero."""

    negatives: tuple[Index, ...] = ()

    __array_ufunc__: ClassVar[None] = None

    def __and__(self, other: "Mask | NDArray[np.bool_]") -> "Mask":
        """An array says which workgroups take part."""
        if isinstance(other, Mask):
            return Mask(self.negatives + other.negatives)
        return Mask((*self.negatives, as_index(np.where(other, -1, 0))))

    __rand__ = __and__

    def __bool__(self) -> bool:
        raise InputError("a mask differs from lane to lane: join masks with &, not `and` or `if`")


def as_index(value: Index | Uniform) -> Index:
    return value if isinstance(value, Index) else Index(as_uniform(value))


def as_uniform(value: Uniform) -> Integers:
    array = np.atleast_1d(value)
    if array.ndim != 1 or array.dtype.kind not in "iub":
        raise InputError("expected a whole number, or an array with one for each workgroup")
    return array.astype(np.int64, copy=False)


def checked_count(name: str, value: int, least: int = 0) -> int:
    """A plain whole number, the same for all workgroups."""
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return int(value)


def highest(index: Index) -> int:
    """An upper bound, found without expanding anything."""
    parts = [index.uniform, index.lanes, *(table.values for table in index.tables)]
    return sum(int(part.max()) for part in parts) + max(index.step * (index.trips - 1), 0)


def classify(keys: Sequence[Integers]) -> tuple[Integers, Integers]:
    """Number the combinations of `keys`: each entry's class, and each class's first entry."""
    shape = np.broadcast_shapes(*(key.shape for key in keys))
    classes, firsts = np.zeros(shape, np.int64), np.zeros(1, np.int64)
    for key in keys:
        if key.min() < key.max():
            ranks = np.unique(key, return_inverse=True)[1]
            joint = classes * key.size + ranks
            _, firsts, classes = np.unique(joint, return_index=True, return_inverse=True)
    return classes, firsts


def tabulate(index: Index) -> Table:
    """All of an index as one table."""
    variant, workgroups = classify([index.uniform, *(table.variant for table in index.tables)])
    lane_class, lanes = classify([index.lanes, *(table.lane_class for table in index.tables)])
    trips = max(index.trips, 1)
    check_limit(len(workgroups) * trips * len(lanes), MAX_TABLE_ENTRIES, "irregular addresses")

    def of_workgroups(part: Integers) -> Integers:
        return np.broadcast_to(part, variant.shape)[workgroups]

    def of_lanes(part: Integers) -> Integers:
        return np.broadcast_to(part, lane_class.shape).ravel()[lanes]

    values = of_workgroups(index.uniform)[:, None, None] + of_lanes(index.lanes)
    values = values + index.step * np.arange(trips)[:, None]
    for table in index.tables:
        values += table.values[of_workgroups(table.variant)][:, :, of_lanes(table.lane_class)]
    return Table(values, variant, lane_class)
