"""Triton kernels that do what the measured ones do, in the same order."""

import triton
import triton.language as tl


@triton.jit
def _banded(rows, columns, GROUP_M: tl.constexpr):
    """This workgroup's tile, walking down the columns of bands of GROUP_M rows."""
    top = tl.program_id(0) // (GROUP_M * columns) * GROUP_M
    within = tl.program_id(0) % (GROUP_M * columns)
    height = min(rows - top, GROUP_M)
    return top + within % height, within // height


@triton.jit
def mm(
    a, b, c,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, B_IS_NK: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, GROUP_M: tl.constexpr,
):  # fmt: skip
    """As Inductor's template: the sizes are constants, and rows past the edge wrap round."""
    tile_row, tile_column = _banded(tl.cdiv(M, TILE_M), tl.cdiv(N, TILE_N), GROUP_M)
    rows = tile_row * TILE_M + tl.arange(0, TILE_M)
    columns = tile_column * TILE_N + tl.arange(0, TILE_N)
    if max(M * K, max(N * K, M * N)) >= 2**31:
        rows, columns = rows.to(tl.int64), columns.to(tl.int64)
    depths = tl.arange(0, TILE_K)
    a_rows = tl.max_contiguous(tl.multiple_of(rows % M, TILE_M), TILE_M)
    b_columns = tl.max_contiguous(tl.multiple_of(columns % N, TILE_N), TILE_N)
    b_step: tl.constexpr = 1 if B_IS_NK else N
    a += a_rows[:, None] * K + depths[None, :]
    b += b_columns[None, :] * (K if B_IS_NK else 1) + depths[:, None] * b_step
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for left in range(K, 0, -TILE_K):
        if K % TILE_K == 0:
            a_tile = tl.load(a)
            b_tile = tl.load(b)
        else:
            a_tile = tl.load(a, depths[None, :] < left, 0.0)
            b_tile = tl.load(b, depths[:, None] < left, 0.0)
        total += tl.dot(a_tile, b_tile)
        a += TILE_K
        b += TILE_K * b_step
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], total, inside)


