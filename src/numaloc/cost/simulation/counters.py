"""The C++ counters, which count lines and sectors, as results in bytes."""

from typing import Any

from numaloc._core import sim
from numaloc.cost.simulation.results import (
    Level,
    Lookups,
    MemoryTraffic,
    OperandTraffic,
    Simulation,
)
from numaloc.machines import Machine
from numaloc.trace.model import Dispatch

# An operand's row, as csrc/sim/counters.hpp lays it out: five counters for each level, then four
# more.
LEVELS = ("l1", "l2", "llc", "l1_tlb", "l2_tlb")
_PER_LEVEL = 5


def to_simulation(
    counters: sim.Counters,
    dispatch: Dispatch,
    machine: Machine,
    *,
    workgroups: int,
    timed: bool,
    ideal_cycles: int | None,
    unified_cycles: int | None,
    rough: bool,
) -> Simulation:
    rows = counters.rows.sum(axis=1)  # of loads and of stores
    summed = rows.sum(axis=0).tolist()
    link_bytes = [sectors * machine.bytes_per_sector for sectors in counters.link_sectors]
    count = machine.partitions
    translated = ("l1", "l2") if timed and machine.tlb and machine.tlb.enabled else ()
    simds = machine.cus * machine.cu.simds
    matrix, vector, lds, replay = counters.busy_cycles
    busy = {"matrix": matrix / simds, "vector": vector / simds, "lds": lds / machine.cus}
    return Simulation(
        cycles=counters.cycles if timed else None,
        ideal_cycles=ideal_cycles,
        seconds=counters.cycles / machine.clock_hz if timed else None,
        workgroups=workgroups,
        rows=Lookups(counters.row_hits, counters.row_misses) if timed else None,
        tlbs={name: Lookups(*_level(summed, f"{name}_tlb")[:2]) for name in translated},
        link_bytes=tuple(tuple(link_bytes[at : at + count]) for at in range(0, count**2, count)),
        stall_cycles=counters.stall_cycles if timed else {},
        operands=tuple(
            OperandTraffic(operand.name, **_traffic(row, machine))
            for operand, row in zip(dispatch.operands, rows[:-1].tolist(), strict=True)
        ),
        unified_cycles=unified_cycles,
        clock_hz=counters.speed * machine.clock_hz if timed else None,
        replay_cycles=round(replay / machine.cus),
        busy_cycles={unit: round(cycles) for unit, cycles in busy.items()} if timed else {},
        sampled=counters.sampled,
        rough=rough,
        **_traffic(summed, machine),
    )


def _level(row: list[int], name: str) -> list[int]:
    first = LEVELS.index(name) * _PER_LEVEL
    return row[first : first + _PER_LEVEL]


def _traffic(row: list[int], machine: Machine) -> dict[str, Any]:
    """The fields that a dispatch and an operand have in common."""
    size = machine.bytes_per_sector
    levels = {}
    for name in machine.caches:
        hits, misses, served, fetches, writes = _level(row, name)
        levels[name] = Level(hits, misses, served * size, fetches * size, writes * size)
    requested_bytes, remote, memory_reads, memory_writes = row[len(LEVELS) * _PER_LEVEL :]
    return {
        "line_requests": levels["l1"].hits + levels["l1"].misses,
        "requested_bytes": requested_bytes,
        "remote_bytes": remote * size,
        "levels": levels,
        "memory": MemoryTraffic(memory_reads * size, memory_writes * size),
    }
