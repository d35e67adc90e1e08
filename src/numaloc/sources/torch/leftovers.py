"""Tensors that outlive the stand-in GPU. Each turns into a host tensor when it is first used."""

import gc
from functools import cache
from typing import Any

import torch

from numaloc.sources.torch.device import Device
from numaloc.sources.torch.tensors import Layout, Tensor, map_leaves, unseen

_T = torch.Tensor
# Asked all the time, and answered rightly by a meta tensor.
LAYOUT_QUERIES = {
    *(each.__get__ for each in (_T.shape, _T.dtype, _T.ndim, _T.requires_grad, _T.layout)),
    *(_T.size, _T.stride, _T.dim, _T.numel, _T.element_size, _T.is_contiguous, _T.__len__),
}


class Leftover:
    """Mixed into a tensor's class."""

    _numaloc_device: Device
    _numaloc_class: type

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in LAYOUT_QUERIES:
            with unseen():
                return func(*args, **(kwargs or {}))
        map_leaves((args, kwargs), Leftover, bring_to_host)
        return func(*args, **(kwargs or {}))


@cache
def _leftover_class(original: type) -> type:
    return type(original.__name__, (Leftover, original), {"_numaloc_class": original})


def leave_behind(device: Device) -> None:
    """Computing their values now would cost what deferring them saved."""
    if device.is_empty:
        return
    with unseen():
        tensors = [each for each in gc.get_objects() if issubclass(type(each), torch.Tensor)]
        for tensor in filter(device.holds, tensors):
            tensor._numaloc_device = device
            tensor.__class__ = _leftover_class(tensor.__class__)


def bring_to_host(tensor: Tensor) -> Tensor:
    if isinstance(tensor, Leftover):
        device = vars(tensor).pop("_numaloc_device")
        tensor.__class__ = tensor._numaloc_class
        with unseen():
            _swap_in_values(tensor, device)
    return tensor


def _swap_in_values(tensor: Tensor, device: Device) -> None:
    gradient = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
    with torch.inference_mode(tensor.is_inference()):
        host = Layout.of(tensor).on(device.own(tensor).for_writing())
        host.requires_grad_(tensor.requires_grad)
    torch._C._swap_tensor_impl(tensor, host)
    if gradient is not None:
        if bring_to_host(gradient).is_meta:  # Python had not seen it before
            _swap_in_values(gradient, device)
        tensor.grad = gradient
