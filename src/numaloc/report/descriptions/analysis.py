"""`numaloc analyze`: the verdict, then the evidence, for the costliest kinds of dispatch."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from numaloc.cost.capacity import Capacity, describe_spill
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.verdict import describe_cost, has_private_l2s, is_placement_at_stake
from numaloc.machines import Machine
from numaloc.policies.plan import Plan
from numaloc.report.blocks import (
    Block,
    Column,
    Note,
    OnPage,
    Report,
    Section,
    Table,
    Text,
    Tile,
    Verdict,
)
from numaloc.report.charts.axes import share_axis
from numaloc.report.charts.maps import map_blocks
from numaloc.report.charts.partitions import traffic_figure
from numaloc.report.charts.shapes import NEUTRAL, Columns, Figure, bars
from numaloc.report.descriptions.diagnosis import level_sections
from numaloc.report.descriptions.simulation import speed
from numaloc.report.descriptions.step import kernels_by_module
from numaloc.report.dispatches import grouped, report_by_kind, shape_facts
from numaloc.report.values import (
    Cell,
    count,
    duration,
    list_ids,
    number,
    percent,
    short_name,
    size,
    times,
)
from numaloc.sharing.maps import ChunkRule
from numaloc.sharing.results import OperandAnalysis
from numaloc.support.units import plural
from numaloc.trace import repeats
from numaloc.trace.model import Trace

_TERMINAL_OPERANDS, _PAGE_OPERANDS = 12, 40
_MAX_CHARTED_OPERANDS = 8
_MAX_MAPPED_OPERANDS = 5
_MAX_LISTED_KERNELS = 100
# With these, a page stays under 5 MB even where sharing is random and maps compress badly.
_FINE_BINS, _COARSE_BINS = 128, 64
_MAX_FINE_KINDS = 2

Analyses = Sequence[DispatchAnalysis]


def describe_analysis(
    dispatches: Analyses,
    capacity: Capacity,
    trace: Trace,
    machine: Machine,
    plan: Plan,
    rule: ChunkRule,
) -> Report:
    """`dispatches` and the plan's schedules follow the trace's dispatches."""

    def facts(at: int) -> list[str]:
        reads, writes = dispatches[at].reads.unique_bytes, dispatches[at].writes.unique_bytes
        return [*shape_facts(trace.dispatches[at]), f"reads {size(reads)}, writes {size(writes)}"]

    def pictures(at: int) -> Iterator[Block]:
        dispatch = dispatches[at]
        partitions = plan.schedules[at].partitions(machine.dies_per_partition)
        names = [each.name for each in _heaviest(dispatch, _MAX_MAPPED_OPERANDS)]
        kinds = {(repeats.kind(each), _footprints(each)) for each in dispatches}
        bins = _FINE_BINS if len(kinds) <= _MAX_FINE_KINDS else _COARSE_BINS
        yield Section("Sharing", [map_blocks(trace.dispatches[at], partitions, names, bins, rule)])
        figures = [_locality(dispatch)]
        if dispatch.simulation and machine.partitions > 1:
            counts = np.bincount(partitions, minlength=machine.partitions).tolist()
            links = dispatch.simulation.link_bytes
            figures.append(traffic_figure("Traffic between partitions", links, counts))
        yield Section("Locality", [Columns(figures)])

    def blocks(kind: Sequence[int]) -> Iterator[Block]:
        first = dispatches[kind[0]]
        if len(kind) > 1 and (slowdowns := _slowdowns([dispatches[at] for at in kind])):
            yield Text(f"Their slowdown is {slowdowns}. The rest describes dispatch {first.id}.")
        yield Verdict(first.verdict, _tiles(first.simulation, [first], machine))
        if not first.operands:
            return
        yield Text(_pace(first))
        shown = _heaviest(first, _TERMINAL_OPERANDS)
        table = _operands(first, shown)
        # A terminal has no room for a column of types.
        types = ", ".join(f"{each.name} {text}" for each in shown if (text := _type(each)))
        as_text = [table, Note(types)] if types else [table]
        yield OnPage(lambda: [Section("Operands", [table]), *pictures(kind[0])], as_text)
        yield from level_sections(first, {each.name for each in shown})

    runs = [each.simulation for each in dispatches if each.simulation]
    return report_by_kind(
        "analyze",
        trace,
        machine,
        [_cost(each) for each in dispatches],
        blocks=blocks,
        overview=lambda: [
            *_overview(dispatches, capacity, machine),
            *kernels_by_module(trace, runs),
        ],
        facts=facts,
        variant=lambda at: _footprints(dispatches[at]),
    )


def _footprints(dispatch: DispatchAnalysis) -> Hashable:
    """What a table of operands must have in common with the dispatches that it stands for."""
    return tuple(
        sorted(
            (each.reads.unique_bytes, each.writes.unique_bytes, each.sharing, each.subgroup_size)
            for each in dispatch.operands
        )
    )


def _requested_bytes(dispatches: Analyses) -> int:
    return sum(x.locality.requested_bytes for each in dispatches for x in each.operands)


def _cost(dispatch: DispatchAnalysis) -> int:
    return (dispatch.simulation and dispatch.simulation.cycles) or _requested_bytes([dispatch])


def _local_share(dispatches: Analyses) -> float:
    local_bytes = sum(each.locality * _requested_bytes([each]) for each in dispatches)
    whole_bytes = _requested_bytes(dispatches)
    return local_bytes / whole_bytes if whole_bytes else 1.0


def _total(dispatches: Analyses) -> Simulation | None:
    runs = [each.simulation for each in dispatches if each.simulation]
    return total(runs) if runs else None


def _slowdowns(dispatches: Analyses) -> str | None:
    known = [run.slowdown for each in dispatches if (run := each.simulation) and run.slowdown]
    return " to ".join(dict.fromkeys(str(times(end(known))) for end in (min, max) if known)) or None


def _flops(dispatches: Analyses) -> float:
    return sum(each.roofline.flops or 0 for each in dispatches if each.roofline)


def _pace(dispatch: DispatchAnalysis) -> str:
    run, fit = dispatch.simulation, dispatch.occupancy
    occupancy = (
        f"Occupancy: a compute unit has room for {plural(fit.workgroups_per_cu, 'workgroup')}, in "
        f"{percent(fit.wave_slots)} of its wave slots."
    )
    if not (run and run.seconds):
        return occupancy
    rates = dict.fromkeys(str(speed(flops, run)) for flops in (_flops([dispatch]), None))
    return f"Simulated speed: {', and '.join(rates)} at the memory. {occupancy}"


def _tiles(run: Simulation | None, dispatches: Analyses, machine: Machine) -> list[Tile]:
    tiles = []
    if run and run.chiplet_cost and has_private_l2s(machine):
        tiles.append(Tile("Chiplet cost", times(run.chiplet_cost), "against one die", True))
    if run and run.slowdown:
        tiles.append(Tile("Slowdown", times(run.slowdown), "against an ideal link", True))
    if run and run.seconds is not None:
        tiles.append(Tile("Time", duration(run.seconds), f"{run.cycles:,} cycles", True))
    if run:
        tiles.append(Tile("Remote", size(run.remote_bytes), "between partitions", True))
    requested = f"of the {size(_requested_bytes(dispatches))} requested"
    tiles.append(Tile("Local", percent(_local_share(dispatches)), requested))
    if len(dispatches) == 1:
        touched_bytes = sum(each.touched_bytes for each in dispatches[0].operands)
        tiles.append(Tile("Footprint", size(touched_bytes), "of distinct bytes"))
    return tiles


def _overview(dispatches: Analyses, capacity: Capacity, machine: Machine) -> Iterator[Block]:
    if not dispatches:
        yield Verdict(["The trace has no dispatch."])
        return
    kernels = grouped(dispatches, lambda each: each.kernel)
    kernels.sort(key=lambda group: -sum(map(_cost, group)))
    names = [short_name(group[0].kernel) for group in kernels]
    whole_cost = sum(map(_cost, dispatches)) or 1
    shares = [sum(map(_cost, group)) / whole_cost for group in kernels]
    runs = [_total(group) for group in kernels]
    whole = total(filter(None, runs)) if any(runs) else None

    sentences = [describe_cost(whole, machine)] if whole else []
    if len(kernels) > 1:
        what = "simulated time" if whole and whole.cycles else "requested bytes"
        sentences.append(f"{names[0]} accounts for {percent(shares[0])} of the {what}.")
    sentences += describe_spill(capacity, "The working set of all dispatches")
    yield Verdict(sentences, _tiles(whole, dispatches, machine))

    seconds = [
        Cell(duration(run.seconds).text, f"{run.cycles:,} cycles, {share:.1%} of all", share)
        if run and run.seconds is not None
        else None
        for run, share in zip(runs, shares, strict=True)
    ]
    private = has_private_l2s(machine)
    columns = [
        Column("kernel", names),
        Column("ids", [list_ids([each.id for each in group]) for group in kernels]),
        Column("launches", [len(group) for group in kernels], count),
        Column("requested", [_requested_bytes(group) for group in kernels], size, page_only=True),
        Column("local", [_local_share(group) for group in kernels], percent, page_only=any(runs)),
        Column("remote", [run and run.remote_bytes for run in runs], size, page_only=True),
        Column("simulated time", seconds, duration),
        Column("speed", list(map(speed, map(_flops, kernels), runs)), number, "Simulated"),
        Column("occupancy", [max(g, key=_cost).occupancy.wave_slots for g in kernels], percent),
        Column(
            "chiplet cost", [run.chiplet_cost if run and private else None for run in runs], times
        ),
        Column("slowdown", [run and run.slowdown for run in runs], times, page_only=private),
    ]
    yield Table(columns, "lighter kernel", _MAX_LISTED_KERNELS, _MAX_LISTED_KERNELS)


def _by_weight(dispatch: DispatchAnalysis) -> list[OperandAnalysis]:
    return sorted(dispatch.operands, key=lambda each: -each.locality.requested_bytes)


def _heaviest(dispatch: DispatchAnalysis, limit: int) -> list[OperandAnalysis]:
    """Those of which most is requested, in the dispatch's order."""
    kept = {each.name for each in _by_weight(dispatch)[:limit]}
    return [each for each in dispatch.operands if each.name in kept]


