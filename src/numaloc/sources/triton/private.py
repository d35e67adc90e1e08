"""All use of Triton's private API, for releases 3.6 to 3.9. No other module imports Triton."""

import atexit
import builtins
import re
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import triton
import triton.language as tl
from triton import knobs
from triton._C.libtriton import gluon_ir, ir, passes
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel, make_backend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import driver, interpreter
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITFunction, TensorWrapper

from numaloc.errors import InputError
from numaloc.sources.triton.binary import Binary, read_binary
from numaloc.sources.triton.ir import Block, Layout, Op, Value, attach_text, parse_type
from numaloc.sources.triton.kernel import Compilation
from numaloc.sources.triton.launch import Parameter
from numaloc.sources.triton.numbers import Array
from numaloc.sources.triton.targets import REGISTERS_PER_WORKGROUP, THREADS_PER_CU, Target
from numaloc.trace.model import Operation, Resources

Compiled = Any  # Triton's CompiledKernel
VERSION = triton.__version__
BENCHMARKERS = [each for name, each in vars(triton.testing).items() if name.startswith("do_bench")]
REPORT = triton.testing.Mark
CHECKERS = [(triton.testing, "assert_close")]
UNUSABLE_CONFIG = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
# The globals of a function that the interpreter runs hold this name.
KERNEL_MARK = "__numaloc_kernel__"

_LOWERED_ACCESS = re.compile(
    r"tt\.(load|store|atomic_)|buffer_(load|store|atomic)|async_copy_global|async_tma_copy"
)


@contextmanager
def intercepting(
    target: Target,
    has_gpu: bool,
    on_launch: Callable[[Compiled, tuple[int, int, int], Sequence[Any]], None],
    on_autotune: Callable[..., Any],
) -> Iterator[None]:
    """Report each launch. With no GPU, stand in for the driver, so that nothing runs."""
    if not isinstance(tl.zeros, JITFunction):
        raise InputError(
            "Triton was imported with TRITON_INTERPRET=1 and cannot compile; unset it, and ask "
            "capture to interpret instead"
        )
    real_launcher, jit_run, tuner_run = CompiledKernel.run.fget, JITFunction.run, Autotuner.run
    stack, seen = ExitStack(), set()

    def launch(kernel: Compiled, *arguments: Any) -> None:
        # Between the grid and the kernel's arguments come a stream, handles and hooks.
        on_launch(kernel, arguments[:3], arguments[9:])
        if has_gpu:
            real_launcher(kernel)(*arguments)

    def launcher(kernel: Compiled) -> Callable[..., None]:
        kernel._init_handles()
        return partial(launch, kernel)

    def run_with_own_cache(function: Any, *args: Any, **kwargs: Any) -> Any:
        if id(function) not in seen:
            seen.add(id(function))
            replace(function, "device_caches", defaultdict(function.create_binder))
        return jit_run(function, *args, **kwargs)

    def autotune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        def run_with(config: Any) -> Any:
            with patch.object(tuner, "configs", [config]):
                return tuner_run(tuner, *args, **kwargs)

        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        pruned = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        return on_autotune(tuner.base_fn.__name__, tuner.configs, list(pruned), run_with)

    def replace(owner: Any, name: str, value: Any) -> None:
        stack.enter_context(patch.object(owner, name, value))

    with stack, knobs.runtime.scope(), knobs.compilation.scope(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")
        knobs.runtime.interpret = False
        knobs.compilation.disable_line_info = knobs.compilation.store_binary_only = False
        replace(CompiledKernel, "run", property(launcher))
        replace(Autotuner, "run", autotune)
        if not has_gpu:
            replace(driver, "_active", _stand_in_driver(target))
            replace(JITFunction, "run", run_with_own_cache)
            replace(CompiledKernel, "_init_handles", lambda kernel: _load(kernel, target))
        yield


def _gpu_target(target: Target) -> Any:
    return GPUTarget(target.backend, target.arch, target.lanes_per_wave)


def _stand_in_driver(target: Target) -> Any:
    properties = {
        "max_shared_mem": target.lds_bytes,
        "max_num_regs": REGISTERS_PER_WORKGROUP,
        "multiprocessor_count": target.compute_units,
        "max_threads_per_sm": THREADS_PER_CU,
        "warpSize": target.lanes_per_wave,
        "arch": target.name,
    }
    return SimpleNamespace(
        utils=SimpleNamespace(get_device_properties=lambda device: dict(properties)),
        get_current_target=lambda: _gpu_target(target),
        get_current_device=lambda: 0,
        set_current_device=lambda device: None,
        get_current_stream=lambda device=None: 0,
        get_device_capability=lambda device=None: target.capability,
        get_active_torch_device=lambda: torch.device("cuda", 0),
        get_device_interface=lambda: torch.cuda,
        get_benchmarker=lambda: triton.testing.do_bench,
    )


def _load(kernel: Compiled, target: Target) -> None:
    if kernel.metadata.shared > target.lds_bytes:
        raise OutOfResources(kernel.metadata.shared, target.lds_bytes, "shared memory")
    if not hasattr(kernel, "n_regs"):
        binary = _binary(kernel)
        kernel.n_regs, kernel.n_max_threads = binary.registers_per_lane, 1024
        kernel.n_spills = 0


def _binary(kernel: Compiled) -> Binary:
    if not hasattr(kernel, "numaloc_binary"):
        kernel.numaloc_binary = read_binary(kernel.asm, knobs.nvidia.cuobjdump.path)
    binary: Binary = kernel.numaloc_binary
    return binary


def compilation_of(kernel: Compiled, target: Target) -> Compilation:
    facts = kernel.metadata
    if "ttir" not in kernel.asm or facts.num_ctas != 1:
        raise InputError(
            f"{kernel.name} is written in Gluon or has num_ctas above 1, which cannot be "
            "captured; leave it out with --kernel"
        )
    if facts.target != _gpu_target(target):  # it was compiled for the GPU that is present
        options = {"num_warps": facts.num_warps, "num_stages": facts.num_stages}
        with patch.object(driver, "_active", _stand_in_driver(target)):
            kernel = triton.compile(kernel.src, _gpu_target(target), options)
    context = ir.context()
    ir.load_dialects(context)
    make_backend(kernel.metadata.target).load_dialects(context)
    binary = _binary(kernel)
    return Compilation(
        kernel.name,
        kernel.src.fn.fn.__code__.co_filename,
        _read_module(kernel.asm["ttir"], context, lowered=False),
        _read_module(kernel.asm["ttgir"], context, lowered=True),
        binary,
        Resources(
            facts.num_warps,
            target.lanes_per_wave,
            binary.registers_per_lane,
            kernel.metadata.shared,
            spill_bytes_per_lane=binary.spill_bytes_per_lane,
        ),
    )


def _read_module(text: str, context: Any, *, lowered: bool) -> Block:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text(text)
        module = ir.parse_mlir_module(file.name, context)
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


def parameters_of(kernel: Compiled, arguments: Sequence[Any]) -> list[Parameter]:
    """The arguments as the IR's function takes them: flat, and with no constants."""

    def spread(name: str, kind: Any, given: Any) -> Iterator[Parameter]:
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
    return [each for (name, kind), given in declared for each in spread(name, kind, given)]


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
