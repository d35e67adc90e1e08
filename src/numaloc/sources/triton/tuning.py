"""Timing needs a GPU: an autotuned kernel takes one configuration, and a benchmark runs once."""

import inspect
import itertools
import json
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any
from unittest.mock import patch

from numaloc.errors import InputError
from numaloc.sources.triton.internals import launching
from numaloc.sources.triton.internals.autotuned import AutotunedLaunch, Config
from numaloc.sources.triton.options import Choice

# Given a launch, the positions to choose from and where to warn: the usable ones, fastest first.
Rank = Callable[[AutotunedLaunch, Sequence[int], Callable[[str], None]], list[int]]

_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "ir_override")


def settings_of(config: Config) -> dict[str, object]:
    """Its values, without the compiler's options that are rarely given."""
    settings: dict[str, object] = config.all_kwargs()
    if settings.get("num_ctas") == 1:
        del settings["num_ctas"]
    return settings


def plain(value: object) -> object:
    """A kernel's argument as JSON can hold it."""
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if hasattr(value, "data_ptr") or callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return str(value)


def as_source(config: Config) -> str:
    def spelt(value: object) -> str:
        if isinstance(value, str):
            return json.dumps(value)
        name = getattr(value, "__name__", "")
        return name if name.isidentifier() else repr(value)

    values = ", ".join(f"{spelt(name)}: {spelt(each)}" for name, each in config.kwargs.items())
    options = {name: each for name, each in settings_of(config).items() if name in _OPTIONS}
    options = {name: each for name, each in options.items() if name not in config.kwargs}
    keywords = "".join(f", {name}={spelt(each)}" for name, each in options.items())
    if config.pre_hook:
        name = getattr(config.pre_hook, "__name__", "")
        keywords += f", pre_hook={name if name.isidentifier() else '...'}"
    return f"triton.Config({{{values}}}{keywords})"


def _concerns(choice: Choice, launch: AutotunedLaunch) -> bool:
    if choice.kernel is not None:
        return choice.kernel == launch.kernel
    names = launch.configs[0].all_kwargs()
    return choice.is_best or (
        len(launch.configs) > 1 and all(name in names for name, _ in choice.settings)
    )


def _chosen(choice: Choice, launch: AutotunedLaunch) -> list[Config]:
    configs = launch.configs
    matching = [
        config
        for at, config in enumerate(configs)
        if choice.index in (None, at)
        and all(str(config.all_kwargs().get(name)) == value for name, value in choice.settings)
    ]
    if not matching:
        listed = "".join(f"\n  {at}: {_describe(each)}" for at, each in enumerate(configs))
        raise InputError(f"--config {choice.text} matches none of {launch.kernel}'s:{listed}")
    return matching


def _describe(config: Config) -> str:
    return ",".join(f"{name}={value}" for name, value in config.all_kwargs().items())


class Chooser:
    """Takes the first configuration that the user allows and that fits the target.

    For `best` they are in the order of `rank`. `note` hears which one each kernel took.
    """

    def __init__(
        self,
        choices: Sequence[Choice],
        rank: Rank | None,
        note: Callable[[str, str], None],
        warn: Callable[[str], None],
    ) -> None:
        # The more particular come first.
        self._choices = sorted(choices, key=lambda each: (each.kernel is None, each.is_best))
        self._rank, self._note, self._warn = rank, note, warn
        self._earlier: dict[Hashable, tuple[list[Config], list[Config]]] = {}
        self.unused = {choice.text for choice in self._choices}
        self.kernels: dict[str, None] = {}

    def launch(self, launch: AutotunedLaunch, run: Callable[[Config], Any]) -> Any:
        kernel, configs = launch.kernel, launch.configs
        self.kernels[kernel] = None
        choice = next((each for each in self._choices if _concerns(each, launch)), None)
        if choice is not None:
            self.unused.discard(choice.text)
        candidates = configs
        if choice or len(configs) > 1:
            # A script may hand the same kernel other configurations.
            known, candidates = self._earlier.get(identity := launch.identity, ([], []))
            if len(known) != len(configs) or not all(map(operator.is_, known, configs)):
                candidates = self._in_order(launch, choice)
                self._earlier[identity] = list(configs), candidates
        for config in candidates:
            try:
                launched = run(config)
            except launching.UNUSABLE_CONFIG:
                if config is candidates[-1]:
                    raise
                continue
            if len(configs) > 1:
                place = f" {configs.index(config)}" if config in configs else ""
                self._note(
                    kernel,
                    f"{kernel} was not autotuned: it took configuration{place} of 0 to "
                    f"{len(configs) - 1} ({_describe(config)}){_why(choice)}",
                )
            return launched
        raise InputError(f"{kernel}'s own pruning leaves it no autotune configuration")

    def _in_order(self, launch: AutotunedLaunch, choice: Choice | None) -> list[Config]:
        if choice is None:
            return launch.pruned()
        if not choice.is_best:
            return _chosen(choice, launch)
        assert self._rank
        valid = launch.valid()
        # A script's pruning may also make configurations up.
        configs = [*launch.configs, *(each for each in valid if each not in launch.configs)]
        allowed = [at for at, each in enumerate(configs) if each in valid]
        ranked = self._rank(replace(launch, configs=configs), allowed, self._warn)
        return [configs[at] for at in ranked]


def _why(choice: Choice | None) -> str:
    if choice is None:
        return (
            ". A GPU may run another several times faster; --config best takes the one that "
            "simulates fastest"
        )
    return ", which simulates fastest" if choice.is_best else ", as asked"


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
