"""A tiled matrix product, with the tile orders of the HipKittens paper."""

from typing import Literal

from numaloc.errors import InputError
from numaloc.sources.targets import DEFAULT_TARGET, find_target
from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import banded, chunked, tiles
from numaloc.sources.workloads.builtin.tiling import Tiling
from numaloc.sources.workloads.limits import MAX_WAVES, check_limit
from numaloc.trace.model import Trace

_MAX_STAGES = 32
_OUTPUT_DTYPES = {"fp8": "bf16", "int8": "int32"}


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
    dtype: Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"] = "bf16",
    waves: int | None = None,
    stages: int | None = None,
    split_k: int = 1,
    lda: int | None = None,
    ldb: int | None = None,
    b_layout: Literal["nk", "kn"] = "nk",
    block_scales: bool = False,
    target: str = DEFAULT_TARGET,
) -> Trace:
    """A tiled matrix product, C[m, n] = A[m, k] B[n, k]^T.

    Tiles go in row-major order. `chunk` gives each of `dies` runs of that many consecutive tiles,
    and `window` walks them down the columns of bands of that many tile rows; 0 turns either off.
    Loads run `stages` - 1 steps ahead. Unless `waves` or `stages` is set, up to 8 waves run in 2
    stages, and a workgroup has its compute unit to itself. `split_k` workgroups share a tile's
    depth, and add into C atomically. `lda` and `ldb` are row pitches in elements, and `b_layout`
    says whether B is stored [n, k] or [k, n]. With `block_scales`, each step has a scale for each
    row of A and one for its tile of B, as DeepSeek's FP8 products do. `target` is the
    architecture whose lanes and LDS buffers it has, such as sm_90.
    """
    build = WorkloadBuilder(dtype)
    a = build.tensor("A", m, k, pitch=lda)
    b = build.tensor("B", n, k, pitch=ldb, order=(0, 1) if b_layout == "nk" else (1, 0))
    c = build.tensor("C", m, n, dtype=_OUTPUT_DTYPES.get(dtype))
    check_limit(waves or 0, MAX_WAVES, "waves")
    check_limit(stages or 0, _MAX_STAGES, "stages")
    if split_k > tiles(k, tile_k):
        raise InputError(f"split_k ({split_k}) must not exceed the {tiles(k, tile_k)} steps of k")
    chip = find_target(target)
    tiling = Tiling(
        *(tile_m, tile_n, tile_k),
        waves=waves or min(tiles(min(tile_m, tile_n) * tile_k, 512), 8),
        stages=stages or 2,
        element_bytes=a.element_bytes,
        lanes_per_wave=chip.lanes_per_wave,
        block_scales=block_scales,
        is_async=chip.backend == "cuda" and chip.capability >= (9, 0),
    )
    rows, columns, steps = tiles(m, tile_m), tiles(n, tile_n), tiles(tiles(k, tile_k), split_k)
    kernel = build.kernel(
        "gemm",
        *(rows * columns, split_k),
        waves=tiling.waves,
        lanes_per_wave=tiling.lanes_per_wave,
        registers_per_lane=tiling.registers_per_lane,
        lds_bytes=tiling.lds_bytes,
        max_workgroups_per_cu=0 if waves or stages else 1,
        flops=2 * m * n * k,
    )
    order = chunked(kernel.x[: rows * columns], dies, chunk)[kernel.x]
    tile_row, tile_column = banded(order, rows, columns, window or 1)
    top, left, start = tile_row * tile_m, tile_column * tile_n, kernel.y * steps * tile_k
    loads = [
        tiling.loader(kernel, a, top, tile_m, start),
        tiling.loader(kernel, b, left, tile_n, start),
    ]
    if block_scales:
        a_scales = build.tensor("A_scales", m, tiles(k, tile_k), dtype="fp32")
        b_scales = build.tensor("B_scales", columns, tiles(k, tile_k), dtype="fp32")
        own_row, first = top + kernel.tile(tile_m, 1)[0], kernel.y * steps
        loads.append(lambda step: kernel.load(a_scales[own_row, first + step]))
        loads.append(lambda step: kernel.load(b_scales[tile_column, first + step]))
    tiling.prefetch(kernel, loads, steps)
    tiling.multiply(kernel, loads, steps)
    tiling.convert(kernel, c.element_bytes)
    if split_k == 1:
        row, column = kernel.tile(tile_m, tile_n, 16 // c.element_bytes)
        kernel.store(c[top + row, left + column])
    else:
        row, column = kernel.tile(tile_m, tile_n, max(4 // c.element_bytes, 1))
        kernel.atomic_add(c[top + row, left + column])
    return build.finish()
