"""A call, as the functions that choose its model see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.models.launcher import Launcher
from numaloc.sources.torch.models.streams import Stream
from numaloc.sources.torch.tensors import Tensor, operand_of
from numaloc.sources.workloads import tensor as described
from numaloc.sources.workloads.index import Integers

# Computing more than this on the host, only to learn some indices, is not worth the wait.
_MOST_COMPUTED_BYTES = 256 << 20


class NoModelError(Exception):
    """This form of the operator has no model, so only its bytes are counted."""


@dataclass
class Operator:
    call: Call
    device: Device
    invents_indices: bool = False

    @property
    def name(self) -> str:
        """The same for an operator and for its in-place form."""
        return self.call.name.removesuffix("_")

    @cached_property
    def arguments(self) -> dict[str, Any]:
        call = self.call
        if call.func is None:
            return {**dict(call.read), **dict(call.written), **call.kwargs}
        parameters = call.func._schema.arguments
        given = zip((each.name for each in parameters), call.args, strict=False)
        return (
            {each.name: each.default_value for each in parameters} | dict(given) | {**call.kwargs}
        )

    def held(self, tensors: Sequence[Tensor | None]) -> list[Tensor]:
        """Those that a kernel would touch. A scalar on the host is passed to it by value."""
        return [t for t in tensors if t is not None and self.device.holds(t) and t.numel()]

    def described(self, view: Tensor) -> described.Tensor:
        if not self.held([view]):
            raise NoModelError
        view, size = view if view.dim() else view[None], view.element_size()
        operand = operand_of(view, "", self.device.own(view).address)
        strides_bytes = tuple(each * size for each in view.stride())
        return described.Tensor(operand, tuple(view.shape), strides_bytes, size)

    def loads(self, views: Sequence[Tensor]) -> list[Stream]:
        return [Stream(self.described(each), "load") for each in views]

    def stores(self, views: Sequence[Tensor]) -> list[Stream]:
        return [Stream(self.described(each), "store") for each in views]

    def values(self, tensor: Tensor) -> Integers | None:
        """None if they are unknown, or would take long to compute."""
        if self.device.unknown_in(tensor):
            return None
        if self.device.holds(tensor):
            pending, seen, size_bytes = [self.device.view_of(tensor).contents], set(), 0
            while pending:
                if (maker := pending.pop().maker) and maker not in seen:
                    seen.add(maker)
                    pending += maker.inputs
                    size_bytes += sum(each.size_bytes for each in maker.inputs)
                if size_bytes > _MOST_COMPUTED_BYTES:
                    return None
        return np.array(self.device.values_of(tensor).numpy(), np.int64)


# Describes the kernel. It is called once for all calls with equal shapes and deciding values.
Model = Callable[[Operator, Launcher], None]


def broadcast(view: Tensor, shape: Sequence[int]) -> Tensor:
    """An axis of another length than one stays as it is."""
    view = view[(None,) * (len(shape) - view.dim())]
    return view.expand(
        [size if own == 1 else own for own, size in zip(view.shape, shape, strict=True)]
    )


def offsets_bytes(view: Tensor, axes: int) -> Integers:
    """Of each position along the first `axes`, in row-major order."""
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(view.shape[:axes], view.stride(), strict=False):
        offsets = np.add.outer(offsets, np.arange(size) * stride * view.element_size()).ravel()
    return offsets
