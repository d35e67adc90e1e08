"""Two runs side by side."""

from dataclasses import dataclass

from numaloc.api.analyze import Analysis, analyze
from numaloc.api.inputs import Source
from numaloc.api.result import Result
from numaloc.cost.comparison import (
    Difference,
    Pair,
    Side,
    comparison_verdict,
    difference,
    pair_dispatches,
)
from numaloc.errors import InputError
from numaloc.machines import MachineSpec
from numaloc.report.blocks import Report
from numaloc.report.descriptions.comparison import describe_comparison


@dataclass(frozen=True)
class Comparison(Result):
    """`total` sets all of A against all of B, and `pairs` do so dispatch by dispatch."""

    a: Side
    b: Side
    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    verdict: tuple[str, ...]
    total: Difference
    pairs: tuple[Pair, ...]

    def _describe(self) -> Report:
        return describe_comparison(self.a, self.b, self.verdict, self.total, self.pairs)


def compare(
    a: Source | Analysis,
    b: Source | Analysis,
    machine: MachineSpec | None = None,
    *,
    labels: tuple[str, str] | None = None,
    threads: int | None = None,
) -> Comparison:
    """The time of two runs and the bytes that they move, level by level, with B over A.

    A source is analysed on `machine`, by default the preset of its target. To give a side a
    machine, a policy or options of its own, pass what `analyze` returned for it. `labels` name the
    sides; by default their sources do.
    """
    first, second = (
        side if isinstance(side, Analysis) else analyze(side, machine, threads=threads)
        for side in (a, b)
    )
    if any(each.simulation is None for each in first.dispatches + second.dispatches):
        raise InputError("compare needs simulated runs; analyze both without simulate=False")
    label_a, label_b = labels or (first._trace.source, second._trace.source)
    total = difference(first.dispatches, second.dispatches)
    return Comparison(
        a=Side(label_a, first.machine),
        b=Side(label_b, second.machine),
        warnings=_merged(first.warnings, second.warnings),
        assumptions=_merged(first.assumptions, second.assumptions),
        verdict=comparison_verdict(total),
        total=total,
        pairs=pair_dispatches(first.dispatches, second.dispatches),
    )


def _merged(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[str, ...]:
    """What holds for one side alone is marked with it."""
    return (
        *(each if each in b else f"A: {each}" for each in a),
        *(f"B: {each}" for each in b if each not in a),
    )
