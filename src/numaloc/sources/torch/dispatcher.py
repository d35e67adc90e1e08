"""What torch's dispatcher knows of an operator: which kernels it has, and in which language."""

from functools import cache
from typing import Any

import torch

KEYS = torch._C.DispatchKey
_HOST_KEYS = (
    KEYS.CPU,
    KEYS.CompositeExplicitAutograd,
    KEYS.CompositeExplicitAutogradNonFunctional,
)


def _has_python_gpu_kernel(func: Any) -> bool:
    return f"{func.name().replace('::', '/')}/CUDA" in torch.library._impls


def run_gpu_kernel(func: Any, args: Any, kwargs: Any) -> Any:
    return func.redispatch(torch._C.DispatchKeySet(KEYS.CUDA), *args, **kwargs)


def _has_kernel(func: Any, *keys: Any) -> bool:
    """In the dispatcher. The operator's own answer includes what only a compiler would use."""
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key) for key in keys)


@cache
def runs_on_host(func: Any) -> bool:
    return _has_kernel(func, *_HOST_KEYS)


@cache
def is_composite(func: Any) -> bool:
    return _has_kernel(func, KEYS.CompositeImplicitAutograd) and not runs_on_host(func)


def has_portable_kernel(func: Any) -> bool:
    """Whether what it runs on a GPU is written in Python or in other operators."""
    general = (KEYS.CompositeExplicitAutograd, KEYS.CompositeImplicitAutograd)
    return _has_python_gpu_kernel(func) or (
        _has_kernel(func, *general) and not _has_kernel(func, KEYS.CUDA)
    )


def needs_values(func: Any) -> bool:
    """Whether the sizes of its results, or a number that it returns, depend on values."""
    return not {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}.isdisjoint(
        func.tags
    )


def hidden_gpu_operator(func: Any) -> Any:
    """A library's operator whose GPU kernel torch would pass over for its general one."""
    if isinstance(func, torch._ops.OpOverloadPacket) and func.overloads() == ["default"]:
        func = func.default
    if isinstance(func, torch._ops.OpOverload) and _has_python_gpu_kernel(func):
        return func if _has_kernel(func, KEYS.CompositeImplicitAutograd) else None
    return None
