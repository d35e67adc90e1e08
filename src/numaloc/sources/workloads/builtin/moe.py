"""After vLLM's `fused_moe_kernel`."""

import os

import numpy as np

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import MFMA_32_FLOPS, accumulator, banded, tiles
from numaloc.sources.workloads.builtin.routing import Routing, route
from numaloc.sources.workloads.index import Integers
from numaloc.sources.workloads.limits import MAX_TABLE_ENTRIES, check_limit
from numaloc.support.files import StrPath
from numaloc.trace.model import Trace

_TILE_M, _TILE_N, _TILE_K, _BAND = 64, 64, 32, 8


def moe(
    routing: Routing | StrPath = "shared",
    batch: int = 4,
    experts: int = 32,
    top_k: int = 8,
    n: int = 2048,
    k: int = 7168,
    seed: int = 0,
) -> Trace:
    """One projection of a mixture-of-experts layer, at DeepSeek-V3's sizes.

    `routing` is shared (all tokens pick the same experts), disjoint (each picks the next `top_k`),
    random, or a file with a line of expert numbers for each token, which then sets `batch` and
    `top_k`. A JSON list of lists does as well.
    """
    chosen = route(os.fspath(routing), batch, experts, top_k, seed)
    batch, top_k = chosen.shape
    # The grid is sized for the worst routing; workgroups that are left over exit.
    blocks = tiles(min(chosen.size + experts * (_TILE_M - 1), chosen.size * _TILE_M), _TILE_M)
    check_limit(blocks * _TILE_M, MAX_TABLE_ENTRIES, "padded tokens")
    pairs, expert_of_block = _sort_into_blocks(chosen.ravel())
    build = WorkloadBuilder("fp16")
    a = build.tensor("A", batch, k)
    w = build.tensor("W", experts, n, k)
    c = build.tensor("C", batch * top_k, n)
    sorted_ids = build.tensor("sorted_ids", blocks, _TILE_M, dtype="int32")
    expert_ids = build.tensor("expert_ids", blocks, dtype="int32")
    padded_count = build.tensor("padded_count", 1, dtype="int32")
    kernel = build.kernel(
        "fused_moe_kernel",
        blocks * tiles(n, _TILE_N),
        registers_per_lane=68,
        lds_bytes=2 * (_TILE_M + _TILE_N) * _TILE_K,
        flops=2 * chosen.size * n * k,
    )
    block, column_tile = banded(kernel.x, blocks, tiles(n, _TILE_N), _BAND)
    expert, left = expert_of_block.take(block, mode="clip"), column_tile * _TILE_N
    row, depth = kernel.tile(_TILE_M, _TILE_K)
    c_row, c_column = accumulator(kernel, _TILE_M, _TILE_N, mfma=32, waves_across=2)

    kernel.load(padded_count[0])
    kernel.wait()
    kernel.exit(block >= len(expert_of_block))
    kernel.load(sorted_ids[block, row])
    kernel.load(sorted_ids[block, c_row])
    kernel.load(expert_ids[block])
    kernel.wait()
    token = (block * _TILE_M + row).look_up(pairs) // top_k
    for start in kernel.loop(0, k, _TILE_K):
        kernel.load(a[token, start + depth])
        kernel.load(w[expert, left + row, start + depth])
        kernel.wait()
        kernel.compute(vector=5, lds=3, barriers=1)
        kernel.compute(lds=8, matrix_flops=4 * MFMA_32_FLOPS, barriers=1)
    kernel.store(c[(block * _TILE_M + c_row).look_up(pairs), left + c_column])
    return build.finish()


def _sort_into_blocks(expert_of_pair: Integers) -> tuple[Integers, Integers]:
    """The (token, choice) pairs by expert, padded to whole blocks with a number past the last."""
    experts, counts = np.unique(expert_of_pair, return_counts=True)
    blocks = -(-counts // _TILE_M)
    padding = blocks * _TILE_M - counts
    places = np.arange(len(expert_of_pair)) + np.repeat(padding.cumsum() - padding, counts)
    pairs = np.full(blocks.sum() * _TILE_M, len(expert_of_pair))
    pairs[places] = expert_of_pair.argsort(kind="stable")
    return pairs, np.repeat(experts, blocks)
