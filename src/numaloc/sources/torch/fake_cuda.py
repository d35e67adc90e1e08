"""A GPU for scripts to ask for. Its tensors live on the host, and say that they do not."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext, _device_constructors

from numaloc.sources.targets import REGISTERS_PER_WORKGROUP, THREADS_PER_CU, Target
from numaloc.sources.torch.host_code import HostCode

# An object, the name of one of its attributes, and what stands there during a capture.
Replacement = tuple[Any, str, Any]

_GPU = torch.device("cuda", 0)
_ANSWERS = {
    torch.Tensor.device.__get__: _GPU,
    torch.Tensor.is_cuda.__get__: True,
    torch.Tensor.is_cpu.__get__: False,
    torch.Tensor.get_device: 0,
}


def _is_gpu(device: Any) -> bool:
    return type(device) is int or str(device).startswith("cuda")


class _Placement(TorchFunctionMode):  # type: ignore[misc]
    """Sends to the host what is asked of the GPU. `host` remembers which tensors those are."""

    def __init__(self, host: HostCode) -> None:
        super().__init__()
        self._host = host

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, host = dict(kwargs or {}), self._host
        if host.paused or func in (torch.device, torch._C._nn._parse_to):
            return func(*args, **kwargs)
        if func in _ANSWERS and host.is_on_gpu(args[0]):
            return _ANSWERS[func]
        if func in (torch.Tensor.pin_memory, torch.Tensor.record_stream):
            return args[0]
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        device = kwargs.get("device")
        if func in (torch.Tensor.cuda, torch.Tensor.cpu):
            device = _GPU if func is torch.Tensor.cuda else "cpu"
            func, args, kwargs = torch.Tensor.to, (args[0], "cpu"), {}
        elif func in (torch.Tensor.to, torch.Tensor.type_as) and len(args) > 1:
            if isinstance(args[1], torch.Tensor):
                device = _GPU if host.is_on_gpu(args[1]) else args[1].device
            elif _is_gpu(args[1]) or isinstance(args[1], str | torch.device):
                device = args[1]
                args = (args[0], "cpu" if _is_gpu(device) else device, *args[2:])
        elif func is torch.Tensor.new_tensor and device is None and host.is_on_gpu(args[0]):
            device = _GPU
        if _is_gpu(kwargs.get("device")):
            kwargs["device"] = "cpu"
        result = host.call(func, args, kwargs)
        if device is None or not isinstance(result, torch.Tensor):
            return result
        source = args[0] if args else None
        moved = result is source and host.is_on_gpu(source) != _is_gpu(device)
        if moved or (
            func is torch.as_tensor and isinstance(source, np.ndarray) and _is_gpu(device)
        ):
            result = result.clone()  # a transfer makes a copy
        host.place(result, on_gpu=_is_gpu(device))
        return result


class _Inert:
    """A stream, an event or a graph. Work is never queued, so there is nothing to wait for."""

    cuda_stream, device = 0, _GPU

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
    def __enter__(self) -> "_Inert":
        return self

    def __exit__(self, *args: object, **kwargs: object) -> None: ...
    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def elapsed_time(self, end: object) -> float:
        return math.nan

    def record_event(self, event: object = None) -> "_Inert":
        return self

    record = wait = wait_event = wait_stream = synchronize = replay = reset = __exit__


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator("cpu" if _is_gpu(device) else device)


def _cuda_functions(target: Target) -> dict[str, Any]:
    major, minor = target.capability
    properties = SimpleNamespace(
        name=target.product,
        major=major,
        minor=minor,
        gcnArchName=target.name if target.backend == "hip" else target.product,
        multi_processor_count=target.compute_units,
        total_memory=target.memory_bytes,
        L2_cache_size=target.l2_bytes,
        warp_size=target.lanes_per_wave,
        regs_per_multiprocessor=REGISTERS_PER_WORKGROUP,
        max_threads_per_multi_processor=THREADS_PER_CU,
        max_threads_per_block=1024,
        shared_memory_per_block=target.lds_bytes,
        shared_memory_per_block_optin=target.lds_bytes,
        shared_memory_per_multiprocessor=target.lds_bytes,
    )
    answers = {
        "is_available is_initialized is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device memory_allocated max_memory_allocated": 0,
        "memory_reserved max_memory_reserved": 0,
        "get_device_name": target.product,
        "get_device_capability": target.capability,
        "get_device_properties": properties,
        "mem_get_info": (target.memory_bytes, target.memory_bytes),
        "current_stream default_stream": _Inert(),
        "stream graph": nullcontext(),
        "init synchronize set_device set_stream empty_cache reset_peak_memory_stats": None,
        "reset_max_memory_allocated graph_pool_handle": None,
        "memory_summary": "",
        "cudart": SimpleNamespace(cudaProfilerStart=_always(0), cudaProfilerStop=_always(0)),
    }
    functions = {name: _always(value) for names, value in answers.items() for name in names.split()}
    functions |= dict.fromkeys(("Stream", "Event", "CUDAGraph", "device", "device_of"), _Inert)
    seed = torch.default_generator.manual_seed
    return functions | {
        "manual_seed": seed,
        "manual_seed_all": seed,
        "initial_seed": torch.initial_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    }


def _accelerator_functions(cuda: dict[str, Any]) -> dict[str, Any]:
    names = "is_available device_count synchronize current_stream set_stream empty_cache"
    alike = {name: name for name in names.split()}
    alike |= {"current_device_index": "current_device", "set_device_index": "set_device"}
    # torch.compile refuses one function under two names.
    functions = {name: _always(cuda[like]()) for name, like in alike.items()}
    return functions | {"current_accelerator": _always(torch.device("cuda"))}


def _autocast_replacements() -> list[Replacement]:
    """The host's autocast stands in for the GPU's. Libraries ask it which type to launch with."""
    start, is_enabled, dtype_of = (
        torch.autocast.__init__,
        torch.is_autocast_enabled,
        torch.get_autocast_dtype,
    )

    def on_host(device_type: str) -> str:
        return "cpu" if device_type == "cuda" else device_type

    def start_on_host(
        self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        start(self, on_host(device_type), dtype or dtype_in(device_type), *args, **kwargs)

    def dtype_in(device_type: str = "cuda") -> Any:
        return dtype_of(on_host(device_type) if is_enabled("cpu") else device_type)

    return [
        (torch.autocast, "__init__", start_on_host),
        (torch, "is_autocast_enabled", lambda device_type="cuda": is_enabled(on_host(device_type))),
        (torch, "get_autocast_dtype", dtype_in),
        (torch, "get_autocast_gpu_dtype", dtype_in),
    ]


def _always(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


@contextmanager
def pretending(target: Target, host: HostCode) -> Iterator[None]:
    placement = _Placement(host)
    backward = torch.autograd.function.BackwardCFunction.apply
    restore = torch.serialization.default_restore_location

    def backward_placed(context: Any, *gradients: Any) -> Any:
        with placement:  # `backward()` itself went through the mode, which is then switched off
            return backward(context, *gradients)

    def with_default_device(
        mode: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in _device_constructors() and kwargs.get("device") is None:
            kwargs["device"] = mode.device
            return placement.__torch_function__(func, types, args, kwargs)
        return func(*args, **kwargs)

    def restore_on_host(storage: Any, location: str) -> Any:
        if not _is_gpu(location):
            return restore(storage, location)
        host.place_storage(storage)
        return storage

    _device_constructors()  # cached now, so that it lists torch's own functions
    amd, cuda = target.backend == "hip", _cuda_functions(target)
    replacements: list[Replacement] = [
        *((torch.cuda, *each) for each in cuda.items()),
        *((torch.accelerator, *each) for each in _accelerator_functions(cuda).items()),
        *((torch.cuda.profiler, name, _always(None)) for name in ("start", "stop")),
        *((torch.cuda.nvtx, name, _always(0)) for name in ("range_push", "range_pop", "mark")),
        (torch.version, "hip", "7.0.0" if amd else None),
        (torch.version, "cuda", None if amd else "12.8"),
        (torch, "Generator", _Generator),
        *_autocast_replacements(),
        (torch.serialization, "default_restore_location", restore_on_host),
        (torch.autograd.function.BackwardCFunction, "apply", backward_placed),
        (DeviceContext, "__torch_function__", with_default_device),
    ]
    with ExitStack() as stack:
        for owner, name, value in replacements:
            stack.enter_context(patch.object(owner, name, value))
        try:
            with host.watching(placement):
                yield
        finally:
            if _is_gpu(torch.utils._device.CURRENT_DEVICE):
                torch.set_default_device(None)
