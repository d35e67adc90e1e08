"""After SGLang's prefill `_fwd_kernel`."""

from typing import Literal

import numpy as np

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import (
    MFMA_32_FLOPS,
    accumulator,
    adjacent_rows,
    chunked,
    group_size,
    padded,
    tiles,
)
from numaloc.trace.model import Trace

_COMPILED_TILE = 128
_EXPONENTIALS = 16  # half of a lane's scores, since an iteration has two phases


def prefill(
    batch: int = 1,
    seq_len: int = 1024,
    heads: int = 32,
    kv_heads: int | None = None,
    head_dim: int = 128,
    causal: bool = False,
    tile_m: int = 128,
    tile_n: int = 128,
    order: Literal["block-first", "naive-head-first", "swizzled-head-first"] = "block-first",
    kv_layout: Literal["token-major", "head-major"] = "token-major",
    dies: int = 8,
) -> Trace:
    """FlashAttention over a whole prompt: a workgroup for each `tile_m` queries of each head.

    `kv_heads` is `heads` unless set. In block-first `order` consecutive workgroups take the same
    block of different heads. In naive-head-first they take consecutive blocks of one head, and
    swizzled-head-first renumbers those so that a head's blocks run in order on one of `dies`.
    `kv_layout` stores all four tensors as [token, head, dim] or as [head, token, dim].
    """
    kv_heads = kv_heads or heads
    group = group_size(heads, kv_heads)
    axes = (0, 1, 2, 3) if kv_layout == "token-major" else (0, 2, 1, 3)
    build = WorkloadBuilder("fp16")
    q = build.tensor("Q", batch, seq_len, heads, head_dim, order=axes)
    k = build.tensor("K", batch, seq_len, kv_heads, head_dim, order=axes)
    v = build.tensor("V", batch, seq_len, kv_heads, head_dim, order=axes)
    out = build.tensor("O", batch, seq_len, heads, head_dim, order=axes)
    seq_lens = build.tensor("seq_lens", batch, dtype="int32")
    starts = build.tensor("seq_starts", batch, dtype="int32")
    blocks, dim = tiles(seq_len, tile_m), padded(head_dim)
    scores = seq_len * (seq_len + 1) // 2 if causal else seq_len * seq_len
    kernel = build.kernel(
        "_fwd_kernel",
        *((batch, heads, blocks) if order == "block-first" else (blocks, heads, batch)),
        waves=8,
        registers_per_lane=256,
        lds_bytes=2 * max(tile_m, tile_n) * dim,
        flops=4 * batch * heads * scores * head_dim,
    )
    sequence, head, block = kernel.x, kernel.y, kernel.z
    if order != "block-first":
        chunk = len(kernel.id) // dies if order == "swizzled-head-first" else 0
        work = chunked(kernel.id, dies, chunk)
        sequence, head, block = np.unravel_index(work, (batch, heads, blocks))
    top, kv_head = block * tile_m, head // group

    def compute(vector: int, lds: int, mfmas: int) -> None:
        """Counted at 128 x 128 x 128, and scaled to this tile."""
        scale = tile_m * tile_n / _COMPILED_TILE**2
        flops = round(mfmas * MFMA_32_FLOPS * scale * dim / _COMPILED_TILE)
        kernel.compute(
            vector=round(vector * scale),
            lds=round(lds * scale),
            matrix_flops=flops,
            barriers=4,
            transcendental=round(_EXPONENTIALS * scale),
            serial=True,
        )

    kernel.load(seq_lens[sequence])
    kernel.load(starts[sequence])
    kernel.wait()
    q_row, q_dim = kernel.tile(tile_m, dim)
    k_row, k_dim = kernel.tile(tile_n, dim)
    v_row, v_dim = adjacent_rows(kernel, tile_n, dim)
    kernel.load(q[sequence, top + q_row, head, q_dim])
    for token in kernel.loop(0, np.minimum(top + tile_m, seq_len) if causal else seq_len, tile_n):
        kernel.load(k[sequence, token + k_row, kv_head, k_dim])
        kernel.wait()
        compute(vector=591, lds=96, mfmas=64)
        kernel.load(v[sequence, token + v_row, kv_head, v_dim])
        kernel.wait()
        compute(vector=591, lds=96, mfmas=32)
    row, column = accumulator(kernel, tile_m, dim, mfma=32, waves_across=2)
    kernel.store(out[sequence, top + row, head, column])
    return build.finish()
