"""Matrix products: single, batched and grouped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from numaloc.machines import Machine
from numaloc.sources.torch.models.launcher import VECTOR_BYTES, Launcher
from numaloc.sources.workloads.builtin.layouts import padded, tiles
from numaloc.sources.workloads.builtin.tiling import Tiling
from numaloc.sources.workloads.index import Index, Integers, Uniform, as_index
from numaloc.sources.workloads.tensor import Elements, Tensor

_EDGES = (64, 96, 128, 160, 192, 224, 256)
_SPLITS = (1, 2, 4, 8, 16)
_STEP_ROW_BYTES = 128
_MAX_STAGES = 4
_LARGEST_FOR_4_WAVES = 128 * 128
# What a workgroup of a large product can expect, for ranking tiles.
_LOADED_BYTES_PER_CYCLE, _STORED_BYTES_PER_CYCLE, _ADDED_BYTES_PER_CYCLE = 32, 16, 2
_START_CYCLES = 2000
# With no more rows than this, a product only streams its other operand.
_SKINNY_ROWS = 32
_SKINNY_STEP_BYTES = 16 << 10
_SKINNY_THREADS = 256


class Matrices(NamedTuple):
    """One operand of several products, each of which starts `offsets_bytes` into `tensor`."""

    tensor: Tensor
    offsets_bytes: Integers

    @property
    def transposed(self) -> "Matrices":
        whole = self.tensor
        flipped = replace(whole, shape=whole.shape[::-1], strides_bytes=whole.strides_bytes[::-1])
        return Matrices(flipped, self.offsets_bytes)


@dataclass(frozen=True)
class Products:
    """C[m, n] = A[m, k] B[n, k]^T + `addends`[m, n], with sizes for each product."""

    a: Matrices
    b: Matrices
    c: Matrices
    addends: Sequence[Matrices]
    m: Integers
    n: Integers
    k: Integers

    @property
    def transposed(self) -> "Products":
        addends = [each.transposed for each in self.addends]
        return Products(self.b, self.a, self.c.transposed, addends, self.n, self.m, self.k)

    def tile_counts(self, tile_m: int, tile_n: int) -> Integers:
        return -(-self.m // tile_m) * -(-self.n // tile_n)


@dataclass(frozen=True, eq=False)
class _OwnMatrix(Tensor):
    """The matrix that each workgroup works on."""

    starts: Integers
    extents: tuple[Integers, Integers]

    def __getitem__(self, key: Index | Uniform | tuple[Index | Uniform, ...]) -> Elements:
        assert isinstance(key, tuple)
        row, column = map(as_index, key)
        address = row * self.strides_bytes[0] + column * self.strides_bytes[1] + self.starts
        return Elements(self, address, (row < self.extents[0]) & (column < self.extents[1]))


def multiply(launcher: Launcher, work: Products) -> None:
    if work.n.max() < min(work.m.max(), _SKINNY_ROWS + 1):
        work = work.transposed
    choose = _skinny_tiling if work.m.max() <= _SKINNY_ROWS else _fastest_tiling
    tiling, splits = choose(work, launcher.machine, launcher.lanes_per_wave)
    counts = work.tile_counts(tiling.m, tiling.n) * splits
    kernel = launcher.kernel(
        int(counts.sum()),
        waves=tiling.waves,
        registers_per_lane=tiling.registers_per_lane,
        lds_bytes=tiling.lds_bytes,
        flops=2 * int((work.m * work.n * work.k).sum()),
    )
    turn = launcher.by_die(kernel)
    which = np.searchsorted(counts.cumsum(), turn, "right")
    m, n, k = work.m[which], work.n[which], work.k[which]
    rows, columns = -(-m // tiling.m), -(-n // tiling.n)
    split, tile = np.divmod(turn - (counts.cumsum() - counts)[which], rows * columns)
    # Down the columns of bands, so that the tiles which run at once make a square.
    at_once = launcher.machine.cus // launcher.private_l2s
    band = max(round(math.sqrt(at_once * tiling.n / tiling.m)), 1)
    first_row = tile // (band * columns) * band
    column_tile, row_tile = np.divmod(tile % (band * columns), np.minimum(rows - first_row, band))
    top, left = (first_row + row_tile) * tiling.m, column_tile * tiling.n
    steps = -(-k // (tiling.k * splits))
    start = split * steps * tiling.k

    def own(operand: Matrices, *extents: Integers) -> Tensor:
        starts = operand.tensor.operand.base + operand.offsets_bytes[which]
        return _OwnMatrix(**vars(operand.tensor), starts=starts, extents=(extents[0], extents[1]))

    loads = (
        tiling.loader(kernel, own(work.a, m, k), top, tiling.m, start),
        tiling.loader(kernel, own(work.b, n, k), left, tiling.n, start),
    )
    tiling.prefetch(kernel, loads, int(steps.max()))
    tiling.multiply(kernel, loads, steps)
    c = own(work.c, m, n)
    vector = max((VECTOR_BYTES if splits == 1 else 4) // c.element_bytes, 1)
    if c.strides_bytes[1] <= c.strides_bytes[0] or work.m.max() == 1:
        row, column = kernel.tile(tiling.m, tiling.n, vector)
    else:
        column, row = kernel.tile(tiling.n, tiling.m, vector)
    for addend in work.addends:
        kernel.load(own(addend, m, n)[top + row, left + column], split == 0)
        kernel.wait()
    tiling.convert(kernel, c.element_bytes)
    (kernel.store if splits == 1 else kernel.atomic_add)(c[top + row, left + column])


def _skinny_tiling(work: Products, machine: Machine, lanes: int) -> tuple[Tiling, int]:
    """Enough workgroups, each with enough bytes on their way, to keep memory busy."""
    b = work.b.tensor
    tile_m = padded(int(work.m.max()))
    is_k_inner = b.strides_bytes[1] <= b.strides_bytes[0]
    tile_n = max(16 if is_k_inner else _STEP_ROW_BYTES // b.element_bytes, 2 * tile_m)
    while tile_n < 128 and work.tile_counts(tile_m, 2 * tile_n).sum() >= 2 * machine.cus:
        tile_n *= 2
    depth = int(work.k.max())
    tile_k = min(_SKINNY_STEP_BYTES // (tile_n * b.element_bytes), max(padded(depth), 16))
    wanted = tiles(machine.cus * 3 // 4, int(work.tile_counts(tile_m, tile_n).sum()))
    splits = max(min(padded(wanted), tiles(depth, tile_k) // 2, _SPLITS[-1]), 1)
    waves = _SKINNY_THREADS // lanes
    tiling = Tiling(tile_m, tile_n, tile_k, waves, 3, b.element_bytes, lanes, shares_depth=True)
    return tiling, splits


def _fastest_tiling(work: Products, machine: Machine, lanes: int) -> tuple[Tiling, int]:
    """By the estimate that libraries use: rounds of workgroups, times the cycles of one."""
    element_bytes, out_bytes = work.a.tensor.element_bytes, work.c.tensor.element_bytes
    tile_k, cu = _STEP_ROW_BYTES // element_bytes, machine.cu
    depth = float(np.average(work.k, weights=work.m * work.n))
    flops_per_cycle = cu.matrix_flops_per_cycle * 2 / element_bytes

    def cycles(choice: tuple[int, int, int]) -> float:
        m, n, splits = choice
        rounds = tiles(int(work.tile_counts(m, n).sum()) * splits, machine.cus)
        # Arithmetic and loads overlap, though never wholly.
        step = math.hypot(
            2 * m * n / flops_per_cycle, (m + n) * element_bytes / _LOADED_BYTES_PER_CYCLE
        )
        out_rate = _STORED_BYTES_PER_CYCLE if splits == 1 else _ADDED_BYTES_PER_CYCLE
        return rounds * (_START_CYCLES + depth / splits * step + m * n * out_bytes / out_rate)

    fitting = [
        (m, n, splits)
        for m, n, splits in product(_EDGES, _EDGES, _SPLITS)
        if splits <= max(depth // tile_k, 1)
        and 4 * m * n <= cu.simds * cu.simd_register_bytes // 2
        and (m + n) * _STEP_ROW_BYTES <= cu.lds_bytes
    ]
    m, n, splits = min(fitting or [(_EDGES[0], _EDGES[0], 1)], key=cycles)
    buffers = cu.lds_bytes // ((m + n) * _STEP_ROW_BYTES)
    waves = 4 if m * n <= _LARGEST_FOR_4_WAVES else 8
    stages = min(max(buffers, 1) + 1, _MAX_STAGES)
    return Tiling(m, n, tile_k, waves, stages, element_bytes, lanes), splits
