"""Operators that walk their tensors once: elementwise ones, copies, gathers and reductions.

As torch's own kernels do, these order the axes by stride, join those that are contiguous, and run
the lanes along the last.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from numaloc.sources.torch.models.launcher import VECTOR_BYTES, Launcher
from numaloc.sources.workloads.builtin.layouts import padded, tiles
from numaloc.sources.workloads.index import Index, Integers, Mask, as_index
from numaloc.sources.workloads.kernel import KernelBuilder
from numaloc.sources.workloads.tensor import Elements, Tensor

_ITEMS = 8  # of a lane
_TILE = 256 * _ITEMS
_LONGEST_ROW, _SHORTEST_ROW = 1024 * _ITEMS, 256
# Past this many, each workgroup takes every so-manyth tile. That keeps programs small, and leaves
# each tile on the die and in the turn that it would have had.
_MOST_WORKGROUPS = 2048
_MOST_DIES = 8
_FEWEST_TRIPS = 4  # of a part of a reduction
_REGISTERS = 32
_SETUP_INSTRUCTIONS, _INSTRUCTIONS_PER_ITEM = 20, 4


@dataclass(frozen=True)
class Stream:
    """A tensor with an extent for each axis of the operator, and a stride of 0 where it repeats.

    Along the first axis it is at `offsets_bytes`, if there are any.
    """

    tensor: Tensor
    use: Literal["load", "store", "add"]
    offsets_bytes: Integers | None = None

    def at(self, indices: Sequence[Index]) -> Elements:
        elements = self.tensor[tuple(indices)]
        if self.offsets_bytes is None:
            return elements
        return replace(elements, address=elements.address + indices[0].look_up(self.offsets_bytes))

    def moves_along(self, axis: int) -> bool:
        return bool(self.tensor.strides_bytes[axis]) or (
            not axis and self.offsets_bytes is not None
        )


def walk(
    launcher: Launcher,
    streams: Sequence[Stream],
    reduced: Collection[int] = (),
    *,
    flops: int = 0,
    rereads: bool = False,
) -> None:
    """A workgroup goes along the `reduced` axes.

    With `rereads`, as in a softmax, it stores nothing until it has seen them whole.
    """
    streams, extents, reduced = _simplified(streams, reduced)
    tile = _tile(extents, reduced)
    counts = [tiles(*each) for each in zip(extents, tile, strict=True)]
    along = max(reduced or range(len(counts)), key=counts.__getitem__)
    others = math.prod(counts) // counts[along]
    sums = [each for each in streams if each.use != "load" and not each.moves_along(along)]
    if not reduced:
        spread = min(tiles(_MOST_WORKGROUPS // others or 1, _MOST_DIES) * _MOST_DIES, counts[along])
    elif all(each.use == "load" or any(each is other for other in sums) for each in streams):
        spread = max(min(2 * launcher.machine.cus // others, counts[along] // _FEWEST_TRIPS), 1)
    else:
        spread = 1
    grid = [spread if axis == along else count for axis, count in enumerate(counts)]
    kernel = launcher.kernel(
        math.prod(grid),
        waves=tiles(math.prod(tile), _ITEMS * launcher.lanes_per_wave),
        registers_per_lane=_REGISTERS,
        flops=flops,
    )
    widest = max(each.tensor.element_bytes for each in streams)
    adds = any(each.use == "add" for each in streams)
    lanes = kernel.tile(tile[-2], tile[-1], max((4 if adds else VECTOR_BYTES) // widest, 1))
    inside = [*(as_index(0) for _ in tile[:-2]), *lanes]
    origins = [at * size for at, size in zip(np.unravel_index(kernel.x, grid), tile, strict=True)]
    indices = [lane + origin for lane, origin in zip(inside, origins, strict=True)]
    work = _INSTRUCTIONS_PER_ITEM * tiles(math.prod(tile), kernel.threads)

    def write(stream: Stream, where: Sequence[Index]) -> None:
        repeats = [axis for axis in range(len(grid)) if not stream.moves_along(axis)]
        mask = Mask(tuple(inside[axis] - 1 for axis in repeats))
        is_shared = stream.use == "add" or any(grid[axis] > 1 for axis in repeats)
        (kernel.atomic_add if is_shared else kernel.store)(stream.at(where), mask)

    def visit(*, stores: bool) -> None:
        loops = spread < counts[along]
        stride = spread * tile[along]
        for first in kernel.loop(origins[along], extents[along], stride) if loops else [None]:
            where = list(indices)
            if first is not None:
                where[along] = inside[along] + first
            for each in streams:
                if each.use == "load":
                    kernel.load(each.at(where))
            kernel.wait()
            kernel.compute(vector=work)
            if rereads and not loops:
                _reduce_across_lanes(kernel)
            for each in streams:
                if stores and each.use != "load" and each.moves_along(along):
                    write(each, where)

    kernel.compute(vector=_SETUP_INSTRUCTIONS)
    if rereads and spread < counts[along]:
        visit(stores=False)
        _reduce_across_lanes(kernel)
    visit(stores=True)
    if reduced and not rereads:
        _reduce_across_lanes(kernel)
    for each in sums:
        write(each, indices)


def _reduce_across_lanes(kernel: KernelBuilder) -> None:
    kernel.compute(vector=8, lds=8, barriers=2 * (kernel.waves > 1))


def _tile(extents: Sequence[int], reduced: Collection[int]) -> list[int]:
    last = len(extents) - 1
    longest = _LONGEST_ROW if last in reduced else _SHORTEST_ROW if last - 1 in reduced else _TILE
    columns = min(padded(extents[-1]), longest)
    return [*[1] * (last - 1), min(max(_TILE // columns, 1), padded(extents[-2])), columns]


def _simplified(
    streams: Sequence[Stream], reduced: Collection[int]
) -> tuple[list[Stream], list[int], list[int]]:
    """The streams over two axes or more, their largest extents, and which axes are reduced."""
    shapes = np.array([each.tensor.shape for each in streams], np.int64)
    strides = np.array([each.tensor.strides_bytes for each in streams], np.int64)
    extents = shapes.max(axis=0)
    is_pinned = any(each.offsets_bytes is not None for each in streams)
    # The lanes follow the tensor with most elements, or of those the last, which is an output.
    sizes = np.where(strides, shapes, 1).prod(axis=1)
    leader = len(streams) - 1 - int(sizes[::-1].argmax())
    free = [axis for axis in range(is_pinned, len(extents)) if extents[axis] > 1]
    axes = [0] * is_pinned + sorted(free, key=lambda axis: -strides[leader, axis])
    kept: list[int] = []
    for axis in axes:
        outer = kept[-1] if len(kept) > is_pinned else None
        if (
            outer is not None
            and (outer in reduced) == (axis in reduced)
            and (shapes[:, axis] == extents[axis]).all()
            and (strides[:, outer] == strides[:, axis] * extents[axis])[shapes[:, outer] > 1].all()
        ):
            shapes[:, outer] *= extents[axis]
            strides[:, outer] = strides[:, axis]
        else:
            kept.append(axis)
    # Axes of one element, which every stream has, make up the two.
    shapes = np.column_stack([shapes, np.ones_like(sizes)])
    strides = np.column_stack([strides, np.ones_like(sizes)])
    filling = [-1] * (2 - len(kept))
    kept = kept + filling if is_pinned else filling + kept
    simple = [
        replace(each, tensor=replace(each.tensor, shape=(*shape,), strides_bytes=(*stride,)))
        for each, shape, stride in zip(
            streams, shapes[:, kept].tolist(), strides[:, kept].tolist(), strict=True
        )
    ]
    still_reduced = [at for at, axis in enumerate(kept) if axis in reduced]
    return simple, shapes[:, kept].max(axis=0).tolist(), still_reduced


def move_bytes(
    launcher: Launcher,
    read: Sequence[tuple[Tensor, int]],
    written: Sequence[tuple[Tensor, int]],
) -> None:
    """Read or write the first so many bytes of each tensor, in equal pieces."""
    step = 256 * VECTOR_BYTES
    most = max(sum(size for _, size in side) for side in (read, written))
    piece = step * tiles(most, step * _MOST_WORKGROUPS)
    sides = [_pieces(side, piece) for side in (read, written)]
    kernel = launcher.kernel(
        max(len(starts) for starts, _ in sides),
        waves=256 // launcher.lanes_per_wave,
        registers_per_lane=_REGISTERS,
        flops=0,
    )
    _, byte = kernel.tile(1, step, VECTOR_BYTES)
    starts, sizes = np.zeros((2, 2, len(kernel.x)), np.int64)
    for side, (own_starts, own_sizes) in enumerate(sides):
        takers = np.arange(len(own_starts)) * len(kernel.x) // max(len(own_starts), 1)
        starts[side, takers], sizes[side, takers] = own_starts, own_sizes
    memory = replace([*read, *written][0][0], element_bytes=1)
    for first in kernel.loop(0, sizes.max(axis=0), step):
        load, store = (
            Elements(memory, byte + first + start, byte + first < size)
            for start, size in zip(starts, sizes, strict=True)
        )
        kernel.load(load)
        kernel.wait()
        kernel.compute(vector=_INSTRUCTIONS_PER_ITEM * _ITEMS)
        kernel.store(store)


def _pieces(tensors: Sequence[tuple[Tensor, int]], piece: int) -> tuple[list[int], list[int]]:
    spans = [
        (tensor.operand.base + offset, min(size - offset, piece))
        for tensor, size in tensors
        for offset in range(0, size, piece)
    ]
    return [start for start, _ in spans], [size for _, size in spans]
