"""The numbers behind the two maps of a dispatch, whose size does not grow with its grid."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress
from numaloc._core.kernels import bytes_by_bin_and_column
from numaloc.sharing.maps import AccessMap, ChunkRule, operand_mapper
from numaloc.trace.model import Dispatch, Operand

Matrix = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin b holds the workgroups `order[starts[b]:starts[b + 1]]`, all of group `groups[b]`."""

    order: NDArray[np.intp]
    starts: NDArray[np.intp]
    groups: NDArray[np.uint32]
    of_workgroup: NDArray[np.uint32]

    @classmethod
    def cut(cls, group_of_workgroup: NDArray[np.uint32], limit: int) -> "Bins":
        """Each group's workgroups in order of id, a power of two to a bin, as grids tend to be."""
        order = np.argsort(group_of_workgroup, kind="stable")
        groups = group_of_workgroup[order]
        sizes = np.unique(groups, return_counts=True)[1]
        per_bin = 1
        while (-(-sizes // per_bin)).sum() > max(limit, len(sizes)):
            per_bin *= 2
        opens = (np.arange(len(order)) - np.searchsorted(groups, groups)) % per_bin == 0
        of_workgroup = np.empty(len(order), np.uint32)
        of_workgroup[order] = np.cumsum(opens) - 1
        return cls(order, np.append(np.flatnonzero(opens), len(order)), groups[opens], of_workgroup)

    def __len__(self) -> int:
        return len(self.groups)


class OperandBins(NamedTuple):
    """For each way of binning: the bytes that two bins share, and that a bin touches by column.

    Column c is the operand's bytes from offset `edges[c]` to `edges[c + 1]`.
    """

    operand: Operand
    edges: list[int]
    shared: list[Matrix]
    touched: list[Matrix]


class DispatchBins(NamedTuple):
    """`shared` sums all operands, also those that are not in `operands`."""

    shared: list[Matrix]
    operands: dict[str, OperandBins]


def bin_dispatch(
    dispatch: Dispatch,
    binnings: Sequence[Bins],
    names: Collection[str],
    max_columns: int,
    rule: ChunkRule,
    progress: Progress,
) -> DispatchBins:
    """One operand's map is held at a time. Only those in `names` are kept apart."""
    mapper = operand_mapper(dispatch, progress, rule)
    result = DispatchBins([np.zeros((len(each), len(each)), np.uint64) for each in binnings], {})
    for index, operand in enumerate(dispatch.operands):
        access = mapper(index, progress)
        shared = [_shared(access, bins) for bins in binnings]
        for total, part in zip(result.shared, shared, strict=True):
            total += part
        if operand.name in names:
            edges, touched = _touched(access, binnings, max_columns)
            result.operands[operand.name] = OperandBins(operand, edges, shared, touched)
    return result


def _shared(access: AccessMap, bins: Bins) -> Matrix:
    matrix = np.zeros((len(bins), len(bins)), np.uint64)
    access.native.add_shared_bytes(bins.of_workgroup, matrix, access.progress)
    return matrix


def _touched(
    access: AccessMap, binnings: Sequence[Bins], max_columns: int
) -> tuple[list[int], list[Matrix]]:
    """Columns are a power of two wide and aligned, and cover just the touched part."""
    extents = access.workgroup_extents()
    extents = extents[extents["touched_bytes"] > 0]
    base = access.operand.base
    low, high = int(extents["start"].min()) - base, int(extents["end"].max()) - base
    width = 1
    while high - low // width * width > width * max_columns:
        width *= 2
    starts = range(low // width * width, high, width)
    columns = base + starts[0], width, len(starts)
    return [*starts, high], [
        bytes_by_bin_and_column(
            access.native, bins.of_workgroup, len(bins), *columns, access.progress
        ).reshape(len(bins), -1)
        for bins in binnings
    ]
