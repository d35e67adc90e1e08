"""Two steps side by side, module by module."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from numaloc.cost.comparison import Change, Difference, Pair, difference, is_notable
from numaloc.cost.roofline import Demand, Roofline, measure_roofline, peak_flops_per_second
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.step.ranking import KernelCost
from numaloc.cost.step.results import Timeline
from numaloc.machines import Machine
from numaloc.support.records import Record
from numaloc.support.units import format_bytes, format_seconds


@dataclass(frozen=True)
class StepChange(Record):
    tokens_per_second: Change
    lost_seconds: Change
    peak_bytes: Change
    memory_bytes: Change


class Group(NamedTuple):
    """The launches of one kernel in one module. Their shapes may differ, as two runs' will."""

    name: str
    ids: tuple[int, ...]
    simulation: Simulation
    roofline: Roofline


def groups_of(kernels: Sequence[KernelCost], timeline: Timeline, machine: Machine) -> list[Group]:
    by_name: dict[str, list[KernelCost]] = {}
    for each in sorted(kernels, key=lambda each: each.first_id):
        stage = None if each.stage == "forward" else each.stage
        by_name.setdefault(" ".join(filter(None, [each.module, each.kernel, stage])), []).append(
            each
        )

    def group(name: str, own: list[KernelCost]) -> Group:
        indices = sorted(at for each in own for at in each.indices)
        run, flops = total(timeline.runs[at] for at in indices), [each.flops for each in own]
        demands = {each.name: Demand(0, 0, 0) for each in run.operands}
        known = None if None in flops else sum(filter(None, flops))
        ids = tuple(timeline.instances[at].id for at in indices)
        peak = peak_flops_per_second(timeline.instances[indices[0]].pattern.dispatch, machine)
        return Group(name, ids, run, measure_roofline(run, demands, known, peak, machine))

    return [group(*each) for each in by_name.items()]


def step_difference(a: Sequence[Group], b: Sequence[Group]) -> Difference:
    launches = Change(*(sum(len(each.ids) for each in side) for side in (a, b)))
    return replace(difference(a, b), launches=launches)


def pair_groups(a: Sequence[Group], b: Sequence[Group]) -> Iterator[Pair]:
    left, right = ({each.name: each for each in side} for side in (a, b))
    for name in left | right:
        before, after = left.get(name), right.get(name)
        yield Pair(
            **vars(step_difference([before] if before else [], [after] if after else [])),
            kernel_a=name if before else None,
            kernel_b=name if after else None,
            ids_a=before.ids if before else (),
            ids_b=after.ids if after else (),
        )


def step_verdict(seconds: Change, step: StepChange) -> Iterator[str]:
    speed = f"{seconds.ratio:.2f}x" if is_notable(seconds) else "about"
    both = f"{format_seconds(seconds.b or 0)} against {format_seconds(seconds.a or 0)}"
    yield f"B takes {speed} as long as A: {both}, simulated."
    if (rate := step.tokens_per_second).ratio:
        yield f"B does {rate.b:,.0f} tokens a second, and A {rate.a:,.0f}."
    if seconds.a and seconds.b:
        lost_a, lost_b = (max(each or 0, 0) for each in (step.lost_seconds.a, step.lost_seconds.b))
        share_a, share_b = lost_a / seconds.a, lost_b / seconds.b
        yield f"The chiplets cost B {share_b:.0%} of its time, and A {share_a:.0%}."
    peaks, rooms = step.peak_bytes, step.memory_bytes
    for name, peak, room in (("B", peaks.b, rooms.b), ("A", peaks.a, rooms.a)):
        if peak and room:
            fits = "fits" if peak <= room else "does not fit"
            yield f"{name}'s peak of {format_bytes(peak)} {fits} its {format_bytes(room)}."
