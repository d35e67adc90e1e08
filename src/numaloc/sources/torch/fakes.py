"""Fake tensors, on which compilers run torch to learn shapes, may be on the stand-in GPU too.

They say `cuda` to Python, and `meta` to torch's C++ code, which would look for a real device.
"""

from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from numaloc.sources.torch.runtime import Replacement
from numaloc.sources.torch.tensors import CARRIER, GPU, Tensor


def is_tracing() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def is_recording() -> bool:
    """Whether `make_fx` is noting each operator that is run."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def is_fake_on_gpu(tensor: Tensor) -> bool:
    return isinstance(tensor, FakeTensor) and tensor.device.type == GPU.type


def _for_cpp(result: Any) -> Any:
    return CARRIER if isinstance(result, torch.device) and result.type == GPU.type else result


def fake_replacements() -> list[Replacement]:
    of_mode, of_tensor = FakeTensorMode.dispatch, FakeTensor.__torch_dispatch__

    def dispatch(mode: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and kwargs.get("device") == CARRIER and not mode.in_kernel_invocation:
            kwargs = {**kwargs, "device": GPU}
        return _for_cpp(of_mode(mode, func, types, args, kwargs))

    def dispatch_for_tensor(kind: type, *args: Any, **kwargs: Any) -> Any:
        return _for_cpp(of_tensor(*args, **kwargs))

    return [
        (FakeTensorMode, "dispatch", dispatch),
        (FakeTensor, "__torch_dispatch__", classmethod(dispatch_for_tensor)),
        (FakeTensorMode, "avoid_device_init", True),
        (fake_tensor, "init_gpu_context", lambda device: None),
    ]
