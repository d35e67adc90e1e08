"""What `numaloc workloads` tells of a workload."""

import inspect
from dataclasses import dataclass

from numaloc.sources.workloads.parameters import Parameter, parameters_of
from numaloc.sources.workloads.registry import PREFIX, find_workload
from numaloc.support.records import Record


@dataclass(frozen=True)
class WorkloadEntry(Record):
    """`summary` and `details` are the first paragraph of the function's docstring, and the rest."""

    name: str
    summary: str
    details: str
    parameters: tuple[Parameter, ...]


def describe_workload(name: str) -> WorkloadEntry:
    name = name.removeprefix(PREFIX)
    function = find_workload(name)
    summary, _, details = (inspect.getdoc(function) or "").partition("\n\n")
    return WorkloadEntry(
        name, " ".join(summary.split()), " ".join(details.split()), parameters_of(function)
    )
