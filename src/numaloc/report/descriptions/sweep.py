"""`numaloc sweep`: the best and the worst point, a curve for each figure, and the table."""

from collections.abc import Iterator, Sequence

from numaloc.report.blocks import Block, Column, OnPage, Report, Table, Text, Tile, Verdict
from numaloc.report.charts.sweep import Metric, sweep_charts
from numaloc.report.sweep_rows import Settings, SweepRow, name_point, setting_labels, varying
from numaloc.report.values import Cell, count, duration, percent, size, times
from numaloc.support.units import plural

_TERMINAL_ROWS, _PAGE_ROWS = 200, 500
_HEADLINES = 3
_CHARTED = (
    Metric("seconds", "Time", duration),
    Metric("slowdown", "Slowdown", times),
    Metric("remote_bytes", "Remote bytes", size),
    Metric("memory_bytes", "Memory bytes", size),
    Metric("l2_hit_rate", "L2 hit rate", percent),
    Metric("llc_hit_rate", "LLC hit rate", percent),
)


def describe_sweep(rows: Sequence[SweepRow], resumed: int) -> Report:
    settings = setting_labels(rows)
    swept = varying(settings)
    fixed = {name: values[0] for name, values in settings.items() if name not in swept}
    metrics = [each for each in _CHARTED if any(each.of(row) is not None for row in rows)]
    blocks = [
        _verdict(rows, swept, metrics[:_HEADLINES]),
        OnPage(lambda: sweep_charts([row for row in rows if row.metrics], metrics)),
        *_points(rows, swept),
    ]
    facts = [", ".join([plural(len(rows), "point"), *map(" ".join, fixed.items())])]
    if resumed:
        facts.append(f"{resumed:,} of them came from the checkpoint")
    title = fixed.get("source", plural(len(set(settings["source"])), "source"))
    return Report("sweep", title, facts, blocks)


def _verdict(rows: Sequence[SweepRow], swept: Settings, metrics: Sequence[Metric]) -> Verdict:
    tiles, sentences = [], []
    for metric in metrics:
        known = [
            (value, at) for at, row in enumerate(rows) if (value := metric.of(row)) is not None
        ]
        (least, best), (most, worst) = min(known), max(known)
        if least == most:
            tiles.append(Tile(metric.title, metric.show(least), "at every point", True))
            continue
        span = f"{metric.show(least)} to {metric.show(most)}"
        tiles.append(Tile(metric.title, span, "from least to most", True))
        sentences.append(
            f"Simulated {metric.title.lower()}: least at {name_point(swept, best)}; "
            f"most at {name_point(swept, worst)}."
        )
    return Verdict(sentences, tiles)


def _points(rows: Sequence[SweepRow], swept: Settings) -> Iterator[Block]:
    def values(field: str) -> list[float | None]:
        return [getattr(row.metrics, field, None) for row in rows]

    errors = dict.fromkeys(row.error for row in rows if row.error)
    marks = {error: Cell(f"[{number}]", error) for number, error in enumerate(errors, 1)}
    columns = [
        *(Column(name, labels) for name, labels in swept.items()),
        Column("simulated time", values("seconds"), duration, page_only=True),
        Column("cycles", values("cycles"), count),
        Column("slowdown", values("slowdown"), times),
        Column("L2 hits", values("l2_hit_rate"), percent),
        Column("LLC hits", values("llc_hit_rate"), percent),
        Column("memory", values("memory_bytes"), size),
        Column("remote", values("remote_bytes"), size),
        Column("sampled", [None if each == 1 else each for each in values("sampled")], percent),
        Column("--fast", ["rough" if each else None for each in values("rough")]),
        Column("error", [marks.get(row.error or "", "") if marks else None for row in rows]),
    ]
    yield Table(columns, "more point", _TERMINAL_ROWS, _PAGE_ROWS)
    for error in dict.fromkeys(row.error for row in rows[:_TERMINAL_ROWS] if row.error):
        yield Text(f"{marks[error]} {error}")
