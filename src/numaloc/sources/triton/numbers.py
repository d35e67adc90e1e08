"""The IR's element types in NumPy. Types that NumPy lacks are held as float32, already rounded."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_NATIVE = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}
_WIDENED = {
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2": "float8_e5m2",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
}


def is_float(element: str) -> bool:
    return element.startswith(("f", "bf"))


def dtype_of(element: str) -> np.dtype[Any]:
    """How values are held; a pointer is an int64."""
    return np.dtype(np.float32 if element in _WIDENED else _NATIVE.get(element, np.int64))


def size_bytes(element: str) -> int:
    if element in _WIDENED:
        return 2 if element == "bf16" else 1
    return dtype_of(element).itemsize


def bits_dtype(element: str) -> np.dtype[Any]:
    return np.dtype(f"i{size_bytes(element)}")


def _in_torch(element: str) -> tuple[Any, Any]:
    """Imported late, since a remap is evaluated without it."""
    torch = import_module("torch")
    return torch, getattr(torch, _WIDENED[element])


def to_bits(values: Array, element: str) -> Array:
    """The values as memory holds them."""
    if element not in _WIDENED:
        return values.view(bits_dtype(element))
    torch, dtype = _in_torch(element)
    if element == "bf16":
        narrow = torch.from_numpy(np.array(values, np.float32)).bfloat16().view(torch.int16)
    else:  # GPUs saturate when they convert to 8 bits
        largest = torch.finfo(dtype).max
        clipped = np.clip(values.astype(np.float32), -largest, largest)
        narrow = torch.from_numpy(clipped).to(dtype).view(torch.int8)
    return np.asarray(narrow.numpy())


def from_bits(bits: Array, element: str) -> Array:
    if element == "i1":
        return bits.astype(bool)
    if element not in _WIDENED:
        return bits.view(dtype_of(element))
    torch, dtype = _in_torch(element)
    return np.asarray(torch.from_numpy(np.array(bits)).view(dtype).float().numpy())


def convert(values: Array, element: str) -> Array:
    """Round or wrap to the type."""
    if element in _WIDENED:
        return from_bits(to_bits(values, element), element)
    if element == "i1" and values.dtype != bool:
        values = values.astype(np.int64) & 1
    return values.astype(dtype_of(element), copy=False)


def unsigned(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def signed(values: Array) -> Array:
    """A true i1 is -1."""
    return -values.astype(np.int8) if values.dtype == bool else values
