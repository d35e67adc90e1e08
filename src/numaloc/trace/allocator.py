"""Made-up device addresses, the same on every run, for sources that have no GPU to ask."""

_FIRST_ADDRESS = 0x7000_0000_0000
_BLOCK_BYTES = 512
_LARGEST_SMALL_BYTES = 1 << 20
_LARGE_PAGE_BYTES = 2 << 20


def _round_up(size_bytes: int, unit_bytes: int) -> int:
    return size_bytes + -size_bytes % unit_bytes


class Allocator:
    """One device's address space."""

    def __init__(self) -> None:
        self._end = self._next_small = self._small_end = _FIRST_ADDRESS

    @property
    def reserved_bytes(self) -> int:
        return self._end - _FIRST_ADDRESS

    def reserve(self, size_bytes: int) -> int:
        """The next free addresses. Small ranges are packed, and others start on a large page."""
        is_small = size_bytes <= _LARGEST_SMALL_BYTES
        base = _round_up(self._end, _BLOCK_BYTES if is_small else _LARGE_PAGE_BYTES)
        self._end = base + size_bytes
        return base

    def allocate(self, size_bytes: int) -> int:
        """As in PyTorch, small tensors share a page that they keep to themselves."""
        if size_bytes > _LARGEST_SMALL_BYTES:
            return self.reserve(size_bytes)
        if self._next_small + size_bytes > self._small_end:
            self._next_small = self.reserve(_LARGE_PAGE_BYTES)
            self._small_end = self._next_small + _LARGE_PAGE_BYTES
        base = self._next_small
        self._next_small += _round_up(size_bytes, _BLOCK_BYTES)
        return base
