"""After tritonBLAS's `persistent_matmul`."""

from typing import Literal

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import accumulator, tiles
from numaloc.trace.model import Trace


def projection(
    batch: int = 4,
    n: int = 11008,
    k: int = 4096,
    tile_m: int = 16,
    tile_n: int = 256,
    tile_k: int = 64,
    weight_layout: Literal["nk", "kn"] = "nk",
) -> Trace:
    """A decode step's linear layer: Llama-2-7B's up-projection.

    C[batch, n] = A[batch, k] W^T. `weight_layout` says whether W is stored [n, k] or [k, n].
    """
    build = WorkloadBuilder("fp16")
    a = build.tensor("A", batch, k)
    w = build.tensor("W", n, k, order=(0, 1) if weight_layout == "nk" else (1, 0))
    c = build.tensor("C", batch, n)
    kernel = build.kernel(
        "persistent_matmul",
        tiles(batch, tile_m) * tiles(n, tile_n),
        waves=8,
        registers_per_lane=67,
        lds_bytes=2 * (tile_m + tile_n) * tile_k,
        flops=2 * batch * n * k,
    )
    top, left = kernel.x // tiles(n, tile_n) * tile_m, kernel.x % tiles(n, tile_n) * tile_n
    a_row, a_depth = kernel.tile(tile_m, tile_k)
    if weight_layout == "nk":
        w_column, w_depth = kernel.tile(tile_n, tile_k)
    else:
        w_depth, w_column = kernel.tile(tile_k, tile_n)

    for depth in kernel.loop(0, k, tile_k):
        # Rows and columns past the edge wrap round, which spares the kernel a mask.
        kernel.load(a[(top + a_row) % batch, depth + a_depth])
        kernel.load(w[(left + w_column) % n, depth + w_depth])
        kernel.wait()
        kernel.compute(vector=35, lds=5, barriers=1)
        kernel.compute(lds=8, matrix_flops=2 * tile_m * tile_n * tile_k // 8, barriers=1)

    row, column = accumulator(kernel, tile_m, tile_n, mfma=16, waves_across=8)
    kernel.store(c[top + row, left + column])
    return build.finish()
