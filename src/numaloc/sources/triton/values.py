"""What an IR value holds while a batch of workgroups runs in step.

An array has one axis for the workgroups and then the tensor's own; any axis along which it does
not vary has length 1. Sums and conjunctions stay as separate terms, so a tile of addresses
`base + rows[:, None] + columns[None, :]` costs its rows plus its columns, not their product.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from numaloc.sources.triton.ir import Value
from numaloc.sources.triton.numbers import Array
from numaloc.sources.uncomputed import Unknown


@dataclass(frozen=True, eq=False)
class Factored:
    """Terms of differing shapes: integers to be added, with wrap-around, or masks to be and-ed."""

    terms: tuple[Array, ...]

    @cached_property
    def dense(self) -> Array:
        return reduce(_joiner(self.terms[0]), sorted(self.terms, key=np.size))

    @cached_property
    def bounds(self) -> tuple[int, int] | None:
        """The least and greatest that the sum can be; None if it may wrap."""
        low = sum(int(term.min()) for term in self.terms)
        high = sum(int(term.max()) for term in self.terms)
        limit = 1 << (8 * self.terms[0].itemsize - 1)
        return (low, high) if -limit <= low and high < limit else None


Known = Array | Factored
Held = Known | Unknown
Rows = Array | slice


def _joiner(term: Array) -> Callable[[Array, Array], Array]:
    return np.logical_and if term.dtype == bool else np.add


def terms_of(value: Known) -> tuple[Array, ...]:
    return value.terms if isinstance(value, Factored) else (value,)


def dense(value: Known) -> Array:
    return value.dense if isinstance(value, Factored) else value


def full(value: Known, shape: tuple[int, ...]) -> Array:
    """With the tensor's axes at their whole length."""
    array = dense(value)
    return np.broadcast_to(array, (len(array), *shape))


def bounds(value: Known) -> tuple[int, int] | None:
    return value.bounds if isinstance(value, Factored) else (int(value.min()), int(value.max()))


def join(terms: Iterable[Array]) -> Known:
    """The sum or conjunction. Terms are combined where that leaves no more to store."""
    merged: dict[tuple[int, ...], Array] = {}
    for term in terms:
        shape = term.shape[1:] if term.size == len(term) else term.shape
        merged[shape] = _joiner(term)(merged[shape], term) if shape in merged else term
    kept = tuple(merged.values())
    return kept[0] if len(kept) == 1 else Factored(kept)


def map_terms(value: Known, change: Callable[[Array], Array]) -> Known:
    return join(map(change, value.terms)) if isinstance(value, Factored) else change(value)


def widen(value: Known, dtype: np.dtype[np.generic]) -> Known:
    """Sign-extend. Terms can be extended one by one only if their sum does not wrap."""
    if isinstance(value, Factored) and value.terms[0].dtype != dtype and value.bounds is None:
        value = value.dense
    return map_terms(value, lambda term: term.astype(dtype, copy=False))


def take(value: Held, rows: Rows) -> Held:
    """The value in some of the workgroups."""
    if isinstance(value, Unknown):
        return value
    return map_terms(value, lambda term: term if len(term) == 1 else term[rows])


def merge(parts: Sequence[tuple[Array, Held]], size: int) -> Held:
    """One value for `size` workgroups, from its value in each part of them."""
    if len(parts) == 1:
        return parts[0][1]
    known = []
    for rows, part in parts:
        if isinstance(part, Unknown):
            return part
        known.append((rows, terms_of(part)))
    sample = known[0][1][0]
    if sample.dtype.kind == "f":
        shape = np.broadcast_shapes(*(terms[0].shape[1:] for _, terms in known))
        whole = np.empty((size, *shape), sample.dtype)
        for rows, terms in known:
            whole[rows] = terms[0]
        return whole
    # A term that every part holds as one shared array stays shared.
    common = [
        term
        for term in known[0][1]
        if len(term) == 1 and all(any(term is each for each in terms) for _, terms in known)
    ]
    wholes: dict[tuple[int, ...], Array] = {}
    for rows, terms in known:
        for term in terms:
            if any(term is each for each in common):
                continue
            axes = term.shape[1:]
            if axes not in wholes:
                wholes[axes] = np.full((size, *axes), sample.dtype == bool, sample.dtype)
            wholes[axes][rows] = _joiner(term)(wholes[axes][rows], term)
    return join([*common, *wholes.values()])


def same(a: Held, b: Held) -> bool:
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return a is b
    return a is b or bool(np.all(dense(a) == dense(b)))


class Frame(dict[Value, Held]):
    """The values of some workgroups. Those it lacks come from the frame that it is a part of."""

    def __init__(self, workgroups: Array, whole: "tuple[Frame, Rows] | None" = None) -> None:
        self.workgroups, self._whole = workgroups, whole

    def __missing__(self, value: Value) -> Held:
        if self._whole is None:
            raise KeyError(value)
        frame, rows = self._whole
        held = self[value] = take(frame[value], rows)
        return held

    def part(self, rows: Rows) -> "Frame":
        return Frame(self.workgroups[rows], (self, rows))
