"""`numaloc sweep`: what all points have in common, then a row for each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numaloc.report.labels import setting_label
from numaloc.report.sweep_rows import SweepRow, setting_columns
from numaloc.report.terminal.common import (
    BLANK,
    Block,
    bullets,
    heading,
    paragraph,
    percent,
    table,
    times,
)
from numaloc.support.units import format_bytes, plural

_MAX_SHOWN_ROWS = 200

_METRICS: dict[str, tuple[str, Callable[[Any], str | None]]] = {
    "cycles": ("cycles", "{:,}".format),
    "slowdown": ("slowdown", times),
    "l2_hit_rate": ("L2 hits", percent),
    "llc_hit_rate": ("LLC hits", percent),
    "memory_bytes": ("memory", format_bytes),
    "remote_bytes": ("remote", format_bytes),
}


def sweep_blocks(
    rows: Sequence[SweepRow], resumed: int, assumptions: Sequence[str]
) -> Iterator[Block]:
    settings = {
        name: [setting_label(name, value) for value in values]
        for name, values in setting_columns(rows).items()
    }
    columns = {name: values for name, values in settings.items() if len(set(values)) > 1}
    fixed = (f"{name} {values[0]}" for name, values in settings.items() if name not in columns)
    yield heading(plural(len(rows), "point"), ", ".join(fixed))
    if resumed:
        yield paragraph(f"{resumed:,} of them came from the checkpoint.")
    for name, (title, show) in _METRICS.items():
        values = [getattr(row.metrics, name, None) for row in rows]
        if any(value is not None for value in values):
            columns[f">{title}"] = [None if value is None else show(value) for value in values]
    shown = rows[:_MAX_SHOWN_ROWS]
    errors = dict.fromkeys(row.error for row in shown if row.error is not None)
    labels: dict[str | None, str] = {error: f"[{n}]" for n, error in enumerate(errors, 1)}
    if errors:
        columns["error"] = [labels.get(row.error, "") for row in rows]
    yield BLANK
    yield table(list(columns), list(zip(*columns.values(), strict=True))[: len(shown)])
    if hidden := len(rows) - len(shown):
        yield paragraph(f"and {plural(hidden, 'more point')}; --output or --json has each", "dim")
    yield BLANK
    for error in errors:
        yield paragraph(f"{labels[error]} {error}")
    if assumptions:
        yield paragraph("Assumed:", "dim")
        yield bullets(assumptions, "dim")