def _operands(dispatch: DispatchAnalysis, heaviest: Sequence[OperandAnalysis]) -> Table:
    rows = [*heaviest, *_by_weight(dispatch)[len(heaviest) :]]
    remote = {}
    if run := dispatch.simulation:
        remote = {
            each.name: replace(
                size(each.remote_bytes), share=each.remote_bytes / (run.remote_bytes or 1)
            )
            for each in run.operands
        }
    columns = [
        Column("operand", [_name(each) for each in rows]),
        Column("use", [_use(each) for each in rows], tip="r: read, w: written"),
        Column("type", [_type(each) for each in rows], page_only=True),
        Column("size", [each.touched_bytes for each in rows], size, "Distinct bytes touched"),
        Column(
            "per wg",
            [max(each.reads.per_wg_max, each.writes.per_wg_max) for each in rows],
            size,
            "The most that one workgroup reads or writes",
        ),
        Column(
            "sharing",
            [_sharing(each) for each in rows],
            tip="The class; if partial, a subgroup's size and grid axes",
        ),
        Column(
            "local",
            [each.locality.baseline for each in rows],
            percent,
            "Requested bytes that live in the requester's partition",
        ),
        Column(
            "pinned",
            [each.locality.page_ceiling for each in rows],
            percent,
            "Local if each page moved to its main requester",
        ),
        Column(
            "remote",
            [remote.get(each.name) for each in rows],
            size,
            "Simulated bytes that cross between partitions, and their share",
        ),
    ]
    if is_placement_at_stake(dispatch):
        remedies = [Cell(each.remedy.summary, each.remedy.explanation) for each in rows]
        columns.append(Column("with new hardware", remedies, tip="The remedy for remote bytes"))
    return Table(columns, "lighter operand", _TERMINAL_OPERANDS, _PAGE_OPERANDS)


