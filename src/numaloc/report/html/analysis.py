"""`numaloc analyze`: the verdict, then the evidence, for the costliest kinds of launch."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from numaloc.cost.capacity import Capacity, describe_spill
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.verdict import describe_cost
from numaloc.machines import Machine
from numaloc.policies.plan import Plan
from numaloc.report.html.axes import share_axis
from numaloc.report.html.blocks import (
    Block,
    Cell,
    Columns,
    Figure,
    Page,
    Section,
    Table,
    Tile,
    Verdict,
    more,
)
from numaloc.report.html.charts import NEUTRAL, Bar, Bars
from numaloc.report.html.folds import costliest_kinds, launch_folds
from numaloc.report.html.levels import level_sections
from numaloc.report.html.maps import map_blocks
from numaloc.report.html.partitions import traffic_figure
from numaloc.report.html.values import (
    bytes_cell,
    duration,
    factor,
    grid_text,
    on_machine,
    share_cell,
    source_name,
)
from numaloc.report.labels import direction_label, sharing_label
from numaloc.report.launches import (
    group_launches,
    heaviest_operands,
    launch_cost,
    likeness,
    list_ids,
    requested_bytes,
)
from numaloc.sharing.maps import ChunkRule
from numaloc.sharing.results import OperandAnalysis
from numaloc.support.units import format_bytes, plural
from numaloc.trace.model import Trace

_MAX_LISTED_KERNELS = 100
_MAX_LISTED_OPERANDS = 40
_MAX_CHARTED_OPERANDS = 8
_MAX_MAPPED_OPERANDS = 5
# With these, a page stays under 5 MB even where sharing is random and maps compress badly.
_FINE_BINS, _COARSE_BINS = 128, 64
_MAX_FINE_KINDS = 2

Launches = Sequence[DispatchAnalysis]


def analysis_page(
    dispatches: Launches,
    capacity: Capacity,
    trace: Trace,
    machine: Machine,
    plan: Plan,
    rule: ChunkRule,
) -> Page:
    """`dispatches` and the plan's schedules follow the trace's dispatches."""
    kinds = costliest_kinds(dispatches, likeness, launch_cost)
    position = {id(each): index for index, each in enumerate(dispatches)}
    max_bins = _FINE_BINS if len(kinds) <= _MAX_FINE_KINDS else _COARSE_BINS

    def evidence(dispatch: DispatchAnalysis) -> Iterator[Block]:
        yield Verdict(_tiles(dispatch.simulation, [dispatch]), dispatch.verdict)
        if not dispatch.operands:
            return
        index = position[id(dispatch)]
        partitions = plan.schedules[index].partitions(machine.dies_per_partition)
        names = [each.name for each in heaviest_operands(dispatch, _MAX_MAPPED_OPERANDS)]
        yield Section("Operands", list(_operand_table(dispatch)))
        yield Section(
            "Sharing", [map_blocks(trace.dispatches[index], partitions, names, max_bins, rule)]
        )
        figures = [_locality(dispatch)]
        if dispatch.simulation and machine.partitions > 1:
            counts = np.bincount(partitions, minlength=machine.partitions).tolist()
            links = dispatch.simulation.link_bytes
            figures.append(traffic_figure("Traffic between partitions", links, counts))
        yield Section("Locality", [Columns(figures)])
        yield from level_sections(dispatch)

    source = source_name(trace)
    if len(dispatches) == 1:
        (only,) = dispatches
        facts = [on_machine(machine), *_shape(only), f"dispatch {only.id} of {source}"]
        return Page("analyze", only.kernel, facts, list(evidence(only)))
    blocks = [
        *_overview(dispatches, capacity),
        *launch_folds(kinds, len(dispatches), evidence, lambda each: ", ".join(_shape(each))),
    ]
    return Page(
        "analyze", source, [on_machine(machine), plural(len(dispatches), "dispatch")], blocks
    )


def _local_share(launches: Launches) -> float:
    local_bytes = sum(each.locality * requested_bytes([each]) for each in launches)
    whole_bytes = requested_bytes(launches)
    return local_bytes / whole_bytes if whole_bytes else 1.0


def _total(launches: Launches) -> Simulation | None:
    runs = [each.simulation for each in launches if each.simulation]
    return total(runs) if runs else None


def _shape(dispatch: DispatchAnalysis) -> list[str]:
    return [grid_text(dispatch.grid), plural(dispatch.workgroups, "workgroup")]


def _tiles(run: Simulation | None, launches: Launches) -> list[Tile]:
    tiles = []
    if run and run.slowdown:
        tiles.append(Tile("Slowdown", factor(run.slowdown), "against an ideal link", True))
    if run and run.seconds is not None:
        tiles.append(Tile("Time", duration(run.seconds), f"{run.cycles:,} cycles", True))
    if run:
        tiles.append(Tile("Remote", format_bytes(run.remote_bytes), "between partitions", True))
    requested = format_bytes(requested_bytes(launches))
    tiles.append(Tile("Local", f"{_local_share(launches):.0%}", f"of the {requested} requested"))
    if len(launches) == 1:
        reads, writes = launches[0].reads.unique_bytes, launches[0].writes.unique_bytes
        touched = format_bytes(sum(each.touched_bytes for each in launches[0].operands))
        detail = f"{format_bytes(reads)} read, {format_bytes(writes)} written"
        tiles.append(Tile("Footprint", touched, detail))
    return tiles


def _overview(dispatches: Launches, capacity: Capacity) -> Iterator[Block]:
    if not dispatches:
        yield Verdict([], ["The trace has no dispatch."])
        return
    run, cost = _total(dispatches), sum(map(launch_cost, dispatches)) or 1
    kernels = group_launches(dispatches, lambda each: each.kernel)
    kernels.sort(key=lambda group: -sum(map(launch_cost, group)))
    sentences = [describe_cost(run)] if run else []
    if len(kernels) > 1:
        what = "simulated time" if run and run.cycles else "requested bytes"
        share = sum(map(launch_cost, kernels[0])) / cost
        sentences.append(f"{kernels[0][0].kernel} accounts for {share:.0%} of the {what}.")
    sentences += describe_spill(capacity, "The working set of all dispatches")
    yield Verdict(_tiles(run, dispatches), sentences)

    headers = ["Kernel", "Ids", ">Launches", ">Requested", ">Local"]
    if run:
        headers += [">Remote", *[">Simulated time", ">Slowdown"] * (run.seconds is not None)]
    rows = [list(_kernel_cells(group, cost)) for group in kernels[:_MAX_LISTED_KERNELS]]
    yield Section(
        "Kernels", [Table(headers, rows), *more(len(kernels) - len(rows), "lighter kernel")]
    )


def _kernel_cells(launches: Launches, whole_cost: int) -> Iterator[str | Cell | None]:
    yield Cell(launches[0].kernel, launches[0].kernel)
    yield list_ids([each.id for each in launches])
    yield f"{len(launches):,}"
    yield bytes_cell(requested_bytes(launches))
    yield share_cell(_local_share(launches))
    if run := _total(launches):
        yield bytes_cell(run.remote_bytes)
        if run.seconds is not None:
            share = (run.cycles or 0) / whole_cost
            yield Cell(duration(run.seconds), f"{run.cycles:,} cycles, {share:.1%} of all", share)
            yield factor(run.slowdown)


def _operand_table(dispatch: DispatchAnalysis) -> Iterator[Block]:
    columns: list[tuple[str | Cell, Callable[[OperandAnalysis], str | Cell | None]]] = [
        ("Operand", _name_cell),
        (Cell("Use", "r: read, w: written"), direction_label),
        (Cell(">Size", "Distinct bytes touched"), lambda each: bytes_cell(each.touched_bytes)),
        (
            Cell(">Per workgroup", "The most that one workgroup reads or writes"),
            lambda each: bytes_cell(max(each.reads.per_wg_max, each.writes.per_wg_max)),
        ),
        (
            Cell("Sharing", "The class; if partial, a subgroup's size and grid axes"),
            sharing_label,
        ),
        (
            Cell(">Local", "Requested bytes that live in the requester's partition"),
            lambda each: share_cell(each.locality.baseline),
        ),
        (
            Cell(">Pinned", "Local if each page moved to its main requester"),
            lambda each: share_cell(each.locality.page_ceiling),
        ),
    ]
    if run := dispatch.simulation:
        remote = {each.name: each.remote_bytes for each in run.operands}
        whole = run.remote_bytes or 1
        columns.append(
            (
                Cell(">Remote", "Simulated bytes that cross between partitions, and their share"),
                lambda each: bytes_cell(remote[each.name], remote[each.name] / whole),
            )
        )
    columns.append(("Remedy", lambda each: Cell(each.remedy.summary, each.remedy.explanation)))
    shown = heaviest_operands(dispatch, _MAX_LISTED_OPERANDS)
    yield Table([name for name, _ in columns], [[cell(e) for _, cell in columns] for e in shown])
    yield from more(len(dispatch.operands) - len(shown), "lighter operand")


def _name_cell(operand: OperandAnalysis) -> Cell:
    names = ", ".join([operand.name, *operand.aliases]) + " (inferred)" * operand.inferred
    return Cell(operand.name, f"{names}\n{operand.start:#x} to {operand.end:#x}")


def _locality(dispatch: DispatchAnalysis) -> Figure:
    series = [("Baseline", 0), ("Page ceiling", 2), ("Ceiling", NEUTRAL)]

    def bars(operand: OperandAnalysis) -> list[Bar]:
        locality = operand.locality
        shares = locality.baseline, locality.page_ceiling, locality.ceiling
        return [
            Bar(share, f"{share:.0%}", f"{operand.name}\n{name}: {share:.2%} local")
            for (name, _), share in zip(series, shares, strict=True)
        ]

    rows = [(each.name, bars(each)) for each in heaviest_operands(dispatch, _MAX_CHARTED_OPERANDS)]
    return Figure(
        "How local each operand is, and could be",
        "As it is; with each page at its main requester; and the nominal value for its class.",
        Bars(share_axis("Requested bytes that are local"), series, rows),
    )
