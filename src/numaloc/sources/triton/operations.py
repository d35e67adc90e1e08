"""The IR's operations that have no regions and touch no memory, on a batch of workgroups."""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from numaloc.sources.triton import numbers
from numaloc.sources.triton.elementwise import ELEMENTWISE, MATH, Rule
from numaloc.sources.triton.ir import Op
from numaloc.sources.triton.numbers import Array, convert, dtype_of, signed, unsigned
from numaloc.sources.triton.values import (
    Known,
    bounds,
    dense,
    full,
    join,
    map_terms,
    terms_of,
    widen,
)

_INT64 = np.dtype(np.int64)


def rule_for(op: Op) -> Rule | None:
    """How to compute `op`; None if that is not known."""
    if op.name in _SPECIAL:
        return _SPECIAL[op.name](op)
    return _elementwise(op, ELEMENTWISE.get(op.name) or MATH.get(op.name.removeprefix("math.")))


def _elementwise(op: Op, function: Rule | None, view: Rule = np.asarray) -> Rule | None:
    if function is None:
        return None
    element = op.results[0].type.element
    return lambda *operands: convert(function(*(view(dense(each)) for each in operands)), element)


def _keeping_terms(rule: Rule) -> Callable[[Op], Rule | None]:
    """`rule` for integers of more than one bit, whose terms are summands."""

    def choose(op: Op) -> Rule | None:
        if op.operands[0].type.element == "i1":
            return _elementwise(op, ELEMENTWISE[op.name])
        return partial(rule, dtype_of(op.results[0].type.element))

    return choose


def _add(_: object, a: Known, b: Known) -> Known:
    return join(terms_of(a) + terms_of(b))


def _subtract(_: object, a: Known, b: Known) -> Known:
    return join([*terms_of(a), *map(np.negative, terms_of(b))])


def _multiply(_: object, a: Known, b: Known) -> Known:
    for scale, other in ((b, a), (a, b)):
        if isinstance(scale, np.ndarray) and scale.size == len(scale):
            return map_terms(other, partial(np.multiply, scale))
    return np.asarray(dense(a) * dense(b))


def _truncate(dtype: np.dtype[Any], value: Known) -> Known:
    if dtype == np.bool_:
        return convert(dense(value), "i1")
    return map_terms(value, lambda term: term.astype(dtype))


def _remainder(_: object, a: Known, b: Known) -> Known:
    # `offsets % size` guards the last tile, and changes nothing in the others.
    dividend, divisor = bounds(a), bounds(b)
    if dividend and divisor and dividend[0] >= 0 and dividend[1] < divisor[0]:
        return a
    return np.asarray(np.fmod(dense(a), dense(b)))


def _and(op: Op) -> Rule | None:
    if op.results[0].type.element == "i1":
        return partial(_add, None)
    return _elementwise(op, np.bitwise_and)


def _add_pointer(op: Op) -> Rule:
    step = np.int64(numbers.size_bytes(op.results[0].type.pointee or ""))
    one_bit = op.operands[1].type.element == "i1"

    def add(pointer: Known, offset: Known) -> Known:
        offset = widen(signed(dense(offset)) if one_bit else offset, _INT64)
        return join([*terms_of(pointer), *(term * step for term in terms_of(offset))])

    return add


def _compare_integers(op: Op) -> Rule | None:
    predicate = op.keyword
    compare = getattr(operator, predicate[-2:])
    exact = _elementwise(op, compare, unsigned if predicate[0] == "u" else signed)
    if predicate[0] != "s" or not op.results[0].type.shape or op.operands[0].type.element == "i1":
        return exact
    assert exact is not None
    uniform = (1,) * (len(op.results[0].type.shape) + 1)

    def by_bounds_first(a: Known, b: Known) -> Any:
        # Away from a tensor's edges a mask is all true, which its operands' bounds show.
        left, right = bounds(a), bounds(b)
        if left and right and compare(left[0], right[1]) == compare(left[1], right[0]):
            return np.full(uniform, compare(left[0], right[1]))
        return exact(a, b)

    return by_bounds_first


