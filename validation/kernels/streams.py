"""Kernels that only move bytes: streams, a stand-in for split-K, atomics and cache probes."""

from collections.abc import Callable

from numaloc import Trace, WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import accumulator, tiles
from numaloc.sources.workloads.index import Index, Integers
from numaloc.sources.workloads.kernel import KernelBuilder
from numaloc.sources.workloads.tensor import Tensor
from validation.rows import KIB, MIB

_DIES, _CUS_PER_DIE = 8, 32  # of the MI355X, on which all but `one_element_each` ran
_FLOATS_PER_LANE = 4
_FLOATS_PER_KIB = KIB // 4

# Loads or stores a block.
_Move = Callable[[Index | int], None]


def _blocks(kernel: KernelBuilder, count: int, load: _Move, store: _Move | None = None) -> None:
    """Walk `count` blocks, issuing the next one's load before the last is used."""
    load(0)
    for block in kernel.loop(0, count - 1):
        load(block + 1)
        kernel.wait(in_flight=1)
        if store:
            store(block)
    kernel.wait()
    if store:
        store(count - 1)


def _block_lanes(kernel: KernelBuilder, kib: int) -> Index:
    return kernel.tile(1, kib * _FLOATS_PER_KIB, _FLOATS_PER_LANE)[1]


def stream(
    operation: str,
    workgroups: int,
    waves: int,
    unroll: int,
    blocks: int,
    *,
    packed: bool = False,
    grid: bool = False,
    modifier: str = "",
    passes: int = 1,
) -> Trace:
    """Each workgroup reads, writes or copies `blocks` blocks of `waves` x `unroll` KiB.

    Its blocks are contiguous or, with `grid`, dealt in turn. `packed` fills die 0 first.
    """
    build = WorkloadBuilder("fp32")
    extents = (workgroups, blocks, waves * unroll * _FLOATS_PER_KIB)
    order = (1, 0, 2) if grid else (0, 1, 2)
    source, target = (build.tensor(name, *extents, order=order) for name in ("source", "target"))
    launched = _DIES * _CUS_PER_DIE if packed else workgroups
    kernel = build.kernel("stream", launched, waves=waves, max_workgroups_per_cu=1, flops=0)
    own = kernel.x % _DIES * _CUS_PER_DIE + kernel.x // _DIES if packed else kernel.x
    kernel.exit(own >= workgroups)
    lanes = _block_lanes(kernel, waves * unroll)

    def load(block: Index | int) -> None:
        kernel.load(source[own, block, lanes], cache_modifier=modifier)

    def store(block: Index | int) -> None:
        kernel.store(target[own, block, lanes])

    for _ in range(passes):
        if operation == "write":
            for block in kernel.loop(0, blocks):
                store(block)
        else:
            _blocks(kernel, blocks, load, store if operation == "copy" else None)
    return build.finish()


def fill(size_bytes: int) -> Trace:
    """Write a buffer that lies far from every other kernel's tensors."""
    build = WorkloadBuilder("fp32")
    build.tensor("gap", 1 << 40, element_bytes=1)
    blocks = tiles(size_bytes, 1024 * 16 * KIB)
    buffer = build.tensor("flush", blocks, 1024, 16 * _FLOATS_PER_KIB)
    kernel = build.kernel("flush", 1024, flops=0)
    for block in kernel.loop(0, blocks):
        kernel.store(buffer[block, kernel.x, _block_lanes(kernel, 16)])
    return build.finish()


def split_k(
    variant: str,
    splits: int,
    tile_count: int,
    read_kib: int,
    out_kib: int,
    waves: int,
    block_kib: int,
) -> Trace:
    """Split-K without the product: read a share of a tile's input, then deliver a whole tile."""
    build = WorkloadBuilder("fp32")
    width = block_kib * _FLOATS_PER_KIB
    blocks, out_blocks = read_kib // block_kib // splits, out_kib // block_kib
    source = build.tensor("source", tile_count, splits, blocks, width)
    partials = build.tensor("partials", splits, tile_count, out_blocks, width)
    out = build.tensor("out", tile_count, out_blocks, width)

    def launch(name: str, *grid: int) -> tuple[KernelBuilder, Index]:
        kernel = build.kernel(name, *grid, waves=waves, max_workgroups_per_cu=1, flops=0)
        return kernel, _block_lanes(kernel, block_kib)

    if variant == "atomic":
        zero, lanes = launch("zero", out_blocks, tile_count)
        zero.store(out[zero.y, zero.x, lanes])
    kernel, lanes = launch("split", tile_count, splits)
    _blocks(kernel, blocks, lambda block: kernel.load(source[kernel.x, kernel.y, block, lanes]))
    for block in kernel.loop(0, out_blocks):
        if variant == "two_pass":
            kernel.store(partials[kernel.y, kernel.x, block, lanes])
        else:
            (kernel.atomic_add if variant == "atomic" else kernel.store)(
                out[kernel.x, block, lanes]
            )
    if variant == "two_pass":
        join, lanes = launch("join", out_blocks, tile_count)
        _blocks(join, splits, lambda split: join.load(partials[split, join.y, join.x, lanes]))
        join.store(out[join.y, join.x, lanes])
    return build.finish()


