"""Softmax over rows that are too long to keep in registers."""

from typing import Literal

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import padded, tiles
from numaloc.sources.workloads.tensor import Tensor
from numaloc.trace.model import Trace

Variant = Literal["three-pass", "online"]

# Operations on each element, in each pass: maximum; subtract, exp, add; subtract, exp, divide.
# The online form joins the first two, and rescales its running sum as the maximum grows.
_PASSES = {"three-pass": (1, 3, 3), "online": (7, 3)}


def softmax(
    rows: int = 512, columns: int = 32768, variant: Variant = "online", tile: int = 2048
) -> Trace:
    """Softmax of each row of an fp16 matrix, a workgroup to a row and `tile` elements at a time.

    The three-pass `variant` reads a row for its maximum, its sum and its output. The online one
    finds the first two in one pass.
    """
    build = WorkloadBuilder("fp16")
    x, y = build.tensor("x", rows, columns), build.tensor("y", rows, columns)
    launch_softmax(build, x, y, variant, tile)
    return build.finish()


def launch_softmax(
    build: WorkloadBuilder, x: Tensor, y: Tensor, variant: Variant, tile: int
) -> None:
    rows, columns = x.shape
    tile, passes = min(tile, padded(columns)), _PASSES[variant]
    kernel = build.kernel(
        "softmax", rows, waves=min(tiles(tile, 512), 4), flops=sum(passes) * rows * columns
    )
    _, column = kernel.tile(1, tile)
    for number, operations in enumerate(passes, 1):
        for first in kernel.loop(0, columns, tile):
            kernel.load(x[kernel.x, first + column])
            kernel.wait()
            kernel.compute(vector=operations * tiles(tile, kernel.threads))
            if number == len(passes):
                kernel.store(y[kernel.x, first + column])
        if number < len(passes):
            kernel.compute(vector=8, lds=8, barriers=2)  # the reduction across lanes and waves