def _compare_floats(op: Op) -> Rule | None:
    predicate = op.keyword

    def compare(a: Array, b: Array) -> Any:
        unordered = np.isnan(a) | np.isnan(b)
        if predicate in ("ord", "uno"):
            return unordered == (predicate == "uno")
        return np.where(unordered, predicate[0] == "u", getattr(operator, predicate[1:])(a, b))

    return _elementwise(op, compare)


def _select(op: Op) -> Rule:
    rank = len(op.results[0].type.shape)

    def select(condition: Known, a: Known, b: Known) -> Known:
        chosen = dense(condition)
        if chosen.all() or not chosen.any():
            return a if chosen.flat[0] else b
        if chosen.ndim == 1:
            chosen = chosen.reshape(-1, *(1,) * rank)
        return np.where(chosen, dense(a), dense(b))

    return select


def _constant(op: Op) -> Rule | None:
    element, shape = op.results[0].type.element, op.results[0].type.shape
    literal = op.word(r"^\S+ (?:dense<)?([-+.\w]+)") if op.name == "arith.constant" else "0"
    if literal in ("true", "false"):
        value = np.array([literal == "true"])
    elif not re.match(r"-?\d", literal):
        return None
    elif not numbers.is_float(element):
        value = convert(np.array([int(literal, 0) % 2**64], np.uint64), element)
    elif literal.startswith("0x"):
        bits = np.array([int(literal, 16)], np.uint64).astype(numbers.bits_dtype(element))
        value = numbers.from_bits(bits, element)
    else:
        value = convert(np.array([float(literal)]), element)
    value = value.reshape((1,) * (len(shape) + 1))
    return lambda: value


def _bitcast(op: Op) -> Rule:
    before, after = op.operands[0].type, op.results[0].type
    if before.pointee:
        return lambda pointer: pointer
    return lambda value: numbers.from_bits(
        numbers.to_bits(dense(value), before.element), after.element
    )


def _rearrange(change: Callable[[Op], Callable[[Array], Array]]) -> Callable[[Op], Rule]:
    return lambda op: partial(map_terms, change=change(op))


def _expand_dims(op: Op) -> Callable[[Array], Array]:
    return operator.itemgetter((*(slice(None),) * (op.integer("axis") + 1), None))


def _splat(op: Op) -> Callable[[Array], Array]:
    return operator.methodcaller("reshape", -1, *(1,) * len(op.results[0].type.shape))


def _transpose(op: Op) -> Callable[[Array], Array]:
    order = op.word(r"order = array<i32: ([^>]*)>").split(",")
    return operator.methodcaller("transpose", 0, *(int(axis) + 1 for axis in order))


def _reshape(op: Op) -> Callable[[Array], Array]:
    before, after = op.operands[0].type.shape, op.results[0].type.shape
    return lambda term: (
        term.reshape(-1, *(1,) * len(after))
        if term.size == len(term)
        else full(term, before).reshape(-1, *after)
    )


def _slice(op: Op) -> Rule | None:
    if not (starts := op.word(r"\[([\d, ]+)\]")):
        return None
    pairs = zip(map(int, starts.split(",")), op.results[0].type.shape, strict=True)
    window = (slice(None), *(slice(start, start + size) for start, size in pairs))
    return lambda value: full(value, op.operands[0].type.shape)[window]


def _index_lds(places: Known, index: Known) -> Array:
    whole = dense(places)
    return np.asarray(whole[np.arange(len(whole)), dense(index) % whole.shape[1]])


def _on_whole_tensors(function: Rule) -> Callable[[Op], Rule]:
    """For `function(op, *operands)`, which wants every axis whole and equally many rows."""

    def choose(op: Op) -> Rule:
        def apply(*operands: Known) -> Any:
            arrays = list(map(dense, operands))
            rows = max(map(len, arrays))
            shapes = [(rows, *each.type.shape) for each in op.operands]
            return function(op, *map(np.broadcast_to, arrays, shapes))

        return apply

    return choose


