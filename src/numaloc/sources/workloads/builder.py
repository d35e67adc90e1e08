"""The way in to the toolkit: allocate tensors, describe kernels, and get a trace."""

import operator
import sys
from collections.abc import Sequence

from numaloc.errors import InputError
from numaloc.sources.workloads.draft import Draft
from numaloc.sources.workloads.dtypes import find_dtype
from numaloc.sources.workloads.index import checked_count
from numaloc.sources.workloads.kernel import KernelBuilder
from numaloc.sources.workloads.limits import (
    MAX_KERNELS,
    MAX_OPS,
    MAX_TENSOR_BYTES,
    MAX_WAVES,
    MAX_WORKGROUPS,
    Budget,
    check_limit,
)
from numaloc.sources.workloads.tensor import Tensor
from numaloc.trace.allocator import Allocator
from numaloc.trace.instructions import MatrixType
from numaloc.trace.model import Operand, Resources, Trace


class WorkloadBuilder:
    """Describes kernels without running them. Their sharing is then found as a log's is.

    `dtype` is that of the matrix products, and of the tensors that give no type of their own.
    """

    def __init__(self, dtype: str | None = None) -> None:
        self._dtype = dtype
        self._matrix_type = find_dtype(dtype).matrix_type if dtype else MatrixType.UNKNOWN
        self._allocator = Allocator()
        self._names: set[str] = set()
        self._drafts: list[Draft] = []
        self._workgroups = Budget(MAX_WORKGROUPS, "workgroups")
        self._ops = Budget(MAX_OPS, "operations (summed over workgroups, each loop taken once)")

    def tensor(
        self,
        name: str,
        *shape: int,
        element_bytes: int | None = None,
        order: Sequence[int] | None = None,
        dtype: str | None = None,
        pitch: int | None = None,
    ) -> Tensor:
        """Allocate a tensor. `order` lists its axes from slowest to fastest in memory.

        `pitch` is the distance between rows in elements, if they are padded. Without a `dtype`,
        `element_bytes` gives a size alone, which is 2 by default.
        """
        if element_bytes is None:
            dtype = dtype or self._dtype
            element_bytes = find_dtype(dtype).size_bytes if dtype else 2
        elif dtype and find_dtype(dtype).size_bytes != element_bytes:
            raise InputError(f"tensor {name!r}: {dtype} does not have {element_bytes} bytes")
        shape = tuple(map(operator.index, shape))
        axes = list(range(len(shape)) if order is None else order)
        if not shape or min(shape) < 1 or sorted(axes) != list(range(len(shape))):
            raise InputError(f"tensor {name!r} needs extents of 1 or more, each once in `order`")
        if element_bytes not in (1, 2, 4, 8, 16):
            raise InputError(f"tensor {name!r}: element_bytes must be 1, 2, 4, 8 or 16")
        if name in self._names:
            raise InputError(f"there are two tensors called {name!r}; rename one")
        row = shape[axes[-1]]
        pitch = row if pitch is None else checked_count(f"the row pitch of {name}", pitch, row)
        strides, elements = [0] * len(shape), 1
        for axis in reversed(axes):
            strides[axis] = elements
            elements *= pitch if axis == axes[-1] else shape[axis]
        operand = Operand(
            name,
            self._allocator.reserve(elements * element_bytes),
            (elements - pitch + row) * element_bytes,
            dtype=find_dtype(dtype).stored_as if dtype else None,
            shape=shape,
            strides=tuple(strides),
        )
        check_limit(self._allocator.spanned_bytes, MAX_TENSOR_BYTES, "bytes of tensors")
        self._names.add(name)
        return Tensor(
            operand, shape, tuple(each * element_bytes for each in strides), element_bytes
        )

    def kernel(
        self,
        name: str,
        *grid: int,
        waves: int = 4,
        lanes_per_wave: int = 64,
        registers_per_lane: int = 0,
        lds_bytes: int = 0,
        max_workgroups_per_cu: int = 0,
        flops: int | None = None,
    ) -> KernelBuilder:
        """Start the next dispatch. `flops` is its useful arithmetic, for the roofline."""
        if not 1 <= len(grid) <= 3 or min(grid) < 1:
            raise InputError(f"kernel {name!r} needs a grid of one to three extents of 1 or more")
        if not (1 <= waves <= MAX_WAVES and 1 <= lanes_per_wave <= 64):
            raise InputError(f"kernel {name!r} needs 1 to {MAX_WAVES} waves of 1 to 64 lanes")
        x, y, z = (*map(operator.index, grid), 1, 1)[:3]
        self._workgroups.spend(x * y * z)
        check_limit(len(self._drafts) + 1, MAX_KERNELS, "kernels")
        needs = (waves, lanes_per_wave, registers_per_lane, lds_bytes, max_workgroups_per_cu)
        resources = Resources(*(checked_count("a kernel's resource", each) for each in needs))
        flops = None if flops is None else int(flops)
        file = sys._getframe(1).f_code.co_filename
        self._drafts.append(Draft(name, (x, y, z), resources, flops, file, self._ops))
        return KernelBuilder(self._drafts[-1], self._matrix_type)

    def finish(self) -> Trace:
        """The kernels as dispatches 1, 2, ... in the order in which they were started."""
        drafts, self._drafts = self._drafts, []
        if not drafts:
            raise InputError("the workload has no kernel; describe one with `kernel` first")
        dispatches = (each.finish(number) for number, each in enumerate(drafts, 1))
        return Trace(tuple(dispatches), "workload")
