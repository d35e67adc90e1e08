"""What every top-level result can do."""

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, ClassVar

from numaloc.errors import unknown_name
from numaloc.report.blocks import Report
from numaloc.report.tables import Table
from numaloc.support.files import StrPath, write_atomically
from numaloc.support.records import SCHEMA, Record


@dataclass(frozen=True)
class Result(Record):
    """`to_dict()` is the command's JSON, `str()` its terminal report and `to_html()` its page.

    A subclass supplies `_describe`. Its `warnings` and `assumptions`, if it has such fields, are
    added to the reports. A script that draws no report imports neither rich nor Jinja.
    """

    schema: int = field(default=SCHEMA, init=False)
    # A result with no charts reads better in a notebook as text.
    _has_charts: ClassVar[bool] = True

    def table(self, name: str) -> Table:
        """One of the result's tidy tables, as NumPy columns that can also be saved."""
        tables = self._tables()
        if name not in tables:
            raise unknown_name("table", name, tables)
        return tables[name]()

    def to_html(self) -> str:
        """The report as one document that works offline."""
        from numaloc.report.page import render

        warnings, assumptions = getattr(self, "warnings", ()), getattr(self, "assumptions", ())
        return render(self._describe(), warnings, assumptions)

    def save_html(self, path: StrPath) -> None:
        document = self.to_html().encode()
        with write_atomically(path) as stream:
            stream.write(document)

    def __str__(self) -> str:
        return self._text(self._describe())

    def _repr_html_(self) -> str:
        from numaloc.report.page import in_frame

        if self._has_charts:
            return in_frame(self.to_html())
        return f"<pre>{html.escape(str(self))}</pre>"

    def _text(self, report: Report, terminal: IO[str] | None = None) -> str:
        from numaloc.report.terminal import render

        return render(report, getattr(self, "assumptions", ()), terminal)

    def _describe(self) -> Report:
        raise NotImplementedError

    def _tables(self) -> Mapping[str, Callable[[], Table]]:
        return {}
