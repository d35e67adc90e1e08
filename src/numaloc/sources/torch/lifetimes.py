"""When each tensor on the stand-in GPU holds memory, and what for."""

from dataclasses import dataclass
from typing import Any

from numaloc.sources.torch.device import Device
from numaloc.sources.torch.tensors import tensors_in, unseen
from numaloc.trace.model import Lifetime, Role


@dataclass
class _Held:
    size_bytes: int
    first_id: int
    role: Role = "activations"


class Ledger:
    """It numbers the dispatches, since they are its clock."""

    def __init__(self, device: Device) -> None:
        self._device, self._next_id = device, 1
        self._held: dict[int, _Held] = {}  # by address
        self._ended: list[Lifetime] = []
        device.on_placed, device.on_freed = self._begin, self._end

    def next_dispatch(self) -> int:
        self._device.settle()
        self._next_id += 1
        return self._next_id - 1

    def mark(self, tensors: Any, role: Role, *, from_start: bool = False) -> None:
        with unseen():
            for tensor in filter(self._device.holds, tensors_in(tensors)):
                if held := self._held.get(self._device.own(tensor).address):
                    held.role = role
                    held.first_id = 1 if from_start else held.first_id

    @property
    def lifetimes(self) -> tuple[Lifetime, ...]:
        """What is still held lasts one past the last dispatch."""
        self._device.settle()
        held = (
            Lifetime(h.size_bytes, h.role, h.first_id, self._next_id) for h in self._held.values()
        )
        return (*self._ended, *held)

    def _begin(self, address: int, size_bytes: int) -> None:
        self._held[address] = _Held(size_bytes, self._next_id)

    def _end(self, address: int) -> None:
        held = self._held.pop(address)
        if held.first_id < self._next_id:
            self._ended.append(
                Lifetime(held.size_bytes, held.role, held.first_id, self._next_id - 1)
            )
