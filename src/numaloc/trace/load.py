"""From a file, a folder or a pipe to a Trace."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from pathlib import Path

from numaloc.errors import InputError
from numaloc.support.files import StrPath
from numaloc.support.progress import thread_count
from numaloc.support.units import plural
from numaloc.trace import omniprobe
from numaloc.trace.formats import reader_of
from numaloc.trace.model import Operand, Selection, Trace
from numaloc.trace.operands_file import checked_operands, read_operands, with_given_operands
from numaloc.trace.reading import NotATraceError, ReadOptions, archive_warnings, natural_order
from numaloc.trace.source import open_source, reading
from numaloc.trace.widths import Widths, parse_widths, with_widths


def load(
    source: StrPath,
    *,
    dispatch: int | Iterable[int] | None = None,
    kernel: str | None = None,
    operands: StrPath | Iterable[Operand] | None = None,
    width: Widths | None = None,
    strict: bool = False,
    threads: int | None = None,
) -> Trace:
    """Read a trace from a file, a folder, or `-` for standard input.

    The format and any compression are recognised by content. `dispatch` (an id or several) and
    `kernel` (a regular expression) select dispatches. `operands` names tensors: an operands file,
    or a list of `Operand`. `width` states access widths in bytes: `4` for all sites, `"12=4"` for
    line 12, `"12:7=4"` for one column of it, or a list of these. Damaged records are left out and
    reported in `Trace.warnings`; with `strict` they are an error.
    """
    refine = Refinement(dispatch, kernel, operands, width)
    options = ReadOptions(refine.selection, strict, thread_count(threads))
    # Path("") would be the working directory.
    is_folder = os.fspath(source) not in ("", "-") and os.path.isdir(source)  # noqa: PTH112
    return refine(read_folder(Path(source), options) if is_folder else read_file(source, options))


class Refinement:
    """The arguments of `load` that apply to a trace from any source. Checked before any reading."""

    def __init__(
        self,
        dispatch: int | Iterable[int] | None = None,
        kernel: str | None = None,
        operands: StrPath | Iterable[Operand] | None = None,
        width: Widths | None = None,
    ) -> None:
        self.selection = Selection(_dispatch_ids(dispatch), kernel)
        self._widths = [] if width is None else parse_widths(width)
        if isinstance(operands, str | os.PathLike):
            self._operands = checked_operands(read_operands(operands), os.fspath(operands))
        else:
            self._operands = checked_operands(operands or (), "operands")

    def __call__(self, trace: Trace) -> Trace:
        if not trace.dispatches and self.selection != Selection():
            raise self.selection.nothing_found(trace.source)
        trace = with_widths(trace.select(self.selection), self._widths)
        return with_given_operands(trace, self._operands) if self._operands else trace


def _dispatch_ids(dispatch: int | Iterable[int] | None) -> frozenset[int] | None:
    if dispatch is None:
        return None
    ids = list(dispatch) if isinstance(dispatch, Iterable) else [dispatch]
    if not all(isinstance(each, Integral) for each in ids):
        raise InputError(f"dispatch must be an id or a list of ids, not {dispatch!r}")
    return frozenset(map(int, ids)) or None


def byte_ranges(path: StrPath, count: int) -> list[tuple[int, int]] | None:
    """`count` ranges for `omniprobe.read_range`, or None unless this is a plain Omniprobe file."""
    if not Path(path).is_file():
        return None
    with open_source(path) as source:
        if source.compressed or not source.size_bytes or reader_of(source) is not omniprobe:
            return None
        return list(pairwise(source.size_bytes * part // count for part in range(count + 1)))


def read_file(path: StrPath, options: ReadOptions) -> Trace:
    with open_source(path) as source:
        try:
            trace = reader_of(source).read(source, options)
        except InputError as error:
            if source.fault is None:
                raise
            raise InputError(f"{source.name}: {source.fault}; copy or compress it again") from error
        return replace(trace, warnings=(*archive_warnings(source, options.strict), *trace.warnings))


def read_if_trace(path: Path, options: ReadOptions) -> Trace | None:
    try:
        return read_file(path, options)
    except NotATraceError:
        return None


def _read_each(paths: list[Path], options: ReadOptions) -> list[Trace | None]:
    return [read_if_trace(path, options) for path in paths]


def read_folder(
    folder: Path,
    options: ReadOptions,
    read_files: Callable[[list[Path], ReadOptions], list[Trace | None]] = _read_each,
) -> Trace:
    from numaloc.trace import kernelslist

    with reading(str(folder)):
        files = sorted((path for path in folder.iterdir() if path.is_file()), key=natural_order)
    if (trace := kernelslist.read_folder(folder, options)) is not None:
        return trace
    files = [path for path in files if not path.name.startswith(".")]
    found = read_files(files, options)
    traces = [trace for trace in found if trace is not None]
    others = [path.name for path, trace in zip(files, found, strict=True) if trace is None]
    if not traces:
        raise InputError(f"{folder} holds no trace; name a log, or the folder that holds the logs")
    dispatches = tuple(each for trace in traces for each in trace.dispatches)
    warnings = [warning for trace in traces for warning in trace.warnings]
    if others:
        listed = ", ".join(others[:3]) + " and more" * (len(others) > 3)
        warnings.append(
            f"{folder}: passed over {plural(len(others), 'file')} with no trace: {listed}"
        )
    files_with_id = Counter(id for trace in traces for id in {each.id for each in trace.dispatches})
    if any(count > 1 for count in files_with_id.values()):
        warnings.append(
            f"{folder}: its logs repeat dispatch ids, so they come from several runs or processes, "
            "whose addresses are unrelated; each dispatch is kept apart, in file order"
        )
    return Trace(dispatches, str(folder), tuple(warnings))
