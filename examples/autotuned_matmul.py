"""C = A @ W.T in Triton, with eight autotune configurations.

python autotuned_matmul.py [M [N [K]]]
"""

import argparse

import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"BM": m, "BN": n, "BK": k, "GROUP": group}, num_warps=warps, num_stages=stages)
    for m, n, k, group, warps, stages in (
        (32, 32, 32, 8, 2, 2),
        (64, 64, 64, 8, 4, 2),
        (64, 128, 64, 8, 4, 3),
        (128, 128, 32, 8, 4, 1),
        (128, 128, 64, 1, 4, 2),
        (128, 128, 64, 8, 4, 2),
        (256, 256, 64, 8, 8, 2),
        (128, 256, 128, 8, 8, 4),
    )
]


@triton.autotune(CONFIGS, key=["M", "N", "K"])
@triton.jit
def matmul_kernel(
    A, W, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr
):
    tiles_per_group = GROUP * tl.cdiv(N, BN)
    first_row = tl.program_id(0) // tiles_per_group * GROUP
    within = tl.program_id(0) % tiles_per_group
    height = min(tl.cdiv(M, BM) - first_row, GROUP)
    rows = (first_row + within % height) * BM + tl.arange(0, BM)[:, None]
    columns = within // height * BN + tl.arange(0, BN)[None, :]

    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(A + rows * K + k[None, :], mask=(rows < M) & (k[None, :] < K), other=0.0)
        w = tl.load(W + columns * K + k[:, None], mask=(columns < N) & (k[:, None] < K), other=0.0)
        total = tl.dot(a, w, total)
    tl.store(C + rows * N + columns, total, mask=(rows < M) & (columns < N))


def matmul(a, w):
    (m, k), n = a.shape, len(w)
    c = torch.empty(m, n, device=a.device, dtype=a.dtype)

    def grid(config):
        return (triton.cdiv(m, config["BM"]) * triton.cdiv(n, config["BN"]),)

    matmul_kernel[grid](a, w, c, m, n, k)
    return c


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("m", 2048), ("n", 4096), ("k", 1024)):
        parser.add_argument(name, type=int, nargs="?", default=default)
    sizes = parser.parse_args()
    a = torch.rand(sizes.m, sizes.k, device="cuda", dtype=torch.float16)
    w = torch.rand(sizes.n, sizes.k, device="cuda", dtype=torch.float16)
    matmul(a, w)
