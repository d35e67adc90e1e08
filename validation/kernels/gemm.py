"""The products that `workload:gemm` cannot say: persistent ones, and operands put in place."""

from collections.abc import Sequence

import numpy as np

from numaloc import Trace, WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import banded, tiles
from numaloc.sources.workloads.builtin.tiling import StepLoad, Tiling
from numaloc.sources.workloads.index import Integers
from numaloc.sources.workloads.tensor import Tensor
from numaloc.trace.remaps import DieChunks, Remap
from validation.rows import MIB

_DIES = 8


def _blocks_by_die(ids: Integers, count: int) -> Integers:
    return Remap((DieChunks(),)).apply(ids, count, _DIES)


def grouped_gemm(
    shape: Sequence[int],
    tiling: Tiling,
    *,
    dtype: str,
    group_m: int,
    remap: str | None = "tiles",
    workgroups: int | None = None,
    overlapped: bool = False,
    pitches: Sequence[int | None] = (None, None, None),
    b_layout: str = "nk",
    moved: tuple[str, int] | None = None,
) -> Trace:
    """Tiles in bands of `group_m` rows. Fewer `workgroups` than tiles take them in turn.

    `remap` gives each die a contiguous share of the "tiles", of the "workgroups", or is None.
    An `overlapped` kernel fetches for its next tile before it stores the last.
    `moved` is a tensor's name and its offset in MiB from a place after the other two.
    """
    m, n, k = shape
    build = WorkloadBuilder(dtype)
    extents = {"A": (m, k), "B": (n, k), "C": (m, n)}
    tensors: dict[str, Tensor] = {}
    for name in sorted(extents, key=lambda name: moved is not None and name == moved[0]):
        if moved and name == moved[0]:
            end = tiles(max(each.operand.end for each in tensors.values()), 2 * MIB) * 2 * MIB
            build.tensor("gap", -end % (256 * MIB) + moved[1] * MIB, element_bytes=1)
        order = (1, 0) if name == "B" and b_layout == "kn" else (0, 1)
        pitch = pitches["ABC".index(name)]
        tensors[name] = build.tensor(name, *extents[name], pitch=pitch, order=order)
    rows, columns, steps = tiles(m, tiling.m), tiles(n, tiling.n), tiles(k, tiling.k)
    count = rows * columns
    workgroups = workgroups or count
    kernel = build.kernel(
        "gemm",
        workgroups,
        waves=tiling.waves,
        registers_per_lane=tiling.registers_per_lane,
        lds_bytes=tiling.lds_bytes,
        flops=2 * m * n * k,
    )
    row, column = kernel.tile(tiling.m, tiling.n)
    first = _blocks_by_die(kernel.x, workgroups) if remap == "workgroups" else kernel.x

    def corner_and_loads(turn: int) -> tuple[tuple[Integers, Integers], Sequence[StepLoad]]:
        tile = first + turn * workgroups
        exists = tile < count
        tile = _blocks_by_die(tile, count) if remap == "tiles" else tile
        tile_row, tile_column = banded(tile, rows, columns, group_m)
        # Past the last tile the rows lie outside the tensors, and so nothing is loaded.
        top, left = np.where(exists, (tile_row * tiling.m, tile_column * tiling.n), max(m, n))
        return (top, left), (
            tiling.loader(kernel, tensors["A"], top, tiling.m),
            tiling.loader(kernel, tensors["B"], left, tiling.n),
        )

    for turn in range(tiles(count, workgroups)):
        kernel.exit(first + turn * workgroups >= count)
        (top, left), loads = corner_and_loads(turn)
        if not (overlapped and turn):
            tiling.prefetch(kernel, loads, steps)
        tiling.multiply(kernel, loads, steps)
        if overlapped:
            tiling.prefetch(kernel, corner_and_loads(turn + 1)[1], steps)
        tiling.convert(kernel, 2)
        kernel.store(tensors["C"][top + row, left + column])
    return build.finish()
