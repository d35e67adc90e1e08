"""`numaloc inspect`: one workgroup."""

from collections.abc import Sequence

from numaloc.report.blocks import Block, Column, Report, Section, Table, Text
from numaloc.report.dispatches import grouped
from numaloc.report.values import Cell, count, size
from numaloc.sharing.workgroup import Coordinates, WorkgroupView
from numaloc.support.units import plural

_MAX_DISPATCHES = 12
_TERMINAL_ROWS = 12
_MAX_NAMED_WORKGROUPS = 6


def describe_workgroup(views: Sequence[WorkgroupView]) -> Report:
    title = f"Workgroup {_name(views[0].workgroup)}"
    blocks: list[Block] = []
    for view in views[:_MAX_DISPATCHES]:
        sizes = Text(f"It reads {size(view.read_bytes)} and writes {size(view.written_bytes)}.")
        parts = [sizes, _waves(view), _strides(view), _chunks(view), _overlaps(view)]
        blocks.append(Section(title, parts, f"of dispatch {view.id}: {view.kernel}"))
    if hidden := len(views[_MAX_DISPATCHES:]):
        blocks.append(Text(f"And {plural(hidden, 'more dispatch')}; --dispatch ID chooses one."))
    return Report("inspect", title, [], blocks)


def _name(workgroup: Coordinates) -> str:
    return ",".join(map(str, workgroup))


def _stride(stride_bytes: int) -> Cell:
    return Cell(f"{stride_bytes:,} B")


def _table(*columns: Column) -> Table:
    return Table(columns, terminal_rows=_TERMINAL_ROWS)


def _waves(view: WorkgroupView) -> Block:
    groups = grouped(view.waves, lambda each: (each.records, each.intra_lane_stride_bytes))
    return _table(
        Column("waves", [", ".join(str(each.wave) for each in group) for group in groups]),
        Column("records each", [each.records for each, *_ in groups], count),
        Column("intra-lane stride", [each.intra_lane_stride_bytes for each, *_ in groups], _stride),
    )


def _strides(view: WorkgroupView) -> Block:
    rows = sorted(view.strides, key=lambda each: -each.lanes)
    strides = [each.stride_bytes or Cell("broadcast") for each in rows]
    return _table(
        Column("stride between lanes", strides, _stride),
        Column("segments", [each.segments for each in rows], count),
        Column("lanes", [each.lanes for each in rows], count),
    )


def _chunks(view: WorkgroupView) -> Block:
    groups = grouped(view.chunks, lambda each: (each.operand, each.operation, each.stride_bytes))
    groups.sort(key=lambda group: -sum(each.end - each.start for each in group))
    return _table(
        Column("operand", [group[0].operand for group in groups]),
        Column("", [group[0].operation for group in groups]),
        Column("stride", [group[0].stride_bytes for group in groups], _stride),
        Column("chunks", [len(group) for group in groups], count),
        Column("size", [sum(each.end - each.start for each in group) for group in groups], size),
        Column("from", [hex(group[0].start) for group in groups]),
        Column("to", [hex(group[-1].end) for group in groups]),
    )


def _overlaps(view: WorkgroupView) -> Block:
    if not view.overlaps:
        return Text("It shares no byte with another workgroup.")
    heaviest = sorted(view.overlaps, key=lambda each: -each.read_bytes - each.written_bytes)
    groups = grouped(heaviest, lambda each: (each.read_bytes, each.written_bytes))
    names = [
        "  ".join(_name(each.workgroup) for each in group[:_MAX_NAMED_WORKGROUPS])
        + " ..." * (len(group) > _MAX_NAMED_WORKGROUPS)
        for group in groups
    ]
    return _table(
        Column("both read", [group[0].read_bytes for group in groups], size),
        Column("both write", [group[0].written_bytes for group in groups], size),
        Column("workgroups", [len(group) for group in groups], count),
        Column("which", names),
    )
