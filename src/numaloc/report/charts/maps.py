"""Who shares with whom, and who touches what: two heat maps, by operand and by order."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from numaloc.report.blocks import Block
from numaloc.report.charts.axes import Tick
from numaloc.report.charts.binning import Bins, Matrix, OperandBins, bin_dispatch
from numaloc.report.charts.shapes import Columns, Figure, Heatmap, Panels, Side, Switch
from numaloc.sharing.maps import ChunkRule
from numaloc.support.progress import run_all
from numaloc.support.units import format_bytes
from numaloc.trace.model import Dispatch

_TICKS = 4
_MAX_PARTITION_TICKS = 8


def map_blocks(
    dispatch: Dispatch,
    partitions: NDArray[np.uint32],
    names: Sequence[str],
    max_bins: int,
    rule: ChunkRule,
) -> Block:
    """`partitions` gives each workgroup's, and `names` the operands to offer one by one."""
    binnings = {"by id": Bins.cut(np.zeros_like(partitions), max_bins)}
    if partitions.min() != partitions.max():
        binnings["by partition"] = Bins.cut(partitions, max_bins)
    (binned,) = run_all(
        lambda bins, progress: bin_dispatch(dispatch, bins, names, max_bins, rule, progress),
        [list(binnings.values())],
        label="Drawing maps",
    )
    operands = [binned.operands[name] for name in names]
    choices = [(each.operand.name, each.shared, [each]) for each in operands]
    if len(dispatch.operands) > 1:
        choices.insert(0, ("all", binned.shared, operands))

    panels: Panels = {}
    for order, bins in enumerate(binnings.values()):
        side = _workgroup_side(dispatch, bins, partitions)
        for choice, (_, shared, shown) in enumerate(choices):
            panels[choice, order] = Columns(
                [_sharing(side, shared[order]), _addresses(side, shown, order)]
            )
    return Switch({"Operand": [name for name, *_ in choices], "Workgroups": [*binnings]}, panels)


def _sharing(side: Side, shared: Matrix) -> Figure:
    note = "Bytes that both touch. The diagonal is the footprint; anything off it is shared."
    if side.dividers:
        note = "Bytes that both touch. Outside the diagonal blocks, partitions share them."
    return Figure("Who shares with whom", note, Heatmap(side, side, shared, "in common"))


def _addresses(side: Side, operands: Sequence[OperandBins], order: int) -> Figure:
    if len(operands) == 1:
        (only,) = operands
        edges, cells = only.edges, only.touched[order]
        count = len(edges) - 1
        ticks = [Tick(at / count, format_bytes(edges[at])) for at in _labelled(count)]
        columns = Side("Offset in the operand", _ranges(only, edges), ticks)
        widths = np.diff(edges).tolist()
    else:
        columns, cells, widths = _side_by_side(operands, order)
    return Figure(
        "Who touches what",
        "The share of each address range that is touched. A vertical bar is a shared range.",
        Heatmap(side, columns, cells, "touched", widths),
    )


def _side_by_side(operands: Sequence[OperandBins], order: int) -> tuple[Side, Matrix, list[int]]:
    """Each operand gets the same width, whatever its size; its columns repeat to fill it."""
    width = max(len(each.edges) - 1 for each in operands) // 2 or 1
    names, parts, widths = [], [], []
    for each in operands:
        count = len(each.edges) - 1
        firsts = np.arange(0, count, math.ceil(count / width))
        edges = [*(each.edges[at] for at in firsts), each.edges[-1]]
        picks = np.arange(width) * len(firsts) // width
        ranges = _ranges(each, edges)
        names += [ranges[at] for at in picks]
        parts.append(np.add.reduceat(each.touched[order], firsts, axis=1)[:, picks])
        widths += np.diff(edges)[picks].tolist()
    count = len(operands)
    ticks = [Tick((at + 0.5) / count, each.operand.name) for at, each in enumerate(operands)]
    label = "Address, each operand to its own scale"
    return (
        Side(label, names, ticks, [at / count for at in range(1, count)]),
        np.hstack(parts),
        widths,
    )


def _labelled(cells: int) -> range:
    return range(0, cells, 1 << ((cells - 1) // _TICKS).bit_length())


def _ranges(binned: OperandBins, edges: Sequence[int]) -> list[str]:
    return [f"{binned.operand.name}, bytes {low:,} to {end - 1:,}" for low, end in pairwise(edges)]


def _workgroup_side(dispatch: Dispatch, bins: Bins, partitions: NDArray[np.uint32]) -> Side:
    ids = dispatch.workgroup_ids[bins.order]
    is_grouped = bins.groups[0] != bins.groups[-1]
    names = []
    for start, end in pairwise(bins.starts.tolist()):
        where = f" on partition {partitions[bins.order[start]]}"
        if end - start == 1:
            x, y, z = np.unravel_index(int(ids[start]), dispatch.grid, order="F")
            names.append(f"Workgroup {ids[start]} ({x}, {y}, {z}){where}")
        else:
            span = f"{end - start:,} workgroups from {ids[start]} to {ids[end - 1]}"
            names.append(span + (where if is_grouped else ""))

    per_bin = int(np.diff(bins.starts).max())
    binned = f", {per_bin:,} to a cell" if per_bin > 1 else ""
    if not is_grouped:
        firsts = ids[bins.starts[:-1]]
        ticks = [Tick((at + 0.5) / len(bins), str(firsts[at])) for at in _labelled(len(bins))]
        return Side(f"Workgroup id{binned}", names, ticks)
    groups, counts = np.unique(bins.groups, return_counts=True)
    bounds = [each / len(bins) for each in accumulate(counts.tolist(), initial=0)]
    ticks = [
        Tick((low + high) / 2, f"P{group}")
        for group, (low, high) in zip(groups, pairwise(bounds), strict=True)
    ]
    ticks = ticks[:: math.ceil(len(ticks) / _MAX_PARTITION_TICKS)]
    return Side(f"Workgroups by partition{binned}", names, ticks, bounds[1:-1])
