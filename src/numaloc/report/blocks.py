"""What reports are made of. Every string in a block is text, never markup.

`terminal.py` draws each block, and so does the macro of its name in `templates/`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numaloc.report.values import Cell, Format
from numaloc.support.units import plural


class Block:
    pass


@dataclass(frozen=True)
class Report:
    """Only a page has the `title`; in a terminal, the command that was typed stands there."""

    command: str
    title: str
    facts: Sequence[str]
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section(Block):
    title: str
    blocks: Sequence[Block]
    detail: str = ""


@dataclass(frozen=True)
class Text(Block):
    text: str


@dataclass(frozen=True)
class Note(Block):
    """A muted remark on the block above it."""

    text: str


@dataclass(frozen=True)
class Tile:
    label: str
    value: str | Cell
    detail: str = ""
    simulated: bool = False


@dataclass(frozen=True)
class Verdict(Block):
    """A page sets the main figures above the sentences, as `tiles`."""

    sentences: Sequence[str]
    tiles: Sequence[Tile] = ()


@dataclass(frozen=True)
class Code(Block):
    """One function by language. A page offers them all, and a terminal prints the `chosen`."""

    versions: Mapping[str, str]
    chosen: str


@dataclass(frozen=True)
class OnPage(Block):
    """Blocks that only a page shows, and only a page pays for."""

    make: Callable[[], Iterable[Block]]
    in_terminal: Sequence[Block] = ()


@dataclass(frozen=True)
class Column:
    """Text or cells; with a `format`, numbers, which are aligned right. None shows as a dash."""

    title: str
    values: Sequence[Any]
    format: Format | None = None
    tip: str = ""
    page_only: bool = False

    def cell(self, row: int) -> Cell:
        value = self.values[row]
        if value is None:
            return Cell("-")
        if isinstance(value, Cell):
            return value
        return self.format(value) if self.format else Cell(str(value))


class Excerpt(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str


@dataclass(frozen=True)
class Table(Block):
    """A column with no known value is left out. Rows past the limit are counted as `noun`s."""

    columns: Sequence[Column]
    noun: str = "more row"
    terminal_rows: int | None = None
    page_rows: int | None = 500

    def excerpt(self, *, on_page: bool) -> Excerpt:
        every_row = range(len(self.columns[0].values))
        rows = every_row[: self.page_rows if on_page else self.terminal_rows]
        columns = [
            each
            for each in self.columns
            if (on_page or not each.page_only)
            and (not rows or any(value is not None for value in each.values))
        ]
        hidden = len(every_row) - len(rows)
        note = f"And {plural(hidden, self.noun)}; --json lists each." if hidden else ""
        return Excerpt(columns, [[each.cell(row) for each in columns] for row in rows], note)


@dataclass(frozen=True)
class Kind:
    """Dispatches of one kind, for which the first stands. `where` names machine and target."""

    kernel: str
    ids: Sequence[int]
    where: str
    facts: Sequence[str]
    cost: float
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Dispatches(Block):
    """Some `kinds` of a trace's `count` dispatches, the most deserving first.

    `overview` covers them all, and is empty where there is only one. A page opens with it, and a
    terminal ends with it, since that is what stays in view.
    """

    count: int
    kinds: Sequence[Kind]
    overview: Sequence[Block]

    def first(self, limit: int) -> "Dispatches":
        return replace(self, kinds=self.kinds[:limit])

    @property
    def hidden(self) -> int:
        return self.count - sum(len(each.ids) for each in self.kinds)
