"""`numaloc sweep`: the best and the worst point, a curve for each figure, and the table."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from numaloc.report.html.axes import Axis, category_axis, linear_axis, share_axis, slowdown_axis
from numaloc.report.html.blocks import (
    Block,
    Cell,
    Columns,
    Figure,
    Page,
    Panels,
    Section,
    Switch,
    Table,
    Tile,
    Verdict,
    more,
)
from numaloc.report.html.charts import COLOURS, Bar, Bars, Plot, Point, curves
from numaloc.report.html.values import duration, exact_bytes, factor
from numaloc.report.labels import setting_label
from numaloc.report.sweep_rows import SweepRow, setting_columns
from numaloc.support.units import format_bytes, plural

_MAX_ROWS = 500
_MAX_BAR_ROWS = 24
_MAX_AXES = 4
# For all plots together; each takes about 300 bytes.
_MAX_MARKS = 8000


class _Metric(NamedTuple):
    field: str
    title: str
    text: Callable[[Any], str]
    exact: Callable[[Any], str]

    @property
    def needs_badge(self) -> bool:
        return "Simulated" not in self.title

    def of(self, row: SweepRow) -> float | None:
        return getattr(row.metrics, self.field, None)

    def axis(self, values: Sequence[float]) -> Axis:
        if self.field.endswith("_rate"):
            return share_axis(self.title)
        return linear_axis(self.title, values, self.text, 2 if self.text is format_bytes else 10)


_METRICS = (
    _Metric("seconds", "Simulated time", duration, "{:.6g} s".format),
    _Metric("slowdown", "Slowdown", factor, "{:.4f}".format),
    _Metric("remote_bytes", "Remote bytes", format_bytes, exact_bytes),
    _Metric("memory_bytes", "Memory bytes", format_bytes, exact_bytes),
    _Metric("l2_hit_rate", "L2 hit rate", "{:.0%}".format, "{:.2%}".format),
    _Metric("llc_hit_rate", "LLC hit rate", "{:.0%}".format, "{:.2%}".format),
)

# For each swept setting, its value in each row.
Settings = dict[str, list[str]]
# For each series, its figure at each value of the setting across.
Marks = dict[str, list[Bar | None]]


def sweep_page(rows: Sequence[SweepRow]) -> Page:
    settings = _settings(rows)
    swept = _swept(settings)
    fixed = {name: values[0] for name, values in settings.items() if name not in swept}
    metrics = [each for each in _METRICS if any(each.of(row) is not None for row in rows)]

    blocks: list[Block] = [_verdict(rows, swept, metrics)]
    blocks += _chart_section([row for row in rows if row.metrics], metrics)
    blocks.append(Section("Points", list(_table(rows, swept, metrics))))
    title = fixed.pop("source", plural(len(set(settings["source"])), "source"))
    facts = [plural(len(rows), "point"), *(f"{name} {value}" for name, value in fixed.items())]
    return Page("sweep", title, facts, blocks)


def _settings(rows: Sequence[SweepRow]) -> Settings:
    return {
        name: [setting_label(name, each) or "none" for each in values]
        for name, values in setting_columns(rows).items()
    }


def _swept(settings: Settings) -> Settings:
    return {name: values for name, values in settings.items() if len(set(values)) > 1}


def _chart_section(rows: Sequence[SweepRow], metrics: Sequence[_Metric]) -> Iterator[Block]:
    raw, swept = setting_columns(rows), _swept(_settings(rows))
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
        yield Section("Charts", [Switch({"Across": across}, panels)])


def _numbers(values: Sequence[object]) -> bool:
    return all(isinstance(each, int | float) for each in values)


def _describe(settings: Settings, index: int) -> str:
    return ", ".join(f"{name} {values[index]}" for name, values in settings.items())


def _verdict(rows: Sequence[SweepRow], swept: Settings, metrics: Sequence[_Metric]) -> Verdict:
    tiles, sentences = [], []
    for metric in metrics[:3]:
        known = [
            (value, at) for at, row in enumerate(rows) if (value := metric.of(row)) is not None
        ]
        (least, best), (most, worst) = min(known), max(known)
        if least == most:
            tiles.append(
                Tile(metric.title, metric.text(least), "at every point", metric.needs_badge)
            )
            continue
        span = f"{metric.text(least)} to {metric.text(most)}"
        tiles.append(Tile(metric.title, span, "from least to most", metric.needs_badge))
        sentences.append(
            f"{metric.title}: least at {_describe(swept, best)}; most at {_describe(swept, worst)}."
        )
    return Verdict(tiles, sentences)


def _charts(
    rows: Sequence[SweepRow],
    swept: Settings,
    across: str,
    raw_values: Sequence[Any],
    metrics: Sequence[_Metric],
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
        groups.setdefault(_describe(others, index), {})[swept[across][index]] = index
    shown = dict(islice(groups.items(), 2 * COLOURS if is_numeric else COLOURS))
    labels = list(dict.fromkeys(swept[across][index] for index in order))
    step = math.ceil(len(labels) / (max_marks // len(shown) if is_numeric else _MAX_BAR_ROWS))
    labels = labels[::step]
    note = f"The first {len(shown)} of {len(groups):,} series. " * (len(groups) > len(shown))
    note += f"One value in {step} is drawn." * (step > 1)

    def mark(metric: _Metric, index: int | None) -> Bar | None:
        if index is None or (value := metric.of(rows[index])) is None:
            return None
        return Bar(value, metric.text(value), f"{metric.exact(value)}\n{_describe(swept, index)}")

    for metric in metrics:
        marks = {
            name: [mark(metric, group.get(label)) for label in labels]
            for name, group in shown.items()
        }
        chart = _plot(across, labels, marks, metric) if is_numeric else _bars(labels, marks, metric)
        yield Figure(metric.title, note, chart, metric.needs_badge)


def _plot(across: str, labels: Sequence[str], marks: Marks, metric: _Metric) -> Plot:
    lines = {
        name: [Point(at, each.value, each.tip) for at, each in enumerate(line) if each]
        for name, line in marks.items()
    }
    values = [point.y for line in lines.values() for point in line]
    y = slowdown_axis(values) if metric.field == "slowdown" else metric.axis(values)
    return Plot(category_axis(across, labels), y, curves(lines))


def _bars(labels: Sequence[str], marks: Marks, metric: _Metric) -> Bars:
    axis = metric.axis([each.value for line in marks.values() for each in line if each])
    series = [(name, colour) for colour, name in enumerate(marks)]
    return Bars(axis, series, list(zip(labels, zip(*marks.values(), strict=True), strict=True)))


def _table(
    rows: Sequence[SweepRow], swept: Settings, metrics: Sequence[_Metric]
) -> Iterator[Block]:
    has_errors = any(row.error for row in rows)

    def cells(index: int, row: SweepRow) -> Iterator[str | Cell | None]:
        yield from (values[index] for values in swept.values())
        for metric in metrics:
            value = metric.of(row)
            yield None if value is None else Cell(metric.text(value), metric.exact(value))
        if has_errors:
            yield Cell(row.error or "", row.error or "")

    headers = [*swept, *(f">{each.title}" for each in metrics), *["Error"] * has_errors]
    yield Table(headers, [list(cells(*each)) for each in enumerate(rows[:_MAX_ROWS])])
    yield from more(max(len(rows) - _MAX_ROWS, 0), "more point")
