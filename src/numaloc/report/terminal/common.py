"""The few kinds of block that terminal reports are made of. Text in them is never markup."""

import io
import shutil
from collections.abc import Iterable, Sequence
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.measure import Measurement
from rich.padding import Padding
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from numaloc.support.units import printable

Block = RenderableType
BLANK = Text()

_WIDTH_COLUMNS = 100


class _Cell:
    """rich takes three times as long over a padded `Text`, however short."""

    def __init__(self, text: str, gap_columns: int) -> None:
        self._text, self._gap_columns = printable(text), gap_columns
        self._columns = cell_len(self._text) + gap_columns

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(self._gap_columns + 1, self._columns)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        spare_columns = options.max_width - self._columns
        if spare_columns < 0:
            yield Padding(Text(self._text), (0, 0, 0, self._gap_columns))
        else:
            indent = self._gap_columns + spare_columns * (options.justify == "right")
            yield Segment(" " * indent + self._text)


def heading(title: str, detail: str = "") -> Block:
    return Text.assemble((printable(title), "bold"), printable(f"  {detail}" if detail else ""))


def total_heading(dispatches: int, shown: int) -> Block:
    """For the sum of all dispatches, of which `shown` stand above it."""
    hidden = f"{dispatches - shown:,} not shown above; " * (shown < dispatches)
    return heading(f"All {dispatches:,} dispatches", f"{hidden}--json lists each")


def paragraph(text: str, style: str = "") -> Block:
    return Text(printable(text), style)


def bullets(sentences: Iterable[str], style: str = "") -> Block:
    grid = Table.grid(expand=True)
    grid.add_column(width=2)
    grid.add_column(overflow="fold", ratio=1)
    for sentence in sentences:
        grid.add_row(Text("-", style), paragraph(sentence, style))
    return grid


def assumed(assumptions: Sequence[str]) -> list[Block]:
    """The close of a report."""
    return [paragraph("Assumed:", "dim"), bullets(assumptions, "dim")] if assumptions else []


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Block:
    """A header that starts with `>` is that of a right-aligned column. None shows as `-`."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for at, header in enumerate(headers):
        grid.add_column(
            _Cell(header.removeprefix(">"), at > 0),
            justify="right" if header.startswith(">") else "left",
            overflow="fold",
        )
    for row in rows:
        grid.add_row(
            *(_Cell("-" if cell is None else str(cell), at > 0) for at, cell in enumerate(row))
        )
    return grid


def percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:.0%}"


def times(ratio: float | None) -> str | None:
    return None if ratio is None else f"{ratio:.2f}x"


def render(blocks: Iterable[Block], terminal: IO[str] | None = None) -> str:
    """Plain text, or styled and fitted if `terminal` is one."""
    is_terminal = terminal is not None and terminal.isatty()
    columns = shutil.get_terminal_size().columns if is_terminal else _WIDTH_COLUMNS
    text = io.StringIO()
    console = Console(
        file=text,
        width=min(columns, 120),
        force_terminal=is_terminal,
        force_jupyter=False,
        markup=False,
        emoji=False,
        highlight=False,
    )
    console.print(Group(*blocks), crop=False)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
