"""A launch of an autotuned kernel, and its configurations, compiled without being run."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unittest.mock import patch

import triton
from triton.compiler import ASTSource, make_backend
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime import driver
from triton.runtime.autotuner import Heuristics
from triton.runtime.jit import JITFunction, create_function_from_signature

from numaloc.errors import InputError
from numaloc.sources.targets import Target
from numaloc.sources.triton.internals import compiled
from numaloc.sources.triton.internals.driver import gpu_target, stand_in_driver
from numaloc.support.units import format_bytes

Config = Any  # triton.Config

_MAX_LANES_PER_WORKGROUP = 1024


class UnusableError(InputError):
    """A configuration does not compile, or does not fit the chip."""


@dataclass(frozen=True)
class AutotunedLaunch:
    """`function` is a `@triton.jit` function, in any decorators.

    `positional` has arguments by name. `keywords` has the others, the grid and compiler options.
    """

    function: Any
    configs: Sequence[Config]
    positional: Mapping[str, Any]
    keywords: Mapping[str, Any]

    @cached_property
    def given(self) -> dict[str, Any]:
        return {**self.positional, **self.keywords}

    @cached_property
    def layers(self) -> list[Any]:
        """The decorators' objects, outermost first, and last the function itself."""
        layers = [self.function]
        while not isinstance(layers[-1], JITFunction):
            if not hasattr(layers[-1], "fn"):
                raise InputError(f"{self.function!r} is not a kernel that Triton compiles")
            layers.append(layers[-1].fn)
        return layers

    @property
    def kernel(self) -> str:
        return str(self.layers[-1].__name__)

    @property
    def key(self) -> dict[str, Any]:
        """With `dtypes`, what Triton tunes once for."""
        return {name: self.given[name] for name in self.function.keys if name in self.given}

    @property
    def dtypes(self) -> dict[str, str]:
        typed = ((name, each) for name, each in self.given.items() if hasattr(each, "dtype"))
        return {name: str(each.dtype).removeprefix("torch.") for name, each in typed}

    @property
    def identity(self) -> Hashable:
        return self.function, *self.key.values(), *self.dtypes.values()

    def pruned(self) -> list[Config]:
        """Those that the autotuner would measure."""
        if len(self.configs) == 1:
            return list(self.configs)
        self.function.nargs = dict(self.positional)
        return list(self.function.prune_configs(dict(self.keywords)))

    def valid(self) -> list[Config]:
        """As `pruned`, with no step that only guesses at speed."""
        prune = self.function.early_config_prune
        if len(self.configs) == 1 or prune is None or getattr(prune, "judges_only_speed", False):
            return list(self.configs)
        return list(prune(list(self.configs), dict(self.positional), **self.keywords))


class Variant:
    """A launch under one configuration, specialised as Triton would do it for `target`."""

    def __init__(self, launch: AutotunedLaunch, config: Config, target: Target) -> None:
        self.target, self.backend = target, make_backend(gpu_target(target))
        function = launch.layers[-1]
        given = {**launch.given, **config.all_kwargs()}
        if config.pre_hook:  # it may give tensor descriptors their blocks
            config.pre_hook(dict(given))
        for layer in launch.layers:
            for name, heuristic in layer.values.items() if isinstance(layer, Heuristics) else ():
                given[name] = heuristic(dict(given))
        if "grid" not in given:
            raise InputError("the launch's grid was not given")
        grid, _ = given.pop("grid"), given.pop("warmup", None)
        given["debug"] = given.get("debug", function.debug) or triton.knobs.runtime.debug
        bind = create_function_from_signature(function.signature, function.params, self.backend)
        bound, specialisation, options = bind(**given)
        self.options, *specialised = function._pack_args(
            self.backend, given, bound, specialisation, options
        )
        self.src = _source_type(function)(function, *specialised)
        extents = [*map(int, grid(bound) if callable(grid) else grid), 1, 1]
        self.grid = (extents[0], extents[1], extents[2])
        self.parameters = compiled.parameters_of(self, list(bound.values()))

    def compile(self) -> compiled.Compiled:
        """To the end, through Triton's cache. Threads may do this side by side."""
        self.check_lanes()
        with as_unusable():
            kernel = triton.compile(self.src, gpu_target(self.target), vars(self.options))
        self.check_lds(kernel.metadata.shared)
        _ = compiled.binary_of(kernel).instructions  # disassembling takes as long again
        return kernel

    def check_lanes(self) -> None:
        lanes = self.options.num_warps * self.target.lanes_per_wave
        if lanes > _MAX_LANES_PER_WORKGROUP:
            raise UnusableError(f"needs {lanes:,} threads, of {_MAX_LANES_PER_WORKGROUP:,}")

    def check_lds(self, size_bytes: int) -> None:
        if size_bytes > self.target.lds_bytes:
            raise UnusableError(
                f"needs {format_bytes(size_bytes)} of shared memory (LDS), "
                f"of {format_bytes(self.target.lds_bytes)}"
            )


def _source_type(function: Any) -> Any:
    if function.is_gluon():
        from triton.experimental.gluon._runtime import GluonASTSource

        return GluonASTSource
    return ASTSource


@contextmanager
def as_unusable() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, CompilationError) and cause.__cause__:
            cause = cause.__cause__
        what = "does not compile"
        if isinstance(cause, CompileTimeAssertionFailure):
            what = "fails a static_assert"
        message = str(getattr(cause, "error_message", cause) or "").strip().partition("\n")[0]
        raise UnusableError(f"{what}: {message}" if message else what) from error


@contextmanager
def compiling_for(target: Target) -> Iterator[None]:
    """Kernels may ask the driver for their target, and there may be no GPU, or another one."""
    active = driver._active
    if active is not None and active.get_current_target() == gpu_target(target):
        yield
        return
    with patch.object(driver, "_active", stand_in_driver(target)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")
        yield


def present_device() -> tuple[str, int, str, int]:
    """The architecture, CUs, product and memory bytes of the GPU that Triton would launch on."""
    try:
        active = driver.active
    except RuntimeError as error:
        raise InputError("there is no GPU to take the machine from; give machine=") from error
    target = active.get_current_target()
    device = active.get_device_interface().get_device_properties(active.get_current_device())
    name = target.arch if target.backend == "hip" else f"sm_{target.arch}"
    return name, device.multi_processor_count, device.name, device.total_memory
