"""A `@triton.jit` function of integers on its own, outside any kernel."""

from collections.abc import Mapping
from typing import Any

import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.compiler import ASTSource, make_backend
from triton.runtime import interpreter

from numaloc.sources.targets import DEFAULT_TARGET, find_target
from numaloc.sources.triton.internals.compiled import read_module
from numaloc.sources.triton.internals.driver import gpu_target
from numaloc.sources.triton.ir import Block


def is_interpreted(function: Any) -> bool:
    """Whether it was defined under TRITON_INTERPRET=1, and so cannot be compiled."""
    return isinstance(function, interpreter.InterpretedFunction)


def constant_parameters(function: Any) -> set[str]:
    return {each.name for each in function.params if each.is_constexpr}


def _call(function: tl.constexpr, arguments):  # type: ignore[no-untyped-def]
    results = function(*arguments)  # the assignment makes values of constant results
    return results  # noqa: RET504


def compile_function(function: Any, types: Mapping[str, str], values: Mapping[str, Any]) -> Block:
    """Its IR, before any layout. Parameters with no type have their value, or their default."""
    constants = {(0,): function} | {
        (1, at): values.get(each.name, each.default)
        for at, each in enumerate(function.params)
        if each.name not in types
    }
    kinds = tuple(types.get(name, "constexpr") for name in function.arg_names)
    signature = {"function": "constexpr", "arguments": kinds}
    target = gpu_target(find_target(DEFAULT_TARGET))
    backend, context = make_backend(target), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    options = backend.parse_options({"sanitize_overflow": False, "enable_fp_fusion": False})
    generators = backend.get_codegen_implementation(options)
    source = ASTSource(triton.jit(_call), signature, constants)
    module = source.make_ir(target, options, generators, backend.get_module_map(), context)
    return read_module(backend.make_ttir(module, {}, options).str(), context, lowered=False)


def interpret_function(function: Any, pid: int, grid: int, values: Mapping[str, Any]) -> Any:
    """One call in Triton's interpreter. Gives an integer, or a tuple of them."""
    interpreter.interpreter_builder.set_grid_dim(grid, 1, 1)
    interpreter.interpreter_builder.set_grid_idx(min(pid, grid - 1), 0, 0)
    declared = function.fn.__annotations__
    given = {
        name: value if "constexpr" in str(declared.get(name)) else interpreter._implicit_cvt(value)
        for name, value in values.items()
    }

    def plain(value: Any) -> Any:
        return value.handle.data.item() if isinstance(value, tl.tensor) else value

    returned = function(**given)
    return (
        tuple(map(plain, returned)) if isinstance(returned, tuple | tl.tuple) else plain(returned)
    )
