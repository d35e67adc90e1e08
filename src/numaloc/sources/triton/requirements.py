"""The releases of torch and Triton that capture works with. It leans on both their private APIs."""

import importlib
import importlib.util
import os
import re

from numaloc.errors import NumalocError, missing_extra

OLDEST_TORCH = (2, 9)
OLDEST_TRITON, NEWEST_TRITON = (3, 6), (3, 9)
_TRY_ANYWAY = "NUMALOC_UNTESTED_TRITON"


def _release(package: str) -> tuple[int, ...]:
    """From the module, since ROCm's Triton is installed under another name."""
    version = importlib.import_module(package).__version__
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _spelt(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def check_requirements() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        raise missing_extra("capture", "capturing Triton kernels")
    torch, triton = _release("torch"), _release("triton")
    remedy = "It needs no GPU, so it can have an environment of its own: pip install '.[capture]'"
    if torch < OLDEST_TORCH:
        raise NumalocError(
            f"capture needs torch {_spelt(OLDEST_TORCH)} or later, and this is {_spelt(torch)}. "
            f"{remedy}"
        )
    is_too_new = triton > NEWEST_TRITON and not os.environ.get(_TRY_ANYWAY)
    if triton < OLDEST_TRITON or is_too_new:
        raise NumalocError(
            f"capture is tested with Triton {_spelt(OLDEST_TRITON)} to {_spelt(NEWEST_TRITON)}, "
            f"and this is {_spelt(triton)}. {remedy}"
            + f". To try this release all the same, set {_TRY_ANYWAY}=1"
            * is_too_new
        )
