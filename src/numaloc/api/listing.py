"""The dispatches of a trace, for `numaloc list`. Python has them in `Trace.dispatches`."""

from dataclasses import dataclass, field

from numaloc.api.result import Result
from numaloc.cost.results import DispatchSummary
from numaloc.report.blocks import Report
from numaloc.report.descriptions.lists import describe_dispatches
from numaloc.trace.model import Trace


@dataclass(frozen=True)
class Listing(Result):
    warnings: tuple[str, ...]
    dispatches: tuple[DispatchSummary, ...]
    _trace: Trace = field(repr=False, compare=False)

    def _describe(self) -> Report:
        return describe_dispatches(self._trace)


def list_dispatches(trace: Trace) -> Listing:
    summaries = tuple(
        DispatchSummary(
            each.id,
            each.kernel,
            each.grid,
            each.workgroups,
            each.records,
            tuple(operand.name for operand in each.operands),
            each.target,
            each.origin,
        )
        for each in trace.dispatches
    )
    return Listing(trace.warnings, summaries, trace)
