"""`numaloc workloads`: all of them in brief, or one in full."""

from collections.abc import Iterator, Sequence

from numaloc.report.terminal.common import BLANK, Block, heading, paragraph, table
from numaloc.sources.workloads.catalogue import WorkloadEntry
from numaloc.sources.workloads.parameters import Parameter


def workload_blocks(entries: Sequence[WorkloadEntry]) -> Iterator[Block]:
    if len(entries) == 1:
        yield from _in_full(entries[0])
        return
    for entry in entries:
        yield heading(entry.name, entry.summary)
        yield paragraph(
            " ".join(f"{each.name}={_default(each)}" for each in entry.parameters), "dim"
        )
        yield BLANK
    yield paragraph("Use one as workload:NAME with --set KEY=VALUE.")
    yield paragraph("`numaloc workloads NAME` explains its parameters.")


def _in_full(entry: WorkloadEntry) -> Iterator[Block]:
    yield heading(entry.name, entry.summary)
    if entry.details:
        yield paragraph(entry.details)
    yield BLANK
    yield table(
        ["parameter", "default", "values"],
        (
            [each.name, _default(each), ", ".join(each.choices) or each.type]
            for each in entry.parameters
        ),
    )


def _default(parameter: Parameter) -> str:
    if parameter.default is None:
        return "(required)" if parameter.required else "(unset)"
    return str(parameter.default).lower() if parameter.type == "bool" else str(parameter.default)
