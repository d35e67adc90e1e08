"""A tiled matrix product, with the tile orders of the HipKittens paper."""

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import banded, chunked, tiles
from numaloc.trace.model import Trace


def gemm(
    m: int = 3072,
    n: int = 3072,
    k: int = 3072,
    tile_m: int = 192,
    tile_n: int = 256,
    tile_k: int = 64,
    window: int = 0,
    chunk: int = 0,
    dies: int = 8,
) -> Trace:
    """A large matrix product, C[m, n] = A[m, k] B[n, k]^T, with one workgroup on each compute unit.

    Tiles go in row-major order. `chunk` gives each of `dies` runs of that many consecutive tiles,
    and `window` walks them down the columns of bands of that many tile rows; 0 turns either off.
    """
    build = WorkloadBuilder("bf16")
    a, b, c = build.tensor("A", m, k), build.tensor("B", n, k), build.tensor("C", m, n)
    rows, columns = tiles(m, tile_m), tiles(n, tile_n)
    kernel = build.kernel(
        "gemm",
        rows * columns,
        waves=min(tiles(min(tile_m, tile_n) * tile_k, 512), 8),
        registers_per_lane=242,
        lds_bytes=2 * (tile_m + tile_n) * tile_k,
        max_workgroups_per_cu=1,
        flops=2 * m * n * k,
    )
    tile_row, tile_column = banded(chunked(kernel.x, dies, chunk), rows, columns, window or 1)
    top, left = tile_row * tile_m, tile_column * tile_n
    a_row, a_depth = kernel.tile(tile_m, tile_k)
    b_row, b_depth = kernel.tile(tile_n, tile_k)

    # Double-buffered: the next two tiles travel while these two are multiplied.
    kernel.load(a[top + a_row, a_depth])
    kernel.load(b[left + b_row, b_depth])
    dot_flops = 2 * tile_m * tile_n * tile_k // kernel.waves
    lds = tiles((tile_m + tile_n) * tile_k, 1024)
    for depth in kernel.loop(tile_k, k + tile_k, tile_k):
        kernel.wait()
        kernel.barrier()
        kernel.load(a[top + a_row, depth + a_depth])
        kernel.load(b[left + b_row, depth + b_depth])
        kernel.compute(vector=31, lds=lds, matrix_flops=dot_flops, barriers=1)
    row, column = kernel.tile(tile_m, tile_n)
    kernel.store(c[top + row, left + column])
    return build.finish()
