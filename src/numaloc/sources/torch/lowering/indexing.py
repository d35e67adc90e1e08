"""Gathers and scatters, which follow the values of their indices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from numaloc.sources.torch.lowering.operator import (
    Model,
    NoModelError,
    Operator,
    broadcast,
    offsets_bytes,
)
from numaloc.sources.torch.models.launcher import Launcher
from numaloc.sources.torch.models.streams import Stream, walk
from numaloc.sources.torch.tensors import Tensor
from numaloc.sources.workloads.index import Integers

_MOST_INDICES = 1 << 22
_ADDING = ("index_add", "index_reduce", "scatter_add", "scatter_reduce")


def _rows(operator: Operator, launcher: Launcher) -> None:
    """The index picks whole slices along one axis."""
    given = operator.arguments
    whole, index = operator.call.args[0], given["index" if "index" in given else "indices"]
    if not whole.dim():
        raise NoModelError
    axis = given.get("dim", 0) % whole.dim()
    index = index if index.dim() or operator.name == "embedding" else index[None]
    _advanced(operator, launcher, [*[None] * axis, index], given.get("source"))


def _subscript(operator: Operator, launcher: Launcher) -> None:
    _advanced(operator, launcher, operator.arguments["indices"], operator.arguments.get("values"))


def _advanced(
    operator: Operator, launcher: Launcher, indices: Sequence[Tensor | None], source: Tensor | None
) -> None:
    """As NumPy indexes: the indices' axes stand where theirs were if adjacent, or else first."""
    whole = operator.call.args[0]
    by_axis = {axis: each for axis, each in enumerate(indices) if each is not None}
    if any(each.dtype in (torch.bool, torch.uint8) for each in by_axis.values()):
        raise NoModelError
    picked = np.broadcast_shapes(*(each.shape for each in by_axis.values()))
    rest = [size for axis, size in enumerate(whole.shape) if axis not in by_axis]
    first = min(by_axis) if max(by_axis) - min(by_axis) < len(by_axis) else 0
    is_gather = operator.name in _GATHERS
    dense = [
        broadcast(each, [*rest[:first], *picked, *rest[first:]]).movedim(
            (*range(first, first + len(picked)),), (*range(len(picked)),)
        )
        for each in operator.held([operator.call.outputs[0] if is_gather else source])
    ]
    positions = {axis: _values(operator, each, whole.shape[axis]) for axis, each in by_axis.items()}
    loaded = [broadcast(each, picked) for each in operator.held([*by_axis.values()])]
    _move(operator, launcher, whole, positions, picked, dense, loaded)


def _elements(operator: Operator, launcher: Launcher) -> None:
    """The index has an entry for each element, though along some axes it may only repeat."""
    whole, index = operator.call.args[0], operator.arguments["index"]
    if not (whole.dim() and index.dim()):
        raise NoModelError
    axis = operator.arguments["dim"] % whole.dim()
    varying = [each for each in range(index.dim()) if each == axis or index.stride(each)]
    front = [*range(len(varying))]
    other = operator.call.outputs[0] if operator.name == "gather" else operator.arguments.get("src")
    within = tuple(map(slice, index.shape))
    dense = [each[within].movedim(varying, front) for each in operator.held([other])]
    whole = whole[(*within[:axis], slice(None), *within[axis + 1 :])]
    index = index.movedim(varying, front)[(..., *[0] * (index.dim() - len(varying)))]
    positions = dict(zip(varying, np.indices(index.shape, sparse=True), strict=True))
    positions[axis] = _values(operator, index, whole.shape[axis])
    _move(operator, launcher, whole, positions, index.shape, dense, operator.held([index]))


def _values(operator: Operator, index: Tensor, extent: int) -> Integers:
    if index.numel() > _MOST_INDICES:
        raise NoModelError
    if (values := operator.values(index)) is not None:
        return np.asarray(values % extent, np.int64)
    operator.invents_indices = True
    return np.asarray(np.random.default_rng(0).integers(extent, size=index.shape), np.int64)


def _move(
    operator: Operator,
    launcher: Launcher,
    whole: Tensor,
    positions: Mapping[int, Integers],
    picked: Sequence[int],
    dense: Sequence[Tensor],
    indices: Sequence[Tensor],
) -> None:
    """Between `whole` at `positions` by axis, and `dense`, whose first axes are the `picked`."""
    if math.prod(picked) > _MOST_INDICES:
        raise NoModelError
    rest = [axis for axis in range(whole.dim()) if axis not in positions]
    shape = tuple(whole.shape[axis] for axis in rest)

    def stream(
        view: Tensor, use: Literal["load", "store", "add"], offsets: Integers, steps: Sequence[int]
    ) -> Stream:
        step = int(offsets[1]) if len(offsets) > 1 else 0
        is_even = step > 0 and np.array_equal(offsets, step * np.arange(len(offsets)))
        strides = (step * is_even, *(each * view.element_size() for each in steps))
        flat = replace(
            operator.described(view), shape=(len(offsets), *shape), strides_bytes=strides
        )
        return Stream(flat, use, None if is_even or not offsets.any() else offsets)

    is_gather, given, axes = operator.name in _GATHERS, operator.arguments, len(picked)
    adds = operator.name in _ADDING or given.get("accumulate") or given.get("reduce")
    steps = [positions[axis] * whole.stride(axis) * whole.element_size() for axis in positions]
    streams = [stream(each, "load", offsets_bytes(each, axes), [0] * len(rest)) for each in indices]
    streams.append(
        stream(
            whole,
            "load" if is_gather else "add" if adds else "store",
            np.broadcast_to(sum(steps), picked).ravel(),
            [whole.stride(axis) for axis in rest],
        )
    )
    streams += [
        stream(t, "store" if is_gather else "load", offsets_bytes(t, axes), t.stride()[axes:])
        for t in dense
    ]
    walk(launcher, streams)


_GATHERS: dict[str, Model] = {
    "embedding": _rows,
    "index_select": _rows,
    "index": _subscript,
    "gather": _elements,
}
# Only in place: the other forms first copy the whole tensor.
SCATTERS: dict[str, Model] = {
    **dict.fromkeys(("index_add", "index_copy", "index_fill", "index_reduce"), _rows),
    **dict.fromkeys(("index_put", "_index_put_impl"), _subscript),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), _elements),
}
MODELS = _GATHERS | {f"{name}_": model for name, model in SCATTERS.items()}
