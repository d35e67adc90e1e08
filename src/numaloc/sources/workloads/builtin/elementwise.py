"""A chain of elementwise operations, with and without fusion."""

from collections.abc import Sequence

from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import tiles
from numaloc.sources.workloads.limits import check_limit
from numaloc.sources.workloads.tensor import Tensor
from numaloc.trace.model import Trace

_MAX_CHAIN = 256


def elementwise(n: int = 1 << 24, ops: int = 1, fused: bool = True, tile: int = 2048) -> Trace:
    """A chain of `ops` additions, y = x0 + x1 + ..., on fp16 vectors of `n` elements.

    Fused, one launch reads each input once. Unfused, each addition is a launch that writes its
    sum to memory for the next. A workgroup takes `tile` elements.
    """
    check_limit(ops, _MAX_CHAIN, "ops")
    build = WorkloadBuilder("fp16")
    inputs = [build.tensor(f"x{number}", n) for number in range(ops + 1)]
    if fused:
        _add(build, inputs, build.tensor("y", n), tile)
    else:
        total = inputs[0]
        for number in range(1, ops + 1):
            out = build.tensor("y" if number == ops else f"sum{number}", n)
            _add(build, [total, inputs[number]], out, tile)
            total = out
    return build.finish()


def _add(build: WorkloadBuilder, inputs: Sequence[Tensor], out: Tensor, tile: int) -> None:
    (n,), additions = out.shape, len(inputs) - 1
    kernel = build.kernel(
        "add", tiles(n, tile), waves=min(tiles(tile, 512), 4), flops=additions * n
    )
    _, column = kernel.tile(1, tile)
    element = kernel.x * tile + column
    for tensor in inputs:
        kernel.load(tensor[element])
    kernel.wait()
    kernel.compute(vector=additions * tiles(tile, kernel.threads))
    kernel.store(out[element])
