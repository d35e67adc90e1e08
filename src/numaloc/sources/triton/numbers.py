"""The IR's element types in NumPy. Types that NumPy lacks are held as float32, already rounded."""

from typing import Any

import numpy as np
import torch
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
    "bf16": torch.bfloat16,
    "f8E4M3FN": torch.float8_e4m3fn,
    "f8E4M3FNUZ": torch.float8_e4m3fnuz,
    "f8E5M2": torch.float8_e5m2,
    "f8E5M2FNUZ": torch.float8_e5m2fnuz,
}


def is_float(element: str) -> bool:
    return element.startswith(("f", "bf"))


def dtype_of(element: str) -> np.dtype[Any]:
    """How values are held; a pointer is an int64."""
    return np.dtype(np.float32 if element in _WIDENED else _NATIVE.get(element, np.int64))


def size_bytes(element: str) -> int:
    return int((_WIDENED.get(element) or dtype_of(element)).itemsize)


def bits_dtype(element: str) -> np.dtype[Any]:
    return np.dtype(f"i{size_bytes(element)}")


def to_bits(values: Array, element: str) -> Array:
    """The values as memory holds them."""
    if element not in _WIDENED:
        return values.view(bits_dtype(element))
    if element == "bf16":
        narrow = torch.from_numpy(np.array(values, np.float32)).bfloat16().view(torch.int16)
    else:  # GPUs saturate when they convert to 8 bits
        largest = torch.finfo(_WIDENED[element]).max
        clipped = np.clip(values.astype(np.float32), -largest, largest)
        narrow = torch.from_numpy(clipped).to(_WIDENED[element]).view(torch.int8)
    return np.asarray(narrow.numpy())


def from_bits(bits: Array, element: str) -> Array:
    if element == "i1":
        return bits.astype(bool)
    if element not in _WIDENED:
        return bits.view(dtype_of(element))
    return np.asarray(torch.from_numpy(np.array(bits)).view(_WIDENED[element]).float().numpy())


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
