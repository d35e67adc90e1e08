"""Attention."""

from functools import partial

from validation.kernels.attention import flash_attention
from validation.rows import LINE_BYTES, Caches, Line, Row, Timer

_CUS = 256
_SETTLING_STEPS = 2048


def mi355x_attention_order(line: Line) -> Row:
    """A launch is 64 or more rounds. The first few are simulated, and the later ones of those
    stand for the rest."""
    seq_len, heads, dim = line["seq"], line["heads"], line["head_dim"]
    tile = line["block_m"], line["block_n"]
    kernel = partial(flash_attention, seq_len, heads, dim, *tile, line["waves"], line["order"])
    steps, workgroups = seq_len // tile[1], heads * seq_len // tile[0]
    settling = max(_SETTLING_STEPS // steps, 1) * _CUS
    weight = workgroups / settling - 1
    flops = 4 * heads * seq_len**2 * dim
    measured = {"seconds": flops / line["tflops"] / 1e12}
    if line["l2_hit_pct"] is not None:
        measured["l2_hit_rate"] = line["l2_hit_pct"] / 100
    return Row(
        f"{seq_len} tokens, {line['order']}",
        "mi355x",
        seq_len,
        ((partial(kernel, 2 * settling), weight), (partial(kernel, settling), 1 - weight)),
        measured,
        3 * settling * seq_len * 4 * dim / LINE_BYTES,
        Timer.BACK_TO_BACK,
        Caches.EMPTY,
        8 * seq_len * heads * dim,
        flops,
        line["dtype"],
        comparison=seq_len,
    )
