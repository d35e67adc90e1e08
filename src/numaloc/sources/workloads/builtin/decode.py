"""After vLLM 0.10.2's `attn_fwd`, launched with one query token for each sequence."""

from typing import Literal

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import accumulator, group_size, padded
from numaloc.trace.model import Trace

KvLayout = Literal["token-major", "head-major"]
_TILE_M, _TILE_N = 128, 64


def mha_decode(
    batch: int = 4,
    seq_len: int = 1024,
    heads: int = 32,
    kv_heads: int | None = None,
    head_dim: int = 128,
    kv_layout: KvLayout = "token-major",
) -> Trace:
    """Multi-head attention for one new token: a workgroup for each head of each sequence.

    `kv_heads` is `heads` unless set. `kv_layout` stores each sequence's K and V as
    [token, head, dim] or as [head, token, dim].
    """
    kv_heads = kv_heads or heads
    group = group_size(heads, kv_heads)
    kv_order = (0, 1, 2, 3) if kv_layout == "token-major" else (0, 2, 1, 3)
    build = WorkloadBuilder("fp16")
    q = build.tensor("Q", batch, heads, head_dim)
    k = build.tensor("K", batch, seq_len, kv_heads, head_dim, order=kv_order)
    v = build.tensor("V", batch, seq_len, kv_heads, head_dim, order=kv_order)
    out = build.tensor("O", batch, heads, head_dim)
    q_starts = build.tensor("q_starts", batch + 1, dtype="int32")
    kv_starts = build.tensor("kv_starts", batch + 1, dtype="int32")
    dim = padded(head_dim)
    kernel = build.kernel(
        "attn_fwd",
        *(1, heads, batch),
        registers_per_lane=422,
        lds_bytes=2 * _TILE_M * dim,
        flops=4 * batch * heads * seq_len * head_dim,
    )
    head, sequence, kv_head = kernel.y, kernel.z, kernel.y // group

    for starts in (q_starts, kv_starts):
        kernel.load(starts[sequence])
        kernel.load(starts[sequence + 1])
        kernel.wait()
    # The compiler cannot see that the last stride is 1. So a lane loads two bytes at a time, and
    # the lanes of Q and V run down the tokens.
    q_dim, q_row = kernel.tile(dim, _TILE_M, vector=1)
    k_token, k_dim = kernel.tile(_TILE_N, dim, vector=1)
    v_dim, v_token = kernel.tile(dim, _TILE_N, vector=1)
    kernel.load(q[sequence, head, q_dim], q_row < 1, max_width_bytes=2)

    dot_flops = 2 * _TILE_M * _TILE_N * dim // kernel.waves
    for token in kernel.loop(0, seq_len, _TILE_N):
        kernel.load(k[sequence, token + k_token, kv_head, k_dim], max_width_bytes=2)
        kernel.wait()
        kernel.compute(vector=237, lds=50, matrix_flops=dot_flops, barriers=2, serial=True)
        kernel.load(v[sequence, token + v_token, kv_head, v_dim], max_width_bytes=2)
        kernel.wait()
        kernel.compute(vector=237, lds=48, matrix_flops=dot_flops, barriers=2, serial=True)

    row, column = accumulator(kernel, _TILE_M, dim, mfma=32, waves_across=1)
    kernel.store(out[sequence, head, column], row < 1, max_width_bytes=2)
    return build.finish()


def gqa_decode(
    batch: int = 4,
    seq_len: int = 1024,
    heads: int = 32,
    kv_heads: int = 8,
    head_dim: int = 128,
    kv_layout: KvLayout = "token-major",
) -> Trace:
    """Grouped-query attention for one new token: mha-decode with query heads that share K and V.

    `kv_layout` stores each sequence's K and V as [token, head, dim] or as [head, token, dim].
    """
    return mha_decode(batch, seq_len, heads, kv_heads, head_dim, kv_layout)
