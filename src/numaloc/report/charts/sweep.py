"""Each of a sweep's figures across a setting: curves over numbers, and bars over names."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from numaloc.report.blocks import Block
from numaloc.report.charts.axes import axis_for, category_axis, slowdown_axis
from numaloc.report.charts.shapes import (
    COLOURS,
    Bar,
    Bars,
    Columns,
    Figure,
    Panels,
    Plot,
    Point,
    Switch,
    curves,
)
from numaloc.report.sweep_rows import (
    Settings,
    SweepRow,
    name_point,
    setting_columns,
    setting_labels,
    varying,
)
from numaloc.report.values import Format

_MAX_BAR_ROWS = 24
_MAX_AXES = 4
# For all plots together; each takes about 300 bytes.
_MAX_MARKS = 8000

# For each series, its figure at each value of the setting across.
Marks = dict[str, list[Bar | None]]


class Metric(NamedTuple):
    field: str
    title: str
    show: Format

    def of(self, row: SweepRow) -> float | None:
        return getattr(row.metrics, self.field, None)


def sweep_charts(rows: Sequence[SweepRow], metrics: Sequence[Metric]) -> Iterator[Block]:
    raw, swept = setting_columns(rows), varying(setting_labels(rows))
    # Numbers make the most natural curves, and more values make longer ones.
    across = sorted(
        swept, key=lambda name: (_numbers(raw[name]), len(set(swept[name]))), reverse=True
    )[:_MAX_AXES]
    if across and metrics:
        budget = _MAX_MARKS // (len(across) * len(metrics))
        panels: Panels = {
            (index,): Columns(list(_charts(rows, swept, name, raw[name], metrics, budget)))
            for index, name in enumerate(across)
        }
        yield Switch({"Across": across}, panels)


def _numbers(values: Sequence[object]) -> bool:
    return all(isinstance(each, int | float) for each in values)


def _charts(
    rows: Sequence[SweepRow],
    swept: Settings,
    across: str,
    raw_values: Sequence[Any],
    metrics: Sequence[Metric],
    max_marks: int,
) -> Iterator[Figure]:
    """A series for each combination of the other settings: curves over numbers, or else bars."""
    is_numeric = _numbers(raw_values)
    order = list(range(len(rows)))
    if is_numeric:
        order.sort(key=raw_values.__getitem__)
    others = {name: values for name, values in swept.items() if name != across}
    groups: dict[str, dict[str, int]] = {}
    for index in order:
        groups.setdefault(name_point(others, index), {})[swept[across][index]] = index
    shown = dict(islice(groups.items(), 2 * COLOURS if is_numeric else COLOURS))
    labels = list(dict.fromkeys(swept[across][index] for index in order))
    step = math.ceil(len(labels) / (max_marks // len(shown) if is_numeric else _MAX_BAR_ROWS))
    labels = labels[::step]
    note = f"The first {len(shown)} of {len(groups):,} series. " * (len(groups) > len(shown))
    note += f"One value in {step} is drawn." * (step > 1)

    def mark(metric: Metric, index: int | None) -> Bar | None:
        if index is None or (value := metric.of(rows[index])) is None:
            return None
        cell = metric.show(value)
        return Bar(value, cell.text, f"{cell.tip}\n{name_point(swept, index)}")

    for metric in metrics:
        marks = {
            name: [mark(metric, group.get(label)) for label in labels]
            for name, group in shown.items()
        }
        chart = _plot(across, labels, marks, metric) if is_numeric else _bars(labels, marks, metric)
        yield Figure(metric.title, note, chart, simulated=True)


def _plot(across: str, labels: Sequence[str], marks: Marks, metric: Metric) -> Plot:
    lines = {
        name: [Point(at, each.value, each.tip) for at, each in enumerate(line) if each]
        for name, line in marks.items()
    }
    values = [point.y for line in lines.values() for point in line]
    is_slowdown = metric.field == "slowdown"
    y = slowdown_axis(values) if is_slowdown else axis_for(metric.title, values, metric.show)
    return Plot(category_axis(across, labels), y, curves(lines))


def _bars(labels: Sequence[str], marks: Marks, metric: Metric) -> Bars:
    values = [each.value for line in marks.values() for each in line if each]
    axis = axis_for(metric.title, values, metric.show)
    series = [(name, colour) for colour, name in enumerate(marks)]
    return Bars(axis, series, list(zip(labels, zip(*marks.values(), strict=True), strict=True)))
