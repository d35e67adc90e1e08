"""The memory that one dispatch can reach, and which of its bytes were never computed."""

import ctypes
import gc
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from numaloc.sources.torch.device import Device, Storage
from numaloc.sources.triton import numbers
from numaloc.sources.triton.numbers import Array
from numaloc.sources.uncomputed import Uncomputed


@dataclass(eq=False)
class Buffer:
    """A storage during one dispatch. `base` is its made-up address, and `native` its real one."""

    storage: Storage
    name: str
    base: int
    native: int
    size_bytes: int
    uncomputed: Uncomputed | None
    on_a_copy: bool
    own_uncomputed: Uncomputed | None = None
    original: Array | None = None

    @cached_property
    def contents(self) -> Array:
        self._host = self.storage.cpu()
        if self.on_a_copy and self._host is self.storage:
            self._host = self.storage.clone()
        raw = (ctypes.c_uint8 * self.size_bytes).from_address(self._host.data_ptr())
        return np.frombuffer(memoryview(raw), np.uint8)

    def by_byte(self, element: str) -> Array:
        """Item i is the element that starts at byte i."""
        dtype = numbers.bits_dtype(element)
        return np.ndarray((self.size_bytes - dtype.itemsize + 1,), dtype, self.contents, 0, (1,))


class DispatchMemory:
    """The storages that a dispatch can reach. Other bytes read as zero and keep nothing."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.buffers: list[Buffer] = []
        self.pointees: list[Buffer] = []  # those reached by an address held as an integer
        self.changes = 0  # counts the writes that changed something

    def add(self, storage: Storage, name: str) -> Buffer:
        for buffer in self.buffers:
            if buffer.storage is storage:
                return buffer
        base, missing = self._device.address_of(storage), self._device.uncomputed.get(storage)
        self.buffers.append(
            Buffer(
                storage,
                name,
                base,
                storage.data_ptr(),
                storage.nbytes(),
                missing,
                self._device.is_real,
            )
        )
        return self.buffers[-1]

    def holding(self, start: int, end: int) -> Buffer | None:
        for buffer in self.buffers:
            if buffer.base <= start and end <= buffer.base + buffer.size_bytes:
                return buffer
        return None

    def split(self, addresses: Array, width_bytes: int) -> Iterator[tuple[Buffer, Any, Array]]:
        """Each buffer that flat `addresses` reach, with which of them do and their offsets."""
        if addresses.size == 0:
            return
        if only := self.holding(int(addresses.min()), int(addresses.max()) + width_bytes):
            yield only, slice(None), addresses - only.base
            return
        for buffer in self.buffers:
            offsets = addresses - buffer.base
            inside = (offsets >= 0) & (offsets <= buffer.size_bytes - width_bytes)
            if inside.any():
                yield buffer, inside, offsets[inside]

    def uncomputed_at(self, addresses: Array, element: str) -> Iterator[tuple[Uncomputed, bool]]:
        """The ranges that `addresses` fall in, and whether each was left by this dispatch."""
        width_bytes = numbers.size_bytes(element)
        if any(buffer.uncomputed or buffer.own_uncomputed for buffer in self.buffers):
            for buffer, _, offsets in self.split(addresses, width_bytes):
                for missing in (buffer.uncomputed, buffer.own_uncomputed):
                    if missing and np.any(
                        (offsets < missing.end) & (offsets + width_bytes > missing.start)
                    ):
                        yield missing, missing is buffer.own_uncomputed

    def read(self, addresses: Array, element: str) -> Array:
        bits = np.zeros(addresses.size, numbers.bits_dtype(element))
        for buffer, which, offsets in self.split(addresses, bits.itemsize):
            bits[which] = buffer.by_byte(element)[offsets]
        return numbers.from_bits(bits, element)

    def write(self, addresses: Array, element: str, values: Array) -> None:
        bits = numbers.to_bits(values, element)
        for buffer, which, offsets in self.split(addresses, bits.itemsize):
            items = buffer.by_byte(element)
            if not np.array_equal(items[offsets], bits[which]):
                if buffer.original is None:
                    buffer.original = buffer.contents.copy()
                items[offsets] = bits[which]
                self.changes += 1

    def undo(self) -> None:
        for buffer in self.buffers:
            buffer.own_uncomputed = None
            if buffer.original is not None:
                buffer.contents[:] = buffer.original

    def commit(self) -> None:
        for buffer in self.buffers:
            if buffer.own_uncomputed and not buffer.on_a_copy:
                self._device.uncomputed[buffer.storage] = buffer.own_uncomputed.joined(
                    buffer.uncomputed
                )

    def from_native(self, pointers: Array, mask: Array | None = None) -> Array:
        """Made-up addresses for real ones, such as `data_ptr()` gives. Others stay as they are."""
        addresses, known = self._translate(pointers, "native", "base")
        wanted = pointers[~known & (pointers != 0) & (True if mask is None else mask)]
        if wanted.size and self._find_pointees(wanted):
            addresses, _ = self._translate(pointers, "native", "base")
        return addresses

    def to_native(self, addresses: Array) -> Array:
        return self._translate(addresses, "base", "native")[0]

    def _translate(self, addresses: Array, before: str, after: str) -> tuple[Array, Array]:
        moved, known = addresses.copy(), np.zeros(addresses.shape, bool)
        for buffer in self.buffers:
            offsets = addresses - getattr(buffer, before)
            inside = (offsets >= 0) & (offsets < buffer.size_bytes)
            moved[inside] = offsets[inside] + getattr(buffer, after)
            known |= inside
        return moved, known

    def _find_pointees(self, pointers: Array) -> bool:
        """They are numbered, and placed, in the order of their first pointers."""
        distinct, firsts = np.unique(pointers, return_index=True)
        found = {}
        for storage in self._live_storages:
            start = storage.data_ptr()
            low, high = np.searchsorted(distinct, [start, start + storage.nbytes()])
            if low < high:
                found[firsts[low:high].min()] = storage
        for _, storage in sorted(found.items()):
            self.pointees.append(self.add(storage, f"pointee{len(self.pointees)}"))
        return bool(found)

    @cached_property
    def _live_storages(self) -> list[Storage]:
        """A kernel may be given any tensor's address inside another, and nothing lists them."""
        plain = (torch.Tensor, torch.nn.Parameter)
        tensors = [each for each in gc.get_objects() if type(each) in plain]
        storages = [each.untyped_storage() for each in tensors if each.layout == torch.strided]
        return list(dict.fromkeys(storages))
