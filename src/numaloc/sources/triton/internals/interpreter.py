"""Runs a kernel in Triton's interpreter, and reports its accesses."""

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from numaloc.sources.triton.internals.compiled import Compiled
from numaloc.sources.triton.numbers import Array
from numaloc.trace.model import Operation

# The globals of a function that the interpreter runs hold this name.
KERNEL_MARK = "__numaloc_kernel__"


@contextmanager
def interpreting(
    kernel: Compiled,
    grid: tuple[int, int, int],
    arguments: Sequence[Any],
    on_access: Callable[[Operation, Array, Array | None, int], Array],
    on_product: Callable[[int], None],
    address_of: Callable[[Any], int],
) -> Iterator[Callable[[int, int, int], None]]:
    """Gives a function that runs one workgroup in Triton's interpreter.

    The kernel sees each tensor at `address_of(tensor)`, and
    `on_access(operation, pointers, mask, element_bytes)` returns the host addresses to use.
    """
    builder, handle = interpreter.interpreter_builder, interpreter.TensorHandle

    def hooked(name: str, operation: Operation, at: int, mask_at: int = 0) -> tuple[Any, str, Any]:
        method = getattr(builder, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            pointers, mask = args[at], args[mask_at].data if mask_at else None
            element_bytes = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
            moved = on_access(operation, pointers.data, mask, element_bytes)
            return method(*args[:at], handle(moved, pointers.dtype), *args[at + 1 :], **kwargs)

        return builder, name, call

    def dot(a: Any, b: Any, accumulator: Any, *rest: Any) -> Any:
        on_product(2 * accumulator.data.size * a.data.shape[-1])
        return type(builder).create_dot(builder, a, b, accumulator, *rest)

    def count(*limits: Any, **hints: Any) -> Iterator[Any]:
        """In compiled code a loop's variable is a tensor; the interpreter's would be an int."""
        wide = any(isinstance(each, tl.tensor) and each.dtype.int_bitwidth > 32 for each in limits)
        limits += tuple(hints[key] for key in ("arg2", "step") if key in hints)
        for index in builtins.range(
            *((0, *limits) if len(limits) == 1 + ("step" in hints) else limits)
        ):
            yield tl.full((), index, tl.int64 if wide or abs(index) >> 31 else tl.int32)

    @cache
    def rewritten(function: Any) -> Any:
        # The rewriter adds to a function's globals, so it is given a copy of them.
        scope = function.__globals__ | {"range": count, KERNEL_MARK: True}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope |= {name: cell.cell_contents for name, cell in cells}
        copy = FunctionType(function.__code__, scope, closure=function.__closure__)
        return interpreter.FunctionRewriter(copy).rewrite_ast()

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        return rewritten(function.fn)(*args, **kwargs)

    def as_compiled(kind: Any, value: Any) -> Any:
        """The interpreter would leave a float as Python's, and ignore a declared type."""
        if isinstance(value, int | float) and kind != "constexpr":
            return tl.full((), value, tl.str_to_ty(kind, None))
        return interpreter._implicit_cvt(value)

    jitted, kinds = kernel.src.fn, kernel.src.signature
    with ExitStack() as stack:
        language = SimpleNamespace(__globals__={"tl": tl, "core": tl.core})
        stack.callback(interpreter._patch_lang(language).restore)
        for owner, name, value in (
            hooked("create_masked_load", Operation.READ, at=0, mask_at=1),
            hooked("create_masked_store", Operation.WRITE, at=0, mask_at=2),
            hooked("create_atomic_rmw", Operation.ATOMIC, at=1, mask_at=3),
            hooked("create_atomic_cas", Operation.ATOMIC, at=0),
            (builder, "create_dot", dot),
            (tl, "range", count),
            (tl.tensor, "__index__", lambda tensor: int(tensor.handle.data.item())),
            (JITFunction, "__call__", call),
            (JITFunction, "__get__", lambda f, of, _=None: f if of is None else partial(f, of)),
        ):
            stack.enter_context(patch.object(owner, name, value, create=True))
        with patch.object(torch.Tensor, "data_ptr", lambda tensor: address_of(tensor)):
            given = {
                each.name: value if each.is_constexpr else as_compiled(kinds[each.name], value)
                for each, value in zip(jitted.params, arguments, strict=True)
            }
        builder.set_grid_dim(*grid)

        def run(x: int, y: int, z: int) -> None:
            builder.set_grid_idx(x, y, z)
            call(jitted, **given)

        yield run
