"""What a script sees of the stand-in GPU: its tensors say `cuda:0`, and go where they are sent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from numaloc.sources.torch.device import Device
from numaloc.sources.torch.dispatcher import hidden_gpu_operator, run_gpu_kernel
from numaloc.sources.torch.fakes import is_fake_on_gpu, is_tracing
from numaloc.sources.torch.gpu_choices import as_on_a_gpu
from numaloc.sources.torch.leftovers import LAYOUT_QUERIES, Leftover, bring_to_host
from numaloc.sources.torch.operators import Operators
from numaloc.sources.torch.reads import Reads
from numaloc.sources.torch.tensors import (
    CARRIER,
    GPU,
    HOST,
    Tensor,
    map_leaves,
    names_gpu,
    tensors_in,
    unseen,
)

_T = torch.Tensor
_ANSWERS = {
    _T.device.__get__: GPU,
    _T.is_cuda.__get__: True,
    _T.is_meta.__get__: False,
    _T.get_device: 0,
}
_UNCHANGED = {*LAYOUT_QUERIES, torch.device, torch._C._nn._parse_to}
_PRINTS = (_T.__repr__, _T.__format__)
_EXPORTS = (_T.numpy, _T.tolist, _T.__array__, _T.__dlpack__, _T.__dlpack_device__)
_COMPARISONS = (torch.allclose, torch.equal, _T.allclose, _T.equal)
# Torch drops their data at once if the device is meta.
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, _T.new_tensor, _T.new)

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class Placement(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, device: Device, reads: Reads, operators: Operators) -> None:
        super().__init__()
        self._device, self._reads, self._operators = device, reads, operators
        self._constructors = default_device._device_constructors()
        self._handlers: dict[Any, Handler] = {
            **dict.fromkeys(_PRINTS + _EXPORTS, self._export),
            **dict.fromkeys(_COMPARISONS, self._compare),
            **dict.fromkeys(_FROM_DATA, self._from_data),
            **dict.fromkeys((_T.__getitem__, _T.__setitem__), self._index),
            **dict.fromkeys((_T.pin_memory, _T.record_stream), lambda func, args, _: args[0]),
            **dict.fromkeys((_T.to, _T.cuda), self._move),
            torch.empty: self._empty,
            _T.data.__set__: self._set_data,
            torch._has_compatible_shallow_copy_type: self._can_set_data,
            _T.data_ptr: self._data_ptr,
            _T.type: self._type,
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _UNCHANGED or self._operators.has_ended:
            return func(*args, **(kwargs or {}))
        if any(issubclass(each, Leftover) for each in types):  # from an earlier capture
            map_leaves((args, kwargs), Leftover, bring_to_host)
        if func in _ANSWERS:
            return _ANSWERS[func] if self._holds(args[0]) else func(*args)
        kwargs = dict(kwargs or {})
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        if kwargs.get("device") is None and func in self._constructors:
            kwargs["device"] = default_device.CURRENT_DEVICE
        return self._handlers.get(func, self._call)(func, args, kwargs)

    @contextmanager
    def calling(self, name: str, *, on_gpu: bool) -> Iterator[None]:
        caller = self._operators.caller
        before = caller.name, caller.is_on_gpu
        caller.name, caller.is_on_gpu = name, on_gpu
        try:
            yield
        finally:
            caller.name, caller.is_on_gpu = before

    def _holds(self, value: Any) -> bool:
        with torch._C.DisableTorchFunction():
            tensors = map(_unwrapped, tensors_in(value))
            return any(self._device.holds(each) or is_fake_on_gpu(each) for each in tensors)

    def _call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        asked = kwargs.get("device")
        on_gpu = self._holds((args, kwargs)) if asked is None else names_gpu(asked)
        if on_gpu and asked is not None:
            kwargs["device"] = CARRIER
        with self.calling(
            getattr(func, "__name__", "").removeprefix("__").removesuffix("__"), on_gpu=on_gpu
        ):
            if not on_gpu:
                return func(*args, **kwargs)
            if operator := hidden_gpu_operator(func):
                with self:
                    return run_gpu_kernel(operator, args, kwargs)
            return as_on_a_gpu(func, args, kwargs, self._operators.fuses_all_attention)

    def _empty(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A short cut, since nearly every launch follows one, unless another mode has to see it."""
        is_alone = torch._C._len_torch_dispatch_stack() == 1
        if not (is_alone and names_gpu(kwargs.get("device"))):
            return self._call(func, args, kwargs)
        with unseen(), self._device.lock:
            self._device.own(tensor := func(*args, **kwargs | {"device": CARRIER}))
        return tensor

    def _move(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensor, *rest = args
        if func is _T.cuda:
            layout = kwargs.get("memory_format", torch.preserve_format)
            rest, kwargs = [], {"device": GPU, "memory_format": layout}
        elif rest and isinstance(rest[0], str | torch.device | int):
            kwargs["device"] = rest.pop(0)
            kwargs |= zip(("dtype", "non_blocking", "copy"), rest, strict=False)
            rest = []
        asked = kwargs.get("device")
        with unseen():
            is_meta, on_gpu = tensor.is_meta, self._holds(tensor)
        if is_meta and asked is not None and names_gpu(asked) != on_gpu:
            if not on_gpu:
                raise NotImplementedError("Cannot copy out of meta tensor; no data!")
            kwargs["copy"] = True  # to torch, going to the real meta device would be no move
        return self._call(_T.to, (tensor, *rest), kwargs)

    def _from_data(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_method = func in (_T.new_tensor, _T.new)
        data = [*args[is_method:], *(kwargs[key] for key in ("data", "obj") if key in kwargs)]
        if not data or isinstance(data[0], _T | torch.Size | torch.UntypedStorage):
            return self._call(func, args, kwargs)
        if func is _T.new and isinstance(data[0], int):  # these are sizes
            return self._call(func, args, kwargs)
        asked = kwargs.get("device")
        on_gpu = is_method and self._holds(args[0]) if asked is None else names_gpu(asked)
        with unseen():
            self._reads.note(data[0], escapes=True)
            if is_method and on_gpu:
                args = (torch.empty(0, dtype=args[0].dtype, device=HOST), *args[1:])
            values = map_leaves(args[is_method:], _T, self._device.values_of)
        args = (*args[:is_method], *values)
        if not on_gpu:
            return self._call(func, args, kwargs)
        requires_grad = kwargs.pop("requires_grad", False)
        if is_tracing():  # a constant that was moved would really be moved
            host = func(*args, **kwargs | {"device": HOST})
            return (
                torch.empty(host.shape, dtype=host.dtype, device=CARRIER)
                .copy_(host)
                .requires_grad_(requires_grad)
            )
        with unseen():
            host = func(*args, **kwargs | {"device": HOST})
            return self._device.upload(host.clone()).requires_grad_(requires_grad)

    def _index(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Torch would make meta tensors of the lists in an index, and lose their values."""
        tensor, index, *value = args

        def with_values(part: Any) -> Any:
            if not isinstance(part, list | tuple | range | np.ndarray):
                return part
            made = self._from_data(torch.tensor, (part,), {"device": GPU})
            return made if made.dtype == torch.bool else self._call(_T.long, (made,), {})

        if self._holds(tensor):
            nested = _T | list | tuple | slice | type(None) | type(...)
            if isinstance(index, list) and any(isinstance(each, nested) for each in index):
                index = tuple(index)
            index = tuple(map(with_values, index)) if type(index) is tuple else with_values(index)
        return self._call(func, (tensor, index, *value), kwargs)

    def _export(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensor, *rest = args
        with unseen():
            self._reads.note(tensor, escapes=func not in _PRINTS)
            if not self._device.holds(tensor):
                return func(*args, **kwargs)
            values = self._device.values_of(tensor)
            if func is _T.__format__ and values.dim() == 0:
                return func(values, *rest, **kwargs)
            if func in _PRINTS:
                return f"{repr(values)[:-1]}, device='{GPU}')"
            return func(values.clone(), *rest, **kwargs)

    def _compare(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._reads.skips_check(args) or self._call(func, args, kwargs)

    def _can_set_data(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._holds(args):
            return all(self._holds(each) or not each.is_meta for each in args)
        return func(*args)

    def _set_data(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Moving a parameter keeps its identity, which tied weights and optimisers rely on."""
        tensor, data = args
        with unseen():
            if tensor.is_meta == data.is_meta:
                return func(*args)  # type: ignore[no-any-return]
            moved, gradient = data.detach().requires_grad_(tensor.requires_grad), tensor.grad
            torch._C._swap_tensor_impl(tensor, moved)
        if gradient is not None:
            target = GPU if self._holds(tensor) else HOST
            moved = self._move(_T.to, (gradient, target, tensor.dtype), {})
            self._set_data(func, (gradient, moved), {})
            tensor.grad = gradient
        return None

    def _data_ptr(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensor: Tensor = args[0]
        with torch._C.DisableTorchFunction():
            if tensor.is_meta and (allocation := self._device.find(tensor)):
                return allocation.address + tensor.storage_offset() * tensor.element_size()
        return func(tensor)

    def _type(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._call(func, args, kwargs)
        is_name = isinstance(result, str) and self._holds(args[0])
        return result.replace(".meta.", ".cuda.") if is_name else result


def _unwrapped(tensor: Tensor) -> Tensor:
    """Out of what `vmap` and `grad` have put around it."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor
