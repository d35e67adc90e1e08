"""`numaloc simulate`: the counters of each dispatch."""

from collections.abc import Iterator, Sequence

from numaloc.cost.simulation.results import OperandTraffic, Simulation
from numaloc.cost.verdict import describe_cost
from numaloc.machines import Machine
from numaloc.report.blocks import Block, Column, Report, Table, Text
from numaloc.report.descriptions.step import kernels_by_module
from numaloc.report.dispatches import report_by_kind
from numaloc.report.values import Cell, bandwidth, count, flop_rate, percent, short_name, size
from numaloc.support.units import plural
from numaloc.trace.model import Trace

_MAX_SHOWN_OPERANDS = 12
# A product of 32 x 32 tiles of 16-bit elements does this much for each byte that it loads.
_DENSE_FLOPS_PER_BYTE = 16
_NOTABLY_SLOWER = 0.98


def describe_simulation(
    runs: Sequence[Simulation], total: Simulation, trace: Trace, machine: Machine
) -> Report:
    return report_by_kind(
        "simulate",
        trace,
        machine,
        [run_cost(each) for each in runs],
        blocks=lambda kind: _counters(runs[kind[0]], machine),
        overview=lambda: [*_counters(total, machine), *kernels_by_module(trace, runs)],
        variant=lambda at: runs[at].line_requests,
    )


def run_cost(run: Simulation) -> int:
    return run.cycles or run.line_requests


def speed(flops: float | None, run: Simulation | None) -> Cell | None:
    """FLOP/s where the arithmetic is dense, and otherwise the bytes that memory moves."""
    if not (run and run.seconds):
        return None
    if flops and flops >= _DENSE_FLOPS_PER_BYTE * run.levels["l2"].served_bytes:
        return flop_rate(flops / run.seconds)
    return bandwidth(run.memory.moved_bytes / run.seconds)


def hit_rate_columns(runs: Sequence[Simulation | OperandTraffic]) -> list[Column]:
    return [
        Column(f"{level.upper()} hits", [each.levels[level].hit_rate for each in runs], percent)
        for level in runs[0].levels
    ]


def _counters(run: Simulation, machine: Machine) -> Iterator[Block]:
    yield Text(describe_cost(run, machine))
    cycles = "" if run.cycles is None else f"{run.cycles:,} cycles, "
    yield Text(
        f"{cycles}{plural(run.line_requests, 'line request')}; memory reads "
        f"{size(run.memory.read_bytes)} and writes {size(run.memory.written_bytes)}."
    )
    if run.clock_hz and run.clock_hz < _NOTABLY_SLOWER * machine.clock_hz:
        yield Text(
            f"The power budget holds the clock to {run.clock_hz / 1e9:.2f} GHz, "
            f"from {machine.clock_hz / 1e9:.2f} GHz."
        )
    if run.sampled < 1:
        yield Text(
            f"{percent(run.sampled)} of the work was simulated, and the rest scaled from it."
        )
    if stalled := sum(run.stall_cycles.values()):
        causes = sorted(run.stall_cycles.items(), key=lambda cause: -cause[1])
        shares = (
            f"{cause.replace('_', ' ')} {cycles / stalled:.0%}"
            for cause, cycles in causes
            if cycles >= stalled / 200
        )
        yield Text(f"Waves stall on: {', '.join(shares)}.")
    heaviest = sorted(run.operands, key=lambda each: -each.line_requests)[:_MAX_SHOWN_OPERANDS]
    rows: list[OperandTraffic | Simulation] = [*heaviest, run]
    yield Table(
        [
            Column("operand", [*(short_name(each.name) for each in heaviest), "all"]),
            Column("line requests", [each.line_requests for each in rows], count),
            *hit_rate_columns(rows),
            Column("memory", [each.memory.moved_bytes for each in rows], size),
            Column("remote", [each.remote_bytes for each in rows], size),
        ]
    )
