"""After vLLM's `_fwd_grouped_kernel_stage1` and `_fwd_kernel_stage2`."""

import numpy as np

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import (
    MFMA_16_FLOPS,
    accumulator,
    adjacent_rows,
    tiles,
)
from numaloc.sources.workloads.builtin.paging import PageTable, reduce_splits
from numaloc.trace.model import Trace

_LATENT_DIM, _ROPE_DIM = 512, 64
_TILE = 16  # heads of a workgroup, and tokens of an iteration


def mla_decode(
    batch: int = 4,
    seq_len: int = 1024,
    heads: int = 128,
    splits: int = 4,
    v_aliases_k: bool = False,
    page_size: int = 16,
    shuffle: bool = False,
    seed: int = 0,
) -> Trace:
    """DeepSeek's multi-head latent attention for one new token, in two launches.

    The first attends to each of `splits` parts of a sequence; the second joins the parts.
    With `v_aliases_k`, V is the first 512 columns of the K cache, as vLLM passes it.
    `page_size` is in tokens, and `shuffle` scatters the pages over the cache.
    """
    build = WorkloadBuilder("fp16")
    pages = PageTable(build, batch, seq_len, page_size, shuffle=shuffle, seed=seed)
    q = build.tensor("Q", batch, heads, _LATENT_DIM + _ROPE_DIM)
    k = build.tensor("K", pages.slots, _LATENT_DIM + _ROPE_DIM)
    v = k if v_aliases_k else build.tensor("V", pages.slots, _LATENT_DIM)
    seq_lens = build.tensor("seq_lens", batch, dtype="int32")
    mid = build.tensor("mid", batch, heads, splits, _LATENT_DIM + 1, dtype="fp32")
    kernel = build.kernel(
        "_fwd_grouped_kernel_stage1",
        *(batch, tiles(heads, _TILE), splits),
        registers_per_lane=208,
        lds_bytes=16384,
        max_workgroups_per_cu=1,
        flops=2 * batch * heads * seq_len * (2 * _LATENT_DIM + _ROPE_DIM),
    )
    sequence, first_head, split = kernel.x, kernel.y * _TILE, kernel.z
    split_len = tiles(seq_len, splits)
    start, stop = split * split_len, np.minimum((split + 1) * split_len, seq_len)
    row, dim = kernel.tile(_TILE, _LATENT_DIM)
    rope_row, rope_dim = kernel.tile(_TILE, _ROPE_DIM)
    v_row, v_dim = adjacent_rows(kernel, _TILE, _LATENT_DIM)

    kernel.load(seq_lens[sequence])
    kernel.wait()
    kernel.load(q[sequence, first_head + row, dim])
    kernel.load(q[sequence, first_head + rope_row, _LATENT_DIM + rope_dim])
    kernel.exit(start >= stop)
    for first in kernel.loop(start, stop, _TILE):
        token, rope_token, v_token = first + row, first + rope_row, first + v_row
        # The page numbers are read once for each of the three layouts.
        for each in (token, rope_token, v_token):
            kernel.load(pages.entry(sequence, each), each < stop)
        kernel.wait()
        kernel.load(k[pages.slot(sequence, token), dim], token < stop)
        kernel.wait()
        kernel.compute(vector=101, lds=20, matrix_flops=32 * MFMA_16_FLOPS, barriers=2, serial=True)
        kernel.load(k[pages.slot(sequence, rope_token), _LATENT_DIM + rope_dim], rope_token < stop)
        kernel.wait()
        kernel.compute(vector=101, lds=5, matrix_flops=4 * MFMA_16_FLOPS, barriers=2, serial=True)
        kernel.load(v[pages.slot(sequence, v_token), v_dim], v_token < stop)
        kernel.wait()
        kernel.compute(vector=101, lds=10, matrix_flops=8 * MFMA_16_FLOPS, barriers=2, serial=True)
    head, column = accumulator(kernel, _TILE, _LATENT_DIM, mfma=16, waves_across=4)
    kernel.store(mid[sequence, first_head + head, split, column])
    kernel.store(mid[sequence, first_head + head, split, _LATENT_DIM])

    reduce_splits(build, mid, seq_lens, filled_splits=tiles(seq_len, split_len))
    return build.finish()
