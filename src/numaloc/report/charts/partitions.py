"""The partitions, and the bytes that each sends to each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from numaloc.report.blocks import Block
from numaloc.report.charts.axes import category_axis
from numaloc.report.charts.shapes import Figure, Heatmap, Side
from numaloc.report.values import size
from numaloc.support.units import plural

LinkBytes = Sequence[Sequence[int]]

# Beyond this, arrows would be a tangle and a matrix reads better.
_MAX_DRAWN = 4
# In the units of the drawing, whose origin is its centre.
_CENTRES = {
    2: ((-140, 0), (140, 0)),
    3: ((-140, -85), (140, -85), (0, 85)),
    4: ((-140, -90), (140, -90), (-140, 90), (140, 90)),
}
_HALF_WIDTH, _HALF_HEIGHT = 58, 31
_GAP = 5
_LANE = 9
_THINNEST, _THICKEST = 0.75, 7


class Node(NamedTuple):
    x: float
    y: float
    lines: Sequence[str]
    tip: str


class Arrow(NamedTuple):
    """It starts at (x, y)."""

    x: float
    y: float
    degrees: float
    length: float
    width: float
    tip: str


@dataclass(frozen=True)
class Links(Block):
    nodes: Sequence[Node]
    arrows: Sequence[Arrow]
    legend: str
    half_width: int = _HALF_WIDTH
    half_height: int = _HALF_HEIGHT


def traffic_figure(
    title: str, link_bytes: LinkBytes, workgroups: Sequence[int], full_bytes: int = 0
) -> Figure:
    """For two partitions or more. Figures given the same `full_bytes` share one scale."""
    total = sum(map(sum, link_bytes))
    note = f"{size(total)} of cache lines cross in all." if total else "Nothing crosses."
    if len(link_bytes) > _MAX_DRAWN:
        return Figure(title, note, _matrix(link_bytes), simulated=True)
    full_bytes = full_bytes or heaviest_link(link_bytes)
    nodes = [_node(at, link_bytes, workgroups[at]) for at in range(len(link_bytes))]
    arrows = [
        _arrow(nodes[a], nodes[b], link_bytes[a][b], full_bytes, f"From partition {a} to {b}")
        for a, b in permutations(range(len(nodes)), 2)
        if link_bytes[a][b]
    ]
    legend = f"{size(full_bytes)} one way" if arrows else ""
    return Figure(title, note, Links(nodes, arrows, legend), simulated=True)


def heaviest_link(link_bytes: LinkBytes) -> int:
    return max(map(max, link_bytes))


def _node(partition: int, link_bytes: LinkBytes, workgroups: int) -> Node:
    sent, received = sum(link_bytes[partition]), sum(row[partition] for row in link_bytes)
    name = f"Partition {partition}"
    return Node(
        *_CENTRES[len(link_bytes)][partition],
        [name, plural(workgroups, "workgroup"), f"sends {size(sent)}"],
        f"{name}\nsends {size(sent).tip}\nreceives {size(received).tip}",
    )


def _arrow(source: Node, target: Node, size_bytes: int, full_bytes: int, title: str) -> Arrow:
    """From edge to edge, keeping to the right of the line between the centres."""
    distance = math.dist(source[:2], target[:2])
    dx, dy = (target.x - source.x) / distance, (target.y - source.y) / distance
    to_edge = 1 / max(abs(dx) / _HALF_WIDTH, abs(dy) / _HALF_HEIGHT)
    margin = to_edge + _GAP + (_LANE if dx and dy else 0)
    return Arrow(
        round(source.x + margin * dx - _LANE * dy, 1),
        round(source.y + margin * dy + _LANE * dx, 1),
        round(math.degrees(math.atan2(dy, dx)), 1),
        round(distance - 2 * margin, 1),
        round(max(_THICKEST * size_bytes / full_bytes, _THINNEST), 2),
        f"{title}\n{size(size_bytes)} ({size(size_bytes).tip})",
    )


def _matrix(link_bytes: LinkBytes) -> Heatmap:
    numbers = [str(each) for each in range(len(link_bytes))]
    rows, columns = (
        Side(label, [f"{label} {each}" for each in numbers], category_axis(label, numbers).ticks)
        for label in ("From partition", "To partition")
    )
    return Heatmap(rows, columns, np.array(link_bytes, np.uint64), "sent")
