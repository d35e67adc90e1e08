"""`torch.cuda` and `torch.accelerator` for the stand-in GPU: queries, streams and memory."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from numaloc.sources.targets import REGISTERS_PER_WORKGROUP, THREADS_PER_CU, Target
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.tensors import GPU, names_gpu

# An object, the name of one of its attributes, and what stands there during a capture.
Replacement = tuple[Any, str, Any]

# The names in `torch.accelerator` that differ from those in `torch.cuda`.
_ACCELERATOR_NAMES = {
    "current_device": ("current_device_index", "current_device_idx"),
    "set_device": ("set_device_index", "set_device_idx"),
    "device": ("device_index",),
    "mem_get_info": ("get_memory_info",),
    "CUDAGraph": ("Graph",),
    "get_device_capability": (),
}


def always(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class Inert:
    """A stream, an event or a graph. Work is never queued, so there is nothing to wait for."""

    cuda_stream = stream_id = device_index = priority = 0
    device = GPU

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
    def __enter__(self) -> "Inert":
        return self

    def __exit__(self, *args: object, **kwargs: object) -> None: ...
    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def elapsed_time(self, end: object) -> float:
        return math.nan

    def record_event(self, event: object = None) -> "Inert":
        return self

    record = wait = wait_event = wait_stream = synchronize = reset = pool = __exit__
    capture_begin = capture_end = __exit__


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator("cpu" if names_gpu(device) else device)


def _empty_strided(shape: Any, strides: Any, dtype: Any) -> Any:
    """What the files that Inductor saves allocate with."""
    return torch.empty_strided(shape, strides, dtype=dtype, device=GPU)


def _properties(target: Target) -> SimpleNamespace:
    major, minor = target.capability
    return SimpleNamespace(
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


def _memory_functions(target: Target, memory: Device) -> dict[str, Any]:
    def statistics(device: Any = None) -> dict[str, int]:
        allocator = memory.allocator
        found: dict[str, int] = defaultdict(int)
        for kind in ("allocated", "active", "requested"):
            found[f"{kind}_bytes.all.current"] = allocator.allocated_bytes
            found[f"{kind}_bytes.all.peak"] = allocator.peak_allocated_bytes
        found["reserved_bytes.all.current"] = allocator.reserved_bytes
        found["reserved_bytes.all.peak"] = allocator.peak_reserved_bytes
        return found

    def statistic(key: str) -> Callable[..., int]:
        return lambda *args, **kwargs: statistics()[key]

    def free_and_total(device: Any = None) -> tuple[int, int]:
        return max(target.memory_bytes - memory.allocator.reserved_bytes, 0), target.memory_bytes

    def reset_peaks(*args: Any, **kwargs: Any) -> None:
        memory.allocator.reset_peaks()

    return {
        "memory_stats": statistics,
        "memory_allocated": statistic("allocated_bytes.all.current"),
        "max_memory_allocated": statistic("allocated_bytes.all.peak"),
        "memory_reserved": statistic("reserved_bytes.all.current"),
        "max_memory_reserved": statistic("reserved_bytes.all.peak"),
        "mem_get_info": free_and_total,
        "memory_summary": lambda *args, **kwargs: str(dict(statistics())),
        "empty_cache": lambda: memory.allocator.empty_cache(),
        "reset_peak_memory_stats": reset_peaks,
        "reset_max_memory_allocated": lambda device=None: reset_peaks(),
    }


def _cuda_functions(target: Target, device: Device, warn: Callable[[str], None]) -> dict[str, Any]:
    """Each is an object of its own, since torch.compile refuses one function under two names."""

    class Graph(Inert):
        def replay(self) -> None:
            warn("a CUDA graph's launches are traced once, as recorded; its replays are left out")

    answers = {
        "is_available is_initialized is_bf16_supported is_tf32_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device _exchange_device _maybe_exchange_device": 0,
        "get_device_name": target.product,
        "get_device_capability": target.capability,
        "get_device_properties": _properties(target),
        "get_arch_list": [target.name],
        "current_stream default_stream": Inert(),
        "stream graph": nullcontext(),
        "init _lazy_init synchronize set_device set_stream graph_pool_handle ipc_collect": None,
        "reset_accumulated_memory_stats set_per_process_memory_fraction": None,
        "cudart": SimpleNamespace(cudaProfilerStart=always(0), cudaProfilerStop=always(0)),
    }
    generator = torch.default_generator
    return {
        **{name: always(value) for names, value in answers.items() for name in names.split()},
        **{name: type(name, (Inert,), {}) for name in ("Stream", "Event", "device", "device_of")},
        **_memory_functions(target, device),
        "CUDAGraph": Graph,
        "default_generators": (generator,),
        "manual_seed": lambda seed: generator.manual_seed(seed),
        "manual_seed_all": lambda seed: generator.manual_seed(seed),
        "initial_seed": lambda: generator.initial_seed(),
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda state, device=None: generator.set_state(state),
    }


def runtime_replacements(
    target: Target, device: Device, warn: Callable[[str], None]
) -> list[Replacement]:
    amd = target.backend == "hip"
    cuda = _cuda_functions(target, device, warn)
    accelerator = {
        other: function
        for name, function in _cuda_functions(target, device, warn).items()
        for other in _ACCELERATOR_NAMES.get(name, (name,))
    }
    accelerator["current_accelerator"] = always(torch.device("cuda"))
    profile = torch.autograd.profiler.profile
    start_profile = profile.__init__

    def profile_the_host(*args: Any, **kwargs: Any) -> None:
        start_profile(*args, **kwargs | {"use_device": None})

    modules = [(each, cuda) for each in (torch.cuda, torch.cuda.memory, torch.cuda.random)]
    modules += [(torch.accelerator, accelerator)]
    modules += [(getattr(torch.accelerator, "memory", None), accelerator)]
    return [
        *(
            (module, name, function)
            for module, functions in modules
            for name, function in functions.items()
            if hasattr(module, name)
        ),
        *((torch.cuda.profiler, name, always(None)) for name in ("start", "stop")),
        *((torch.cuda.nvtx, name, always(0)) for name in ("range_push", "range_pop", "mark")),
        (profile, "__init__", profile_the_host),
        (torch._C, "_get_accelerator", always(torch.device("cuda"))),
        (torch._C, "_cuda_getCurrentRawStream", always(0)),
        (torch._C._dynamo.guards, "_empty_strided_cuda", _empty_strided),
        (torch.version, "hip", "7.0.0" if amd else None),
        (torch.version, "cuda", None if amd else "12.8"),
        (torch, "Generator", _Generator),
        *((torch, name, type(name, (Inert,), {})) for name in ("Stream", "Event")),
    ]
