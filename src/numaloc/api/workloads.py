"""The workloads and their parameters."""

from dataclasses import dataclass

from numaloc.api.result import Result
from numaloc.report.blocks import Report
from numaloc.report.descriptions.lists import describe_workloads
from numaloc.sources.workloads.catalogue import WorkloadEntry, describe_workload
from numaloc.sources.workloads.registry import BUILT_IN


@dataclass(frozen=True)
class WorkloadList(Result):
    workloads: tuple[WorkloadEntry, ...]

    def _describe(self) -> Report:
        return describe_workloads(self.workloads)


def list_workloads(name: str | None = None) -> WorkloadList:
    """All that are built in, or the one called `name`, which may be `FILE.py:FUNCTION`."""
    return WorkloadList(tuple(map(describe_workload, BUILT_IN if name is None else [name])))
