"""`numaloc simulate`: the counters of each dispatch."""

from collections.abc import Iterator, Sequence

from numaloc.cost.results import DispatchSimulation
from numaloc.cost.simulation.results import OperandTraffic, Simulation
from numaloc.cost.verdict import describe_cost
from numaloc.report.launches import list_ids, shown_kinds
from numaloc.report.terminal.common import (
    BLANK,
    Block,
    assumed,
    heading,
    paragraph,
    percent,
    table,
    total_heading,
)
from numaloc.support.units import format_bytes, plural

_MAX_SHOWN_LAUNCHES = 12
_MAX_SHOWN_OPERANDS = 12


def simulation_blocks(
    machine: str,
    dispatches: Sequence[DispatchSimulation],
    total: Simulation,
    assumptions: Sequence[str],
) -> Iterator[Block]:
    groups = shown_kinds(
        dispatches,
        lambda each: (each.kernel, each.simulation.line_requests),
        lambda each: each.simulation.cycles or each.simulation.line_requests,
        _MAX_SHOWN_LAUNCHES,
    )
    for first, *repeats in groups:
        yield heading(f"Dispatch {first.id}: {first.kernel}", f"on {machine}")
        if repeats:
            ids = list_ids([each.id for each in repeats])
            yield paragraph(f"and {plural(len(repeats), 'launch')} like it (ids {ids})")
        yield from _counters(first.simulation)
    if len(dispatches) > 1:
        yield total_heading(len(dispatches), sum(map(len, groups)))
        yield from _counters(total)
    yield from assumed(assumptions)


def _counters(simulation: Simulation) -> Iterator[Block]:
    yield paragraph(describe_cost(simulation))
    cycles = "" if simulation.cycles is None else f"{simulation.cycles:,} cycles, "
    yield paragraph(
        f"{cycles}{plural(simulation.line_requests, 'line request')}; memory reads "
        f"{format_bytes(simulation.memory.read_bytes)} and writes "
        f"{format_bytes(simulation.memory.written_bytes)}."
    )
    if stalled := sum(simulation.stall_cycles.values()):
        causes = sorted(simulation.stall_cycles.items(), key=lambda cause: -cause[1])
        shares = (
            f"{cause.replace('_', ' ')} {cycles / stalled:.0%}"
            for cause, cycles in causes
            if cycles >= stalled / 200
        )
        yield paragraph(f"Waves stall on: {', '.join(shares)}.")
    yield BLANK
    heaviest = sorted(simulation.operands, key=lambda each: -each.line_requests)
    rows: list[tuple[str, OperandTraffic | Simulation]] = [
        *((each.name, each) for each in heaviest[:_MAX_SHOWN_OPERANDS]),
        ("all", simulation),
    ]
    hit_rates = [f">{level.upper()} hits" for level in simulation.levels]
    yield table(
        ["operand", ">line requests", *hit_rates, ">memory", ">remote"],
        (
            [
                name,
                f"{traffic.line_requests:,}",
                *(percent(level.hit_rate) for level in traffic.levels.values()),
                format_bytes(traffic.memory.moved_bytes),
                format_bytes(traffic.remote_bytes),
            ]
            for name, traffic in rows
        ),
    )
    yield BLANK
