"""What every top-level result can do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from numaloc.errors import unknown_name
from numaloc.support.files import StrPath, write_atomically
from numaloc.support.records import SCHEMA, Record

if TYPE_CHECKING:
    from numaloc.report.html.blocks import Page
    from numaloc.report.tables import Table
    from numaloc.report.terminal.common import Block


@dataclass(frozen=True)
class Result(Record):
    """`to_dict()` is the command's JSON, and `str()` its terminal report.

    Reports are imported only when shown, which keeps rich and Jinja out of scripts' start-up.
    """

    schema: int = field(default=SCHEMA, init=False)

    def table(self, name: str) -> "Table":
        """One of the result's tidy tables, as NumPy columns that can also be saved."""
        tables = self._tables()
        if name not in tables:
            raise unknown_name("table", name, tables)
        return tables[name]()

    def __str__(self) -> str:
        from numaloc.report.terminal.common import render

        return render(self._blocks())

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"

    def _blocks(self) -> Iterable["Block"]:
        raise NotImplementedError

    def _tables(self) -> Mapping[str, Callable[[], "Table"]]:
        return {}


@dataclass(frozen=True)
class ResultWithPage(Result):
    """A result with an HTML report, which is also how a notebook shows it."""

    def to_html(self) -> str:
        """The report as one document that works offline."""
        from numaloc.report.html.page import render

        return render(self._page(), getattr(self, "warnings", ()), getattr(self, "assumptions", ()))

    def save_html(self, path: StrPath) -> None:
        document = self.to_html().encode()
        with write_atomically(path) as stream:
            stream.write(document)

    def _repr_html_(self) -> str:
        from numaloc.report.html.page import in_frame

        return in_frame(self.to_html())

    def _page(self) -> "Page":
        raise NotImplementedError
