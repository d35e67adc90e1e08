"""Small Gluon kernels of our own, for gfx950 and then for sm_90."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import AMDMFMALayout, cdna4
from triton.experimental.gluon.language.nvidia import ampere, hopper

TILE, STEP = gl.constexpr(64), gl.constexpr(64)
ROWS = gl.constexpr(gl.BlockedLayout([1, 8], [8, 8], [4, 1], [1, 0]))
LINE = gl.constexpr(gl.BlockedLayout([1], [64], [4], [0]))
MFMA = gl.constexpr(AMDMFMALayout(4, [16, 16, 32], True, [2, 2]))
SHARED = gl.constexpr(gl.SwizzledSharedLayout(8, 1, 1, [1, 0]))


@gluon.jit
def offsets(first_row, pitch, LAYOUT: gl.constexpr):
    rows = first_row + gl.arange(0, TILE, gl.SliceLayout(1, LAYOUT))
    return rows[:, None] * pitch + gl.arange(0, STEP, gl.SliceLayout(0, LAYOUT))[None, :]


@gluon.jit
def multiply(left, right, total):
    a = left.load(gl.DotOperandLayout(0, MFMA, 8))
    return cdna4.mfma(a, right.permute([1, 0]).load(gl.DotOperandLayout(1, MFMA, 8)), total)


@gluon.jit
def gemm(a, w, out, N, K, STAGES: gl.constexpr):
    """out = a @ w.T, with STAGES - 1 tiles of each in flight during a product."""
    top, left = gl.program_id(0) * TILE, gl.program_id(1) * TILE
    in_a, in_w = offsets(top, K, ROWS), offsets(left, K, ROWS)
    a_tiles = gl.allocate_shared_memory(gl.float16, [STAGES, TILE, STEP], SHARED)
    w_tiles = gl.allocate_shared_memory(gl.float16, [STAGES, TILE, STEP], SHARED)
    for early in gl.static_range(STAGES - 1):
        cdna4.async_copy.buffer_load_to_shared(a_tiles.index(early), a + early * STEP, in_a)
        cdna4.async_copy.global_load_to_shared(w_tiles.index(early), w + early * STEP + in_w)
        cdna4.async_copy.commit_group()
    total, steps = gl.zeros([TILE, TILE], gl.float32, MFMA), K // STEP
    for k in range(STAGES - 1, steps):
        cdna4.async_copy.buffer_load_to_shared(a_tiles.index(k % STAGES), a + k * STEP, in_a)
        cdna4.async_copy.global_load_to_shared(w_tiles.index(k % STAGES), w + k * STEP + in_w)
        cdna4.async_copy.commit_group()
        cdna4.async_copy.wait_group(STAGES - 1)
        total = multiply(a_tiles.index((k + 1) % STAGES), w_tiles.index((k + 1) % STAGES), total)
    for late in gl.static_range(1, STAGES):
        cdna4.async_copy.wait_group(STAGES - 1 - late)
        slot = (steps + late) % STAGES
        total = multiply(a_tiles.index(slot), w_tiles.index(slot), total)
    cdna4.buffer_store(total.to(gl.float16), out + left, offsets(top, N, MFMA))


@gluon.jit
def gather_and_count(table, indices, out, counts, n):
    """Its indices pass through LDS, and its accesses are masked buffer operations."""
    at = gl.program_id(0) * 256 + gl.arange(0, 256, LINE)
    staged = gl.allocate_shared_memory(gl.int32, [256], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    staged.store(cdna4.buffer_load(indices, at, at < n, 0, cache=".cg"))
    where = gl.convert_layout(staged.load(LINE), LINE)
    cdna4.buffer_store(cdna4.buffer_load(table, where, at < n), out, at, at < n)
    cdna4.buffer_atomic_add(
        counts, where, gl.full([256], 1, gl.float32, LINE), at < n, sem="relaxed"
    )


_COPY = (
    getattr(ampere.async_copy, "async_load", None) or ampere.async_copy.async_copy_global_to_shared
)


@gluon.jit
def square_on_hopper(a, out):
    rows: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    tile = gl.allocate_shared_memory(gl.float16, [64, 64], gl.NVMMASharedLayout(128, 16, rank=2))
    _COPY(tile, a + offsets(0, 64, rows))
    ampere.async_copy.commit_group()
    ampere.async_copy.wait_group(0)
    hopper.fence_async_shared()
    total = hopper.warpgroup_mma(tile, tile, gl.zeros([64, 64], gl.float32, mma), is_async=True)
    gl.store(out + offsets(0, 64, mma), hopper.warpgroup_mma_wait(0, deps=[total]))


_STORE = getattr(hopper.tma, "async_store", None) or hopper.tma.async_copy_shared_to_global


@gluon.jit
def by_tma(descriptor):
    tile = gl.allocate_shared_memory(gl.float16, [64, 64], descriptor.layout)
    _STORE(descriptor, [0, 0], tile)
    hopper.tma.store_wait(0)
