"""Lane layouts and tile orders that several kernels have in common."""

from numaloc.errors import InputError
from numaloc.sources.workloads.index import Index, Integers
from numaloc.sources.workloads.kernel import KernelBuilder
from numaloc.trace.remaps import Bands, DieChunks, Remap

MFMA_16_FLOPS = 2 * 16 * 16 * 16
MFMA_32_FLOPS = 2 * 32 * 32 * 8


def tiles(extent: int, tile: int) -> int:
    return -(-extent // tile)


def padded(extent: int) -> int:
    """Triton's tiles are powers of two."""
    return 1 << (extent - 1).bit_length()


def group_size(heads: int, kv_heads: int) -> int:
    """How many query heads use each KV head."""
    if heads % kv_heads:
        raise InputError(f"heads ({heads}) must be a multiple of kv_heads ({kv_heads}); set both")
    return heads // kv_heads


def accumulator(
    kernel: KernelBuilder, rows: int, columns: int, *, mfma: int, waves_across: int
) -> tuple[Index, Index]:
    """A product as 16 x 16 or 32 x 32 matrix instructions leave it: a row to a lane, in fours."""
    across = mfma * waves_across
    down = mfma * (kernel.waves // waves_across)
    per_block = mfma * mfma // 64
    per_row = per_block * tiles(columns, across)
    item = kernel.items(per_row * tiles(rows, down))
    row = item // per_row * down + kernel.wave // waves_across * mfma + kernel.lane % mfma
    column = item % per_row // per_block * across + kernel.wave % waves_across * mfma
    column += item % per_block // 4 * 8 + kernel.lane // mfma * 4 + item % 4
    return row % rows, column % columns


def adjacent_rows(kernel: KernelBuilder, rows: int, columns: int) -> tuple[Index, Index]:
    """As `kernel.tile`, but a lane's vectors lie in adjacent rows, ready to be transposed."""
    lanes_per_row = tiles(columns, 8)
    if kernel.threads % lanes_per_row:
        return kernel.tile(rows, columns)
    rows_per_lane = tiles(rows * lanes_per_row, kernel.threads)
    item = kernel.items(8 * rows_per_lane)
    row = kernel.thread // lanes_per_row * rows_per_lane + item // 8
    return row % rows, kernel.thread % lanes_per_row * 8 + item % 8


def chunked(ids: Integers, dies: int, chunk: int) -> Integers:
    """Renumber so that dealing ids round-robin gives each die runs of `chunk` consecutive ones."""
    if not 0 < dies * chunk <= len(ids):
        return ids
    return Remap((DieChunks(chunk, keep_tail=True),)).apply(ids, len(ids), dies)


def banded(ids: Integers, rows: int, columns: int, band: int) -> tuple[Integers, Integers]:
    """Each id's tile (row, column), walking down the columns of bands of `band` rows."""
    tile = Remap((Bands(columns, band),)).apply(ids, rows * columns, 1)
    return tile // columns, tile % columns
