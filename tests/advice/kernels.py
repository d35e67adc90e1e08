"""Triton kernels for the advice's tests."""

import triton
import triton.language as tl


@triton.jit
def shared_sum(x, N: tl.constexpr):
    """Eight neighbours read one block, so that a remap would help."""
    return tl.sum(tl.load(x + tl.program_id(0) // 8 * N + tl.arange(0, N)))


@triton.jit
def chain(x, out, flags, N: tl.constexpr):
    pid, total = tl.program_id(0), shared_sum(x, N)
    if pid > 0:
        while tl.atomic_cas(flags + pid - 1, 1, 1) != 1:  # waits
            pass
        total += tl.load(out + pid - 1, volatile=True)
    tl.store(out + pid, total)
    tl.atomic_xchg(flags + pid, 1)


@triton.jit
def narrow(x, out, flags, N: tl.constexpr):
    tl.atomic_add(out + tl.program_id(0) % 8, shared_sum(x, N), scope="cta")  # narrow


@triton.jit
def wide(x, out, flags, N: tl.constexpr):
    tl.atomic_add(out + tl.program_id(0) % 8, shared_sum(x, N))


@triton.jit
def last_one_sums(x, out, flags, N: tl.constexpr):
    tl.store(out + 1 + tl.program_id(0), shared_sum(x, N))
    if tl.atomic_add(flags, 1) == tl.num_programs(0) - 1:
        tl.store(out, tl.sum(tl.load(out + 1 + tl.arange(0, 64))))  # gathers


@triton.jit
def queue(x, out, flags, N: tl.constexpr):
    tl.store(out + tl.atomic_add(flags, 1), shared_sum(x, N))  # counts


@triton.jit
def shared_scalar(x, out, flags, N: tl.constexpr):
    tl.store(flags, 7)
    tl.store(out + tl.program_id(0), shared_sum(x, N) + tl.load(flags, volatile=True))


@triton.jit
def double_write(x, y, B: tl.constexpr):
    p = tl.program_id(0)
    i = (p % 8 * (tl.num_programs(0) // 8) + p // 8) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(x + i))


@triton.jit
def product(a, b, c, K, N, lda, ldb, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, 64)
    acc = tl.zeros([BM, BN], tl.float32)
    for s in range(0, K, 64):
        rows = tl.load(a + m[:, None] * lda + s + k[None, :])
        acc += tl.dot(rows, tl.load(b + n[None, :] * ldb + s + k[:, None]))
    tl.store(c + m[:, None] * N + n[None, :], acc.to(tl.float16))


@triton.jit
def head_sums(kv, out, tokens, token_stride, head_stride):
    head, t, d = tl.program_id(0), tl.arange(0, 32), tl.arange(0, 128)
    acc = tl.zeros([32, 128], tl.float32)
    for s in range(0, tokens, 32):
        acc += tl.load(kv + head * head_stride + (s + t[:, None]) * token_stride + d[None, :])
    tl.store(out + head * 128 + d, tl.sum(acc, 0))
