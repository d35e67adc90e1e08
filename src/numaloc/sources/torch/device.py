"""The device's memory: each live storage's address, its contents, and what in it is unknown."""

import threading
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar
from weakref import ref

import torch

from numaloc.sources.torch.contents import Contents, View
from numaloc.sources.torch.tensors import CARRIER, Layout, Storage, Tensor, extent_of, tensors_in
from numaloc.sources.uncomputed import Uncomputed, Unknown
from numaloc.trace.allocator import Allocator

_VERSIONS = count(1)


@dataclass(eq=False)
class Allocation:
    """A storage, which it does not keep alive.

    One with no `contents` has real memory, on the host or on a real GPU, and gets an address only
    when a kernel is given it. Equal versions of the stand-in's storages mean equal bytes.
    """

    storage: "ref[Storage]"
    size_bytes: int
    contents: Contents | None = None
    address: int = 0
    version: int = 0
    uncomputed: Uncomputed | None = None

    def replace(self, contents: Contents) -> None:
        self.contents, self.version = contents, next(_VERSIONS)

    def for_writing(self) -> Storage:
        assert self.contents is not None
        self.replace(self.contents.for_writing())
        return self.contents.host()

    def distrust(self, unknown: Unknown, start: int, end: int) -> None:
        self.uncomputed = Uncomputed(unknown, start, end).joined(self.uncomputed)


class Device:
    """Its methods look at real tensors, so no torch mode may be watching."""

    of_capture: "ClassVar[Device | None]" = None  # that of the capture which is running

    def __init__(self, is_real: bool = False) -> None:
        self.is_real = is_real  # kernels also really run, so evaluation must leave no mark
        self.lock = threading.RLock()  # held for an operator or a launch
        self._allocator = Allocator()
        self._allocations: dict[int, Allocation] = {}  # by the address of torch's own object
        self._by_address: dict[int, Allocation] = {}
        self._addresses: list[int] = []
        # The collector may end a storage at any moment, even in the middle of an allocation.
        self._freed: list[int] = []
        self.on_placed: Callable[[int, int], None] = lambda address, size_bytes: None
        self.on_freed: Callable[[int], None] = lambda address: None

    @property
    def allocator(self) -> Allocator:
        self.settle()
        return self._allocator

    def settle(self) -> None:
        """Give back the memory of the storages that have ended."""
        while self._freed:
            address = self._freed.pop()
            self._allocator.free(address)
            del self._by_address[address]
            del self._addresses[bisect_right(self._addresses, address) - 1]
            self.on_freed(address)

    @property
    def is_empty(self) -> bool:
        return not self._allocations

    def find(self, tensor: Tensor) -> Allocation | None:
        has_storage = tensor.layout is torch.strided and torch._C._has_storage(tensor)
        return self.find_storage(tensor.untyped_storage()) if has_storage else None

    def find_storage(self, storage: Storage) -> Allocation | None:
        allocation = self._allocations.get(storage._cdata)
        if allocation and allocation.size_bytes != storage.nbytes():
            self._resize(allocation, storage.nbytes())
        return allocation

    def holds(self, tensor: Tensor) -> bool:
        """Whether a tensor is on the stand-in GPU."""
        return bool(tensor.is_meta) and self.find(tensor) is not None

    def own(self, tensor: Tensor) -> Allocation:
        return self.track(tensor.untyped_storage())

    def track(self, storage: Storage, *, fresh: bool = False) -> Allocation:
        """A meta storage that is new here is put on the stand-in GPU, and holds zeros."""
        if allocation := self.find_storage(storage):
            return allocation
        key, allocations, freed = storage._cdata, self._allocations, self._freed

        def release(_: object) -> None:
            if address := allocations.pop(key).address:
                freed.append(address)

        allocation = allocations[key] = Allocation(ref(storage, release), storage.nbytes())
        if storage.device.type == CARRIER.type:
            allocation.contents = Contents(allocation.size_bytes)
            self.place(allocation, fresh=fresh)
        return allocation

    def place(self, allocation: Allocation, *, fresh: bool = False) -> int:
        """Its address. As on a GPU, that of an empty storage is 0."""
        if not allocation.address and allocation.size_bytes:
            allocation.address = self.allocator.allocate(allocation.size_bytes, fresh=fresh)
            self._by_address[allocation.address] = allocation
            insort(self._addresses, allocation.address)
            self.on_placed(allocation.address, allocation.size_bytes)
        return allocation.address

    def overlapping(self, start: int, end: int) -> Iterator[Allocation]:
        """The live storages with bytes in [start, end)."""
        first = max(bisect_right(self._addresses, start) - 1, 0)
        for address in self._addresses[first : bisect_right(self._addresses, end - 1)]:
            allocation = self._by_address[address]
            is_live = allocation.storage() is not None and allocation.address == address
            if is_live and start < address + allocation.size_bytes:
                yield allocation

    def view_of(self, tensor: Tensor) -> View:
        contents = self.own(tensor).contents
        assert contents is not None
        return View(contents, Layout.of(tensor))

    def values_of(self, tensor: Tensor) -> Tensor:
        """A host tensor with the values, computed now if need be. It must not be written to."""
        if not self.holds(tensor):
            return tensor
        contents, layout = self.view_of(tensor)
        return layout.on(contents.host())

    def upload(self, values: Tensor) -> Tensor:
        """A tensor on the stand-in GPU, which takes over a host tensor's memory."""
        storage = self.upload_storage(values.untyped_storage())
        return Layout.of(values).on(storage)

    def upload_storage(self, host: Storage) -> Storage:
        storage = torch.UntypedStorage(host.nbytes(), device=CARRIER)
        self.track(storage).replace(Contents(host.nbytes(), host))
        return storage

    def distrust(self, tensors: Any, unknown: Unknown) -> None:
        for tensor in tensors_in(tensors):
            has_memory = self.holds(tensor) or not tensor.is_meta
            if has_memory and tensor.layout is torch.strided and tensor.numel():
                self.own(tensor).distrust(unknown, *extent_of(tensor))

    def unknown_in(self, tensors: Any) -> Unknown | None:
        found = [
            missing.unknown
            for tensor in tensors_in(tensors)
            if (allocation := self.find(tensor))
            and (missing := allocation.uncomputed)
            and missing.meets(*extent_of(tensor))
        ]
        return found[0].also_needing(found[1:]) if found else None

    def _resize(self, allocation: Allocation, size_bytes: int) -> None:
        old_address, old = allocation.address, allocation.contents
        allocation.address, allocation.size_bytes = 0, size_bytes
        if old is not None:
            allocation.replace(new := Contents(size_bytes))
            if kept_bytes := min(size_bytes, old.size_bytes):
                new.host()[:kept_bytes].copy_(old.host()[:kept_bytes])
            self.place(allocation)
        if old_address:
            self._freed.append(old_address)
