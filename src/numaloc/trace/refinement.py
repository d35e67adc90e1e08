"""What a user may state about a trace from any source: a selection, operands and widths."""

import os
from collections.abc import Iterable
from numbers import Integral

from numaloc.errors import InputError
from numaloc.support.files import StrPath
from numaloc.trace.model import Operand, Selection, Trace
from numaloc.trace.operands_file import checked_operands, read_operands, with_given_operands
from numaloc.trace.widths import Widths, parse_widths, with_widths


class Refinement:
    """The arguments of `load` that apply to a trace from any source. Checked before any reading."""

    def __init__(
        self,
        dispatch: int | Iterable[int] | None = None,
        kernel: str | None = None,
        operands: StrPath | Iterable[Operand] | None = None,
        width: Widths | None = None,
        threads: int | None = None,
    ) -> None:
        self._threads = threads
        self.selection = Selection(_dispatch_ids(dispatch), kernel)
        self._widths = [] if width is None else parse_widths(width)
        if isinstance(operands, str | os.PathLike):
            self.operands = checked_operands(read_operands(operands), os.fspath(operands))
        else:
            self.operands = checked_operands(operands or (), "operands")

    def __call__(self, trace: Trace) -> Trace:
        if not trace.dispatches and self.selection != Selection():
            raise self.selection.nothing_found(trace.source)
        trace = with_widths(trace.select(self.selection), self._widths)
        if not self.operands:
            return trace
        return with_given_operands(trace, self.operands, self._threads)


def _dispatch_ids(dispatch: int | Iterable[int] | None) -> frozenset[int] | None:
    if dispatch is None:
        return None
    ids = list(dispatch) if isinstance(dispatch, Iterable) else [dispatch]
    if not all(isinstance(each, Integral) for each in ids):
        raise InputError(f"dispatch must be an id or a list of ids, not {dispatch!r}")
    return frozenset(map(int, ids)) or None
