"""Reads a compiled kernel: its IR, its layouts and its parameters."""

import atexit
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import numpy as np
import triton
from triton import knobs
from triton._C.libtriton import gluon_ir, ir, passes
from triton.compiler import make_backend
from triton.runtime import driver
from triton.runtime.cache import get_cache_manager
from triton.runtime.jit import TensorWrapper

from numaloc.errors import InputError
from numaloc.sources.targets import Target
from numaloc.sources.triton.binary import Binary, read_binary
from numaloc.sources.triton.gluon import as_plain_program
from numaloc.sources.triton.internals.driver import gpu_target, stand_in_driver
from numaloc.sources.triton.ir import Block, Layout, Op, Value, attach_text, parse_type
from numaloc.sources.triton.kernel import Compilation
from numaloc.trace.model import Resources

if TYPE_CHECKING:
    from numaloc.sources.triton.recorder import Parameter

Compiled = Any  # Triton's CompiledKernel

_TENSOR_MEMORY_COLUMNS = 512
_LOWERED_ACCESS = re.compile(
    r"tt\.(load|store|atomic_)|buffer_(load|store|atomic)|async_copy_global|async_tma_copy"
)


def binary_of(kernel: Compiled) -> Binary:
    if not hasattr(kernel, "numaloc_binary"):
        kernel.numaloc_binary = read_binary(kernel.asm, partial(_run_tool, kernel))
    binary: Binary = kernel.numaloc_binary
    return binary


def _run_tool(kernel: Compiled, tool: str, *options: str) -> str:
    """Disassembling takes half as long as compiling, so Triton's cache keeps the output too."""
    cache, name = get_cache_manager(kernel.hash), f"numaloc.{tool}{''.join(options)}"
    if path := cache.get_file(name):
        return Path(path).read_text(errors="replace")
    with tempfile.NamedTemporaryFile() as cubin:
        Path(cubin.name).write_bytes(kernel.asm["cubin"])
        command = [getattr(knobs.nvidia, tool).path, *options, cubin.name]
        output = subprocess.run(command, capture_output=True, check=True).stdout
    cache.put(output, name)
    return output.decode(errors="replace")


def compilation_of(kernel: Compiled, target: Target) -> Compilation:
    facts = kernel.metadata
    if facts.num_ctas != 1:
        raise InputError(
            f"{kernel.name} has num_ctas above 1, which cannot be captured; leave it out with "
            "--kernel"
        )
    if facts.target != gpu_target(target):  # it was compiled for the GPU that is present
        options = {"num_warps": facts.num_warps, "num_stages": facts.num_stages}
        with patch.object(driver, "_active", stand_in_driver(target)):
            kernel = triton.compile(kernel.src, gpu_target(target), options)
    context = ir.context()
    ir.load_dialects(context)
    make_backend(kernel.metadata.target).load_dialects(context)
    binary = binary_of(kernel)
    tensor_memory = getattr(kernel.metadata, "tmem_size", 0)
    if is_gluon := "ttir" not in kernel.asm:
        program = as_plain_program(
            read_module(kernel.asm["ttgir"], context, lowered=True), kernel.name
        )
    else:
        program = read_module(kernel.asm["ttir"], context, lowered=False)
    return Compilation(
        kernel.name,
        kernel.src.fn.fn.__code__.co_filename,
        program,
        read_module(kernel.asm["ttgir"], context, lowered=True),
        target.name,
        binary,
        Resources(
            facts.num_warps,
            target.lanes_per_wave,
            binary.registers_per_lane,
            kernel.metadata.shared,
            _TENSOR_MEMORY_COLUMNS // tensor_memory if tensor_memory else 0,
            spill_bytes_per_lane=binary.spill_bytes_per_lane,
        ),
        is_gluon,
    )


def read_module(text: str, context: Any, *, lowered: bool) -> Block:
    return convert_module(parse_module(text, context), context, lowered=lowered)


def parse_module(text: str, context: Any) -> Any:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text(text)
        return ir.parse_mlir_module(file.name, context)


def convert_module(module: Any, context: Any, *, lowered: bool) -> Block:
    if not lowered:  # AMD's pipeline has done this already
        manager = ir.pass_manager(context)
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
        manager.run(module, "numaloc")
    builder = gluon_ir.GluonOpBuilder(context)
    values: dict[int, Value] = {}
    regions: dict[int, dict[int, Block]] = defaultdict(dict)

    def convert(get: Callable[[int], Any], count: int) -> list[Value]:
        found = map(get, range(count))
        return [values.setdefault(v.id(), Value(parse_type(str(v.get_type())))) for v in found]

    def visit(source: Any) -> None:  # an operation comes after those inside it
        if (name := source.get_name()) == "builtin.module":
            return
        inside = [
            regions.pop(source.get_region(at).id(), {}) for at in range(source.get_num_regions())
        ]
        operands = convert(source.get_operand, source.get_num_operands())
        results = convert(source.get_result, source.get_num_results())
        op = Op(name, operands, results, [list(blocks.values()) for blocks in inside])
        if lowered and _LOWERED_ACCESS.search(name):
            tensors = (source.get_operand(at) for at, v in enumerate(operands) if v.type.shape)
            op.layout = _layout(builder, next(tensors, None))
        block = source.get_block()
        siblings = regions[block.get_parent().id()]
        if block.id() not in siblings:
            siblings[block.id()] = Block(convert(block.arg, block.get_num_arguments()))
        siblings[block.id()].ops.append(op)

    module.walk(visit)
    ((top,),) = (blocks.values() for blocks in regions.values())
    attach_text(top, module.str())
    return top


def _layout(builder: Any, tensor: Any) -> Layout:
    if tensor is None:
        return Layout((0,), (), (), ())  # matches no access's shape
    shape = parse_type(str(tensor.get_type())).shape
    encoding = builder.get_gluon_layout_from_tensor(tensor)._to_ir(builder)
    linear = builder.to_linear_layout(encoding, list(shape))
    bases = (linear.reg_bases, linear.lane_bases, linear.warp_bases)
    return Layout(shape, *(tuple(int(np.ravel_multi_index(b, shape)) for b in of) for of in bases))


@atexit.register
def _release_layout_classes() -> None:
    """Triton 3.9 keeps them for good once a layout is read, then prints a page about the leak."""
    for name, module in list(sys.modules.items()):
        if name.startswith("triton.experimental.gluon."):
            vars(module).clear()


def parameters_of(kernel: Compiled, arguments: Sequence[Any]) -> list["Parameter"]:
    """The arguments as the IR's function takes them: flat, and with no constants."""

    def spread(name: str, kind: Any, given: Any) -> Iterator["Parameter"]:
        if isinstance(kind, tuple):
            for key, *item in zip(
                getattr(given, "_fields", range(len(kind))), kind, given, strict=True
            ):
                yield from spread(f"{name}.{key}", *item)
        elif kind.startswith("tensordesc"):
            yield from spread(name, "*", given.base)
            extents = [*given.shape, *given.strides]
            flags = [given.padding == "nan"] + [False] * hasattr(given, "round_f32_to_tf32")
            yield from ((name, number) for number in (*extents, *flags, *extents))
        elif kind != "constexpr":
            yield name, given.base if isinstance(given, TensorWrapper) else given

    declared = zip(kernel.src.signature.items(), arguments, strict=False)
    return [
        each
        for (name, kind), given in declared
        if kind != "constexpr"
        for each in spread(name, kind, given)
    ]
