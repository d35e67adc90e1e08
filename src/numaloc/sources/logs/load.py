"""From a file, a folder or a pipe to a Trace."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from numaloc.errors import InputError
from numaloc.sources.logs import cutracer, kernelslist, omniprobe
from numaloc.sources.logs.formats import reader_of
from numaloc.sources.logs.reading import (
    NoAddressesError,
    NotATraceError,
    ReadOptions,
    archive_warnings,
    natural_order,
)
from numaloc.sources.logs.source import open_source, reading
from numaloc.support.files import StrPath
from numaloc.support.progress import thread_count
from numaloc.support.units import plural
from numaloc.trace.model import Operand, Selection, Trace
from numaloc.trace.refinement import Refinement
from numaloc.trace.widths import Widths


@dataclass(frozen=True)
class PassedOver:
    """A file with no trace. `cause` says what a tracer's own output lacks."""

    cause: str | None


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
    refine = Refinement(dispatch, kernel, operands, width, threads)
    options = ReadOptions(refine.selection, strict, thread_count(threads), refine.operands)
    # Path("") would be the working directory.
    is_folder = os.fspath(source) not in ("", "-") and os.path.isdir(source)  # noqa: PTH112
    return refine(read_folder(Path(source), options) if is_folder else read_file(source, options))


def byte_ranges(path: StrPath, count: int) -> list[tuple[int, int]] | None:
    """`count` ranges for `omniprobe.read_range`, or None unless this is a plain Omniprobe file."""
    if not Path(path).is_file():
        return None
    with open_source(path) as source:
        if source.compressed or not source.size_bytes or reader_of(source) is not omniprobe:
            return None
        return list(pairwise(source.size_bytes * part // count for part in range(count + 1)))


def files_of(source: StrPath) -> list[Path]:
    """The files that loading `source` may read. A pipe is not opened, and has none."""
    path = Path(source)
    with suppress(OSError, InputError):
        if path.is_dir():
            runs = map(kernelslist.run_files, kernelslist.run_folders(path))
            return [each for run in runs for each in run] or _visible_files(path)
        if path.is_file():
            with open_source(path) as opened:
                is_list = kernelslist.recognises(opened.head)
            return [path, *(kernelslist.run_files(path.parent) if is_list else ())]
    return []


def holds_trace(path: StrPath) -> bool:
    """Whether a folder's reader would use this file, or stop at it, rather than pass it over."""
    try:
        return isinstance(read_if_trace(Path(path), ReadOptions(Selection(frozenset()))), Trace)
    except InputError:
        return True


def _visible_files(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return sorted(files, key=natural_order)


def read_file(path: StrPath, options: ReadOptions) -> Trace:
    with open_source(path) as source:
        try:
            trace = reader_of(source).read(source, options)
        except InputError as error:
            if source.fault is None:
                raise
            raise InputError(f"{source.name}: {source.fault}; copy or compress it again") from error
        return replace(trace, warnings=(*archive_warnings(source, options.strict), *trace.warnings))


def read_if_trace(path: Path, options: ReadOptions) -> Trace | PassedOver:
    try:
        return read_file(path, options)
    except NotATraceError as error:
        return PassedOver(str(error) if isinstance(error, NoAddressesError) else None)


def _read_each(paths: list[Path], options: ReadOptions) -> list[Trace | PassedOver]:
    return [read_if_trace(path, options) for path in paths]


def read_folder(
    folder: Path,
    options: ReadOptions,
    read_files: Callable[[list[Path], ReadOptions], list[Trace | PassedOver]] = _read_each,
) -> Trace:
    with reading(str(folder)):
        files = _visible_files(folder)
    if (trace := kernelslist.read_folder(folder, options)) is not None:
        return trace
    found = read_files(files, options)
    traces = [trace for trace in found if isinstance(trace, Trace)]
    others = [
        path.name
        for path, trace in zip(files, found, strict=True)
        if not isinstance(trace, Trace) and not path.name.startswith(cutracer.RUN_LOG)
    ]
    if not traces:
        causes = (each.cause for each in found if isinstance(each, PassedOver) and each.cause)
        remedy = next(causes, "name a log, or the folder that holds the logs")
        raise InputError(f"{folder} holds no trace; {remedy}")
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
    elif all(cutracer.names_trace(trace.source) for trace in traces):
        dispatches = tuple(sorted(dispatches, key=lambda each: each.id))
    return Trace(dispatches, str(folder), tuple(warnings))
