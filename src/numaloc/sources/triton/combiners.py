"""Reductions, scans and maps, whose region is a function of single elements."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from numaloc.sources.triton.ir import Op
from numaloc.sources.triton.numbers import Array, convert
from numaloc.sources.triton.values import Frame, Held, Known, dense
from numaloc.sources.uncomputed import Unknown

RunRegion = Callable[[Op, Frame, Sequence[Held]], list[Held]]
Combine = Callable[[list[Array], list[Array]], list[Array]]

_UFUNCS: dict[str, np.ufunc] = {
    "arith.addi": np.add,
    "arith.addf": np.add,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.ori": np.bitwise_or,
    "arith.andi": np.bitwise_and,
    "arith.xori": np.bitwise_xor,
}


class _UnknownInRegionError(Exception):
    pass


def evaluate(op: Op, frame: Frame, operands: Sequence[Known], run: RunRegion) -> Sequence[Held]:
    arrays = list(map(dense, operands))
    ufunc = _as_ufunc(op)
    rows = len(arrays[0]) if ufunc else len(frame.workgroups)
    arrays = [np.broadcast_to(each, (rows, *op.operands[0].type.shape)) for each in arrays]

    def apply(arguments: list[Array]) -> list[Array]:
        """Each element runs the region as if it were a workgroup."""
        shape = arguments[0].shape
        elements = frame.part(np.repeat(np.arange(rows), math.prod(shape[1:])))
        results = []
        for held in run(op, elements, [each.reshape(-1) for each in arguments]):
            if isinstance(held, Unknown):
                raise _UnknownInRegionError(held)
            results.append(np.broadcast_to(dense(held), math.prod(shape)).reshape(shape))
        return results

    try:
        if op.name == "tt.map_elementwise":
            return _map(apply, arrays, op.integer("pack"))
        axis, backwards = op.integer("axis") + 1, "reverse = true" in op.text
        along = [np.moveaxis(each, axis, -1)[..., :: -1 if backwards else 1] for each in arrays]
        element = op.results[0].type.element
        if op.name == "tt.reduce":
            if ufunc:
                return [convert(ufunc.reduce(along[0], -1), element)]
            return _reduce(lambda a, b: apply(a + b), along)
        if ufunc:
            scanned = [convert(ufunc.accumulate(along[0], -1), element)]
        else:
            scanned = _scan(lambda a, b: apply(a + b), along)
        return [np.moveaxis(each[..., :: -1 if backwards else 1], -1, axis) for each in scanned]
    except _UnknownInRegionError as error:
        return [error.args[0]] * len(op.results)


def _as_ufunc(op: Op) -> np.ufunc | None:
    block = op.blocks[0]
    plain = len(op.operands) == 1 and len(block.ops) == 2 and len(block.arguments) == 2
    if (
        plain
        and op.name != "tt.map_elementwise"
        and set(block.ops[0].operands) == {*block.arguments}
    ):
        return _UFUNCS.get(block.ops[0].name)
    return None


def _map(
    apply: Callable[[list[Array]], list[Array]], arrays: list[Array], pack: int
) -> list[Array]:
    packs = [each.reshape(len(each), -1, pack) for each in arrays]
    results = apply([each[..., at] for each in packs for at in range(pack)])
    return [
        np.stack(results[first : first + pack], -1).reshape(arrays[0].shape)
        for first in range(0, len(results), pack)
    ]


def _reduce(combine: Combine, arrays: list[Array]) -> list[Array]:
    while arrays[0].shape[-1] > 1:  # every length is a power of two
        arrays = combine([each[..., 0::2] for each in arrays], [each[..., 1::2] for each in arrays])
    return [each[..., 0] for each in arrays]


def _scan(combine: Combine, arrays: list[Array]) -> list[Array]:
    reach = 1
    while reach < arrays[0].shape[-1]:
        later = combine([a[..., :-reach] for a in arrays], [a[..., reach:] for a in arrays])
        arrays = [
            np.concatenate([a[..., :reach], b], -1) for a, b in zip(arrays, later, strict=True)
        ]
        reach *= 2
    return arrays
