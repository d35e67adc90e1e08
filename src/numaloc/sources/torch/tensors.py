"""Where a tensor lies in its storage, and small tools for torch's nested arguments."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from numaloc.trace.model import Operand

Tensor = Any  # torch.Tensor
Storage = Any  # torch.UntypedStorage

GPU = torch.device("cuda", 0)
# To torch's C++ code the stand-in's tensors are meta tensors, which have sizes and no memory.
CARRIER = torch.device("meta")
HOST = torch.device("cpu")
_SEQUENCES = (list, tuple)

# Triton's names, where they are not torch's.
_DTYPE_NAMES = {
    torch.bool: "int1",
    torch.bfloat16: "bf16",
    torch.float16: "fp16",
    torch.float32: "fp32",
    torch.float64: "fp64",
    torch.float8_e4m3fn: "fp8e4nv",
    torch.float8_e4m3fnuz: "fp8e4b8",
    torch.float8_e5m2: "fp8e5",
    torch.float8_e5m2fnuz: "fp8e5b16",
}


class unseen:
    """Within it, no torch mode sees what is done, and tensors show what they really are."""

    def __enter__(self) -> None:
        self._guards = torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch()
        for guard in self._guards:
            guard.__enter__()

    def __exit__(self, *error: object) -> None:
        for guard in reversed(self._guards):
            guard.__exit__(*error)


class Layout(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_conjugated: bool
    is_negated: bool

    @staticmethod
    def of(tensor: Tensor) -> "Layout":
        place = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        return Layout(tensor.dtype, *place, tensor.is_conj(), tensor.is_neg())

    def on(self, storage: Storage) -> Tensor:
        tensor = torch.empty(0, dtype=self.dtype, device=storage.device)
        tensor.set_(storage, self.offset, self.shape, self.strides)
        torch._C._set_conj(tensor, self.is_conjugated)
        torch._C._set_neg(tensor, self.is_negated)
        return tensor


def extent_of(tensor: Tensor) -> tuple[int, int]:
    """The bytes of its storage that a tensor spans."""
    start = tensor.storage_offset() * tensor.element_size()
    if tensor.numel() == 0:
        return start, start
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()


def distinct_bytes(tensor: Tensor) -> int:
    """An axis that is only broadcast adds none."""
    sizes = (size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
    return int(min(math.prod(sizes), tensor.numel()) * tensor.element_size())


def operand_of(tensor: Tensor, name: str, storage_address: int) -> Operand:
    start, end = extent_of(tensor)
    return Operand(
        name,
        storage_address + start,
        end - start,
        dtype=_DTYPE_NAMES.get(tensor.dtype) or str(tensor.dtype).removeprefix("torch."),
        shape=tuple(tensor.shape),
        strides=tensor.stride(),
    )


def joined_operands(tensors: list[Operand]) -> list[Operand]:
    """Arguments that overlap are one operand: the first names it, and the others are aliases."""
    groups: list[list[Operand]] = []
    for tensor in sorted((each for each in tensors if each.size_bytes), key=lambda each: each.base):
        if groups and tensor.base < max(each.end for each in groups[-1]):
            groups[-1].append(tensor)
        else:
            groups.append([tensor])
    operands = []
    for group in sorted(groups, key=lambda group: min(map(tensors.index, group))):
        base, end = group[0].base, max(each.end for each in group)
        group.sort(key=tensors.index)
        dtypes = {each.dtype for each in group}
        joined = Operand("", base, end - base, dtype=dtypes.pop() if len(dtypes) == 1 else None)
        # Only a tensor that spans them all can give its shape to the whole.
        whole = next((each for each in group if each.size_bytes == end - base), joined)
        name, *aliases = [each.name for each in group]
        operands.append(replace(whole, name=name, aliases=tuple(aliases)))
    return operands


def names_gpu(device: Any) -> bool:
    if isinstance(device, torch.device):
        return device is CARRIER or bool(device.type == "cuda")
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


def tensors_in(value: Any) -> list[Tensor]:
    found = []
    for item in value if isinstance(value, _SEQUENCES) else (value,):
        if type(item) is int:  # by far the commonest
            continue
        if isinstance(item, torch.Tensor):
            found.append(item)
        elif isinstance(item, _SEQUENCES):
            found += tensors_in(item)
        elif isinstance(item, dict):
            found += tensors_in(tuple(item.values()))
    return found


def map_leaves(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """`value`, with `change` applied to everything of that kind in its lists, tuples and dicts."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([map_leaves(item, kind, change) for item in value])
    if type(value) is dict:
        return {key: map_leaves(item, kind, change) for key, item in value.items()}
    return value
