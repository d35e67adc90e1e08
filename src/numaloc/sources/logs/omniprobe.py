"""Omniprobe's AddressLogger logs, scanned in pieces: on threads, or by byte range on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from numaloc._core.omniprobe import NEARBY_BYTES, SEARCH_BYTES, Log, find_cut, scan, scan_window
from numaloc._core.readers import MAX_RECORD_BYTES
from numaloc.errors import LimitError
from numaloc.sources.logs.omniprobe_trace import to_trace
from numaloc.sources.logs.reading import ReadOptions, damage_warnings
from numaloc.sources.logs.source import MAX_LINE_BYTES, Source, line_too_long, reading
from numaloc.support.files import StrPath
from numaloc.support.progress import Item, observer, thread_count
from numaloc.trace.assembly import UNKNOWN_KERNEL
from numaloc.trace.model import Selection, Trace

# A thread maps this much of a file at a time, which bounds resident memory.
WINDOW_BYTES = 16 << 20


@dataclass
class LogPart:
    """What a stretch of a log holds. Picklable; merging it empties it."""

    log: Log
    size_bytes: int


def recognises(head: bytes) -> bool:
    marks = b'"block_idx_x"', b"ADDRESS_MESSAGE,", b"kernel,dispatch,startNs"
    return any(mark in head for mark in marks)


def read(source: Source, options: ReadOptions) -> Trace:
    threads = thread_count(options.threads)
    with ExitStack() as stack:
        if source.path is None or not source.size_bytes or source.compressed:
            chunks = stack.enter_context(closing(source.chunks(cut=_last_cut)))
            wants = _wanted(options)
            parts = _scan_ahead(lambda text: LogPart(scan(text, wants), len(text)), chunks, threads)
        else:
            scanned = _scan_file(source.path, 0, source.size_bytes, options, threads)
            parts = _shown(stack.enter_context(closing(scanned)), source.size_bytes)
        return merge_parts(stack.enter_context(closing(parts)), source.name, options, source.head)


def read_range(path: StrPath, start: int, end: int, options: ReadOptions | None = None) -> LogPart:
    """The records from the first cut at or after `start` to the first at or after `end`."""
    whole = LogPart(Log(), 0)
    scanned = _scan_file(path, start, end, options or ReadOptions(), threads=1)
    with reading(os.fspath(path)), closing(scanned):
        for part in scanned:
            whole.log.append(part.log)
            whole.size_bytes += part.size_bytes
    return whole


def merge_parts(
    parts: Iterable[LogPart], name: str, options: ReadOptions, head: bytes = b""
) -> Trace:
    """The trace of a log's parts, given in order. `head` helps to say why a file is no log."""
    log, unbroken_bytes = Log(), 0
    for part in parts:
        is_one_line = not (part.log.lines or part.log.json_records or part.log.rows)
        unbroken_bytes = unbroken_bytes + part.size_bytes if is_one_line else 0
        log.append(part.log)
        if log.refusal is not None:
            line, reason = log.refusal
            raise LimitError(
                f"{name}, line {line}: {reason}, which is past numaloc's limits; "
                "check that this is an Omniprobe log, or cut that part out"
            )
        if unbroken_bytes > MAX_LINE_BYTES:
            raise line_too_long(name)
        if options.strict and log.json_records:
            damage_warnings(name, log.damage, strict=True)
    log.close()
    return to_trace(log, name, options, head)


def _wanted(options: ReadOptions) -> Callable[[int, str], bool] | None:
    if options.selection == Selection():
        return None
    return lambda id, kernel: options.selection.wants(id, kernel or UNKNOWN_KERNEL)


def _scan_file(
    path: StrPath, start: int, end: int, options: ReadOptions, threads: int
) -> Generator[LogPart, None, None]:
    with Path(path).open("rb") as file:
        whole = file.fileno(), os.fstat(file.fileno()).st_size
        wants = _wanted(options)

        def scan_from(at: int) -> LogPart:
            return LogPart(*scan_window(*whole, at, min(at + WINDOW_BYTES, end), wants))

        yield from _scan_ahead(scan_from, range(start, end, WINDOW_BYTES), threads)


def _scan_ahead(
    scan_one: Callable[[Item], LogPart], pieces: Iterable[Item], threads: int
) -> Generator[LogPart, None, None]:
    """Runs a little ahead of the caller. A piece takes milliseconds, so Ctrl-C waits for little."""
    running: deque[Future[LogPart]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for piece in pieces:
            running.append(pool.submit(scan_one, piece))
            while running and (len(running) > 2 * threads or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _last_cut(data: bytes) -> int:
    """A cut as near the end as is cheap to find, since what follows it is copied."""
    text = memoryview(data)
    nearby = max(len(data) - NEARBY_BYTES, 0)
    if (cut := find_cut(text[nearby:])) is not None:
        return nearby + cut
    start = len(data) - SEARCH_BYTES
    if start <= 0:
        return 0
    cut = find_cut(text[start:])
    return start + (MAX_RECORD_BYTES if cut is None else cut)


def _shown(parts: Iterable[LogPart], total_bytes: int) -> Generator[LogPart, None, None]:
    show, done_bytes = observer.get(), 0
    try:
        for part in parts:
            done_bytes += part.size_bytes
            if done_bytes < total_bytes:
                show(("reading", done_bytes, total_bytes))
            yield part
    finally:
        show(None)
