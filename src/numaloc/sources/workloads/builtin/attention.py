"""Attention with its scores in memory, against attention that never writes them."""

from typing import Literal

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import padded, tiles
from numaloc.sources.workloads.builtin.softmax import launch_softmax
from numaloc.sources.workloads.tensor import Tensor
from numaloc.trace.model import Trace

_SOFTMAX_TILE = 2048
_SOFTMAX_OPERATIONS = 7


def attention(
    seq_len: int = 2048,
    heads: int = 8,
    head_dim: int = 64,
    variant: Literal["plain", "flash"] = "flash",
    tile_m: int = 128,
    tile_n: int = 64,
) -> Trace:
    """Textbook attention: three launches through the scores S and P, or FlashAttention's one.

    In either `variant` a workgroup keeps `tile_m` rows and walks the keys `tile_n` at a time.
    """
    build = WorkloadBuilder("fp16")
    q, k, v, out = (build.tensor(name, heads, seq_len, head_dim) for name in "QKVO")
    if variant == "flash":
        _walk_keys(build, "flash_attention", tile_m, tile_n, q=q, k=k, v=v, out=out)
    else:
        s, p = (build.tensor(name, heads * seq_len, seq_len) for name in "SP")
        _walk_keys(build, "scores", tile_m, tile_n, q=q, k=k, scores=s)
        launch_softmax(build, s, p, "online", _SOFTMAX_TILE)
        _walk_keys(build, "weighted_values", tile_m, tile_n, scores=p, v=v, out=out)
    return build.finish()


def _walk_keys(
    build: WorkloadBuilder,
    name: str,
    tile_m: int,
    tile_n: int,
    *,
    q: Tensor | None = None,
    k: Tensor | None = None,
    scores: Tensor | None = None,
    v: Tensor | None = None,
    out: Tensor | None = None,
) -> None:
    """Q K^T, P V or both; `scores` is where one alone leaves or finds its tiles."""
    operands = [tensor for tensor in (k, v) if tensor]
    heads, seq_len, head_dim = operands[0].shape
    dim = padded(head_dim)
    kernel = build.kernel(
        name,
        *(tiles(seq_len, tile_m), heads),
        waves=min(tiles(min(tile_m, tile_n) * dim, 512), 4),
        lds_bytes=2 * len(operands) * tile_n * dim,
        flops=2 * len(operands) * heads * seq_len**2 * head_dim,
    )
    top, head = kernel.x * tile_m, kernel.y
    row, column = kernel.tile(tile_m, dim)
    key, key_column = kernel.tile(tile_n, dim)
    score_row, score_key = kernel.tile(tile_m, tile_n)
    query = top + score_row
    exponentials = 0 if scores else tiles(tile_m * tile_n, kernel.threads)

    if q:
        kernel.load(q[head, top + row, column])
    for first in kernel.loop(0, seq_len, tile_n):
        for tensor in operands:
            kernel.load(tensor[head, first + key, key_column])
        if scores and v:
            kernel.load(scores[head * seq_len + query, first + score_key], query < seq_len)
        kernel.wait()
        kernel.compute(
            vector=_SOFTMAX_OPERATIONS * exponentials,
            transcendental=exponentials,
            serial=not scores,
            lds=len(operands) * tiles(tile_n * dim, 512),
            matrix_flops=2 * len(operands) * tile_m * tile_n * dim // kernel.waves,
            barriers=2,
        )
        if scores and k:
            kernel.store(scores[head * seq_len + query, first + score_key], query < seq_len)
    if out:
        kernel.store(out[head, top + row, column])
