"""Fused attention, as FlashAttention and its decoding variants run it."""

from dataclasses import replace

import numpy as np

from numaloc.sources.torch.models.launcher import VECTOR_BYTES, Launcher
from numaloc.sources.workloads.builtin.attention_backward import (
    Attention,
    launch_backward,
    token_tile,
)
from numaloc.sources.workloads.builtin.layouts import padded, tiles
from numaloc.sources.workloads.index import Index, Integers
from numaloc.sources.workloads.tensor import Tensor

_MOST_ROWS, _FEWEST_ROWS = 128, 16
_MOST_OUTPUTS = 64 * 512  # that a workgroup accumulates
_STEP_BYTES = 48 << 10
_INSTRUCTIONS_PER_SCORE = 4
_FEWEST_STEPS = 2  # of a part of the keys


def attend(
    launcher: Launcher,
    work: Attention,
    *,
    logsumexp: Tensor | None = None,
    mask: Tensor | None = None,
    more_keys: Tensor | None = None,
) -> None:
    """`mask` is indexed [batch, head, query, key].

    With `more_keys`, as in latent attention, a key is a row of K and then one of those, and V is K.
    """
    if work.q.shape[2] == 1 and not (work.window and work.window < work.k.shape[2]):
        # For one new token, the heads that share K and V are the rows of one tile.
        q, out = (_heads_as_rows(each, work.group) for each in (work.q, work.out))
        logsumexp = logsumexp and _heads_as_rows(logsumexp, work.group)
        mask = mask and _heads_as_rows(mask, work.group)
        work = Attention(q, work.k, work.v, out)
    (batch, heads, queries, dim), value_dim = work.q.shape, work.v.shape[3]
    streamed = work.k, more_keys or work.v
    row_bytes = sum(each.shape[3] * each.element_bytes for each in streamed)
    tile_m = min(padded(queries), _MOST_ROWS, _at_most(_MOST_OUTPUTS // value_dim))
    tile_n = min(_at_most(_STEP_BYTES // row_bytes), _MOST_ROWS)
    blocks, step_bytes = tiles(queries, tile_m), tile_n * row_bytes
    # Too few tiles to fill the chip share out the keys, and add up their results.
    wanted = launcher.machine.cus // (batch * heads * blocks)
    splits = max(min(wanted, work.k.shape[2] // (_FEWEST_STEPS * tile_n)), 1)
    kernel = launcher.kernel(
        batch * heads * splits * blocks,
        waves=8 if tile_m * value_dim >= _MOST_OUTPUTS // 2 else 4,
        registers_per_lane=256 if tile_m > _FEWEST_ROWS else 128,
        lds_bytes=step_bytes * (1 + (4 * step_bytes <= launcher.machine.cu.lds_bytes)),
        flops=2 * work.scores * (dim + value_dim),
    )
    order = np.unravel_index(launcher.by_die(kernel), (batch, heads, splits, blocks))
    sequence, head, split, block = order
    top = (blocks - 1 - block) * tile_m  # with a causal mask, the longest go first
    start, stop = work.keys_seen(top, tile_m)
    share = -((start - stop) // (splits * tile_n)) * tile_n
    start, stop = start + split * share, np.minimum(start + (split + 1) * share, stop)

    def load_keys(first: Index | Integers) -> None:
        for tensor in streamed:
            row, column = token_tile(kernel, tensor, tile_n)
            elements = tensor[sequence, head // work.group, row + first, column]
            kernel.load(elements, row + first < stop, to_lds=True)
        if mask:
            row, key = kernel.tile(tile_m, tile_n)
            kernel.load(mask[sequence, head, top + row, key + first], key + first < stop)

    kernel.exit(start >= stop)
    row, column = token_tile(kernel, work.q, tile_m)
    kernel.load(work.q[sequence, head, top + row, column])
    load_keys(start)
    rows = max(tile_m, _FEWEST_ROWS)
    scores, outputs = (tiles(rows * each, kernel.threads) for each in (tile_n, value_dim))
    # Waves take 32 rows each and all read the whole step, or with fewer rows they share it out.
    lds_bytes = step_bytes * min(tiles(rows, 32), kernel.waves) // kernel.waves
    for first in kernel.loop(start, stop, tile_n):
        kernel.wait()
        kernel.barrier()
        load_keys(first + tile_n)
        kernel.compute(
            vector=_INSTRUCTIONS_PER_SCORE * scores + outputs // 2,
            transcendental=scores,
            lds=tiles(lds_bytes, VECTOR_BYTES * launcher.lanes_per_wave),
            lds_bytes=lds_bytes,
            matrix_flops=2 * rows * tile_n * (dim + value_dim) // kernel.waves,
            serial=True,
        )
    row, column = token_tile(kernel, work.out, tile_m, adding=splits > 1)
    write = kernel.atomic_add if splits > 1 else kernel.store
    write(work.out[sequence, head, top + row, column])
    if logsumexp:
        _, row = kernel.tile(1, tile_m, 1)
        kernel.store(logsumexp[sequence, head, top + row], split == 0)


def attend_backward(
    launcher: Launcher, values: Attention, gradients: Attention, logsumexp: Tensor
) -> None:
    row_bytes = (values.k.shape[3] + values.v.shape[3]) * values.k.element_bytes
    tile_m = min(_at_most(_STEP_BYTES // row_bytes), _MOST_ROWS // 2)
    launch_backward(
        launcher.build,
        launcher.name,
        values,
        gradients,
        [logsumexp],
        tile_m,
        2 * tile_m,
        dies=launcher.private_l2s,
        lanes_per_wave=launcher.lanes_per_wave,
        sums_rows=True,
    )


def _at_most(count: int) -> int:
    """A power of two."""
    return max(padded(count + 1) // 2, _FEWEST_ROWS)


def _heads_as_rows(tensor: Tensor, group: int) -> Tensor:
    (batch, heads, _, *rest), strides = tensor.shape, tensor.strides_bytes
    return replace(
        tensor,
        shape=(batch, heads // group, group, *rest),
        strides_bytes=(strides[0], group * strides[1], strides[1], *strides[3:]),
    )
