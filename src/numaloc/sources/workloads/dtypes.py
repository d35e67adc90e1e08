"""The element types of a workload's tensors, spelt as Triton does."""

from typing import NamedTuple

from numaloc.errors import unknown_name
from numaloc.trace.instructions import MatrixType


class Dtype(NamedTuple):
    stored_as: str
    size_bytes: int
    matrix_type: MatrixType = MatrixType.UNKNOWN


_DTYPES = {
    "fp64": Dtype("fp64", 8, MatrixType.FP64),
    "fp32": Dtype("fp32", 4, MatrixType.FP32),
    "tf32": Dtype("fp32", 4, MatrixType.TF32),
    "fp16": Dtype("fp16", 2, MatrixType.FP16),
    "bf16": Dtype("bf16", 2, MatrixType.BF16),
    "fp8": Dtype("fp8e4nv", 1, MatrixType.FP8),
    **{name: Dtype(name, 1, MatrixType.FP8) for name in ("fp8e4nv", "fp8e4b8", "fp8e5")},
    "int8": Dtype("int8", 1, MatrixType.INT8),
    **{f"int{bits}": Dtype(f"int{bits}", bits // 8) for bits in (16, 32, 64)},
    **{f"uint{bits}": Dtype(f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)},
}


def find_dtype(name: str) -> Dtype:
    if name not in _DTYPES:
        raise unknown_name("dtype", name, _DTYPES)
    return _DTYPES[name]
