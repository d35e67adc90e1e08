"""Draws a report as text."""

import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import rich.table
import rich.text
from rich import box
from rich.console import Console, Group, RenderableType
from rich.segment import Segment, Segments

from numaloc.report.blocks import (
    Block,
    Code,
    Dispatches,
    Note,
    OnPage,
    Report,
    Section,
    Table,
    Text,
    Verdict,
)
from numaloc.report.values import list_ids
from numaloc.support.units import plural, printable

_PLAIN_COLUMNS = 100
_MAX_COLUMNS = 120


def render(report: Report, assumptions: Sequence[str], terminal: IO[str] | None = None) -> str:
    """Plain text, or styled and fitted if `terminal` is one."""
    # The headings of dispatches repeat the facts.
    has_headings = any(isinstance(each, Dispatches) for each in report.blocks)
    parts = list(_draw([*map(Text, () if has_headings else report.facts), *report.blocks]))
    if assumptions:
        parts += ["", _line("Assumed:", "dim"), _bullets(assumptions, "dim")]
    is_terminal = terminal is not None and terminal.isatty()
    columns = shutil.get_terminal_size().columns if is_terminal else _PLAIN_COLUMNS
    text = io.StringIO()
    console = Console(
        file=text,
        width=min(columns, _MAX_COLUMNS),
        force_terminal=is_terminal,
        force_jupyter=False,
        markup=False,
        emoji=False,
        highlight=False,
    )
    console.print(Group(*parts), crop=False)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _draw(blocks: Iterable[Block]) -> Iterator[RenderableType]:
    """A blank line parts two blocks, but for a note and for text that goes on."""
    above = None
    for block in _for_terminal(blocks):
        goes_on = isinstance(block, Text) and isinstance(above, Text)
        if above and not (goes_on or isinstance(block, Note)):
            yield ""
        above = block
        match block:
            case Section(title, inner, detail):
                gap = "  " * bool(detail)
                yield rich.text.Text.assemble((printable(title), "bold"), gap, printable(detail))
                yield from _draw(inner)
            case Text(text):
                yield _line(text)
            case Note(text):
                yield _line(text, "dim")
            case Verdict(sentences):
                yield _bullets(sentences)
            case Code(versions, chosen):
                # Code that is to be pasted must not be wrapped.
                lines = versions[chosen].splitlines()
                yield Segments(Segment(printable(line) + "\n") for line in lines)
            case Table():
                yield from _table(block)
            case _:
                raise TypeError(f"a terminal cannot draw {type(block).__name__}; use OnPage")


def _for_terminal(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        match block:
            case OnPage():
                yield from _for_terminal(block.in_terminal)
            case Dispatches():
                yield from _sections(block)
            case Verdict(sentences) if not sentences:
                pass
            case _:
                yield block


def _sections(dispatches: Dispatches) -> Iterator[Section]:
    for kind in sorted(dispatches.kinds, key=lambda each: each.ids[0]):
        lines = [", ".join(kind.facts)] if kind.facts else []
        if len(kind.ids) > 1:
            lines.append(
                f"{plural(len(kind.ids), 'launch')} like this one (ids {list_ids(kind.ids)})"
            )
        title = f"Dispatch {kind.ids[0]}: {kind.kernel}"
        yield Section(title, [*map(Text, lines), *kind.blocks], kind.where)
    if dispatches.overview:
        hidden = f"{dispatches.hidden:,} not shown above; " * bool(dispatches.hidden)
        detail = f"{hidden}--dispatch ID shows one, and --json lists each"
        yield Section(f"All {dispatches.count:,} dispatches", dispatches.overview, detail)


def _line(text: str, style: str = "") -> rich.text.Text:
    return rich.text.Text(printable(text), style)


def _bullets(sentences: Iterable[str], style: str = "") -> RenderableType:
    grid = rich.table.Table.grid(expand=True)
    grid.add_column(width=2)
    grid.add_column(overflow="fold", ratio=1)
    for sentence in sentences:
        grid.add_row(_line("-", style), _line(sentence, style))
    return grid


def _table(table: Table) -> Iterator[RenderableType]:
    columns, rows, note = table.excerpt(on_page=False)
    grid = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False
    )
    for each in columns:
        grid.add_column(
            _line(each.title), justify="right" if each.format else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(_line(cell.text) for cell in row))
    yield grid
    if note:
        yield _line(note, "dim")
