"""A `@triton.jit` remap, compiled by Triton and run by the capture's evaluator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numaloc.errors import InputError
from numaloc.sources.triton.evaluator import Evaluator
from numaloc.sources.triton.internals import functions
from numaloc.sources.triton.kernel import Code
from numaloc.sources.triton.numbers import convert
from numaloc.sources.triton.values import dense
from numaloc.sources.uncomputed import Unknown


class JitFunction:
    """As in a kernel, an integer is 32 bits wide if it fits, unless it is a `tl.constexpr`."""

    def __init__(self, name: str, function: Any) -> None:
        self._name, self._function = name, function
        self._constants = functions.constant_parameters(function)
        self._compiled: tuple[object, Code] | None = None

    def __call__(
        self, firsts: NDArray[np.int64], grid: int, values: Mapping[str, Any]
    ) -> list[NDArray[Any]]:
        """Each result, for each value of the first parameter. `values` are for the others.

        A division by zero, which Triton leaves undefined, raises FloatingPointError.
        """
        first, *others = self._function.arg_names
        varying = [name for name in others if name in values and name not in self._constants]
        given = {first: firsts} | {name: np.array([values[name]]) for name in varying}
        types = {name: _type(each) for name, each in given.items()}
        code = self._code(types, {name: values[name] for name in values if name not in types})
        returns = [op for op in code.flow.ops if op.name == "tt.return"]
        needed = code.flow.behind(each for op in returns for each in op.operands)
        arguments = [convert(each, types[name]) for name, each in given.items()]
        evaluator = Evaluator(code, (grid, 1, 1), arguments, needed | code.flow.needed((), ()), {})
        try:
            with np.errstate(divide="raise", invalid="raise", over="ignore"):
                next(evaluator.run(firsts))
        except StopIteration as finished:
            return [self._column(each, len(firsts)) for each in finished.value]
        raise InputError(f"{self._name} has a loop that never ends")

    def _code(self, types: Mapping[str, str], constants: Mapping[str, Any]) -> Code:
        if self._compiled is None or self._compiled[0] != (types, constants):
            try:
                program = functions.compile_function(self._function, types, constants)
            except Exception as error:
                raise self._failure(error) from error
            code = Code(self._name, self._function.fn.__code__.co_filename, program)
            self._compiled = (types, constants), code
        return self._compiled[1]

    def _failure(self, error: BaseException) -> Exception:
        while error.__cause__:
            error = error.__cause__
        cause = str(getattr(error, "error_message", None) or repr(error))
        if "ZeroDivisionError" in cause:  # among constants
            return FloatingPointError(cause)
        return InputError(f"Triton cannot compile {self._name}: {cause}")

    def _column(self, held: Any, length: int) -> NDArray[Any]:
        if isinstance(held, Unknown):
            raise InputError(f"{self._name} depends on {held.cause}")
        column = dense(held)
        if column.dtype.kind == "f" or column.size != len(column):
            raise InputError(
                f"{self._name} must return single integers (// divides integers, and / does not)"
            )
        return np.broadcast_to(column.reshape(-1), length)


def _type(values: NDArray[Any]) -> str:
    if values.dtype == bool:
        return "i1"
    return "i32" if values.min() >= -(2**31) and values.max() < 2**31 else "i64"
