"""One workgroup, close up."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from numaloc.api.inputs import Source, as_trace
from numaloc.api.result import Result
from numaloc.errors import InputError
from numaloc.report import exports
from numaloc.report.blocks import Report
from numaloc.report.descriptions.workgroup import describe_workgroup
from numaloc.report.tables import Table
from numaloc.sharing.maps import ChunkRule, Extent
from numaloc.sharing.operands import with_operands
from numaloc.sharing.workgroup import WorkgroupView, index_of, view_workgroup


@dataclass(frozen=True)
class Inspection(Result):
    """A view for each dispatch that has the workgroup. The tables are `chunks` and `overlaps`."""

    warnings: tuple[str, ...]
    dispatches: tuple[WorkgroupView, ...]
    _has_charts = False

    def _describe(self) -> Report:
        return describe_workgroup(self.dispatches)

    def _tables(self) -> Mapping[str, Callable[[], Table]]:
        return {
            "chunks": lambda: exports.chunks_table(self.dispatches),
            "overlaps": lambda: exports.overlaps_table(self.dispatches),
        }


def inspect(
    source: Source,
    workgroup: int | Sequence[int] = (0, 0, 0),
    *,
    extent: Extent = "width",
    gap_bytes: int = 0,
    threads: int | None = None,
) -> Inspection:
    """The strides and chunks of the workgroup at (x, y, z), and its overlap with every other."""
    place = tuple(workgroup) if isinstance(workgroup, Iterable) else (workgroup,)
    if not 1 <= len(place) <= 3:
        raise InputError(f"a workgroup is X, X,Y or X,Y,Z, not {workgroup}")
    x, y, z = (*place, 0, 0)[:3]
    rule = ChunkRule(extent, gap_bytes)
    trace = with_operands(as_trace(source, threads=threads), threads)
    views = tuple(
        view_workgroup(dispatch, index, rule, threads)
        for dispatch in trace.dispatches
        if (index := index_of(dispatch, (x, y, z))) is not None
    )
    if not views:
        raise InputError(
            f"{trace.source} has no record of workgroup {x},{y},{z}; `numaloc list` shows the grids"
        )
    return Inspection(trace.warnings, views)
