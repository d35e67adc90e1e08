"""Proves a workgroup remap one-to-one, by trying every id."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

from numaloc.api.result import Result
from numaloc.errors import InputError, LimitError, unknown_name
from numaloc.policies.one_to_one import Counterexample, cover
from numaloc.policies.user_function import UserFunction
from numaloc.report.blocks import Report, Text
from numaloc.report.values import extents as describe_extents
from numaloc.support.progress import observer
from numaloc.support.units import in_words, plural

MAX_CALLS = 1 << 28
MAX_WORKGROUPS = 1 << 24

Argument = int | Literal["workgroups"]


@dataclass(frozen=True)
class RemapCheck(Result):
    """Grid sizes from `min_workgroups` to `max_workgroups` were tried, up to the first to fail.

    The last one tried has `dropped_tiles` and `repeated_tiles`, and `extents` if the function has
    several results. `needs_python` says that it would hold there with Python's own integers.
    """

    function: str
    min_workgroups: int
    max_workgroups: int
    dies: int | None
    one_to_one: bool
    counterexample: Counterexample | None
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    extents: tuple[int, ...] | None = None
    dropped_tiles: int | None = 0
    repeated_tiles: int | None = 0
    needs_python: bool = False
    _has_charts = False

    def _describe(self) -> Report:
        return Report("check-remap", self.function, [], [Text(self._finding())])

    def _finding(self) -> str:
        given = "" if self.dies is None else f" on {plural(self.dies, 'die')}"
        if self.arguments:
            given += f" with {in_words([f'{k}={v}' for k, v in self.arguments.items()])}"
        if self.counterexample:
            return f"{self.function} is not one-to-one{given}: {self.counterexample}.{self._more()}"
        sizes = plural(self.max_workgroups, "workgroup")
        if self.min_workgroups < self.max_workgroups:
            sizes = f"every grid from {self.min_workgroups:,} to {sizes}"
        covers = f" It covers {describe_extents(self.extents)} once." if self.extents else ""
        return f"{self.function} is one-to-one{given} for {sizes}.{covers}"

    def _more(self) -> str:
        more = ""
        if self.extents or max(self.dropped_tiles or 0, self.repeated_tiles or 0) > 1:
            of = f"Of {describe_extents(self.extents)}" if self.extents else "In all,"
            dropped = plural(self.dropped_tiles or 0, "tile")
            more = f" {of} it drops {dropped} and repeats {self.repeated_tiles or 0:,}."
        return more + self.needs_python * (
            " It would hold with Python's integers, but a kernel's have 32 bits and divide toward "
            "zero."
        )


def check_remap(
    function: str | Callable[..., Any],
    workgroups: int | range | None = None,
    *,
    dies: int | None = None,
    args: Mapping[str, Argument] | None = None,
    extents: Sequence[int] | None = None,
) -> RemapCheck:
    """Call `function(pid, num_workgroups)` for every pid of one grid size, or of a range of them.

    `function` may be `FILE.py:FUNCTION`, and may be under `@triton.jit`. Either way its integers
    are a kernel's. `dies` is passed as its third argument, and `args` by name; the value
    `"workgroups"` stands for the grid size. A function that returns a tuple must cover `extents`,
    whose product is then the default for `workgroups`.
    """
    box = None if extents is None else tuple(extents)
    sizes = _sizes(workgroups, box)
    calls = _count_calls(sizes)
    remap, named = UserFunction(function), dict(args or {})
    given = named | _dies(remap, dies, named)
    _check_arguments(remap, given)

    show, done = observer.get(), 0
    for size in sizes:
        show(("Checking grid sizes", done, calls))
        arguments = {name: size if each == "workgroups" else each for name, each in given.items()}
        found = cover(remap, size, arguments, box)
        if found.fault:
            break
        done += size
    show(None)
    return RemapCheck(
        remap.name,
        sizes[0],
        sizes[-1],
        dies,
        one_to_one=found.fault is None,
        counterexample=found.fault,
        arguments=named,
        extents=found.extents if len(found.extents) > 1 else None,
        dropped_tiles=found.dropped_tiles,
        repeated_tiles=found.repeated_tiles,
        needs_python=found.in_python is not None,
    )


def _sizes(workgroups: int | range | None, extents: tuple[int, ...] | None) -> range:
    if extents is not None and not (1 <= len(extents) <= 3 and min(extents) >= 1):
        raise InputError("extents must be one to three sizes of 1 or more, such as 6x5")
    if workgroups is None:
        if extents is None:
            raise InputError("give the grid's size with --workgroups, or its --extents")
        workgroups = math.prod(extents)
    sizes = workgroups if isinstance(workgroups, range) else range(workgroups, workgroups + 1)
    if extents and sizes.stop - sizes.start > 1:
        raise InputError("--extents describe one grid, so give one size with --workgroups")
    return sizes


def _count_calls(sizes: range) -> int:
    if not sizes or sizes.step != 1 or sizes[0] < 1:
        raise InputError("workgroups must be 1 or more, or an ascending range such as 1-1024")
    calls = (sizes[0] + sizes[-1]) * (sizes.stop - sizes.start) // 2
    if sizes[-1] > MAX_WORKGROUPS or calls > MAX_CALLS:
        raise LimitError(
            f"that is {calls:,} calls of the function; the limits are {MAX_WORKGROUPS:,} for one "
            f"grid and {MAX_CALLS:,} in all, so check fewer or smaller grids"
        )
    return calls


def _dies(remap: UserFunction, dies: int | None, named: Mapping[str, Argument]) -> dict[str, int]:
    """A parameter that is named for dies takes them, and otherwise the third does."""
    if dies is None:
        return {}
    if dies < 1:
        raise InputError(f"dies must be 1 or more, not {dies}")
    names = [each.name for each in remap.parameters[2:]]
    plain = [name for name in names if re.fullmatch(r"(?i)(n(um)?_?)?(die|xcd|xcc)s?", name)]
    if not names or (name := [*plain, *names][0]) in named:
        raise InputError(f"{remap.name} has no third parameter for the number of dies")
    return {name: dies}


def _check_arguments(remap: UserFunction, given: Mapping[str, Any]) -> None:
    names = [each.name for each in remap.parameters[1:]]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in remap.parameters)
    for name, value in given.items():
        if name not in names and not takes_any:
            raise unknown_name(f"parameter of {remap.name}:", name, names)
        if value != "workgroups" and not (isinstance(value, Integral) and abs(int(value)) < 2**63):
            raise InputError(f"{name} must be a 64-bit integer or 'workgroups', not {value!r}")
    hint = "; --dies fills in a third parameter, and --arg NAME=VALUE any other"
    remap.require("f(pid, num_workgroups)", given, hint)
