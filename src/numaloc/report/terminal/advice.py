"""`numaloc advise`: before and after, the remap's code, and the full plan."""

from collections.abc import Iterable, Iterator, Sequence

from rich.segment import Segment, Segments

from numaloc.advice.notes import full_notes, remap_note
from numaloc.advice.results import DispatchAdvice, Totals, speedup
from numaloc.cost.simulation.results import Simulation
from numaloc.report.launches import group_launches, list_ids
from numaloc.report.runs import NamedRun, advice_cost, advice_likeness, advice_runs, total_runs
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
from numaloc.support.units import format_bytes, format_seconds, plural

_MAX_SHOWN_LAUNCHES = 8


def advice_blocks(
    machine: str,
    dispatches: Sequence[DispatchAdvice],
    total: Totals,
    assumptions: Sequence[str],
    page_bytes: int,
    footprint_bytes: int,
    language: str,
) -> Iterator[Block]:
    groups = group_launches(dispatches, advice_likeness)
    costliest = sorted(groups, key=lambda group: -sum(map(advice_cost, group)))[
        :_MAX_SHOWN_LAUNCHES
    ]
    shown = {id(group) for group in costliest}
    for first, *repeats in (group for group in groups if id(group) in shown):
        yield heading(f"Dispatch {first.id}: {first.kernel}", f"on {machine}")
        if repeats:
            ids = list_ids([each.id for each in repeats])
            yield paragraph(f"and {plural(len(repeats), 'launch')} like it (ids {ids})")
        yield BLANK
        yield _runs(advice_runs(first))
        yield BLANK
        yield heading("Remap", "what the kernel can do today")
        yield bullets([remap_note(first)])
        if first.remap.helps:
            yield BLANK
            # Not a paragraph: code that is to be pasted must not be wrapped.
            yield Segments([Segment(getattr(first.remap, language))])
        yield BLANK
        yield heading("Full", "what needs runtime or hardware support")
        yield bullets(full_notes(first, page_bytes, footprint_bytes))
        yield BLANK
    if len(dispatches) > 1:
        hidden = len(groups) - len(shown)
        others = f"{plural(hidden, 'lighter kind')} of launch not shown; " * bool(hidden)
        yield heading(f"All {len(dispatches):,} dispatches", f"{others}--json lists each")
        yield BLANK
        yield _runs(total_runs(total))
        yield BLANK
    yield paragraph("Assumed:", "dim")
    yield bullets(assumptions, "dim")


def _runs(rows: Iterable[NamedRun]) -> Block:
    runs = list(rows)
    before = runs[0][1]
    levels = [level for level in before.levels if level != "l1"]
    timing = [">simulated time", ">speedup"] if before.seconds is not None else []
    return table(
        ["", *(f">{level.upper()} hits" for level in levels), ">remote", *timing],
        (
            [
                name,
                *(percent(run.levels[level].hit_rate) for level in levels),
                format_bytes(run.remote_bytes),
                *([] if run.seconds is None else _timing(before, run, run.seconds)),
            ]
            for name, run in runs
        ),
    )


def _timing(before: Simulation, after: Simulation, seconds: float) -> list[str | None]:
    return [format_seconds(seconds), times(speedup(before, after))]
