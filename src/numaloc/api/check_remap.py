"""Proves a workgroup remap one-to-one, by trying every id."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numaloc.api.result import Result
from numaloc.errors import InputError, LimitError
from numaloc.policies.one_to_one import Counterexample, find_counterexample
from numaloc.policies.user_function import CallError, UserFunction
from numaloc.report.blocks import Report, Text
from numaloc.support.progress import observer
from numaloc.support.units import plural

MAX_CALLS = 1 << 28
MAX_WORKGROUPS = 1 << 24


@dataclass(frozen=True)
class RemapCheck(Result):
    """Grid sizes from `min_workgroups` to `max_workgroups` were tried, up to the first to fail."""

    function: str
    min_workgroups: int
    max_workgroups: int
    dies: int | None
    one_to_one: bool
    counterexample: Counterexample | None
    _has_charts = False

    def _describe(self) -> Report:
        return Report("check-remap", self.function, [], [Text(self._finding())])

    def _finding(self) -> str:
        dies = "" if self.dies is None else f" on {plural(self.dies, 'die')}"
        if self.counterexample:
            return f"{self.function} is not one-to-one{dies}: {self.counterexample}."
        sizes = plural(self.max_workgroups, "workgroup")
        if self.min_workgroups < self.max_workgroups:
            sizes = f"every grid from {self.min_workgroups:,} to {sizes}"
        return f"{self.function} is one-to-one{dies} for {sizes}."


def check_remap(
    function: str | Callable[..., Any], workgroups: int | range, *, dies: int | None = None
) -> RemapCheck:
    """Call `function(pid, num_workgroups)` for every pid of one grid size, or of a range of them.

    `function` may be `FILE.py:FUNCTION`, and may be under `@triton.jit`. `dies` is passed as its
    third argument.
    """
    sizes = workgroups if isinstance(workgroups, range) else range(workgroups, workgroups + 1)
    calls = _count_calls(sizes)
    remap = UserFunction.of(function)
    if dies is not None:
        if dies < 1:
            raise InputError(f"dies must be 1 or more, not {dies}")
        given = remap.with_dies(dies)
        if given is remap:
            raise InputError(f"{remap.name} has no third parameter for the number of dies")
        remap = given
    remap.require("f(pid, num_workgroups)", "; --dies fills in a third parameter")

    show, done, fault = observer.get(), 0, None
    for size in sizes:
        show(("Checking grid sizes", done, calls))
        if fault := _check(remap, size):
            break
        done += size
    show(None)
    return RemapCheck(remap.name, sizes[0], sizes[-1], dies, fault is None, fault)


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


def _check(remap: UserFunction, size: int) -> Counterexample | None:
    try:
        return find_counterexample(remap.over(range(size), size))
    except CallError as error:
        # Dividing by zero on a small grid is a fault of the remap; a misspelt name is bad input.
        if not isinstance(error.__cause__, ArithmeticError | IndexError):
            raise
        return Counterexample(size, (error.argument,), error=str(error))
