"""Stand-ins for what a benchmark takes from Triton beside kernels: a BLAS handle and a profiler."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from unittest.mock import patch

from triton._C import libtriton

_HANDLES = (("nvidia", "cublas", "CublasLt"), ("amd", "hipblas", "HipblasLt"))
_VIEWER = "triton.profiler.viewer"

# Gets the routine's name, the tensors that it reads, and the one that it writes.
OnRoutine = Callable[[str, list[Any], Any], None]


def _handle_class(name: str, on_routine: OnRoutine, warn: Callable[[str], None]) -> type:
    class Handle:
        def __init__(self, workspace: Any) -> None:
            warn(f"{name} needs a GPU: its products are neither traced nor computed")

        def __getattr__(self, routine: str) -> Callable[..., None]:
            def run(*args: Any) -> None:
                tensors = [each for each in args if hasattr(each, "data_ptr")]
                # `gemm` adds a third matrix to the product; the others write that one.
                output = tensors.pop(3 if routine == "gemm" else 2)
                on_routine(f"{name}.{routine}", tensors, output)

            return run

    return Handle


@contextmanager
def baselines_standing_in(on_routine: OnRoutine, warn: Callable[[str], None]) -> Iterator[None]:
    def start(*args: Any, **kwargs: Any) -> int:
        warn("Proton profiled nothing: there is no GPU to time")
        return 0

    def nothing(*args: Any, **kwargs: Any) -> None: ...

    with ExitStack() as stack:

        def replace(owner: Any, name: str, value: Any) -> None:
            stack.enter_context(patch.object(owner, name, value, create=True))

        for vendor, library, name in _HANDLES:
            if owner := getattr(getattr(libtriton, vendor, None), library, None):
                replace(owner, name, _handle_class(name, on_routine, warn))
        try:
            proton = importlib.import_module("triton.profiler")
        except ImportError:  # Triton can be built without it
            yield
            return
        replace(proton, "start", start)
        for name in ("activate", "deactivate", "finalize"):
            replace(proton, name, nothing)
        if _VIEWER not in sys.modules:
            sys.modules[_VIEWER] = ModuleType(_VIEWER)
            stack.callback(sys.modules.pop, _VIEWER)
        replace(proton, "viewer", viewer := sys.modules[_VIEWER])
        replace(viewer, "parse", lambda *args, **kwargs: (None, []))
        replace(viewer, "print_tree", nothing)
        yield
