"""Launches of the Triton kernels, to be run inside a capture."""

from collections.abc import Sequence

import torch
from triton import cdiv

from validation.kernels import triton_kernels

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


def _empty(dtype: str, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=_DTYPES[dtype], device="cuda")


def _integers(values: Sequence[int]) -> torch.Tensor:
    return torch.as_tensor(values, dtype=torch.int32).to("cuda")


def mm(
    dtype: str,
    m: int,
    n: int,
    k: int,
    b_layout: str,
    tile_m: int,
    tile_n: int,
    tile_k: int,
    group_m: int,
    warps: int,
    stages: int,
) -> None:
    triton_kernels.mm[(cdiv(m, tile_m) * cdiv(n, tile_n),)](
        *(_empty(dtype, m, k), _empty(dtype, n, k), _empty(dtype, m, n)),
        *(m, n, k, b_layout == "nk", tile_m, tile_n, tile_k, group_m),
        num_warps=warps,
        num_stages=stages,
    )


def moe(
    dtype: str,
    tokens: int,
    experts: int,
    top_k: int,
    n: int,
    k: int,
    tile_m: int,
    tile_n: int,
    tile_k: int,
    group_m: int,
    warps: int,
    stages: int,
) -> None:
    """Pairs of a token and a choice go to the experts in turn."""
    pairs = tokens * top_k
    own = [list(range(expert, pairs, experts)) for expert in range(experts)]
    padded = [each + [pairs] * (-len(each) % tile_m) for each in own]
    listed = [pair for each in padded for pair in each]
    # The grid is sized for the worst routing.
    blocks = cdiv(min(pairs + experts * (tile_m - 1), pairs * tile_m), tile_m)
    owners = [at for at, each in enumerate(padded) for _ in range(len(each) // tile_m)]
    triton_kernels.experts[(blocks * cdiv(n, tile_n),)](
        *(_empty(dtype, tokens, k), _empty(dtype, experts, n, k), _empty(dtype, pairs, n)),
        *(_integers(listed), _integers(owners), _integers([len(listed)])),
        *(n, k, blocks, pairs, top_k, group_m, tile_m, tile_n, tile_k),
        num_warps=warps,
        num_stages=stages,
    )


def attention(
    dtype: str,
    q_len: int,
    kv_len: int,
    heads: int,
    kv_heads: int,
    head_dim: int,
    page: int,
    tile_m: int,
    tile_n: int,
    warps: int,
    stages: int,
) -> None:
    pages, group = cdiv(kv_len, page), heads // kv_heads
    out, q = (_empty(dtype, q_len, heads, head_dim) for _ in "OQ")
    k, v = (_empty(dtype, pages, page, kv_heads, head_dim) for _ in "KV")
    triton_kernels.paged_attention[q_len // (tile_m // group) + 1, kv_heads](
        *(out, q, k, v, _integers(range(pages)), _integers([kv_len]), _integers([0, q_len])),
        *(head_dim**-0.5, 1, *q.stride()[:2], *k.stride()[:2]),
        *(group, head_dim, page, tile_m, tile_n),
        num_warps=warps,
        num_stages=stages,
    )


def causal(
    dtype: str,
    tokens: int,
    heads: int,
    kv_heads: int,
    head_dim: int,
    fastest: str,
    tile_m: int,
    tile_n: int,
    warps: int,
    stages: int,
) -> None:
    out, q, k, v = (_empty(dtype, x, tokens, head_dim) for x in (heads, heads, kv_heads, kv_heads))
    triton_kernels.causal_attention[(tokens // tile_m * heads,)](
        *(out, q, k, v, tokens, heads),
        *(heads // kv_heads, head_dim, fastest == "heads", tile_m, tile_n),
        num_warps=warps,
        num_stages=stages,
    )


def liger(kernel: str, dtype: str, rows: int, width: int, vocabulary: float) -> None:
    """The package's own forward launch."""
    from liger_kernel import ops
    from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction

    x, other = _empty(dtype, rows, width), _empty(dtype, rows, width)
    gain, bias = _empty(dtype, width), _empty(dtype, width)

    def embedding() -> None:
        words = torch.randint(int(vocabulary), (rows,), generator=torch.Generator().manual_seed(0))
        LigerEmbeddingFunction.apply(_empty(dtype, int(vocabulary), width), words.to("cuda"))

    def rope() -> None:
        q, k = (_empty(dtype, 1, rows, heads, width // 32).transpose(1, 2) for heads in (32, 8))
        ops.rope.rope_forward(q, k, *(_empty(dtype, 1, rows, width // 32) for _ in range(2)))

    {
        "embedding": embedding,
        "rope": rope,
        "layer_norm": lambda: ops.layer_norm.layer_norm_forward(x, gain, bias, 1e-6),
        "rms_norm": lambda: ops.rms_norm.rms_norm_forward(x, gain, 1e-6, 0.0, "llama", None),
        "fused_add_rms_norm": lambda: ops.fused_add_rms_norm.fused_add_rms_norm_forward(
            x, other, gain, 1e-6, 0.0, "llama"
        ),
        "relu_squared": lambda: ops.relu_squared.relu_squared_forward(x),
        "swiglu": lambda: ops.swiglu.swiglu_forward(x, other),
        "dyt": lambda: ops.dyt.liger_dyt_fwd(x, _empty(dtype, 1), gain, bias),
        "poly_norm": lambda: ops.poly_norm.poly_norm_forward(x, _empty(dtype, 3), _empty(dtype, 1)),
        "softmax": lambda: ops.softmax._softmax_forward(x),
    }[kernel]()
