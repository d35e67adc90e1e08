"""Made-up device addresses, the same on every run, for sources that have no GPU to ask."""

from bisect import bisect_left, insort
from dataclasses import dataclass

_FIRST_ADDRESS = 0x7000_0000_0000
# The sizes by which PyTorch's caching allocator goes.
_BLOCK_BYTES = 512
_LARGEST_SMALL_BYTES = 1 << 20
_LARGE_PAGE_BYTES = 2 << 20
_SMALLEST_ALONE_BYTES = 10 << 20
_SHARED_SEGMENT_BYTES = 20 << 20


def _round_up(size_bytes: int, unit_bytes: int) -> int:
    return size_bytes + -size_bytes % unit_bytes


@dataclass(eq=False)
class _Block:
    """A part of a segment, linked to its neighbours there."""

    base: int
    size_bytes: int
    is_small: bool
    is_free: bool = True
    before: "_Block | None" = None
    after: "_Block | None" = None


class Allocator:
    """One device's address space.

    `allocate` and `free` follow PyTorch's caching allocator on one stream: a tensor takes the
    smallest free block that holds it, so a temporary usually lands where the last one was.
    """

    def __init__(self) -> None:
        self._end = _FIRST_ADDRESS
        self._blocks: dict[int, _Block] = {}
        self._free: dict[bool, list[tuple[int, int]]] = {True: [], False: []}  # size and base
        self.allocated_bytes = self.reserved_bytes = 0
        self.peak_allocated_bytes = self.peak_reserved_bytes = 0

    @property
    def spanned_bytes(self) -> int:
        return self._end - _FIRST_ADDRESS

    def reserve(self, size_bytes: int) -> int:
        """Addresses never used before. Small ranges are packed; others start on a large page."""
        is_small = size_bytes <= _LARGEST_SMALL_BYTES
        base = _round_up(self._end, _BLOCK_BYTES if is_small else _LARGE_PAGE_BYTES)
        self._end = base + size_bytes
        return base

    def allocate(self, size_bytes: int, *, fresh: bool = False) -> int:
        """With `fresh`, no tensor has been there before."""
        size_bytes = _round_up(max(size_bytes, 1), _BLOCK_BYTES)
        is_small = size_bytes <= _LARGEST_SMALL_BYTES
        free = self._free[is_small]
        at = len(free) if fresh else bisect_left(free, (size_bytes, 0))
        block = self._blocks[free.pop(at)[1]] if at < len(free) else self._segment_for(size_bytes)
        spare_bytes = block.size_bytes - size_bytes
        if spare_bytes > (0 if is_small else _LARGEST_SMALL_BYTES):
            rest = _Block(block.base + size_bytes, spare_bytes, is_small, True, block, block.after)
            if block.after:
                block.after.before = rest
            block.size_bytes, block.after = size_bytes, rest
            self._blocks[rest.base] = rest
            insort(free, (spare_bytes, rest.base))
        block.is_free = False
        self.allocated_bytes += block.size_bytes
        self.peak_allocated_bytes = max(self.peak_allocated_bytes, self.allocated_bytes)
        return block.base

    def free(self, base: int) -> None:
        block = self._blocks[base]
        free = self._free[block.is_small]
        block.is_free = True
        self.allocated_bytes -= block.size_bytes
        for other in (block.after, block.before):
            if other and other.is_free:
                del free[bisect_left(free, (other.size_bytes, other.base))]
                block, second = (block, other) if block.base < other.base else (other, block)
                block.size_bytes += self._blocks.pop(second.base).size_bytes
                block.after = second.after
                if block.after:
                    block.after.before = block
        insort(free, (block.size_bytes, block.base))

    def empty_cache(self) -> None:
        """Give up the segments that hold no tensor."""
        for free in self._free.values():
            for size_bytes, base in list(free):
                if not (self._blocks[base].before or self._blocks[base].after):
                    free.remove((size_bytes, base))
                    self.reserved_bytes -= self._blocks.pop(base).size_bytes

    def reset_peaks(self) -> None:
        self.peak_allocated_bytes = self.allocated_bytes
        self.peak_reserved_bytes = self.reserved_bytes

    def _segment_for(self, size_bytes: int) -> _Block:
        is_small = size_bytes <= _LARGEST_SMALL_BYTES
        if not is_small and size_bytes < _SMALLEST_ALONE_BYTES:
            size_bytes = _SHARED_SEGMENT_BYTES
        size_bytes = _round_up(size_bytes, _LARGE_PAGE_BYTES)
        block = _Block(self.reserve(size_bytes), size_bytes, is_small)
        self._blocks[block.base] = block
        self.reserved_bytes += size_bytes
        self.peak_reserved_bytes = max(self.peak_reserved_bytes, self.reserved_bytes)
        return block
