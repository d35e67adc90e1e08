"""A few published figures that need no table, so that a fresh clone has something to check.

docs/validation.md gives their sources. All but the attention served to set or fit the presets.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from numaloc import Machine, Trace, workload
from numaloc.policies.plan import Placement, Plan
from numaloc.policies.registry import make_plan
from validation.rows import KIB, LINE_BYTES, MIB, Caches, Row, Timer, whole
from validation.tables import amd_gemm, memory

_PAGE_BYTES = 4 * KIB
# The chain's size, and the latency in nanoseconds averaged over the partitions.
_MI300X_LATENCIES = {"L2": (MIB, 81), "LLC": (16 * MIB, 218), "HBM": (64 * MIB, 342)}
# The chain's size and its home, then cycles. B200's are 19.6 and 150 ns.
_PROBES = {
    "L1": (16 * KIB, 0),
    "near hit": (2 * MIB, 0),
    "far hit": (2 * MIB, 1),
    "near miss": (16 * MIB, 0),
    "far miss": (16 * MIB, 1),
}
_NVIDIA_LATENCIES = {
    "h100": (40.7, 258, 414, 555, 744),
    "a100": (37.9, 208, 357, 475, 623),
    "b200": (38.5, 295),
}


def _all_at(home: int, trace: Trace, machine: Machine) -> Plan:
    (chain,) = trace.dispatches[0].operands
    pages = np.arange(chain.base // _PAGE_BYTES, chain.end // _PAGE_BYTES + 1, dtype=np.uint64)
    homes = np.full(len(pages), home, np.uint8)
    placement = Placement.interleaved(machine.partitions, _PAGE_BYTES)
    return Plan(
        make_plan(trace, machine).schedules, placement.with_pages(pages, homes, _PAGE_BYTES)
    )


def _chase(machine: str, label: str, size_bytes: int, measured: dict[str, float]) -> Row:
    """One load of a dependent chain: of its first pass for a miss, and otherwise of its second."""
    links = size_bytes // LINE_BYTES
    chase = partial(workload, "pointer-chase", size_bytes=size_bytes, shuffle=True)
    second = ((partial(chase, passes=2), 1 / links), (chase, -1 / links))
    runs = ((chase, 1 / links),) if label.endswith(("miss", "HBM")) else second
    label = f"{machine} {label}"
    return Row(label, machine, label, runs, measured, 3 * links, Timer.IN_KERNEL, Caches.EMPTY, 0)


def cited_latency() -> Iterator[Row]:
    for level, (size_bytes, nanoseconds) in _MI300X_LATENCIES.items():
        yield _chase("mi300x", level, size_bytes, {"latency_seconds": nanoseconds * 1e-9})
    for machine, latencies in _NVIDIA_LATENCIES.items():
        for (label, (size_bytes, home)), cycles in zip(_PROBES.items(), latencies, strict=False):
            row = _chase(machine, label, size_bytes, {"latency_cycles": cycles})
            # A far line is copied into the near part, so a far hit shows only without copies.
            fields = {"l2.side": "home"} if label == "far hit" else {}
            yield replace(row, plan=partial(_all_at, home), machine_fields=fields)


def cited_streaming() -> Iterator[Row]:
    elements = 1 << 27
    for placement, gigabytes_per_second in (("interleave", 4017), ("first-touch", 4210)):
        yield Row(
            f"mi300x addition, {placement}",
            "mi300x",
            placement,
            whole(partial(workload, "elementwise", n=elements, tile=8192)),
            {"seconds": 6 * elements / gigabytes_per_second / 1e9},
            6 * elements / LINE_BYTES,
            Timer.PROFILER,
            Caches.DIRTY,
            6 * elements,
            comparison="placement",
            plan=partial(make_plan, placement=placement),
        )
    read = {"op": "read", "waves": 8, "unroll": 4, "pattern": "chunked", "load_modifier": None}
    read |= {"placement": "packed", "footprint_mib": 2048}
    for workgroups, rate in ((1, 61), (32, 1339), (128, 3961), (256, 6107)):
        yield memory.mi355x_stream(read | {"workgroups": workgroups, "gbps": rate})


def cited_gemm() -> Iterator[Row]:
    line = {"block_m": 256, "block_n": 256, "block_k": 64, "waves": 4, "dtype": "fp16"}
    line |= {"group_m": 4, "order": "v9", "persistent": 0, "sweep": "shape", "run": "C"}
    for row_of, gpu, (m, n, k), tflops in (
        (amd_gemm.mi355x_gemm_group_m, "MI355X", (4096, 4096, 8192), 1605),
        (amd_gemm.mi300x_gemm, "MI300X", (4096, 4864, 4160), 656.4),
    ):
        sizes = {"M": m, "N": n, "K": k, "lda": k, "ldb": k, "ldc": n}
        yield row_of(line | sizes | {"gpu": gpu, "tflops": tflops})


def cited_gemm_order() -> Iterator[Row]:
    line = {"gpu": "mi355x", "dtype": "bf16", "tile_m": 192, "tile_n": 256, "tile_k": 64}
    line |= dict.fromkeys("mnk", 14592)
    for window, chunk, l2, llc, tflops in ((0, 0, 36, 76, 900), (8, 64, 78, 55, 1068)):
        measured = {"l2_hit_pct": l2, "llc_hit_pct": llc, "time_us": 2 * 14592**3 / tflops / 1e6}
        yield amd_gemm.mi355x_gemm_order(line | measured | {"window": window, "chunk": chunk})


def cited_attention() -> Iterator[Row]:
    """The source gives ranges of hit rates, and these are their middles."""
    shape = {"heads": 128, "seq_len": 128 * KIB, "tile_n": 64, "kv_layout": "head-major"}
    rates = {"swizzled-head-first": 0.93, "naive-head-first": 0.5, "block-first": 0.01}
    for order, rate in rates.items():
        runs, measured = (
            whole(partial(workload, "prefill", order=order, **shape)),
            {"l2_hit_rate": rate},
        )
        yield Row(
            order, "mi300x", order, runs, measured, 1e8, Timer.PROFILER, Caches.EMPTY, 0, fast=True
        )


NEVER_FITTED = (cited_attention.__name__,)
CITED = {
    each.__name__: each
    for each in (cited_latency, cited_streaming, cited_gemm, cited_gemm_order, cited_attention)
}
