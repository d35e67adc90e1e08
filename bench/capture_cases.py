"""Full-size launches for bench/test_capture.py.

Run as a program under TRITON_INTERPRET=1, it prints the CPU seconds that Triton's stock
interpreter would take for a case, scaled from the first few workgroups of each launch.
"""

import math
import sys
import time
from functools import partial

import torch
import triton
import triton.language as tl

from tests.sources.triton.third_party import decode_call

SAMPLED_WORKGROUPS = 2
TOKENS, TOP_K, EXPERTS, N, K = 4, 8, 32, 2048, 7168


@triton.jit
def expert_matmul(
    A,
    W,
    C,
    slots,
    experts,
    N,
    K,
    PAIRS,
    TOP_K: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """A block of (token, expert) pairs, padded with PAIRS, times a slice of their expert."""
    block, tile = tl.program_id(0) // (N // BLOCK), tl.program_id(0) % (N // BLOCK)
    pairs = tl.load(slots + block * BLOCK + tl.arange(0, BLOCK))[:, None]
    columns, k = tile * BLOCK + tl.arange(0, BLOCK)[None, :], tl.arange(0, BLOCK_K)
    a = A + pairs // TOP_K * K + k[None, :]
    w = W + (tl.load(experts + block).to(tl.int64) * N + columns) * K + k[:, None]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for left in range(K, 0, -BLOCK_K):
        tokens = tl.load(a, mask=(pairs < PAIRS) & (k[None, :] < left), other=0.0)
        total = tl.dot(tokens, tl.load(w, mask=k[:, None] < left, other=0.0), total)
        a, w = a + BLOCK_K, w + BLOCK_K
    tl.store(C + pairs * N + columns, total, mask=pairs < PAIRS)


def moe_call(device):
    """DeepSeek-V3's sizes, with every pair routed to an expert of its own."""
    pairs = TOKENS * TOP_K
    a, w, c = (
        torch.empty(shape, dtype=torch.float16, device=device)
        for shape in ((TOKENS, K), (EXPERTS, N, K), (pairs, N))
    )
    experts = torch.arange(EXPERTS, dtype=torch.int32, device=device)
    slots = experts.new_full((EXPERTS, 64), pairs)
    slots[:, 0] = experts
    launch = expert_matmul[(EXPERTS * N // 64,)]
    return lambda: launch(a, w, c, slots, experts, N, K, pairs, TOP_K, 64, 32)


CASES = {
    "MHA decode": partial(decode_call, [1024] * 4, 32, 32, splits=1),
    "GQA decode": partial(decode_call, [1024] * 4, 32, 8, splits=1),
    "MLA decode": partial(decode_call, [1024] * 4, 128, 1, dim=576, splits=4),
    "MoE": moe_call,
}


def interpreter_seconds(case):
    interpreted = type(expert_matmul)
    run, scaled = interpreted.run, []

    def run_a_sample(function, *args, grid, **kwargs):
        run(function, *args, grid=(1,), **kwargs)  # the first run rewrites the kernel's source
        started = time.process_time()
        run(function, *args, grid=(SAMPLED_WORKGROUPS,), **kwargs)
        scaled.append((time.process_time() - started) * math.prod(grid) / SAMPLED_WORKGROUPS)

    interpreted.run = run_a_sample
    torch.version.hip = "7.0"  # so that SGLang chooses the tiles that it does for gfx942
    CASES[case](device="cpu")()
    return sum(scaled)


if __name__ == "__main__":
    print(interpreter_seconds(sys.argv[1]))
