"""After vLLM's `_fwd_kernel_stage1`, with one split and a workgroup for each query head."""

from typing import Any

import numpy as np

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.decode import KvLayout
from numaloc.sources.workloads.builtin.layouts import group_size, padded
from numaloc.sources.workloads.builtin.paging import PageTable, reduce_splits
from numaloc.trace.model import Trace

_TILE_N = 8


def paged_decode(
    batch: int = 4,
    seq_len: int = 1024,
    heads: int = 32,
    kv_heads: int | None = None,
    head_dim: int = 128,
    kv_layout: KvLayout = "token-major",
    page_size: int = 16,
    shuffle: bool = False,
    ragged: bool = False,
    shared_prefix: int = 0,
    stage2: bool = False,
    seed: int = 0,
) -> Trace:
    """Attention for one new token over a paged KV cache, multi-head or grouped-query.

    `kv_heads` is `heads` unless set. `kv_layout` stores K and V as [slot, head, dim] or as
    [head, slot, dim]. `page_size` is in tokens, and `shuffle` scatters the pages over the cache.
    With `ragged`, sequences after the first have random lengths up to `seq_len`. All start with
    the same `shared_prefix` tokens. `stage2` adds the launch that writes the output.
    """
    kv_heads = kv_heads or heads
    group = group_size(heads, kv_heads)
    kv_order = (0, 1, 2) if kv_layout == "token-major" else (1, 0, 2)
    build = WorkloadBuilder("fp16")
    pages = PageTable(
        build, batch, seq_len, page_size, shuffle=shuffle, seed=seed, shared_prefix=shared_prefix
    )
    lengths = np.full(batch, seq_len)
    if ragged:
        shortest = max(shared_prefix, 1)
        lengths[1:] = np.random.default_rng(seed).integers(shortest, seq_len + 1, batch - 1)
    q = build.tensor("Q", batch, heads, head_dim)
    k = build.tensor("K", pages.slots, kv_heads, head_dim, order=kv_order)
    v = build.tensor("V", pages.slots, kv_heads, head_dim, order=kv_order)
    seq_lens = build.tensor("seq_lens", batch, dtype="int32")
    mid = build.tensor("mid", batch, heads, 1, head_dim + 1, dtype="fp32")
    # The launcher gives grouped heads one wave, which then needs no barriers.
    kernel = build.kernel(
        "_fwd_kernel_stage1",
        *(batch, heads),
        waves=4 if group == 1 else 1,
        registers_per_lane=34 if group == 1 else 59,
        lds_bytes=2048 if group == 1 else 512,
        flops=4 * int(lengths.sum()) * heads * head_dim,
    )
    phases: tuple[dict[str, Any], ...] = (
        ({"vector": 58, "lds": 12, "barriers": 5}, {"vector": 57, "lds": 11, "barriers": 4})
        if group == 1
        else ({"vector": 82, "lds": 10}, {"vector": 82, "lds": 10})
    )
    sequence, head, kv_head = kernel.x, kernel.y, kernel.y // group
    row, dim = kernel.tile(_TILE_N, padded(head_dim))
    _, out_dim = kernel.tile(1, padded(head_dim), vector=1)

    kernel.load(seq_lens[sequence])
    kernel.wait()
    kernel.load(q[sequence, head, dim if group == 1 else kernel.tile(1, padded(head_dim))[1]])
    for first in kernel.loop(0, lengths[sequence], _TILE_N):
        token = first + row
        exists, slot = token < lengths[sequence], pages.slot(sequence, token)
        kernel.load(pages.entry(sequence, token), exists)
        kernel.wait()
        kernel.load(k[slot, kv_head, dim], exists)
        kernel.wait()
        kernel.compute(**phases[0])
        kernel.load(v[slot, kv_head, dim], exists)
        kernel.wait()
        kernel.compute(**phases[1])
    kernel.store(mid[sequence, head, 0, out_dim], out_dim < head_dim)
    kernel.store(mid[sequence, head, 0, head_dim])

    if stage2:
        reduce_splits(build, mid, seq_lens, filled_splits=1)
    return build.finish()
