"""Bars, plots and heat maps. They are laid out in percentages, so text keeps its size."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc.report.blocks import Block
from numaloc.report.charts.axes import Axis, Tick, axis_for
from numaloc.report.values import Format
from numaloc.support.units import format_bytes, printable

# Series take the style sheet's colours in turn, and in plots a marker shape each as well.
COLOURS = 6
NEUTRAL = COLOURS


Panels = dict[tuple[int, ...], Block]


@dataclass(frozen=True)
class Columns(Block):
    """Two abreast, where the window is wide enough."""

    blocks: Sequence[Block]


@dataclass(frozen=True)
class Switch(Block):
    """Shows the panel whose key holds the chosen index of each control's options."""

    controls: Mapping[str, Sequence[str]]
    panels: Panels


@dataclass(frozen=True)
class Figure(Block):
    """`note` says how to read it."""

    title: str
    note: str
    body: Block
    simulated: bool = False


class Bar(NamedTuple):
    value: float
    text: str
    tip: str


@dataclass(frozen=True)
class Bars(Block):
    """Each row has a label, and a bar or None for each of the (name, colour) in `series`."""

    axis: Axis
    series: Sequence[tuple[str, int]]
    rows: Sequence[tuple[str, Sequence[Bar | None]]]


def bars(
    axis: str | Axis,
    show: Format,
    rows: Mapping[str, Sequence[float | None]],
    series: Mapping[str, int] | None = None,
) -> Bars:
    """Each row has a value for each of the `series`, which map names to colours.

    Given only the axis's label, the axis is fitted to the values.
    """
    series = series or {"": 0}
    if isinstance(axis, str):
        axis = axis_for(axis, (each or 0 for row in rows.values() for each in row), show)

    def bar(label: str, name: str, value: float) -> Bar:
        cell = show(value)
        return Bar(value, cell.text, f"{label}\n{name}{': ' * bool(name)}{cell.tip or cell.text}")

    drawn = [
        (
            label,
            [
                None if value is None else bar(label, name, value)
                for name, value in zip(series, row, strict=True)
            ],
        )
        for label, row in rows.items()
        if any(value is not None for value in row)
    ]
    return Bars(axis, list(series.items()), drawn)


class Point(NamedTuple):
    x: float
    y: float
    tip: str = ""
    scale: float = 1


@dataclass(frozen=True)
class Series:
    """It is in the legend if it has a name."""

    name: str
    colour: int
    line: Sequence[Point]
    markers: Sequence[Point] = ()
    dashed: bool = False


@dataclass(frozen=True)
class Plot(Block):
    x: Axis
    y: Axis
    series: Sequence[Series]


def curves(lines: Mapping[str, Sequence[Point]]) -> list[Series]:
    """For a category axis. Each is nudged aside a little, so that equal ones all stay in view."""
    series = []
    for number, (name, points) in enumerate(lines.items()):
        nudge = (number - (len(lines) - 1) / 2) * min(0.06, 0.4 / len(lines))
        moved = [each._replace(x=each.x + nudge) for each in points]
        series.append(Series(name, number % COLOURS, moved, moved, dashed=number >= COLOURS))
    return series


@dataclass(frozen=True)
class Side:
    """The rows or columns of a heat map: a name for each, and where to label and divide them."""

    label: str
    names: Sequence[str]
    ticks: Sequence[Tick]
    dividers: Sequence[float] = ()


@dataclass(frozen=True, eq=False)
class Heatmap(Block):
    """Colour follows the square root of `size_bytes`, or of its share of `column_bytes` if given.

    `meaning` completes a tip's "4 KB ...".
    """

    rows: Side
    columns: Side
    size_bytes: NDArray[np.uint64]
    meaning: str
    column_bytes: Sequence[int] | None = None

    @property
    def strongest(self) -> str:
        """What the strongest colour stands for."""
        return f"{100 * self._most():.3g}%" if self.column_bytes else format_bytes(self._most())

    @property
    def packed(self) -> str:
        """What report.js draws, as deflated JSON in base 64."""
        content = {
            "rows": list(map(printable, self.rows.names)),
            "columns": list(map(printable, self.columns.names)),
            "bytes": self.size_bytes.tolist(),
            "wholes": self.column_bytes,
            "most": self._most(),
            "meaning": self.meaning,
        }
        text = json.dumps(content, separators=(",", ":"))
        return base64.b64encode(zlib.compress(text.encode())).decode()

    def _most(self) -> float:
        return float((self.size_bytes / np.array(self.column_bytes or 1)).max())
