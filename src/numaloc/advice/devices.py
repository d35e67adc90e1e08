"""The same work on a chip that is divided into devices, as in CPX mode.

Each device has its own memory, so it needs its own copy of whatever its workgroups touch.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from numaloc.advice.structure import foldings, periods
from numaloc.cost.noise import Setting
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.policies.hypergraph import Indices
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey, Survey
from numaloc.sharing.communication import find_communication
from numaloc.sharing.handoffs import Exchange, HandedOver, WriteHistory
from numaloc.support.records import Record
from numaloc.support.units import format_bytes, in_words
from numaloc.trace.repeats import once_each

# A byte that several devices write has to be gathered and summed, which costs more than a copy.
_COMBINING_COST = 4
_MAX_NAMED = 4


@dataclass(frozen=True)
class OperandShare(Record):
    """`copied_bytes` are the extra copies of what several devices read, and `combined_bytes` those
    of what several write. `exchanged_bytes` were written on another device by an earlier dispatch.
    With none of them the operand is simply split."""

    name: str
    copied_bytes: int
    combined_bytes: int
    exchanged_bytes: int = 0


@dataclass(frozen=True)
class Division(Record):
    """How a kernel's workgroups go to the devices. `obstacle` says why that may not be possible."""

    kernel: str
    devices: int
    description: str
    operands: tuple[OperandShare, ...]
    obstacle: str | None


class _Cut(NamedTuple):
    description: str
    devices: Indices
    shares: tuple[OperandShare, ...]

    @property
    def cost(self) -> int:
        return sum(
            each.copied_bytes + _COMBINING_COST * each.combined_bytes + each.exchanged_bytes
            for each in self.shares
        )


class DividedChip:
    """The setting's machine is one of the devices. Each gets an equal share of every dispatch."""

    def __init__(self, setting: Setting, threads: int | None) -> None:
        self._threads = threads
        survey, history = Survey(setting.trace, setting.machine, threads), WriteHistory()
        cuts = {each: list(_cuts(each)) for each in survey.distinct}
        exchanges = {each: list(map(Exchange, each.maps)) for each in survey.distinct}
        self._devices: list[Indices] = []
        heaviest: dict[str, tuple[DispatchSurvey, _Cut]] = {}
        for surveyed in survey.dispatches:
            handoffs = history.advance(exchanges[surveyed])
            options = [self._with_handoffs(each, handoffs) for each in cuts[surveyed]]
            best = min(options, key=lambda each: each.cost)
            self._devices.append(best.devices)
            if best.cost >= heaviest.setdefault(surveyed.dispatch.kernel, (surveyed, best))[1].cost:
                heaviest[surveyed.dispatch.kernel] = surveyed, best
        self.divisions = tuple(
            Division(
                kernel,
                setting.machine.devices,
                cut.description,
                cut.shares,
                _obstacle(surveyed, cut),
            )
            for kernel, (surveyed, cut) in heaviest.items()
        )

    def simulate(self, setting: Setting) -> tuple[Simulation, ...]:
        """By dispatch, the counts of all devices and the time of the slowest."""
        trace, machine, plan, options = setting
        options = replace(options, first=options.first and -(-options.first // machine.devices))
        runs = []
        for device in range(machine.devices):
            numbers = [device] * len(plan.schedules)
            schedules = once_each(_piece, plan.schedules, self._devices, numbers)
            runs.append(Run(machine, replace(plan, schedules=schedules), options))
        return once_each(_side_by_side, *simulate_runs(trace, runs, self._threads))

    def _with_handoffs(self, cut: _Cut, handoffs: Sequence[HandedOver]) -> _Cut:
        exchanged: Counter[str] = Counter()
        for consumer, handoff in handoffs:
            summary = handoff.summarise(self._devices[handoff.producer_dispatch], cut.devices)
            kept_share = summary[-1] if summary else 0
            exchanged[consumer.operand.name] += round(handoff.size_bytes * (1 - kept_share))
        shares = (replace(each, exchanged_bytes=exchanged[each.name]) for each in cut.shares)
        return cut._replace(shares=tuple(shares)) if exchanged else cut


def describe_divisions(side: str, devices: int, divisions: Sequence[Division]) -> Iterator[str]:
    yield (
        f"{side} is the whole chip as {devices} devices, which share its memory's bandwidth and "
        "each run an equal part of every dispatch. Its time is that of the slowest device, and "
        "leaves out all copying and combining."
    )
    for each in divisions[:_MAX_NAMED]:
        yield f"{each.kernel}: {each.description}; {in_words(list(_needs(each.operands)))}."
        if each.obstacle:
            yield f"{each.kernel} may not run that way: {each.obstacle}."


def _needs(shares: Sequence[OperandShare]) -> Iterator[str]:
    whole = [
        s.name for s in shares if not (s.copied_bytes or s.combined_bytes or s.exchanged_bytes)
    ]
    if whole:
        yield f"split {', '.join(whole)}"
    for verb, field, unit in (
        ("copy", "copied_bytes", "more"),
        ("combine the devices' copies of", "combined_bytes", "more"),
        ("send", "exchanged_bytes", "between devices"),
    ):
        if sizes := {each.name: size for each in shares if (size := getattr(each, field))}:
            yield f"{verb} {', '.join(sizes)} ({format_bytes(sum(sizes.values()))} {unit})"


def _cuts(surveyed: DispatchSurvey) -> Iterator[_Cut]:
    """Ways to give each device equal work, simplest first."""
    ids, count = surveyed.dispatch.workgroup_ids, surveyed.machine.devices
    keys = {"give each device one contiguous block of ids": ids}
    for run, columns in foldings(periods(surveyed, surveyed.line_graph)):
        name = f"id % {columns}" if run == 1 else f"id // {run} % {columns}"
        keys[f"give each device a range of {name}"] = ids // np.uint64(run) % np.uint64(columns)
    for description, key in keys.items():
        order = np.argsort(key, kind="stable")
        middles = np.cumsum(surveyed.work[order]) - surveyed.work[order] / 2
        devices = np.empty(len(ids), np.uint32)
        devices[order] = middles * count // max(surveyed.work.sum(), 1)
        shares = []
        for access in surveyed.maps:
            counts = access.by_groups(devices, count)
            extra = (sum((n - 1) * size for n, size in each.items()) for each in counts)
            shares.append(OperandShare(access.operand.name, *extra))
        yield _Cut(description, devices, tuple(shares))


def _obstacle(surveyed: DispatchSurvey, cut: _Cut) -> str | None:
    machine = surveyed.machine
    if reliance := find_communication(surveyed.dispatch, surveyed.maps, cut.devices).reliance:
        return reliance
    held_bytes = sum(each.sharing().touched_bytes for each in surveyed.maps)
    held_bytes += sum(each.copied_bytes + each.combined_bytes for each in cut.shares)
    if held_bytes > machine.devices * machine.memory.size_bytes:
        return (
            f"each device needs {format_bytes(held_bytes / machine.devices)}, and has "
            f"{format_bytes(machine.memory.size_bytes)}"
        )
    return None


def _piece(schedule: Schedule, devices: Indices, device: int) -> Schedule:
    return replace(schedule, order=schedule.order[devices[schedule.order] == device])


def _side_by_side(*pieces: Simulation) -> Simulation:
    slowest = max(pieces, key=lambda each: each.cycles or 0)
    return replace(
        total(pieces),
        cycles=slowest.cycles,
        seconds=slowest.seconds,
        ideal_cycles=slowest.ideal_cycles,
        unified_cycles=None,
    )
