"""Two runs side by side."""

from dataclasses import dataclass, replace

from numaloc.advice.devices import DividedChip, Division, describe_divisions
from numaloc.api.analyze import Analysis, analyze
from numaloc.api.inputs import Source
from numaloc.api.model import ModelResult
from numaloc.api.result import Result
from numaloc.cost.comparison import (
    Change,
    Difference,
    Pair,
    Side,
    comparison_verdict,
    difference,
    is_notable,
    pair_dispatches,
)
from numaloc.cost.noise import SEEDS, Gain, Setting
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.roofline import Demand, measure_roofline
from numaloc.cost.simulation.results import Simulation
from numaloc.cost.simulation.run import simulate_trace
from numaloc.cost.step.comparison import (
    StepChange,
    groups_of,
    pair_groups,
    step_difference,
    step_verdict,
)
from numaloc.errors import InputError
from numaloc.machines import Machine, MachineSpec
from numaloc.report.blocks import Report
from numaloc.report.descriptions.comparison import describe_comparison

# Past this ratio, runs that skip their steady stretches are exact enough to confirm a difference.
_CLEAR_RATIO = 1.25


@dataclass(frozen=True)
class Comparison(Result):
    """`total` sets all of A against all of B, and `pairs` do so dispatch by dispatch.

    `noise` is that of the noisier side, where the times differ enough for it to matter.
    `divisions` say how each kernel was divided, where one side is a chip of several devices.
    Two whole models also get `step`, and their `pairs` go module by module.
    """

    a: Side
    b: Side
    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    verdict: tuple[str, ...]
    total: Difference
    pairs: tuple[Pair, ...]
    noise: float | None = None
    divisions: tuple[Division, ...] = ()
    step: StepChange | None = None

    def _describe(self) -> Report:
        sides = self.a, self.b, self.verdict, self.total, self.pairs
        return describe_comparison(*sides, by_module=self.step is not None)


def compare(
    a: Source | Analysis | ModelResult,
    b: Source | Analysis | ModelResult,
    machine: MachineSpec | None = None,
    *,
    labels: tuple[str, str] | None = None,
    threads: int | None = None,
) -> Comparison:
    """The time of two runs and the bytes that they move, level by level, with B over A.

    A source is analysed on `machine`, by default the preset of its target. To give a side a
    machine, a policy or options of its own, pass what `analyze` returned for it. `labels` name the
    sides; by default their sources do. If only one side's machine is a part of a chip, as a CPX
    device is, its work is divided among all those parts. For whole models, pass what `model`
    returned for each.
    """
    if isinstance(a, ModelResult) and isinstance(b, ModelResult):
        return _compare_steps(a, b, labels or (a._source, b._source))
    if isinstance(a, ModelResult) or isinstance(b, ModelResult):
        raise InputError("compare needs both sides from `model`, or neither; it takes any trace")
    first, second = (
        side if isinstance(side, Analysis) else analyze(side, machine, threads=threads)
        for side in (a, b)
    )
    if any(each.simulation is None for each in first.dispatches + second.dispatches):
        raise InputError("compare needs simulated runs; analyze both without simulate=False")
    label_a, label_b = labels or (first._trace.source, second._trace.source)
    differ = first._machine.devices != second._machine.devices
    left, right = (_Run(each, threads, may_divide=differ) for each in (first, second))
    total = difference(left.dispatches, right.dispatches)
    drawn = _drawn(left, right, total.seconds) if is_notable(total.seconds) else None
    speed, *traffic = comparison_verdict(total, drawn) or [""]
    divided = [
        sentence
        for name, run in zip("AB", (left, right), strict=True)
        if run.chip
        for sentence in describe_divisions(name, run.devices, run.chip.divisions)
    ]
    return Comparison(
        a=Side(label_a, first.machine, left.devices),
        b=Side(label_b, second.machine, right.devices),
        warnings=_merged(first.warnings, second.warnings),
        assumptions=_merged(first.assumptions, second.assumptions),
        verdict=tuple(filter(None, (speed, *divided, *traffic))),
        total=total,
        pairs=pair_dispatches(left.dispatches, right.dispatches),
        noise=drawn.noise if drawn else None,
        divisions=tuple(each for run in (left, right) if run.chip for each in run.chip.divisions),
    )


def _compare_steps(a: ModelResult, b: ModelResult, labels: tuple[str, str]) -> Comparison:
    left, right = (groups_of(each.kernels, each._timeline, each._machine) for each in (a, b))
    total = step_difference(left, right)
    step = StepChange(
        Change(a.tokens_per_second, b.tokens_per_second),
        Change(a.lost_seconds, b.lost_seconds),
        Change(a.memory.peak_bytes, b.memory.peak_bytes),
        Change(a.memory.capacity.memory_bytes, b.memory.capacity.memory_bytes),
    )
    return Comparison(
        a=Side(labels[0], a.machine),
        b=Side(labels[1], b.machine),
        warnings=_merged(a.warnings, b.warnings),
        assumptions=_merged(a.assumptions, b.assumptions),
        verdict=tuple(step_verdict(total.seconds, step)),
        total=total,
        pairs=tuple(pair_groups(left, right)),
        step=step,
    )


class _Run:
    def __init__(self, analysis: Analysis, threads: int | None, *, may_divide: bool) -> None:
        machine, self._threads = analysis._machine, threads
        self._setting = Setting(analysis._trace, machine, analysis._plan, analysis._options)
        self.devices = machine.devices if may_divide else 1
        self.chip = DividedChip(self._setting, threads) if self.devices > 1 else None
        self.dispatches = analysis.dispatches
        if self.chip:
            pairs = zip(analysis.dispatches, self.chip.simulate(self._setting), strict=True)
            self.dispatches = tuple(_with_run(each, run, machine) for each, run in pairs)

    def drawn_seconds(self, seed: int, *, fast: bool) -> float:
        setting = self._setting.drawn(seed, self._threads)
        if fast:
            setting = setting._replace(options=replace(setting.options, fast=True))
        runs = self.chip.simulate(setting) if self.chip else simulate_trace(*setting, self._threads)
        return sum(each.seconds or 0 for each in runs)


def _with_run(dispatch: DispatchAnalysis, run: Simulation, machine: Machine) -> DispatchAnalysis:
    demands = {
        each.name: Demand(
            each.locality.requested_bytes, each.reads.unique_bytes, each.writes.unique_bytes
        )
        for each in dispatch.operands
    }
    roofline = dispatch.roofline
    flops = roofline.flops if roofline else None
    peak = (roofline and roofline.peak_flops_per_second) or machine.peak_flops_per_second
    return replace(
        dispatch, simulation=run, roofline=measure_roofline(run, demands, flops, peak, machine)
    )


def _drawn(left: _Run, right: _Run, seconds: Change) -> Gain:
    fast = not 1 / _CLEAR_RATIO < (seconds.ratio or 1) < _CLEAR_RATIO
    return Gain.of(
        *([run.drawn_seconds(seed, fast=fast) for seed in SEEDS] for run in (left, right))
    )


def _merged(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[str, ...]:
    """What holds for one side alone is marked with it."""
    return (
        *(each if each in b else f"A: {each}" for each in a),
        *(f"B: {each}" for each in b if each not in a),
    )