def _histogram(op: Op, values: Array, mask: Array | bool = True) -> Array:
    (bins,) = op.results[0].type.shape
    counted = (values >= 0) & (values < bins) & mask
    keys = values + bins * np.arange(len(values))[:, None]
    return np.bincount(keys[counted], minlength=bins * len(values)).reshape(-1, bins).astype("i4")


def _dot(op: Op, a: Array, b: Array, accumulator: Array) -> Array:
    # Doubles hold every sum of 8-bit products exactly, and have a fast matrix product.
    exact = a.dtype.kind == "i"
    wide = np.float64 if exact or a.dtype == np.float64 else np.float32
    product = np.matmul(a.astype(wide, order="C"), b.astype(wide, order="C"))
    total = (product.astype(np.int64) if exact else product) + accumulator
    return convert(total, op.results[0].type.element)


def _library_call(op: Op) -> Rule | None:
    name = op.word(r'symbol = "__(?:nv|ocml|triton_hip)_(?:fast_|native_)?([a-z0-9]+?)(?:_f\d+)?"')
    return _elementwise(op, MATH.get(name) or MATH.get(name[:-1] if name[-1:] in "fd" else ""))


_SPECIAL: dict[str, Callable[[Op], Rule | None]] = {
    "arith.addi": _keeping_terms(_add),
    "arith.subi": _keeping_terms(_subtract),
    "arith.muli": _keeping_terms(_multiply),
    "arith.remsi": _keeping_terms(_remainder),
    "arith.extsi": _keeping_terms(lambda dtype, value: widen(value, dtype)),
    "arith.trunci": _keeping_terms(_truncate),
    "arith.andi": _and,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": _select,
    "arith.constant": _constant,
    "arith.bitcast": _bitcast,
    "ub.poison": _constant,
    "tt.addptr": _add_pointer,
    "tt.bitcast": _bitcast,
    "tt.broadcast": lambda op: lambda value: value,
    "ttg.convert_layout": lambda op: lambda value: value,
    "ttg.local_alloc": lambda op: (
        np.arange(op.results[0].type.size).reshape(1, *op.results[0].type.shape).view
    ),
    "ttg.memdesc_index": lambda op: _index_lds,
    "ttg.memdesc_subslice": _slice,
    "ttg.memdesc_trans": _rearrange(_transpose),
    "ttg.memdesc_reshape": _rearrange(_reshape),
    "amdg.extract_slice": _slice,
    "tt.splat": _rearrange(_splat),
    "tt.unsplat": _rearrange(_splat),
    "tt.expand_dims": _rearrange(_expand_dims),
    "tt.trans": _rearrange(_transpose),
    "tt.reshape": _rearrange(_reshape),
    "tt.make_range": lambda op: (
        np.arange(op.integer("start"), op.integer("end"), dtype="i4")[None].view
    ),
    "tt.join": _on_whole_tensors(lambda op, a, b: np.stack([a, b], axis=-1)),
    "tt.split": _on_whole_tensors(lambda op, pairs: (pairs[..., 0], pairs[..., 1])),
    "tt.cat": _on_whole_tensors(lambda op, a, b: np.concatenate([a, b], axis=1)),
    "tt.gather": _on_whole_tensors(
        lambda op, values, at: np.take_along_axis(
            values, at % values.shape[op.integer("axis") + 1], op.integer("axis") + 1
        )
    ),
    "tt.histogram": _on_whole_tensors(_histogram),
    "tt.dot": _on_whole_tensors(_dot),
    "tt.clampf": lambda op: _elementwise(
        op, np.clip if "= all" in op.text else lambda x, low, high: np.fmin(np.fmax(x, low), high)
    ),
    "tt.fp_to_fp": lambda op: None if "rtz" in op.text else _elementwise(op, np.asarray),
    "tt.extern_elementwise": _library_call,
}
