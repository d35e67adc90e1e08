"""The rows of each exported table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from numaloc._core import footprint
from numaloc.cost.results import DispatchAnalysis, DispatchSimulation
from numaloc.cost.simulation.results import OperandTraffic, Simulation
from numaloc.report.tables import Table
from numaloc.sharing.maps import ChunkRule
from numaloc.sharing.workgroup import WorkgroupView, operand_names
from numaloc.support.progress import run_all
from numaloc.trace.model import Trace

_CHUNK_COLUMNS = ("dispatch", "workgroup", "operand", "operation", "stride_bytes", "start", "end")


def operands_table(dispatches: Iterable[DispatchAnalysis]) -> Table:
    return Table.from_rows(
        {
            "dispatch": dispatch.id,
            "kernel": dispatch.kernel,
            "operand": each.name,
            "start": each.start,
            "end": each.end,
            "read_bytes": each.reads.unique_bytes,
            "written_bytes": each.writes.unique_bytes,
            "sharing": each.sharing,
            "subgroup_size": each.subgroup_size,
            "requested_bytes": each.locality.requested_bytes,
            "baseline": each.locality.baseline,
            "page_ceiling": each.locality.page_ceiling,
            "ceiling": each.locality.ceiling,
            "remedy": each.remedy.action,
        }
        for dispatch in dispatches
        for each in dispatch.operands
    )


def counters_table(dispatches: Iterable[DispatchAnalysis | DispatchSimulation]) -> Table:
    """A row per operand of each simulated dispatch. The timing is the dispatch's."""
    return Table.from_rows(
        (
            {"dispatch": dispatch.id, "kernel": dispatch.kernel} | _counters(simulation, each)
            for dispatch in dispatches
            if (simulation := dispatch.simulation)
            for each in simulation.operands
        ),
        ("dispatch", "kernel", "operand"),
    )


def _counters(simulation: Simulation, traffic: OperandTraffic) -> dict[str, Any]:
    return {
        "operand": traffic.name,
        "line_requests": traffic.line_requests,
        "remote_bytes": traffic.remote_bytes,
        **{
            f"{name}_{counter}": value
            for name, level in (*traffic.levels.items(), ("memory", traffic.memory))
            for counter, value in level.to_dict().items()
        },
        "dispatch_cycles": simulation.cycles,
        "dispatch_slowdown": simulation.slowdown,
    }


def all_chunks_table(trace: Trace, rule: ChunkRule) -> Table:
    """Every workgroup's chunks. `trace` must have its operands."""
    found = run_all(
        lambda each, progress: footprint.all_chunks(each.program, *rule.native(), progress),
        trace.dispatches,
        label="Finding chunks",
    )
    parts = [
        (
            np.full(len(rows), dispatch.id, np.uint64),
            dispatch.workgroup_ids[rows["workgroup"]],
            operand_names(dispatch, rows["start"]),
            np.array(["read", "write"], object)[rows["is_write"]],
            rows["stride_bytes"],
            rows["start"],
            rows["end"],
        )
        for dispatch, rows in zip(trace.dispatches, found, strict=True)
    ]
    return Table(
        dict(zip(_CHUNK_COLUMNS, map(np.concatenate, zip(*parts, strict=True)), strict=False))
    )


def chunks_table(views: Sequence[WorkgroupView]) -> Table:
    return Table.from_rows(
        (
            {"dispatch": view.id, "workgroup": view.linear_id} | each.to_dict()
            for view in views
            for each in view.chunks
        ),
        _CHUNK_COLUMNS,
    )


def overlaps_table(views: Sequence[WorkgroupView]) -> Table:
    names = ("dispatch", "reference", "workgroup", "read_bytes", "written_bytes")
    rows = (
        (view.id, view.linear_id, each.linear_id, each.read_bytes, each.written_bytes)
        for view in views
        for each in view.overlaps
    )
    return Table.from_rows((dict(zip(names, row, strict=True)) for row in rows), names)
