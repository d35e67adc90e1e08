"""What the simulator and a plain roofline say of a row."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from numaloc import Machine, Trace, load_machine
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.results import total
from numaloc.cost.simulation.run import simulate_trace
from numaloc.sharing.operands import with_operands
from validation.kernels.streams import fill
from validation.rows import OVERHEAD_SECONDS, Caches, Row, Timer

# Dense FP16 FLOP/s and memory bytes a second, from the makers' data sheets. FP8 is twice as fast.
_PEAKS = {
    "mi300x": (1307.4e12, 5.3e12),
    "mi355x": (2516.6e12, 8e12),
    "a100-80gb": (312e12, 2.039e12),
    "h100": (989.4e12, 3.35e12),
    "gh200": (989.4e12, 4e12),
    "b200": (2250e12, 8e12),
}


def roofline_seconds(row: Row) -> float:
    flops_per_second, bytes_per_second = _PEAKS[row.machine]
    flops_per_second *= 2 if row.dtype == "fp8" else 1
    return max(row.flops / flops_per_second, row.min_bytes / bytes_per_second)


def predict(row: Row, machine: Machine | None = None, **options: Any) -> dict[str, float]:
    """The quantities of the row's kernel on its preset, or on `machine` in its place.

    `options` are those of `SimulationOptions`.
    """
    machine = machine or load_machine(row.machine)
    # A clock inside the kernel does not see the dirty lines leave at its end.
    fields = {"l2.cleaned": False} if row.timer == Timer.IN_KERNEL else {}
    machine = machine.with_fields({**fields, **row.machine_fields})
    chosen = SimulationOptions(ideal=False, **{"fast": row.fast} | options)
    counts: dict[str, float] = defaultdict(float)
    for kernel, weight in row.runs:
        for key, count in _run(kernel, row, machine, chosen).items():
            counts[key] += weight * count
    if row.timer != Timer.IN_KERNEL:
        counts["seconds"] += _launch_seconds(machine) + OVERHEAD_SECONDS[row.timer]
    seconds = counts["seconds"]
    latency = {"latency_seconds": seconds, "latency_cycles": seconds * machine.clock_hz}
    return quantities(counts) | latency


def quantities(counts: dict[str, float]) -> dict[str, float]:
    found = {key: each for key, each in counts.items() if key.endswith(("seconds", "bytes"))}
    for level in ("l1", "l2", "llc"):
        if requests := counts[f"{level}_hits"] + counts[f"{level}_misses"]:
            found[f"{level}_hit_rate"] = counts[f"{level}_hits"] / requests
    return found


def _launch_seconds(machine: Machine) -> float:
    return machine.launch_cycles / machine.clock_hz


@lru_cache(maxsize=256)
def _prepared(kernel: Callable[[], Trace], caches: Caches, cache_bytes: int) -> tuple[Trace, int]:
    """The kernel's dispatches, and the number of those before them that set the caches' state."""
    own = kernel().dispatches
    before = {Caches.EMPTY: (), Caches.WARM: own}.get(caches)
    if before is None:
        before = fill(cache_bytes * 5 // 4).dispatches
    dispatches = (replace(each, id=at) for at, each in enumerate((*before, *own), 1))
    return with_operands(Trace(tuple(dispatches))), len(before)


def _run(
    kernel: Callable[[], Trace], row: Row, machine: Machine, options: SimulationOptions
) -> dict[str, float]:
    """The counts of one run. Its time leaves out the first launch, which no weight multiplies."""
    cache_bytes = machine.partitions * machine.llc.size_bytes if machine.llc else 0
    cache_bytes += machine.dies * machine.l2.size_bytes
    # Little is left of a launch that is several times the caches' size.
    outgrown = row.caches == Caches.WARM and row.min_bytes > 4 * cache_bytes
    trace, first = _prepared(kernel, Caches.EMPTY if outgrown else row.caches, cache_bytes)
    run = total(simulate_trace(trace, machine, row.plan(trace, machine), options, 1)[first:])
    counts = {
        "seconds": (run.seconds or 0) - _launch_seconds(machine),
        "dram_read_bytes": run.memory.read_bytes,
        "l1_fetched_bytes": run.levels["l1"].fetched_bytes,
        "l2_written_bytes": run.levels["l2"].written_bytes,
        "remote_bytes": run.remote_bytes,
    }
    for name, level in run.levels.items():
        counts |= {f"{name}_hits": level.hits, f"{name}_misses": level.misses}
    return counts
