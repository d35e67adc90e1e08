"""The made-up allocator, against the rules of PyTorch's caching allocator."""

import random

from numaloc.trace.allocator import Allocator

MB = 1 << 20


def test_segments_and_blocks_have_pytorchs_sizes():
    allocator = Allocator()
    first, second = allocator.allocate(1), allocator.allocate(513)
    assert (second - first, allocator.allocated_bytes, allocator.reserved_bytes) == (
        512,
        1536,
        2 * MB,
    )
    medium = [allocator.allocate(3 * MB + 1) for _ in range(2)]
    assert (medium[1] - medium[0], allocator.reserved_bytes) == (3 * MB + 512, 22 * MB)
    before = allocator.allocated_bytes
    large = allocator.allocate(31 * MB)  # the last megabyte is too little to split off
    assert (large % (2 * MB), allocator.allocated_bytes - before) == (0, 32 * MB)


def test_the_smallest_free_block_is_reused_and_neighbours_join():
    allocator = Allocator()
    a, b, _, d, _ = (allocator.allocate(size) for size in (1024, 1024, 512, 1536, 512))
    for each in (b, d, a):
        allocator.free(each)
    assert [allocator.allocate(size) for size in (1536, 2048)] == [d, a]


def test_live_blocks_never_overlap_and_all_memory_comes_back():
    allocator, live, generator = Allocator(), {}, random.Random(0)
    for _ in range(2000):
        if live and generator.random() < 0.48:
            allocator.free(base := generator.choice(list(live)))
            del live[base]
        else:
            size = generator.randrange(1, 1 << generator.randrange(1, 26))
            base = allocator.allocate(size)
            assert all(base + size <= other or end <= base for other, end in live.items())
            live[base] = base + size
    for base in live:
        allocator.free(base)
    allocator.empty_cache()
    assert (allocator.allocated_bytes, allocator.reserved_bytes) == (0, 0)
    assert 0 < allocator.peak_allocated_bytes <= allocator.peak_reserved_bytes
