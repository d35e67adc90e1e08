"""A timing loop makes one launch thousands of times. It is evaluated only the first time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch

from numaloc.sources.torch.device import Allocation, Device
from numaloc.sources.triton.recorder import Parameter, Recorder
from numaloc.sources.uncomputed import Uncomputed
from numaloc.trace.model import Dispatch

_NUMBERS = (int, float, bool, type(None))


@dataclass(frozen=True)
class Outcome:
    """A launch's dispatch, if it was kept and touched memory, and the bytes that it touched."""

    dispatch: Dispatch | None
    touched_bytes: int


@dataclass(frozen=True)
class _Known:
    """By tensor argument: the version that was read, if any was, and what was left uncomputed."""

    outcome: Outcome
    versions: list[int | None]
    left: list[Uncomputed | None]


class Repeat:
    """One launch, to be matched with earlier ones of the same kernel and grid."""

    def __init__(
        self, earlier: dict[Hashable, _Known], device: Device, parameters: Sequence[Parameter]
    ) -> None:
        self._earlier = earlier
        self._allocations: list[Allocation] = []
        key: list[Hashable] = []
        self._is_plain = True
        for _, given in parameters:
            if type(given) in _NUMBERS:
                key.append(given)
            elif isinstance(given, torch.Tensor):
                self._allocations.append(whole := device.own(given))
                layout = given.storage_offset(), given.shape, given.stride(), given.dtype
                key.append((device.place(whole), whole.size_bytes, whole.uncomputed, layout))
            else:
                self._is_plain = False
        self._key = tuple(key)

    def replay(self) -> Outcome | None:
        known = self._earlier.get(self._key) if self._is_plain else None
        if known is None or any(
            version not in (None, each.version) or (version is not None and each.contents is None)
            for each, version in zip(self._allocations, known.versions, strict=True)
        ):
            return None
        for allocation, left in zip(self._allocations, known.left, strict=True):
            if left:
                allocation.distrust(*left)
        return known.outcome

    def remember(self, recorder: Recorder, outcome: Outcome) -> None:
        """Only a launch that changed no value can be skipped."""
        memory = recorder.memory
        if memory.pointees or any(each.is_writable for each in memory.buffers):
            return
        by_allocation = {each.allocation: each for each in memory.buffers}
        buffers = [by_allocation[each] for each in self._allocations]
        self._earlier[self._key] = _Known(
            outcome,
            [each.allocation.version if each.was_read else None for each in buffers],
            [None if each.on_a_copy else each.own_uncomputed for each in buffers],
        )


Earlier = dict[Hashable, _Known]
