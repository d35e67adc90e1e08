"""The dispatches of a trace, for `numaloc list`. Python has them in `Trace.dispatches`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numaloc.api.result import Result
from numaloc.cost.results import DispatchSummary
from numaloc.trace.model import Trace

if TYPE_CHECKING:
    from numaloc.report.terminal.common import Block


@dataclass(frozen=True)
class Listing(Result):
    warnings: tuple[str, ...]
    dispatches: tuple[DispatchSummary, ...]

    def _blocks(self) -> Iterable["Block"]:
        from numaloc.report.terminal.listing import listing_blocks

        return listing_blocks(self.dispatches)


def list_dispatches(trace: Trace) -> Listing:
    summaries = tuple(
        DispatchSummary(
            each.id,
            each.kernel,
            each.grid,
            each.workgroups,
            each.records,
            tuple(operand.name for operand in each.operands),
        )
        for each in trace.dispatches
    )
    return Listing(trace.warnings, summaries)
