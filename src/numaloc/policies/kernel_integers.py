"""A kernel's integers, for a remap in plain Python: 32 bits wide, dividing toward zero.

Arithmetic among Python's own integers stays Python's, as it does among Triton's constants.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HALF = 1 << 31
_MAX_CALLS = 64


def _quotient(a: Any, b: Any) -> Any:
    return abs(a) // abs(b) * (1 - 2 * ((a < 0) != (b < 0)))


_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "lshift", "rshift", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "floordiv": _quotient,
    "mod": lambda a, b: a - _quotient(a, b) * b,
}


def _wrapped(value: Any) -> Any:
    return (value + _HALF & 2 * _HALF - 1) - _HALF


class _Integer:
    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> Any:
        return other // self, other % self


class Int32(_Integer, int):
    """With an operand that does not fit in 32 bits, the result does not wrap."""

    def _apply(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        result = operation(int(self), int(other))
        return Int32(_wrapped(result)) if -_HALF <= other < _HALF else result


# Neither is an Exception, which the remap itself might catch.
class _Diverged(BaseException):
    """Some ids take a branch, and others do not."""


class _NeedsOneId(BaseException):
    """The remap looks an id up in a table."""


class _Ids(_Integer):
    """Many ids at once. It can do less than an Int32, and raises where it cannot."""

    __array_ufunc__ = None

    def __init__(self, values: NDArray[np.int64]) -> None:
        self.values = values

    def __bool__(self) -> bool:
        taken = self.values != 0
        if taken.any() != taken.all():
            raise _Diverged(taken)
        return bool(taken[0])

    def __index__(self) -> int:
        raise _NeedsOneId

    __hash__ = __index__

    def _apply(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        values = other.values if isinstance(other, _Ids) else np.int32(operator.index(other))
        return _Ids(_wrapped(operation(self.values, values.astype(np.int64)).astype(np.int64)))


def _define(owner: type, name: str, operation: Callable[[Any, Any], Any]) -> None:
    setattr(owner, f"__{name}__", lambda self, other=0: self._apply(operation, other))


for _owner in (Int32, _Ids):
    for _name, _operation in _ARITHMETIC.items():
        _define(_owner, _name, _operation)
        _define(_owner, f"r{_name}", lambda a, b, operation=_operation: operation(b, a))  # type: ignore[misc]
    _define(_owner, "neg", lambda a, _: -a)
    _define(_owner, "abs", lambda a, _: abs(a))
    _define(_owner, "invert", lambda a, _: ~a)
for _name in ("lt", "le", "eq", "ne", "ge", "gt"):
    _define(_Ids, _name, getattr(operator, _name))


def at_once(function: Callable[[Any], Any], ids: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """[id, result], from one call for each path through `function`. None if that cannot be done."""
    pending, found = [np.arange(len(ids))], None
    for _ in range(_MAX_CALLS):
        rows = pending.pop()
        try:
            with np.errstate(all="raise"):
                returned = function(_Ids(ids[rows]))
            results = returned if isinstance(returned, tuple) else (returned,)
            found = np.empty((len(ids), len(results)), np.int64) if found is None else found
            for column, each in zip(found.T, results, strict=True):
                column[rows] = each.values if isinstance(each, _Ids) else operator.index(each)
            # A remap may tell the many ids from a number in ways that raise nothing.
            alone = function(Int32(ids[rows[-1]]))
            if np.any(found[rows[-1]] != alone):
                return None
        except _Diverged as diverged:
            (taken,) = diverged.args
            pending += [rows[taken], rows[~taken]]
        except (Exception, SystemExit, _NeedsOneId):
            return None
        if not pending:
            return found
    return None
