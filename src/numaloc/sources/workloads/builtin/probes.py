"""Microbenchmarks that each expose one property of a machine."""

import numpy as np

from numaloc.errors import InputError
from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import tiles
from numaloc.sources.workloads.limits import MAX_TABLE_ENTRIES, check_limit
from numaloc.trace.model import Trace

_MAX_PASSES = 1 << 12


def pointer_chase(
    size_bytes: int = 1 << 20,
    stride_bytes: int = 128,
    passes: int = 1,
    shuffle: bool = False,
    seed: int = 0,
) -> Trace:
    """A dependent chain: one lane waits for each load before the next, so time is all latency.

    Each of `passes` visits a pointer every `stride_bytes`, in address order or, with `shuffle`,
    in one random order.
    """
    links = _places(size_bytes, stride_bytes, 8)
    check_limit(links * passes, MAX_TABLE_ENTRIES, "links")
    build = WorkloadBuilder()
    chain = build.tensor("chain", links, stride_bytes // 8, dtype="int64")
    kernel = build.kernel("pointer_chase", 1, waves=1, flops=0)
    for step in kernel.loop(0, links * passes):
        link = step % links
        if shuffle:
            link = link.look_up(np.random.default_rng(seed).permutation(links))
        kernel.load(chain[link, kernel.lane], kernel.lane < 1)
        kernel.wait()
    return build.finish()


def cyclic_sweep(
    size_bytes: int = 5 << 20,
    stride_bytes: int = 16,
    passes: int = 4,
    workgroups: int = 1,
    waves: int = 16,
) -> Trace:
    """Read a buffer from start to end several times: under LRU, all hits or all misses.

    A lane reads up to 16 bytes every `stride_bytes`; a large power of two crowds few cache sets.
    Each of `workgroups` sweeps a buffer of `size_bytes` of its own, with `waves` waves.
    """
    width_bytes = min(stride_bytes & -stride_bytes, 16)
    places = _places(size_bytes, stride_bytes, width_bytes)
    check_limit(passes, _MAX_PASSES, "passes")
    build = WorkloadBuilder()
    buffer = build.tensor(
        "buffer", workgroups, places, stride_bytes // width_bytes, element_bytes=width_bytes
    )
    kernel = build.kernel("cyclic_sweep", workgroups, waves=waves, flops=0)
    for _ in range(passes):
        for first in kernel.loop(0, places, kernel.threads):
            kernel.load(buffer[kernel.x, first + kernel.thread, 0])
            kernel.wait(in_flight=1)
        # Without it, a wave could lap the others.
        kernel.barrier()
    kernel.wait()
    return build.finish()


def _places(size_bytes: int, stride_bytes: int, width_bytes: int) -> int:
    if stride_bytes % width_bytes:
        raise InputError(f"stride_bytes must be a multiple of {width_bytes}, not {stride_bytes}")
    return tiles(size_bytes, stride_bytes)
