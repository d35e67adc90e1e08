"""The NumPy function for each operation, and each library function, on single elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numaloc.sources.triton.numbers import Array, signed, unsigned

# From operands to the result, or to a tuple of them where there are several.
Rule = Callable[..., Any]


def _as(view: Rule, function: Rule) -> Rule:
    return lambda *operands: function(*map(view, operands))


def _divide(a: Array, b: Array) -> Array:
    """Rounds towards zero."""
    return np.asarray((a if a.min() >= 0 and b.min() >= 0 else a - np.fmod(a, b)) // b)


def _high_product(a: Array, b: Array) -> Array:
    wide = object if a.itemsize == 8 else np.uint64
    return np.asarray((a.astype(wide) * b.astype(wide)) >> (8 * a.itemsize)).astype(a.dtype)


def _wide(values: Array) -> Array:
    return values.astype(np.float64)


_NAMED_AS_IN_NUMPY = (
    "sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh exp exp2 expm1 log log2 "
    "log10 log1p sqrt cbrt floor ceil trunc rint pow fmod fmin fmax fabs abs hypot copysign isnan "
    "isinf isfinite signbit ldexp divide"
)
MATH: dict[str, Rule] = {
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
    "absf": np.abs,
    "absi": np.abs,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "fma": _as(_wide, lambda a, b, c: a * b + c),
    "rsqrt": lambda values: 1 / np.sqrt(values),
    "nearbyint": np.rint,
    "llrint": np.rint,
    "round": lambda values: np.trunc(_wide(values) + np.copysign(0.5, values)),
    "finite": np.isfinite,
    "popc": _as(unsigned, np.bitwise_count),
}

ELEMENTWISE: dict[str, Rule] = {
    "arith.addi": _as(signed, np.add),
    "arith.subi": _as(signed, np.subtract),
    "arith.muli": np.multiply,
    "arith.divsi": _as(signed, _divide),
    "arith.divui": _as(unsigned, np.floor_divide),
    "arith.ceildivsi": _as(signed, lambda a, b: -(-a // b)),
    "arith.floordivsi": _as(signed, np.floor_divide),
    "arith.remsi": _as(signed, np.fmod),
    "arith.remui": _as(unsigned, np.remainder),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": _as(unsigned, np.left_shift),
    "arith.shrsi": _as(signed, np.right_shift),
    "arith.shrui": _as(unsigned, np.right_shift),
    "arith.minsi": _as(signed, np.minimum),
    "arith.maxsi": _as(signed, np.maximum),
    "arith.minui": _as(unsigned, np.minimum),
    "arith.maxui": _as(unsigned, np.maximum),
    "tt.mulhiui": _as(unsigned, _high_product),
    "arith.extsi": signed,
    "arith.extui": unsigned,
    "arith.trunci": np.asarray,
    "arith.select": np.where,
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.minimumf": np.minimum,
    "arith.maximumf": np.maximum,
    "arith.minnumf": np.fmin,
    "arith.maxnumf": np.fmax,
    "arith.extf": np.asarray,
    "arith.truncf": np.asarray,
    "arith.sitofp": signed,
    "arith.uitofp": unsigned,
    "arith.fptosi": lambda values: np.nan_to_num(values).astype(np.int64),
    "arith.fptoui": lambda values: np.nan_to_num(values).clip(0).astype(np.uint64),
    "tt.precise_sqrt": np.sqrt,
    "tt.precise_divf": np.divide,
    "tt.approx_divf": np.divide,
}
