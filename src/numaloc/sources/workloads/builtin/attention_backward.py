"""Attention's backward pass: scores that were stored, against scores that are computed again."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import chunked, padded, tiles
from numaloc.sources.workloads.index import Index, Integers
from numaloc.sources.workloads.kernel import KernelBuilder
from numaloc.sources.workloads.tensor import Tensor
from numaloc.trace.model import Trace

_INSTRUCTIONS_PER_SCORE = 4  # for P, and as many again for dS
_INSTRUCTION_BYTES = 16  # a lane's
_DELTA_ROWS = 32


@dataclass(frozen=True)
class Attention:
    """Tensors indexed [batch, head, token, dim]. K and V may have fewer heads than Q.

    With `causal`, the last query sees all keys and each earlier one a key fewer. Of those it sees
    at most the latest `window`.
    """

    q: Tensor
    k: Tensor
    v: Tensor
    out: Tensor
    causal: bool = False
    window: int | None = None

    @property
    def group(self) -> int:
        return self.q.shape[1] // self.k.shape[1]

    @property
    def scores(self) -> int:
        batch, heads, queries, _ = self.q.shape
        start, stop = self.keys_seen(np.arange(queries), 1)
        return batch * heads * int((stop - start).sum())

    def keys_seen(self, first_query: Integers, queries: int) -> tuple[Integers, Integers]:
        keys = self.k.shape[2]
        if not self.causal:
            return np.zeros_like(first_query), np.full_like(first_query, keys)
        latest = first_query + max(keys - self.q.shape[2], 0)
        stop = np.minimum(latest + queries, keys)
        return np.clip(latest + 1 - (self.window or keys + latest), 0, stop), stop

    def queries_seeing(self, first_key: Integers, keys: int) -> tuple[Integers, Integers]:
        queries = self.q.shape[2]
        if not self.causal:
            return np.zeros_like(first_key), np.full_like(first_key, queries)
        earliest = first_key - max(self.k.shape[2] - queries, 0)
        stop = earliest + keys - 1 + (self.window or queries - earliest)
        return np.clip(earliest, 0, queries), np.clip(stop, 0, queries)


def attention_backward(
    seq_len: int = 2048,
    heads: int = 8,
    head_dim: int = 64,
    variant: Literal["stored", "recomputed"] = "recomputed",
    tile_m: int = 64,
    tile_n: int = 128,
) -> Trace:
    """The gradients of attention, from stored scores P or as FlashAttention computes them again.

    A first launch sums each row of O times dO. Then a workgroup keeps `tile_n` keys, walks the
    queries `tile_m` at a time, and adds into dQ atomically. In the stored `variant` it reads its
    tiles of P. In the recomputed one it reads a number for each row, and does a fifth product.
    """
    build = WorkloadBuilder("fp16")

    def tensors(prefix: str) -> Attention:
        q, k, v, out = (build.tensor(prefix + each, 1, heads, seq_len, head_dim) for each in "QKVO")
        return Attention(q, k, v, out)

    values, gradients = tensors(""), tensors("d")
    deltas = build.tensor("D", 1, heads, seq_len, dtype="fp32")
    _sum_rows(build, values.out, gradients.out, deltas)
    rows, scores = [deltas], None
    if variant == "stored":
        scores = build.tensor("P", 1, heads, seq_len, seq_len)
    else:
        rows.append(build.tensor("logsumexp", 1, heads, seq_len, dtype="fp32"))
    launch_backward(build, "attention_backward", values, gradients, rows, tile_m, tile_n, scores)
    return build.finish()


def _sum_rows(build: WorkloadBuilder, out: Tensor, gradient: Tensor, deltas: Tensor) -> None:
    _, heads, seq_len, head_dim = out.shape
    kernel = build.kernel(
        "row_sums", tiles(seq_len, _DELTA_ROWS), heads, flops=2 * heads * seq_len * head_dim
    )
    row, column = kernel.tile(_DELTA_ROWS, padded(head_dim))
    for tensor in (out, gradient):
        kernel.load(tensor[0, kernel.y, kernel.x * _DELTA_ROWS + row, column])
    kernel.wait()
    kernel.compute(vector=2 * tiles(_DELTA_ROWS * head_dim, kernel.threads), lds=8)
    kernel.store(deltas[0, kernel.y, kernel.x * _DELTA_ROWS + row])


def launch_backward(
    build: WorkloadBuilder,
    name: str,
    values: Attention,
    gradients: Attention,
    rows: list[Tensor],
    tile_m: int,
    tile_n: int,
    scores: Tensor | None = None,
    *,
    dies: int = 1,
    lanes_per_wave: int = 64,
    sums_rows: bool = False,
) -> None:
    """`rows` hold a number for each query. Whole heads go to each of `dies`.

    With `sums_rows` there is no launch before this one, whose workgroups share out reading O.
    """
    (batch, heads, queries, dim), (*_, keys, value_dim) = values.q.shape, values.v.shape
    depth = (2 if scores else 3) * dim + 2 * value_dim
    blocks, element_bytes = tiles(keys, tile_n), values.q.element_bytes
    step_bytes = tile_m * (dim + value_dim) * element_bytes
    kernel = build.kernel(
        name,
        batch * heads * blocks,
        waves=min(tiles(tile_n * dim, 32 * lanes_per_wave), 8),
        lanes_per_wave=lanes_per_wave,
        registers_per_lane=256,
        lds_bytes=2 * step_bytes,
        flops=2 * depth * values.scores,
    )
    work = chunked(kernel.x, dies, len(kernel.x) // dies)
    sequence, head, block = np.unravel_index(work, (batch, heads, blocks))
    left, kv_head = block * tile_n, head // values.group
    start, stop = values.queries_seeing(left, tile_n)

    def load_queries(top: Index | Integers) -> None:
        for tensor in (values.q, gradients.out):
            row, column = token_tile(kernel, tensor, tile_m)
            kernel.load(tensor[sequence, head, row + top, column], row + top < stop, to_lds=True)
        row = kernel.items(tiles(tile_m, kernel.threads)) * kernel.threads + kernel.thread
        for tensor in rows:
            kernel.load(tensor[sequence, head, row + top], (row < tile_m) & (row + top < stop))
        if scores:
            row, key = kernel.tile(tile_m, tile_n)
            kernel.load(scores[sequence, head, row + top, left + key])

    for tensor in (values.k, values.v):
        row, column = token_tile(kernel, tensor, tile_n)
        kernel.load(tensor[sequence, kv_head, left + row, column])
    if sums_rows:
        row, column = token_tile(kernel, values.out, min(share := tiles(queries, blocks), tile_n))
        kernel.load(values.out[sequence, head, block * share + row, column])
    load_queries(start)
    per_lane = tiles(tile_m * tile_n, kernel.threads)
    for top in kernel.loop(start, stop, tile_m):
        kernel.wait()
        kernel.barrier()
        load_queries(top + tile_m)
        kernel.compute(
            vector=_INSTRUCTIONS_PER_SCORE * per_lane * (1 if scores else 2),
            transcendental=0 if scores else per_lane,
            lds=tiles(2 * step_bytes, _INSTRUCTION_BYTES * lanes_per_wave),
            lds_bytes=2 * step_bytes,
            matrix_flops=2 * tile_m * tile_n * depth // kernel.waves,
            serial=True,
            barriers=1,
        )
        row, column = token_tile(kernel, gradients.q, tile_m, adding=True)
        kernel.atomic_add(gradients.q[sequence, head, top + row, column], top + row < stop)
    is_shared = values.group > 1
    for tensor in (gradients.k, gradients.v):
        row, column = token_tile(kernel, tensor, tile_n, adding=is_shared)
        write = kernel.atomic_add if is_shared else kernel.store
        write(tensor[sequence, kv_head, left + row, column])


def token_tile(
    kernel: KernelBuilder, tensor: Tensor, tokens: int, *, adding: bool = False
) -> tuple[Index, Index]:
    """Whole rows of a tensor whose last axis is the dim. An atomic takes 4 bytes a lane."""
    width_bytes = 4 if adding else _INSTRUCTION_BYTES
    return kernel.tile(tokens, tensor.shape[-1], max(width_bytes // tensor.element_bytes, 1))