@triton.jit(do_not_specialize=["blocks", "pairs", "top_k", "group_m"])
def experts(
    tokens, weights, out, sorted_pairs, expert_of_block, padded_count,
    n, k, blocks, pairs, top_k, group_m,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    """As vLLM's fused MoE: a block of (token, choice) pairs times one expert's weights."""
    block, tile_column = _banded(blocks, tl.cdiv(n, TILE_N), group_m)
    if block * TILE_M >= tl.load(padded_count):
        return
    pair = tl.load(sorted_pairs + block * TILE_M + tl.arange(0, TILE_M)).to(tl.int64)
    expert = tl.load(expert_of_block + block).to(tl.int64)
    columns = tile_column * TILE_N + tl.arange(0, TILE_N).to(tl.int64)
    depths = tl.arange(0, TILE_K)
    tokens += pair[:, None] // top_k * k + depths[None, :]
    weights += (expert * n + columns[None, :] % n) * k + depths[:, None]
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for step in range(tl.cdiv(k, TILE_K)):
        left = k - step * TILE_K
        token_tile = tl.load(tokens, (pair[:, None] < pairs) & (depths[None, :] < left), 0.0)
        weight_tile = tl.load(weights, depths[:, None] < left, 0.0)
        total += tl.dot(token_tile, weight_tile)
        tokens += TILE_K
        weights += TILE_K
    inside = (pair[:, None] < pairs) & (columns[None, :] < n)
    tl.store(out + pair[:, None] * n + columns[None, :], total, inside)


@triton.jit(do_not_specialize=["sequences"])
def paged_attention(
    out, q, k, v, page_table, kv_lens, q_starts, scale, sequences,
    q_stride: tl.int64, head_stride: tl.int64, page_stride: tl.int64, token_stride: tl.int64,
    GROUP: tl.constexpr, DIM: tl.constexpr, PAGE: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr,
):  # fmt: skip
    """As vLLM's unified attention: a tile's rows are tokens times the heads of one KV head.

    It walks all the keys and masks those that lie ahead.
    """
    TOKENS: tl.constexpr = TILE_M // GROUP
    low, high = 0, sequences
    while low < high:
        middle = (low + high) // 2
        if tl.load(q_starts + middle) // TOKENS + middle <= tl.program_id(0):
            low = middle + 1
        else:
            high = middle
    sequence, kv_head = low - 1, tl.program_id(1)
    start = tl.load(q_starts + sequence)
    q_len = tl.load(q_starts + sequence + 1) - start
    top = (tl.program_id(0) - start // TOKENS - sequence) * TOKENS
    if top >= q_len:
        return
    token = top + tl.arange(0, TILE_M) // GROUP
    head = kv_head * GROUP + tl.arange(0, TILE_M) % GROUP
    dims = tl.arange(0, DIM)
    own = (start + token[:, None]) * q_stride + head[:, None] * head_stride + dims[None, :]
    queries = tl.load(q + own, token[:, None] < q_len, 0.0)
    kv_len = tl.load(kv_lens + sequence)
    highest = tl.full((TILE_M,), float("-inf"), tl.float32)
    sums = tl.full((TILE_M,), 1.0, tl.float32)
    total = tl.zeros((TILE_M, DIM), tl.float32)
    for first in range(0, kv_len, TILE_N):
        key = first + tl.arange(0, TILE_N)
        page = tl.load(page_table + key // PAGE, key < kv_len, 0)
        slot = page * page_stride + key % PAGE * token_stride + kv_head * head_stride
        keys = tl.load(k + slot[None, :] + dims[:, None], key[None, :] < kv_len, 0.0)
        values = tl.load(v + slot[:, None] + dims[None, :], key[:, None] < kv_len, 0.0)
        seen = (key[None, :] <= kv_len - q_len + token[:, None]) & (token[:, None] < q_len)
        scores = tl.where(seen, scale * tl.dot(queries, keys), float("-inf"))
        new_highest = tl.maximum(highest, tl.max(scores, 1))
        new_highest = tl.where(new_highest > float("-inf"), new_highest, 0.0)
        weights = tl.exp(scores - new_highest[:, None])
        decay = tl.exp(highest - new_highest)
        sums = sums * decay + tl.sum(weights, 1)
        highest = new_highest
        total = total * decay[:, None] + tl.dot(weights.to(values.dtype), values)
    tl.store(out + own, total / sums[:, None], token[:, None] < q_len)


@triton.jit
def causal_attention(
    out, q, k, v, tokens, heads,
    GROUP: tl.constexpr, DIM: tl.constexpr, HEADS_FASTEST: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr,
):  # fmt: skip
    """FlashAttention's forward pass, which stops at the causal edge. Tiles divide `tokens`."""
    if HEADS_FASTEST:
        head, block = tl.program_id(0) % heads, tl.program_id(0) // heads
    else:
        head, block = tl.program_id(0) // (tokens // TILE_M), tl.program_id(0) % (tokens // TILE_M)
    token, dims = block * TILE_M + tl.arange(0, TILE_M), tl.arange(0, DIM)
    own = (head * tokens + token[:, None]) * DIM + dims[None, :]
    queries = tl.load(q + own)
    highest = tl.full((TILE_M,), -1e30, tl.float32)
    sums = tl.zeros((TILE_M,), tl.float32)
    total = tl.zeros((TILE_M, DIM), tl.float32)
    for first in range(0, (block + 1) * TILE_M, TILE_N):
        key = first + tl.arange(0, TILE_N)
        slot = (head // GROUP * tokens + key) * DIM
        scores = tl.dot(queries, tl.load(k + slot[None, :] + dims[:, None])) * (1.44 / DIM**0.5)
        scores = tl.where(key[None, :] <= token[:, None], scores, -1e30)
        new_highest = tl.maximum(highest, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_highest[:, None]), tl.exp2(highest - new_highest)
        sums, highest = sums * decay + tl.sum(weights, 1), new_highest
        values = tl.load(v + slot[:, None] + dims[None, :])
        total = tl.dot(weights.to(values.dtype), values, total * decay[:, None])
    tl.store(out + own, total / sums[:, None])
