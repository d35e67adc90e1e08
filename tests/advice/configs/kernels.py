"""Kernels to be given autotune configurations."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, y, n, BLOCK: tl.constexpr, STRIDE: tl.constexpr):
    """With a STRIDE, lanes take elements that far apart, and all are still covered once."""
    tl.static_assert(BLOCK < 8192, "BLOCK is too large")
    group = tl.program_id(0) // STRIDE * (BLOCK * STRIDE)
    at = group + tl.program_id(0) % STRIDE + tl.arange(0, BLOCK) * STRIDE
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)


@triton.jit
def product(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) // tl.cdiv(N, BN) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(0) % tl.cdiv(N, BN) * BN + tl.arange(0, BN)[None, :]
    depths = tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        a_tile = tl.load(a + rows * K + start + depths[None, :], rows < M)
        b_tile = tl.load(b + columns * K + start + depths[:, None], columns < N)
        total = tl.dot(a_tile, b_tile, total)
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


@triton.jit
def count(counts, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(counts + at, tl.load(counts + at) + 1)


@triton.jit
def queue(tickets, y, BLOCK: tl.constexpr):
    tl.store(y + tl.atomic_add(tickets, 1) * BLOCK + tl.arange(0, BLOCK), 1.0)


@triton.jit
def triangle(x, y, rounds, BLOCK: tl.constexpr):
    """Workgroup w sums the first w + 1 blocks, in each round."""
    at = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for _ in range(rounds):
        for block in range(tl.program_id(0) + 1):
            total += tl.load(x + block * BLOCK + at)
    tl.store(y + tl.program_id(0) * BLOCK + at, total)


def blocks(*sizes, **values):
    return [triton.Config({"BLOCK": size, **values}) for size in sizes]


def tiles(*shapes):
    return [
        triton.Config({"BM": m, "BN": n, "BK": k}, num_warps=warps, num_stages=stages)
        for m, n, k, warps, stages in shapes
    ]


def by_block(n):
    return lambda given: (n // given["BLOCK"],)


def by_tile(given):
    return (triton.cdiv(given["M"], given["BM"]) * triton.cdiv(given["N"], given["BN"]),)


def vectors(n, device="cuda", dtype=torch.float32):
    return {name: torch.empty(n, device=device, dtype=dtype) for name in "xy"} | {"n": n}


def matrices(m, n, k, device="cuda"):
    shapes = {"a": (m, k), "b": (n, k), "c": (m, n)}
    tensors = {x: torch.empty(shapes[x], device=device, dtype=torch.float16) for x in shapes}
    return tensors | {"M": m, "N": n, "K": k}
