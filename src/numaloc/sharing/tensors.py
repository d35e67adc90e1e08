"""How an operand's elements lie in memory, where the trace knows its shape and strides."""

from numaloc.trace.model import Operand


def stored_axes(operand: Operand) -> tuple[tuple[int, int], ...]:
    """(extent, stride) of the axes along which the address changes, outermost first."""
    axes = zip(operand.shape or (), operand.strides or (), strict=False)
    varying = [(extent, stride) for extent, stride in axes if extent > 1 and stride]
    return tuple(sorted(varying, key=lambda axis: -axis[1]))


def element_bytes(operand: Operand) -> int:
    """0 where the shape is unknown, or is not that of the operand's bytes."""
    if operand.shape is None or operand.strides is None or min(operand.strides, default=0) < 0:
        return 0
    spanned = 1 + sum((extent - 1) * stride for extent, stride in stored_axes(operand))
    return 0 if operand.size_bytes % spanned else operand.size_bytes // spanned
