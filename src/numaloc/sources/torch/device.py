"""Tensors' storage at made-up device addresses."""

from typing import Any
from weakref import WeakKeyDictionary

from numaloc.sources.uncomputed import Uncomputed, Unknown
from numaloc.trace.allocator import Allocator
from numaloc.trace.model import Operand

Storage = Any  # torch.UntypedStorage

# Triton's names, where they are not torch's.
_DTYPE_NAMES = {
    "bool": "int1",
    "bfloat16": "bf16",
    "float16": "fp16",
    "float32": "fp32",
    "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2": "fp8e5",
    "float8_e5m2fnuz": "fp8e5b16",
}


def operand_of(tensor: Any, name: str, storage_address: int) -> Operand:
    start, end = extent_of(tensor)
    dtype = str(tensor.dtype).removeprefix("torch.")
    return Operand(
        name,
        storage_address + start,
        end - start,
        dtype=_DTYPE_NAMES.get(dtype, dtype),
        shape=tuple(tensor.shape),
        strides=tensor.stride(),
    )


def extent_of(tensor: Any) -> tuple[int, int]:
    """The bytes of its storage that a tensor spans."""
    start = tensor.storage_offset() * tensor.element_size()
    if tensor.numel() == 0:
        return start, start
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()


class Device:
    """What lasts from launch to launch. An address is never given out twice."""

    def __init__(self, is_real: bool) -> None:
        self.is_real = is_real  # kernels also really run, so evaluation must leave no mark
        self.uncomputed: WeakKeyDictionary[Storage, Uncomputed] = WeakKeyDictionary()
        self._placed: WeakKeyDictionary[Storage, tuple[int, int]] = WeakKeyDictionary()
        self._allocator = Allocator()

    def address_of(self, storage: Storage) -> int:
        size = max(storage.nbytes(), 1)
        if storage not in self._placed or self._placed[storage][1] < size:
            self._placed[storage] = (self._allocator.allocate(size), size)
        return self._placed[storage][0]

    def distrust(self, tensor: Any, unknown: Unknown) -> None:
        storage = tensor.untyped_storage()
        self.uncomputed[storage] = Uncomputed(unknown, *extent_of(tensor)).joined(
            self.uncomputed.get(storage)
        )
