"""`numaloc analyze`: a screen per kind of launch."""

from collections.abc import Iterator, Sequence

from numaloc.cost.capacity import Capacity, describe_spill
from numaloc.cost.results import DispatchAnalysis
from numaloc.report.labels import direction_label, sharing_label
from numaloc.report.launches import (
    group_launches,
    heaviest_operands,
    launch_cost,
    likeness,
    list_ids,
    shown_kinds,
)
from numaloc.report.terminal.common import (
    BLANK,
    Block,
    assumed,
    bullets,
    heading,
    paragraph,
    percent,
    table,
    times,
)
from numaloc.sharing.results import OperandAnalysis
from numaloc.support.units import format_bytes, plural

_MAX_SHOWN_LAUNCHES = 12
_MAX_SHOWN_OPERANDS = 12


def analysis_blocks(
    machine: str,
    dispatches: Sequence[DispatchAnalysis],
    capacity: Capacity,
    assumptions: Sequence[str],
) -> Iterator[Block]:
    groups = shown_kinds(dispatches, likeness, launch_cost, _MAX_SHOWN_LAUNCHES)
    for group in groups:
        yield from _launch(machine, group)
        yield BLANK
    shown = {id(each) for group in groups for each in group}
    if others := [each for each in dispatches if id(each) not in shown]:
        yield from _others(others)
        yield BLANK
    if len(dispatches) > 1 and not capacity.fits:
        yield bullets(describe_spill(capacity, "The working set of all dispatches"))
        yield BLANK
    yield from assumed(assumptions)


def _launch(machine: str, group: Sequence[DispatchAnalysis]) -> Iterator[Block]:
    first = group[0]
    grid = " x ".join(map(str, first.grid))
    yield heading(f"Dispatch {first.id}: {first.kernel}", f"on {machine}")
    yield paragraph(
        f"grid {grid}, {plural(first.workgroups, 'workgroup')}, {plural(first.records, 'record')}; "
        f"reads {format_bytes(first.reads.unique_bytes)}, "
        f"writes {format_bytes(first.writes.unique_bytes)}"
    )
    if len(group) > 1:
        slowdowns = _slowdowns(group)
        yield paragraph(
            f"{plural(len(group), 'launch')} like this one (ids "
            f"{list_ids([each.id for each in group])}); --json lists each."
            + (f" Their slowdown is {slowdowns}." if slowdowns else "")
        )
    shown = heaviest_operands(first, _MAX_SHOWN_OPERANDS)
    if shown:
        yield BLANK
        yield from _operands(first, shown)
    yield BLANK
    yield bullets(first.verdict)
    if first.diagnosis and first.operands:
        from numaloc.report.terminal.diagnosis import diagnosis_blocks

        yield from diagnosis_blocks(first, {each.name for each in shown})


def _operands(dispatch: DispatchAnalysis, shown: Sequence[OperandAnalysis]) -> Iterator[Block]:
    traffic = dispatch.simulation.operands if dispatch.simulation else ()
    remote = {each.name: format_bytes(each.remote_bytes) for each in traffic}
    headers = ["operand", "", ">size", ">per wg", "sharing", ">local", ">pinned"]
    yield table(
        [*headers, *([">remote"] if remote else []), "remedy"],
        (
            [*_cells(each), *([remote[each.name]] if remote else []), each.remedy.summary]
            for each in shown
        ),
    )
    if hidden := len(dispatch.operands) - len(shown):
        yield paragraph(f"and {plural(hidden, 'lighter operand')}; --json lists each", "dim")


def _cells(operand: OperandAnalysis) -> list[object]:
    return [
        operand.name,
        direction_label(operand),
        format_bytes(operand.touched_bytes),
        format_bytes(max(operand.reads.per_wg_max, operand.writes.per_wg_max)),
        sharing_label(operand),
        percent(operand.locality.baseline),
        percent(operand.locality.page_ceiling),
    ]


def _others(dispatches: Sequence[DispatchAnalysis]) -> Iterator[Block]:
    yield heading(f"{plural(len(dispatches), 'other launch')}", "--dispatch ID shows one in full")
    yield table(
        ["kernel", ">launches", "ids", ">slowdown"],
        (
            [group[0].kernel, len(group), list_ids([each.id for each in group]), _slowdowns(group)]
            for group in group_launches(dispatches, lambda each: each.kernel)
        ),
    )


def _slowdowns(dispatches: Sequence[DispatchAnalysis]) -> str | None:
    known = [s.slowdown for each in dispatches if (s := each.simulation) and s.slowdown]
    if not known:
        return None
    least, most = times(min(known)), times(max(known))
    return least if least == most else f"{least} to {most}"
