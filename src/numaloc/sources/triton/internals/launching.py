"""Intercepts Triton's launches and its autotuner."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import triton
import triton.language as tl
from triton import knobs
from triton.backends import Backend, backends
from triton.compiler import CompiledKernel
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITFunction

from numaloc.errors import InputError
from numaloc.sources.targets import Target
from numaloc.sources.triton.internals.autotuned import AutotunedLaunch, Config
from numaloc.sources.triton.internals.compiled import Compiled, binary_of
from numaloc.sources.triton.internals.driver import stand_in_driver

VERSION = triton.__version__
BENCHMARKERS = [each for name, each in vars(triton.testing).items() if name.startswith("do_bench")]
REPORT = triton.testing.Mark
TESTING = triton.testing
UNUSABLE_CONFIG = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


@contextmanager
def intercepting(
    target: Target,
    has_gpu: bool,
    on_launch: Callable[[Compiled, tuple[int, int, int], Sequence[Any]], None],
    on_autotune: Callable[[AutotunedLaunch, Callable[[Config], Any]], Any],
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

        positional = dict(zip(tuner.arg_names, args, strict=False))
        return on_autotune(AutotunedLaunch(tuner, tuner.configs, positional, kwargs), run_with)

    def replace(owner: Any, name: str, value: Any) -> None:
        stack.enter_context(patch.object(owner, name, value))

    with stack, knobs.runtime.scope(), knobs.compilation.scope(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")
        knobs.runtime.interpret = False
        knobs.compilation.disable_line_info = knobs.compilation.store_binary_only = False
        replace(CompiledKernel, "run", property(launcher))
        replace(Autotuner, "run", autotune)
        if not has_gpu:
            replace(driver, "_active", stand_in := stand_in_driver(target))
            replace(driver, "_default", stand_in)
            # Inductor's kernels look for the backend that has a GPU, and install its driver.
            name = "amd" if target.backend == "hip" else "nvidia"
            backend = Backend(backends[name].compiler, type(stand_in))
            stack.enter_context(patch.dict(backends, {name: backend}))
            replace(JITFunction, "run", run_with_own_cache)
            replace(CompiledKernel, "_init_handles", lambda kernel: _load(kernel, target))
        yield


def _load(kernel: Compiled, target: Target) -> None:
    if kernel.metadata.shared > target.lds_bytes:
        raise OutOfResources(kernel.metadata.shared, target.lds_bytes, "shared memory")
    if not hasattr(kernel, "n_regs"):
        binary = binary_of(kernel)
        kernel.n_regs, kernel.n_max_threads = binary.registers_per_lane, 1024
        kernel.n_spills = binary.spill_bytes_per_lane // 4
