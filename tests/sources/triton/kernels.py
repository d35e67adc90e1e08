"""Small kernels of our own, each with a feature that capture has to follow."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


@triton.jit
def gather_rows(table, indices, out, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    values = tl.load(table + tl.load(indices + row) * WIDTH + columns)
    tl.store(out + row * WIDTH + columns, values)


@triton.jit
def ragged_sums(values, starts, live, out, BLOCK: tl.constexpr):
    """An early exit, a loop of each workgroup's own length, and a branch inside it."""
    row = tl.program_id(0)
    if row >= tl.load(live):
        return
    first, end = tl.load(starts + row), tl.load(starts + row + 1)
    pointers = values + first + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for at in range(first, end, BLOCK):
        if at + BLOCK <= end:
            total += tl.load(pointers)
        else:
            total += tl.load(pointers, mask=tl.arange(0, BLOCK) < end - at, other=0.0)
        pointers += BLOCK
    tl.store(out + row, tl.sum(total))


@triton.jit(noinline=True)
def follow(links, node):
    if node % 2 == 0:
        return tl.load(links + node)
    return tl.load(links + node - 1)


@triton.jit
def walk_lists(links, ends):
    node = tl.program_id(0)
    while node >= 4:
        node = follow(links, node)
    tl.store(ends + tl.program_id(0), node)


