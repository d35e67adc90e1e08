"""What the source says of a matrix product, for where the machine code does not."""

from numaloc.sources.triton.ir import Op
from numaloc.sources.triton.numbers import size_bytes
from numaloc.trace.instructions import MatrixType

_ASYNC_TYPES = {"bf16": MatrixType.BF16, "f32": MatrixType.TF32}


def dot_flops(op: Op) -> int:
    packed = 2 if "lhs = e2m1" in op.text and "lhs_k_pack = false" not in op.text else 1
    return 2 * op.results[0].type.size * op.operands[0].type.shape[-1] * packed


def operand_bytes(op: Op) -> int:
    (*_, rows, columns), a = op.results[0].type.shape, op.operands[0].type
    return a.size * size_bytes(a.element) * (rows + columns) // rows


def async_type(op: Op, family: MatrixType) -> MatrixType:
    """One tcgen05 instruction serves FP16, BF16 and TF32."""
    if family != MatrixType.FP16:
        return family
    return _ASYNC_TYPES.get(op.operands[0].type.element, family)
