"""`numaloc list`, `numaloc machines` and `numaloc workloads`."""

from collections.abc import Sequence

from numaloc.machines import Machine
from numaloc.report.blocks import Block, Column, Note, Report, Section, Table, Text, Verdict
from numaloc.report.dispatches import grouped, source_name
from numaloc.report.values import Cell, bandwidth, count, extents, list_ids, short_name, size
from numaloc.sources.workloads.catalogue import WorkloadEntry
from numaloc.sources.workloads.parameters import Parameter
from numaloc.trace import repeats
from numaloc.trace.model import Trace


def describe_dispatches(trace: Trace) -> Report:
    kinds = grouped(trace.dispatches, repeats.kind)
    firsts = [kind[0] for kind in kinds]
    has_models = any(each.origin == "modelled" for each in firsts)
    columns = [
        Column("dispatch", [list_ids([each.id for each in kind]) for kind in kinds]),
        Column("launches", [len(kind) for kind in kinds], count),
        Column("kernel", [short_name(each.kernel) for each in firsts]),
        Column("grid", [extents(each.grid) for each in firsts]),
        Column("workgroups", [each.workgroups for each in firsts], count),
        Column("records", [each.records for each in firsts], count),
        Column("target", [each.target for each in firsts]),
        Column("origin", [each.origin if has_models else None for each in firsts]),
    ]
    return Report("list", source_name(trace), [], [Table(columns)])


def describe_machines(machines: Sequence[Machine]) -> Report:
    l2s = [Cell(f"{each.instances('l2')} x {size(each.l2.size_bytes)}") for each in machines]
    llcs = [each.llc and each.llc.size_bytes * each.partitions for each in machines]
    columns = [
        Column("machine", [each.name for each in machines]),
        Column("dies", [each.dies for each in machines], count),
        Column("partitions", [each.partitions for each in machines], count),
        Column("CUs", [each.cus for each in machines], count),
        Column("L2", l2s, size),
        Column("L2 side", [each.l2.side for each in machines]),
        Column("LLC", llcs, size),
        Column("memory", [each.memory.bytes_per_second for each in machines], bandwidth),
        Column(
            "TFLOP/s",
            [each.peak_flops_per_second for each in machines],
            lambda rate: Cell(f"{rate / 1e12:.0f}"),
        ),
    ]
    checks = [
        f"{each.name}: {each.description}. "
        f"Checked against {each.checked_against or 'no measurements'}."
        for each in machines
    ]
    hint = Text("`numaloc machines NAME` prints a machine's file, with each value's source.")
    return Report("machines", "Machines", [], [Table(columns), Verdict(checks), hint])


def describe_workloads(entries: Sequence[WorkloadEntry]) -> Report:
    """One in full, or several in brief."""
    if len(entries) == 1:
        return Report("workloads", entries[0].name, [], [_in_full(entries[0])])
    blocks: list[Block] = []
    for entry in entries:
        defaults = " ".join(f"{each.name}={_default(each)}" for each in entry.parameters)
        blocks.append(Section(entry.name, [Note(defaults)], entry.summary))
    blocks.append(Text("Use one as workload:NAME with --set KEY=VALUE."))
    blocks.append(Text("`numaloc workloads NAME` explains its parameters."))
    return Report("workloads", "Workloads", [], blocks)


def _in_full(entry: WorkloadEntry) -> Section:
    columns = [
        Column("parameter", [each.name for each in entry.parameters]),
        Column("default", [_default(each) for each in entry.parameters]),
        Column("values", [", ".join(each.choices) or each.type for each in entry.parameters]),
    ]
    details = [Text(entry.details)] if entry.details else []
    return Section(entry.name, [*details, Table(columns)], entry.summary)


def _default(parameter: Parameter) -> str:
    if parameter.default is None:
        return "(required)" if parameter.required else "(unset)"
    return str(parameter.default).lower() if parameter.type == "bool" else str(parameter.default)
