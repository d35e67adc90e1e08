"""A user's function of integers, called safely: a remap or a page placement."""

import inspect
import operator
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numaloc.errors import InputError
from numaloc.policies.kernel_integers import Int32, at_once
from numaloc.support.user_code import load_function

_LARGEST = 2**62
_BATCH = 1 << 18

Arguments = Mapping[str, int]
# [call, result]
Results = NDArray[np.int64]


class CallError(InputError):
    """The user's function raised; `__cause__` is what it raised, when given `argument`."""

    def __init__(self, message: str, argument: int) -> None:
        super().__init__(message)
        self.argument = argument


class UserFunction:
    """From `FILE.py:FUNCTION` or the function itself, which may be a `@triton.jit` one."""

    def __init__(self, spec: str | Callable[..., Any]) -> None:
        self._function: Any = load_function(spec) if isinstance(spec, str) else spec
        self.is_triton = type(self._function).__module__.startswith("triton.")
        source = getattr(self._function, "fn", None) if self.is_triton else self._function
        self.name = spec if isinstance(spec, str) else getattr(source, "__name__", "function")
        if not callable(source):
            raise InputError(f"{self.name} is not a function")
        self._signature = inspect.signature(source)
        self.parameters = list(self._signature.parameters.values())

    def require(self, signature: str, arguments: Arguments, hint: str = "") -> None:
        try:
            self._signature.bind(0, *[1] * self._takes_second(arguments), **arguments)
        except TypeError as error:
            raise InputError(
                f"{self.name} cannot be called as {signature}: {error}{hint}"
            ) from error

    def over(self, firsts: NDArray[np.int64], second: int, arguments: Arguments) -> Results:
        """`function(first, second, **arguments)` for each first.

        `second` is left out if `arguments` name that parameter. A Triton function has Triton's
        integers, and any other has Python's.
        """
        if not self.is_triton:
            return self._one_by_one(self._bound(second, arguments), firsts.tolist(), second)
        from numaloc.sources.triton.internals import functions

        named = {each.name: second for each in self.parameters[1:2]} | dict(arguments)
        if not functions.is_interpreted(self._function):
            batches = np.split(firsts, range(_BATCH, len(firsts), _BATCH))
            return np.concatenate([self._compiled(each, second, named) for each in batches])

        def call(first: int) -> Any:
            values = {self.parameters[0].name: first} | named
            with np.errstate(divide="raise", invalid="raise", over="ignore"):
                return functions.interpret_function(self._function, first, second, values)

        return self._one_by_one(call, firsts.tolist(), second)

    def as_in_a_kernel(self, size: int, arguments: Arguments, *, quickly: bool) -> Results:
        """For each id of a grid, with a kernel's integers.

        `quickly` lets one call stand for many ids, which assumes that it has no side effects.
        """
        pids = np.arange(size)
        if self.is_triton:
            return self.over(pids, size, arguments)
        narrow = {
            k: Int32(v) if type(v) is int and abs(v) < 2**31 else v for k, v in arguments.items()
        }
        call = self._bound(Int32(size), narrow)
        found = at_once(call, pids) if quickly else None
        return self._one_by_one(call, map(Int32, range(size)), size) if found is None else found

    def _takes_second(self, arguments: Arguments) -> bool:
        if len(self.parameters) < 2:
            return not self.is_triton  # which may ask tl.num_programs
        return self.parameters[1].name not in arguments

    def _bound(self, second: int, arguments: Arguments) -> Callable[[Any], Any]:
        function, seconds = self._function, [second] * self._takes_second(arguments)
        return lambda first: function(first, *seconds, **arguments)

    @cached_property
    def _jit(self) -> Callable[[NDArray[np.int64], int, Arguments], list[NDArray[Any]]]:
        from numaloc.sources.triton.remaps import JitFunction

        return JitFunction(self.name, self._function)

    def _compiled(self, firsts: NDArray[np.int64], second: int, named: Arguments) -> Results:
        try:
            columns = self._jit(firsts, second, named)
        except FloatingPointError as error:
            if len(firsts) > 1:
                halves = np.array_split(firsts, 2)
                return np.concatenate([self._compiled(each, second, named) for each in halves])
            raise CallError(
                f"{self.name} divides by zero for {firsts[0]}, which Triton leaves undefined",
                int(firsts[0]),
            ) from error
        if not columns:
            raise InputError(f"{self.name} returns nothing; it must return an integer")
        return np.stack(columns, axis=1, dtype=np.int64)

    def _one_by_one(
        self, call: Callable[[int], Any], firsts: Iterable[int], second: int
    ) -> Results:
        rows: list[list[int]] = []
        for first in firsts:
            try:
                value = call(first)
            except (Exception, SystemExit) as error:
                frames = traceback.extract_tb(error.__traceback__)
                place = [each for each in frames if "kernel_integers" not in each.filename][-1]
                raise CallError(
                    f"{self.name}({first}, {second}) raised {type(error).__name__} at "
                    f"{place.filename}, line {place.lineno}: {error}",
                    int(first),
                ) from error
            try:
                rows.append(
                    list(map(operator.index, value if isinstance(value, tuple) else [value]))
                )
                if len(rows[-1]) != max(len(rows[0]), 1):
                    raise TypeError
            except TypeError as error:
                raise InputError(
                    f"{self.name}({first}, {second}) returned {value!r}; it must return an "
                    "integer, or always as many (// divides integers, and / does not)"
                ) from error
        try:
            return np.array(rows or np.empty((0, 1)), np.int64)
        except OverflowError:
            return np.array(rows, object).clip(-_LARGEST, _LARGEST).astype(np.int64)
