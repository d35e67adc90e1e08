"""Kernels that compilers write. Inductor and Helion would tune them by timing them on a GPU.

Inductor also compiles for the GPU on which its file was saved, and launches past Triton. Its
kernels are launched here as plain Triton ones, with the configurations that it proposes.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from numaloc.sources.triton.internals.autotuned import AutotunedLaunch, Config
from numaloc.support.environment import environment_defaults
from numaloc.support.imports import when_imported


class GeneratedLaunch(AutotunedLaunch):
    """It has no autotuner of Triton's to name a key or to prune."""

    @property
    def key(self) -> dict[str, Any]:
        return {name: each for name, each in self.positional.items() if isinstance(each, int)}

    def pruned(self) -> list[Config]:
        return list(self.configs)

    valid = pruned


@contextmanager
def launching_generated_kernels(
    has_gpu: bool, on_autotune: Callable[..., Any], warn: Callable[[str], None]
) -> Iterator[None]:
    """Importing either compiler takes seconds, so that is left to the script."""
    stack = ExitStack()

    def replace(owner: Any, name: str, value: Any) -> None:
        stack.enter_context(patch.object(owner, name, value))

    def run(tuner: Any, *args: Any, stream: Any = None, benchmark_run: bool = False) -> Any:
        # One that was compiled before the capture has only the configurations that it kept.
        configs = tuner.configs or [each.config for each in tuner.launchers]
        given, _ = tuner._interpret_args_grid(args, configs[0])
        constants = tuner.triton_meta.get("constants", {})
        passed = (each.name for each in tuner.fn.params if not each.is_constexpr)
        named = {name: constants[name] for name in tuner.fn.arg_names if name in constants}
        named |= dict(zip(passed, given, strict=False))

        def grid(bound: Mapping[str, Any]) -> tuple[int, ...]:
            config = next(
                each
                for each in configs
                if all(bound.get(k, v) == v for k, v in each.kwargs.items())
            )
            return tuple(tuner._interpret_args_grid(args, config)[1])

        def run_with(config: Any) -> Any:
            _, extents = tuner._interpret_args_grid(args, config)
            options = {"num_warps": config.num_warps, "num_stages": config.num_stages}
            return tuner.fn[tuple(extents)](**named | config.kwargs | options)

        return on_autotune(GeneratedLaunch(tuner.fn, configs, named, {"grid": grid}), run_with)

    def take_first_config(bound: Any, *args: Any, **kwargs: Any) -> Any:
        given = bound.kernel.configs
        bound.set_config(config := given[0] if given else bound.config_spec.default_config())
        which = "its first" if given else "the default"
        warn(
            f"{bound.kernel.name} was not autotuned: it took {which} configuration. A GPU may "
            "prefer another; give helion.kernel one as config="
        )
        return config

    def for_inductor(heuristics: Any) -> None:
        replace(heuristics.CachingAutotuner, "run", run)
        replace(heuristics.CachingAutotuner, "precompile", lambda *args, **kwargs: None)

    def for_its_pool(pool: Any) -> None:
        replace(pool, "get_compile_threads", lambda: 1)

    def for_helion(runtime: Any) -> None:
        if not has_gpu:
            replace(runtime.BoundKernel, "autotune", take_first_config)

    actions = {
        "torch._inductor.runtime.triton_heuristics": for_inductor,
        "torch._inductor.async_compile": for_its_pool,
        "helion.runtime.kernel": for_helion,
    }
    with stack, environment_defaults(TORCH_WARM_POOL="0"), when_imported(actions):
        yield
