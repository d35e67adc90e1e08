"""Timing needs a GPU: an autotuned kernel takes one configuration, and a benchmark runs once."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import FunctionType
from typing import Any
from unittest.mock import patch

from numaloc.errors import InputError
from numaloc.sources.triton.internals import launching
from numaloc.sources.triton.options import Choice

Config = Any  # triton.Config


def _concerns(choice: Choice, kernel: str, configs: Sequence[Config]) -> bool:
    if choice.kernel is not None:
        return choice.kernel == kernel
    return len(configs) > 1 and all(name in configs[0].all_kwargs() for name, _ in choice.settings)


def _chosen(choice: Choice, configs: list[Config]) -> list[Config]:
    if choice.index is not None:
        return configs[choice.index : choice.index + 1]
    return [
        config
        for config in configs
        if all(str(config.all_kwargs().get(name)) == value for name, value in choice.settings)
    ]


def _describe(config: Config) -> str:
    return ",".join(f"{name}={value}" for name, value in config.all_kwargs().items())


class Chooser:
    """Takes the first configuration that the user allows and that fits the target."""

    def __init__(self, choices: Sequence[Choice], note: Callable[[str, str], None]) -> None:
        # Those that name a kernel come before those that do not.
        self._choices = sorted(choices, key=lambda each: each.kernel is None)
        self._note = note
        self.unused = {choice.text for choice in self._choices}

    def launch(
        self, kernel: str, configs: list[Config], pruned: list[Config], run: Callable[[Config], Any]
    ) -> Any:
        choice = next((each for each in self._choices if _concerns(each, kernel, configs)), None)
        candidates = pruned
        if choice is not None:
            self.unused.discard(choice.text)
            candidates = _chosen(choice, configs)
            if not candidates:
                listed = "".join(f"\n  {at}: {_describe(each)}" for at, each in enumerate(configs))
                raise InputError(f"--config {choice.text} matches none of {kernel}'s:{listed}")
        for config in candidates:
            try:
                launched = run(config)
            except launching.UNUSABLE_CONFIG:
                if config is candidates[-1]:
                    raise
                continue
            if len(configs) > 1:
                place = f" {configs.index(config)}" if config in configs else ""
                why = "as asked" if choice else "A GPU may prefer another; choose with --config"
                self._note(
                    kernel,
                    f"{kernel} was not autotuned: it took configuration{place} of 0 to "
                    f"{len(configs) - 1} ({_describe(config)}){',' if choice else '.'} {why}",
                )
            return launched
        raise InputError(f"{kernel}'s own pruning leaves it no autotune configuration")


def _sweep_without_report(
    report: Any,
    show_plots: Any = None,
    print_data: Any = None,
    save_path: Any = None,
    *_: Any,
    **extra: Any,
) -> None:
    """A table of NaN is of no use, and must not replace results that were saved from a GPU."""
    for key in ("return_df", "diff_col", "save_precision"):
        extra.pop(key, None)
    sweeps = report.benchmarks
    for sweep in sweeps if isinstance(sweeps, list | tuple) else [sweeps]:
        for x, line in itertools.product(sweep.x_vals, sweep.line_vals):
            xs = x if isinstance(x, list | tuple) else [x] * len(sweep.x_names)
            point = dict(zip(sweep.x_names, xs, strict=True)) | {sweep.line_arg: line}
            report.fn(**point, **sweep.args, **extra)


def _forward(*args: Any, _target: Any, **kwargs: Any) -> Any:
    return _target(*args, **kwargs)


@contextmanager
def benchmarks_running_once(
    has_gpu: bool,
    unrecorded: Callable[[], AbstractContextManager[object]],
    warn: Callable[[str], None],
) -> Iterator[None]:
    """Swaps the code of `do_bench` and its kin, since scripts may have imported them already."""

    def once(original: Any, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        given["fn"]()
        if has_gpu:
            with unrecorded():
                return original(*args, **kwargs)
        warn("do_bench ran its function once and returned NaN: there is no GPU to time")
        quantiles = given.get("quantiles") or ()
        if len(quantiles) > 1 or given.get("return_mode") == "all":
            return [math.nan] * max(len(quantiles), 1)
        return math.nan

    with ExitStack() as stack:
        if not has_gpu:
            stack.enter_context(patch.object(launching.REPORT, "run", _sweep_without_report))
        for function in launching.BENCHMARKERS:
            original = FunctionType(
                function.__code__, function.__globals__, None, function.__defaults__
            )
            original.__kwdefaults__ = function.__kwdefaults__
            stack.callback(setattr, function, "__code__", function.__code__)
            stack.callback(setattr, function, "__kwdefaults__", function.__kwdefaults__)
            function.__code__ = _forward.__code__
            function.__kwdefaults__ = {"_target": partial(once, original)}
        yield
