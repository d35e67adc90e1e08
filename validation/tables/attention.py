"""Attention."""

from functools import partial

from validation.kernels.attention import flash_attention
from validation.rows import Caches, Line, Row, Timer, whole

# An exact run is billions of lines, and the first rounds alone do not show the workgroups' drift.
_FAST_REQUESTS = 1e8


def mi355x_attention_order(line: Line) -> Row:
    seq_len, heads, dim = line["seq"], line["heads"], line["head_dim"]
    tile = line["block_m"], line["block_n"]
    kernel = partial(flash_attention, seq_len, heads, dim, *tile, line["waves"], line["order"])
    flops = 4 * heads * seq_len**2 * dim
    measured = {"seconds": flops / line["tflops"] / 1e12}
    if line["l2_hit_pct"] is not None:
        measured["l2_hit_rate"] = line["l2_hit_pct"] / 100
    return Row(
        f"{seq_len} tokens, {line['order']}",
        "mi355x",
        seq_len,
        whole(kernel),
        measured,
        _FAST_REQUESTS,
        Timer.BACK_TO_BACK,
        Caches.EMPTY,
        8 * seq_len * heads * dim,
        flops,
        line["dtype"],
        comparison=seq_len,
        fast=True,
    )
