"""A hand-scheduled FlashAttention, with K and V fetched straight to LDS a step ahead."""

from numaloc import Trace, WorkloadBuilder
from numaloc.sources.workloads.index import Index

# For each score: half a three-way maximum, a scaling, an exponential, a sum and half a conversion.
_INSTRUCTIONS_PER_SCORE = 4


def flash_attention(
    seq_len: int,
    heads: int,
    dim: int,
    tile_m: int,
    tile_n: int,
    waves: int,
    order: str,
) -> Trace:
    """The tensors are stored [token, head, dim]."""
    build = WorkloadBuilder("bf16")
    q, k, v, out = (build.tensor(name, seq_len, heads, dim) for name in "QKVO")
    step_bytes = 2 * tile_n * dim * k.element_bytes
    kernel = build.kernel(
        "flash_attention",
        heads * seq_len // tile_m,
        waves=waves,
        registers_per_lane=256,
        lds_bytes=2 * step_bytes,
        flops=4 * heads * seq_len**2 * dim,
    )
    if order == "head_fastest":
        block, head = divmod(kernel.x, heads)
    else:
        head, block = divmod(kernel.x, seq_len // tile_m)
    row, column = kernel.tile(tile_m, dim)
    key, key_column = kernel.tile(tile_n, dim)
    scores, outputs = (tile_m * each // kernel.threads for each in (tile_n, dim))

    def load(first: Index | int) -> None:
        for tensor in (k, v):
            kernel.load(tensor[first + key, head, key_column], to_lds=True)

    kernel.load(q[block * tile_m + row, head, column])
    load(0)
    for first in kernel.loop(0, seq_len, tile_n):
        kernel.wait()
        kernel.barrier()
        load(first + tile_n)
        kernel.compute(
            vector=_INSTRUCTIONS_PER_SCORE * scores + outputs // 2,  # outputs rescale in pairs
            transcendental=scores,
            lds=step_bytes // 1024,
            lds_bytes=step_bytes,
            matrix_flops=4 * tile_m * tile_n * dim // waves,
            serial=True,
        )
    kernel.store(out[block * tile_m + row, head, column])
    return build.finish()
