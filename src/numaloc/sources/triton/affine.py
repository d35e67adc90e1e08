"""Loops whose addresses advance by a constant are logged whole, from three of their iterations.

The IR shows that every value which changes is an affine function of the iteration. A comparison of
such values can turn only once, so one that is the same in the first and the last iteration is the
same in all, as long as no integer wraps.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from numaloc.sources.triton import values
from numaloc.sources.triton.flow import LDS_ACCESSES, Flow
from numaloc.sources.triton.ir import Op, Value
from numaloc.sources.triton.numbers import Array, is_float
from numaloc.sources.triton.values import Frame, Held, Known, join, terms_of
from numaloc.sources.uncomputed import Unknown

_SUMS = ("arith.addi", "arith.subi", "tt.addptr")
_KEEP_AFFINE = (
    *_SUMS,
    *("arith.muli", "arith.extsi", "arith.trunci", "arith.select", "ttg.convert_layout"),
    *("tt.splat", "tt.broadcast", "tt.expand_dims", "tt.trans", "tt.reshape"),
)
_ORDERINGS = ("slt", "sle", "sgt", "sge")
_SIGN_EXTENDING = ("arith.extsi", "arith.cmpi", "tt.addptr")

# Computes the needed values of one iteration in a frame, and returns those that it passes on.
Compute = Callable[[Frame, Sequence[Held]], list[Held]]


class Stretch(NamedTuple):
    """Iterations that differ only by each access's step. `frame` has the first one's values."""

    frame: Frame
    trips: Array
    steps_bytes: dict[Op, Array]
    carried_out: list[Held]


@dataclass(frozen=True)
class AffineLoop:
    pointers: dict[Op, Value]
    comparisons: list[Value]
    must_not_wrap: list[Value]

    @staticmethod
    def of(
        loop: Op, flow: Flow, needed: set[Value], only_logged: Collection[Op]
    ) -> "AffineLoop | None":
        """None unless each access in the loop is among those whose data is not needed."""
        index, *carried = loop.blocks[0].arguments
        *body, end = loop.blocks[0].ops
        # Each carried value, and those that differ from it by an amount that does not change.
        origins = {value: value for value in carried if value in needed}
        varying = {index, *origins}
        found = AffineLoop({}, [], [])
        for op in body:
            changing = [value for value in op.operands if value in varying]
            if op in flow.accesses and op in only_logged:
                found.pointers[op] = flow.accesses[op].pointer
            elif (
                op in flow.accesses
                or (op.regions and op in flow.traced)
                or op.name == "tt.call"
                or (op.name in LDS_ACCESSES and op.operands[-1] in needed)
            ):
                return None
            elif needed.isdisjoint(op.results):
                continue
            elif op.regions or (changing and not _is_affine(op, changing)):
                return None
            elif changing:
                if op.name in _SIGN_EXTENDING:
                    found.must_not_wrap.extend(v for v in changing if not v.type.pointee)
                if op.name == "arith.cmpi":
                    found.comparisons.extend(op.results)
                    continue
                varying.update(op.results)
                subtracted = op.name == "arith.subi" and changing[0] is op.operands[1]
                if op.name in _SUMS and len(changing) == 1 and not subtracted:
                    origins[op.results[0]] = origins.get(changing[0], index)
        pairs = zip(carried, end.operands, strict=True)
        counts = all(
            origins.get(then) is now and _is_integer(now) for now, then in pairs if now in needed
        )
        return found if counts else None

    def stretch(
        self, compute: Compute, frame: Frame, arguments: Sequence[Held], stride: Array, trips: Array
    ) -> Stretch | None:
        """All of each workgroup's iterations, or all but a masked last one, if they are alike."""
        first, second, last = (frame.part(slice(None)) for _ in range(3))
        passed = [_advanced(arguments[0], stride), *compute(first, arguments)]
        compute(second, passed)
        strides = [_step(*pair) for pair in zip(arguments, passed, strict=True)]
        watched = {*self.pointers.values(), *self.must_not_wrap}
        steps = {v: step for v in watched if (step := _step(first[v], second[v])) is not None}
        if len(steps) < len(watched) or any(
            step is None and not isinstance(held, Unknown)
            for held, step in zip(arguments, strides, strict=True)
        ):
            return None
        if not all(_stays_in_range(first[v], steps[v] * trips) for v in self.must_not_wrap):
            return None

        def after(iterations: Array) -> list[Held]:
            pairs = zip(arguments, strides, strict=True)
            return [
                held if step is None else _advanced(held, step * iterations) for held, step in pairs
            ]

        for alike in (trips, np.maximum(trips - 1, 0)):
            if self.comparisons:
                compute(last, after(np.maximum(alike - 1, 0)))
            if all(values.same(first[each], last[each]) for each in self.comparisons):
                steps_bytes = {op: steps[pointer] for op, pointer in self.pointers.items()}
                return Stretch(first, alike, steps_bytes, after(alike)[1:])
        return None


def _is_integer(value: Value) -> bool:
    return value.type.element != "i1" and not is_float(value.type.element)


def _is_affine(op: Op, changing: list[Value]) -> bool:
    if not all(map(_is_integer, changing)):
        return False
    if op.name == "arith.cmpi":
        return op.keyword in _ORDERINGS
    is_square = op.name == "arith.muli" and len(changing) > 1
    return op.name in _KEEP_AFFINE and not is_square and _is_integer(op.results[0])


def _step(before: Held, after: Held) -> Array | None:
    """By workgroup, what has been added to every element; None if they have not moved together."""
    if isinstance(before, Unknown) or isinstance(after, Unknown):
        return None
    total = np.zeros(1, terms_of(before)[0].dtype)
    for term in terms_of(join([*terms_of(after), *map(np.negative, terms_of(before))])):
        flat = term.reshape(len(term), -1)
        if np.any(flat != flat[:, :1]):
            return None
        total = total + flat[:, 0]
    return total.astype(np.int64)


def _advanced(held: Held, amounts: Array) -> Known:
    assert not isinstance(held, Unknown)
    terms = terms_of(held)
    added = amounts.astype(terms[0].dtype).reshape(-1, *(1,) * (terms[0].ndim - 1))
    return join([*terms, added])


def _stays_in_range(start: Held, distances: Array) -> bool:
    if isinstance(start, Unknown) or (bounds := values.bounds(start)) is None:
        return False
    limit = 1 << (8 * terms_of(start)[0].itemsize - 1)
    return -limit <= bounds[0] + int(distances.min()) and bounds[1] + int(distances.max()) < limit