def _name(operand: OperandAnalysis) -> Cell:
    names = ", ".join([operand.name, *operand.aliases]) + " (inferred)" * operand.inferred
    return Cell(short_name(operand.name).text, f"{names}\n{operand.start:#x} to {operand.end:#x}")


def _use(operand: OperandAnalysis) -> str:
    return "r" * bool(operand.reads.unique_bytes) + "w" * bool(operand.writes.unique_bytes)


def _type(operand: OperandAnalysis) -> Cell | None:
    shape = "" if operand.shape is None else f"[{','.join(map(str, operand.shape))}]"
    tip = f"strides {list(operand.strides)}, in elements" if operand.strides else ""
    return Cell(text, tip) if (text := (operand.dtype or "") + shape) else None


def _sharing(operand: OperandAnalysis) -> str:
    if operand.sharing != "partial":
        return operand.sharing
    axes = operand.subgroups.axes
    return f"partial, {operand.subgroup_size:,}" + (f" on {axes}" if axes else "")


def _locality(dispatch: DispatchAnalysis) -> Figure:
    rows = {
        each.name: (each.locality.baseline, each.locality.page_ceiling, each.locality.ceiling)
        for each in _heaviest(dispatch, _MAX_CHARTED_OPERANDS)
    }
    body = bars(
        share_axis("Requested bytes that are local"),
        lambda share: Cell(percent(share).text, f"{percent(share).tip} local"),
        rows,
        {"Baseline": 0, "Page ceiling": 2, "Ceiling": NEUTRAL},
    )
    note = "As it is; with each page at its main requester; and the nominal value for its class."
    return Figure("How local each operand is, and could be", note, body)
