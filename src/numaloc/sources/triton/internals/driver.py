"""A driver for a GPU that is not there, with which Triton compiles as it would on one."""

from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from numaloc.sources.targets import REGISTERS_PER_WORKGROUP, THREADS_PER_CU, Target


def gpu_target(target: Target) -> Any:
    return GPUTarget(target.backend, target.arch, target.lanes_per_wave)


def stand_in_driver(target: Target) -> Any:
    """Its class is its own, and can stand where Triton keeps the class of a backend's driver."""
    import torch  # not above, since a remap is compiled without it

    properties = {
        "max_shared_mem": target.lds_bytes,
        "max_num_regs": REGISTERS_PER_WORKGROUP,
        "multiprocessor_count": target.compute_units,
        "max_threads_per_sm": THREADS_PER_CU,
        "warpSize": target.lanes_per_wave,
        "arch": target.name,
    }
    functions: dict[str, Any] = {
        "is_active": lambda: True,
        "get_current_target": lambda: gpu_target(target),
        "get_current_device": lambda: 0,
        "set_current_device": lambda device: None,
        "get_current_stream": lambda device=None: 0,
        "get_device_capability": lambda device=None: target.capability,
        "get_active_torch_device": lambda: torch.device("cuda", 0),
        "get_device_interface": lambda: torch.cuda,
        "get_benchmarker": lambda: triton.testing.do_bench,
        "get_empty_cache_for_benchmark": lambda: torch.empty(0, device="cuda"),
        "clear_cache": lambda cache: None,
    }
    members: dict[str, Any] = {name: staticmethod(each) for name, each in functions.items()}
    members["utils"] = SimpleNamespace(get_device_properties=lambda device: dict(properties))
    return type("StandInDriver", (), members)()
