"""The memory that one dispatch can reach, and which of its bytes were never computed."""

import ctypes
import gc
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from numaloc.sources.torch.device import Allocation, Device
from numaloc.sources.torch.tensors import Storage
from numaloc.sources.triton import numbers
from numaloc.sources.triton.numbers import Array
from numaloc.sources.uncomputed import Uncomputed


@dataclass(eq=False)
class Buffer:
    """A storage during one dispatch.

    `base` is its address in the trace, and `native` what `data_ptr()` tells the script. They differ
    only for a storage with real memory. `host` is None until its bytes have been needed.
    """

    allocation: Allocation
    name: str
    base: int
    native: int
    size_bytes: int
    uncomputed: Uncomputed | None
    on_a_copy: bool
    own_uncomputed: Uncomputed | None = None
    host: Storage | None = None
    was_read: bool = False
    is_writable: bool = False
    original: Array | None = None

    def contents(self, *, for_writing: bool = False) -> Array:
        if self.host is None or (for_writing and not self.is_writable):
            self.host, self.is_writable = self._fetch(for_writing), for_writing
            self.was_read = True
            raw = (ctypes.c_uint8 * self.size_bytes).from_address(self.host.data_ptr())
            self._bytes = np.frombuffer(memoryview(raw), np.uint8)
        return self._bytes

    def by_byte(self, element: str) -> Array:
        """Item i is the element that starts at byte i."""
        dtype = numbers.bits_dtype(element)
        return np.ndarray((self.size_bytes - dtype.itemsize + 1,), dtype, self.contents(), 0, (1,))

    def _fetch(self, for_writing: bool) -> Storage:
        if (contents := self.allocation.contents) is not None:
            return self.allocation.for_writing() if for_writing else contents.host()
        storage: Storage = self.allocation.storage()
        host = storage.cpu()
        return host.clone() if for_writing and self.on_a_copy and host is storage else host


class DispatchMemory:
    """The storages that a dispatch can reach. Other bytes read as zero and keep nothing."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.buffers: list[Buffer] = []
        self.pointees: list[Buffer] = []  # those that were reached without being arguments
        self.changes = 0  # counts the writes that changed something

    def add(self, storage: Storage, name: str) -> Buffer:
        allocation = self._device.track(storage)
        for buffer in self.buffers:
            if buffer.allocation is allocation:
                return buffer
        base = self._device.place(allocation)
        native = storage.data_ptr() if allocation.contents is None else base
        facts = allocation.size_bytes, allocation.uncomputed, self._device.is_real
        self.buffers.append(Buffer(allocation, name, base, native, *facts))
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
            if not np.array_equal(buffer.by_byte(element)[offsets], bits[which]):
                if buffer.original is None:
                    buffer.original = buffer.contents(for_writing=True).copy()
                buffer.by_byte(element)[offsets] = bits[which]
                self.changes += 1

    def undo(self) -> None:
        for buffer in self.buffers:
            buffer.own_uncomputed = None
            if buffer.original is not None:
                buffer.contents()[:] = buffer.original

    def commit(self) -> None:
        """Also lets go of real storages, whose addresses are freed when the script drops them."""
        for buffer in self.buffers:
            if buffer.own_uncomputed and not buffer.on_a_copy:
                buffer.allocation.distrust(*buffer.own_uncomputed)
            buffer.host = buffer.original = None
            vars(buffer).pop("_bytes", None)

    def from_native(self, pointers: Array, mask: Array | None = None) -> Array:
        """The trace's addresses for those that `data_ptr()` gives. Others stay as they are."""
        addresses, known = self._translate(pointers, "native", "base")
        wanted = pointers[~known & (pointers != 0) & (True if mask is None else mask)]
        if wanted.size and (self.reach(wanted) | self._reach_real(wanted)):
            addresses, _ = self._translate(pointers, "native", "base")
        return addresses

    def to_native(self, addresses: Array) -> Array:
        return self._translate(addresses, "base", "native")[0]

    def reach(self, addresses: Array) -> bool:
        """Take in the stand-in GPU's tensors that `addresses` fall in. True if any is new."""
        live = self._device.overlapping(int(addresses.min()), int(addresses.max()) + 1)
        found = [(each.address, each.storage()) for each in live if each.contents is not None]
        return self._add_pointees(addresses, found)

    def _reach_real(self, pointers: Array) -> bool:
        pointers = pointers[~self._translate(pointers, "native", "base")[1]]
        if pointers.size == 0:
            return False
        found = [
            (each.data_ptr(), each) for ref in self._real_storages if (each := ref()) is not None
        ]
        return self._add_pointees(pointers, found)

    def _add_pointees(self, pointers: Array, candidates: list[tuple[int, Storage]]) -> bool:
        """They are numbered in the order of their first pointers."""
        known = {buffer.native for buffer in self.buffers}
        candidates = [each for each in candidates if each[0] not in known]
        if not candidates:
            return False
        distinct, firsts = np.unique(pointers, return_index=True)
        found = {}
        for start, storage in candidates:
            low, high = np.searchsorted(distinct, [start, start + storage.nbytes()])
            if low < high:
                found[firsts[low:high].min()] = storage
        for _, storage in sorted(found.items()):
            self.pointees.append(self.add(storage, f"pointee{len(self.pointees)}"))
        return bool(found)

    def _translate(self, addresses: Array, before: str, after: str) -> tuple[Array, Array]:
        moved, known = addresses.copy(), np.zeros(addresses.shape, bool)
        for buffer in self.buffers:
            offsets = addresses - getattr(buffer, before)
            inside = (offsets >= 0) & (offsets < buffer.size_bytes)
            moved[inside] = offsets[inside] + getattr(buffer, after)
            known |= inside
        return moved, known

    @cached_property
    def _real_storages(self) -> "list[weakref.ref[Storage]]":
        """Nothing but the collector lists the tensors that have real memory."""
        plain = (torch.Tensor, torch.nn.Parameter)
        tensors = [each for each in gc.get_objects() if type(each) in plain]
        dense = [each for each in tensors if each.layout == torch.strided and not each.is_meta]
        return list(map(weakref.ref, dict.fromkeys(each.untyped_storage() for each in dense)))