def one_tile(operation: str, dtype: str, lanes: str, workgroups: int, waves: int) -> Trace:
    """Each workgroup loads, stores or adds to a 256 x 256 tile of its own."""
    build = WorkloadBuilder(dtype)
    tile = build.tensor("tile", workgroups, 256, 256)
    kernel = build.kernel("one_tile", workgroups, waves=waves, max_workgroups_per_cu=1, flops=0)
    if lanes == "4B_per_lane_over_16_rows":
        row, column = accumulator(kernel, 256, 256, mfma=16, waves_across=2)
    else:
        adjacent_bytes = 4 if lanes == "4B_per_lane_contiguous" else 16
        row, column = kernel.tile(256, 256, adjacent_bytes // tile.element_bytes)
        if dtype == "bf16":  # the accumulators pass through LDS on their way into rows
            held = 256 * 256 // kernel.threads
            kernel.compute(vector=held, lds=held // 2, lds_bytes=4 * 64 * held, barriers=1)
    getattr(kernel, operation)(tile[kernel.x, row, column])
    return build.finish()


def retention(
    written_mib: int, other_mib: int, modifier: str, read_first: bool, read_back: bool
) -> Trace:
    """Die 0 writes a buffer, reads another, then reads a neighbour's share, newest lines first."""
    build = WorkloadBuilder("fp32")
    kernel = build.kernel("retention", _DIES * _CUS_PER_DIE, max_workgroups_per_cu=1, flops=0)
    kernel.exit(kernel.x % _DIES != 0)
    own, lanes = kernel.x // _DIES, _block_lanes(kernel, 4)
    blocks_per_mib = MIB // _CUS_PER_DIE // (4 * KIB)
    blocks = written_mib * blocks_per_mib
    written = build.tensor("written", _CUS_PER_DIE, blocks, 4 * _FLOATS_PER_KIB)
    other_blocks = other_mib * blocks_per_mib
    other = build.tensor("other", _CUS_PER_DIE, max(other_blocks, 1), 4 * _FLOATS_PER_KIB)

    def read(tensor: Tensor, share: Integers, count: int, backwards: bool = False) -> None:
        first, step = (count - 1, -1) if backwards else (0, 1)
        _blocks(kernel, count, lambda at: kernel.load(tensor[share, first + at * step, lanes]))
        kernel.barrier()

    if read_first:
        read(written, own, blocks)
    for block in kernel.loop(0, blocks):
        kernel.store(written[own, block, lanes], cache_modifier=modifier)
    kernel.barrier()
    if other_mib:
        read(other, own, other_blocks)
    if read_back:
        read(written, (own + 1) % _CUS_PER_DIE, blocks, backwards=True)
    return build.finish()


def one_element_each(
    loads: int, stores: int, threads: int, per_cu: int, workgroups: int, lanes_per_wave: int
) -> Trace:
    """Each thread loads one fp64 element from each of `loads` vectors, and stores `stores`."""
    build = WorkloadBuilder("fp64")
    vectors = [build.tensor(f"x{at}", workgroups, threads) for at in range(loads + stores)]
    kernel = build.kernel(
        "one_element_each",
        workgroups,
        waves=tiles(threads, lanes_per_wave),
        lanes_per_wave=lanes_per_wave,
        max_workgroups_per_cu=per_cu,
        flops=0,
    )
    kernel.compute(vector=8)  # the index, its bound and the addresses
    for vector in vectors[:loads]:
        kernel.load(vector[kernel.x, kernel.thread])
    kernel.wait()
    for vector in vectors[loads:]:
        kernel.store(vector[kernel.x, kernel.thread])
    return build.finish()
