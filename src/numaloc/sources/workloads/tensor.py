"""Tensors in device memory, and the elements of one that a load or store names."""

from dataclasses import dataclass

from numaloc.errors import InputError
from numaloc.sources.workloads.index import Index, Mask, Uniform, as_index
from numaloc.trace.model import Operand


@dataclass(frozen=True, eq=False)
class Tensor:
    operand: Operand
    shape: tuple[int, ...]
    strides_bytes: tuple[int, ...]
    element_bytes: int

    def __getitem__(self, key: Index | Uniform | tuple[Index | Uniform, ...]) -> "Elements":
        indices = [as_index(each) for each in (key if isinstance(key, tuple) else (key,))]
        if len(indices) != len(self.shape):
            raise InputError(
                f"{self.operand.name} has shape {self.shape}: give it {len(self.shape)} indices, "
                f"not {len(indices)}"
            )
        address, inside = as_index(self.operand.base), Mask()
        for index, extent, stride in zip(indices, self.shape, self.strides_bytes, strict=True):
            address += index * stride
            inside &= (index >= 0) & (index < extent)
        return Elements(self, address, inside)


@dataclass(frozen=True, eq=False)
class Elements:
    """Each lane's byte address, and the lanes that lie inside the tensor."""

    tensor: Tensor
    address: Index
    inside: Mask
