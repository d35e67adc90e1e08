"""The workloads and their parameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numaloc.api.result import Result
from numaloc.sources.workloads.catalogue import WorkloadEntry, describe_workload
from numaloc.sources.workloads.registry import BUILT_IN

if TYPE_CHECKING:
    from numaloc.report.terminal.common import Block


@dataclass(frozen=True)
class WorkloadList(Result):
    workloads: tuple[WorkloadEntry, ...]

    def _blocks(self) -> Iterable["Block"]:
        from numaloc.report.terminal.workloads import workload_blocks

        return workload_blocks(self.workloads)


def list_workloads(name: str | None = None) -> WorkloadList:
    """All that are built in, or the one called `name`, which may be `FILE.py:FUNCTION`."""
    return WorkloadList(tuple(map(describe_workload, BUILT_IN if name is None else [name])))