@triton.jit
def count_down(x, out, n):
    """A negative step, division of negative numbers, and a three-dimensional grid."""
    me = tl.program_id(0) + tl.num_programs(0) * (tl.program_id(1) + 3 * tl.program_id(2))
    total = 0.0
    for step in range(n, -n, -3):
        total += tl.load(x + 32 + (step - me) // 4 + (step - me) % 5)
    tl.store(out + me, total)


@triton.jit
def wrap_around(x, out, BLOCK: tl.constexpr):
    """Sums that overflow 32 bits before they are used."""
    at = tl.program_id(0) * 0x3FFFFFFF + 0x7FFFFFF0 + tl.arange(0, BLOCK)
    hashed = (at.to(tl.int64) >> 28) + 8 + (at.to(tl.uint32) % 7).to(tl.int64)
    tl.store(
        out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.load(x + hashed, at > -5, 1.0)
    )


@triton.jit
def _larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def integer_tools(keys, out, N: tl.constexpr):
    at = tl.arange(0, N)
    values = tl.load(keys + tl.program_id(0) * N + at)
    out += tl.program_id(0) * 8 * N + at
    tl.store(out, tl.sort(values))
    tl.store(out + N, tl.cumsum(values, reverse=True))
    tl.store(out + 2 * N, tl.associative_scan(values, 0, _larger))
    tl.store(out + 3 * N, tl.histogram(values, N))
    tl.store(out + 4 * N, tl.gather(values, N - 1 - at, 0))
    tl.store(out + 5 * N, at + values.argmax(0))
    even, odd = tl.split(tl.reshape(values, (N // 2, 2)))
    tl.store(out + 6 * N, tl.interleave(odd, even))
    tl.store(out + 7 * N, tl.reshape(tl.trans(tl.reshape(values, (4, N // 4))), (N,)))


@triton.jit
def route_to_best(scores, experts, out, E: tl.constexpr, WIDTH: tl.constexpr):
    """An address that depends on floats."""
    token, columns = tl.program_id(0), tl.arange(0, WIDTH)
    gates = tl.load(scores + token * E + tl.arange(0, E))
    best = tl.argmax(tl.sigmoid((gates + gates).to(tl.float32)), 0)
    tl.store(out + token * WIDTH + columns, tl.load(experts + best * WIDTH + columns))


@triton.jit
def best_of_rows(scores, best, E: tl.constexpr):
    gates = tl.load(scores + tl.program_id(0) * E + tl.arange(0, E))
    tl.store(best + tl.program_id(0), tl.argmax(libdevice.tanh(gates), 0))


@triton.jit
def through_scratch(x, scratch, out):
    """Reads back a float that it wrote, and takes an address from it."""
    me = tl.program_id(0)
    tl.store(scratch + me, tl.load(x + me) * 2)
    tl.debug_barrier()
    tl.store(out + tl.load(scratch + me, volatile=True).to(tl.int32), 1.0)


@triton.jit
def bucket(keys, counts, slots, n, CAPACITY: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    key = tl.load(keys + at, mask=at < n)
    place = tl.atomic_add(counts + key, 1, mask=at < n)
    tl.store(slots + key * CAPACITY + place, at, mask=at < n)


@triton.jit
def sum_under_lock(x, totals, locks, N: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, N)
    lock, count, total = locks + row % 2, locks + 2 + row % 2, totals + row % 2 * N + columns
    partial = tl.load(x + row * N + columns)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(count) == 0:
        tl.atomic_xchg(count, 1)
    else:
        partial += tl.load(total)
    tl.store(total, partial)
    tl.atomic_xchg(lock, 0)


@triton.jit
def wait_for_next(flags, order):
    """Each workgroup waits for the one after it."""
    me = tl.program_id(0)
    while tl.atomic_add(flags + me + 1, 0) == 0:
        pass
    tl.store(order + me, tl.load(order + me + 1) + 1)
    tl.atomic_xchg(flags + me, 1)


@triton.jit
def take_from_queue(counter, out, tiles):
    tile = tl.atomic_add(counter, 1)
    while tile < tiles:
        tl.store(out + tile, 1.0)
        tile = tl.atomic_add(counter, 1)


@triton.jit
def copy_by_descriptors(source, out, rows, columns):
    written = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [16, 32])
    top, left = tl.program_id(0) * 16, tl.program_id(1) * 32
    written.store([top, left], source.load([top, left]))


@triton.jit
def copy_by_block_pointers(x, out, rows, columns):
    row = tl.program_id(0) * 16
    source = tl.make_block_ptr(x, (rows, columns), (columns, 1), (row, 0), (16, 32), (1, 0))
    target = tl.make_block_ptr(out, (rows, columns), (columns, 1), (row, 0), (16, 32), (1, 0))
    for _ in range(0, columns, 32):
        tl.store(target, tl.load(source, boundary_check=(0, 1)), boundary_check=(0, 1))
        source, target = tl.advance(source, (0, 32)), tl.advance(target, (0, 32))


@triton.jit
def sum_pointees(addresses, outs, N: tl.constexpr):
    me = tl.program_id(0)
    x = tl.load(addresses + me).to(tl.pointer_type(tl.float32))
    tl.store(outs[0] + me, tl.sum(tl.load(x + tl.arange(0, N))) * outs[1])


@triton.jit
def index_by_assembly(x, out, ASSEMBLY: tl.constexpr):
    at = tl.arange(0, 64)
    moved = tl.inline_asm_elementwise(ASSEMBLY, "=v,v", [at.to(tl.int64)], tl.int64, False, 1)
    tl.store(out + at, tl.load(x + moved))


@triton.jit
def specialised_matmul(a, b, out, K):
    left = tl.make_tensor_descriptor(a, [128, K], [K, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [128, K], [K, 1], [128, 64])
    total = tl.zeros((128, 128), tl.float32)
    for k in tl.range(0, K, 64, warp_specialize=True):
        total = tl.dot(left.load([0, k]), right.load([0, k]).T, total)
    tl.make_tensor_descriptor(out, [128, 128], [128, 1], [128, 128]).store(
        [0, 0], total.to(tl.float16)
    )


@triton.jit
def arithmetic(given, out):
    """Each operation on a sum of a scalar, a column and a row, which capture keeps apart."""
    at = tl.arange(0, 8)
    given += tl.program_id(0) * 24
    scalar, column, row = (
        tl.load(given),
        tl.load(given + 8 + at)[:, None],
        tl.load(given + 16 + at)[None, :],
    )
    total = scalar + column + row
    out += tl.program_id(0) * 1024 + at[:, None] * 8 + at[None, :]
    tl.store(out, total.to(tl.int64) - column.to(tl.int64))
    tl.store(out + 64, (total - row * 3) * scalar)
    tl.store(out + 2 * 64, total * row)
    tl.store(out + 3 * 64, total // (row & 0x3F))
    tl.store(out + 4 * 64, total % (scalar & 0x7F))
    tl.store(out + 5 * 64, (total + 12) % 31)
    tl.store(out + 6 * 64, total >> (row & 7))
    tl.store(out + 7 * 64, total << (column & 7))
    tl.store(out + 8 * 64, total.to(tl.int16) + 1)
    tl.store(out + 9 * 64, (total < 9) & (column >= 3) & (row != scalar))
    tl.store(out + 10 * 64, (total > scalar) | (row <= column))
    tl.store(out + 11 * 64, tl.where(scalar > 0, total, row) ^ column)
    tl.store(out + 12 * 64, tl.minimum(total, row) + tl.maximum(total, scalar))
    tl.store(out + 13 * 64, tl.trans(total) + tl.max(total, 0)[None, :])
    tl.store(out + 14 * 64, tl.umulhi(total.to(tl.uint32), row.to(tl.uint32)))
    for _ in range(tl.program_id(0) * 2):
        total = total * scalar + row
    tl.store(out + 15 * 64, total)


@triton.jit
def step_by_scalars(out, step, first: tl.int64):
    tl.store(out + tl.program_id(0) * step.to(tl.int32) + (first << 40 >> 40), 1.0)


@triton.jit
def scaled_products(a, b, out, scale, STEPS: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    left, best = tl.load(a + tile), tl.zeros((64, 64), tl.float32)
    for step in range(STEPS):
        best = tl.maximum(best, tl.dot(left, tl.load(b + step * 4096 + tile)) * scale)
    tl.store(out + tile, best)


@triton.jit
def persistent_matmul(a, b, out, tiles, K, FLATTEN: tl.constexpr):
    at = tl.arange(0, 64)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=FLATTEN):
        rows = tile * 64 + at[:, None]
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, K, 64):
            left = tl.load(a + rows * K + k + at[None, :])
            right = tl.load(b + at[None, :] * K + k + at[:, None])
            total = tl.dot(left, right, total)
        tl.store(out + rows * 64 + at[None, :], total)
