"""One kernel file of Accel-Sim's tracer: raw, grouped or .tracez."""

import re

from numaloc._core import Progress
from numaloc._core.nvidia import AccelSimReader
from numaloc.errors import InputError
from numaloc.sources.logs import tracez
from numaloc.sources.logs.nvidia import ParsedLog, parse_log
from numaloc.sources.logs.reading import ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Selection, Trace

_HEADER_LINES = re.compile(rb"(?:[ \t\r]*(?:-.*)?\n)*")
_KERNEL_NAME = re.compile(rb"(?:\A|\n)[ \t]*-kernel name *=")


def recognises(head: bytes) -> bool:
    return _KERNEL_NAME.search(head, 0, 4096) is not None


def read(source: Source, options: ReadOptions) -> Trace:
    log = read_kernel(source, options)
    if not log.dispatches and options.selection == Selection():
        raise InputError(f"{source.name} is cut short in its first line; trace the kernel again")
    return log.to_trace(source.name)


def read_kernel(
    source: Source, options: ReadOptions, progress: Progress | None = None
) -> ParsedLog:
    packed = tracez.recognises(source.head)
    chunks = tracez.grouped_text(source, progress) if packed else source.chunks(progress)
    return parse_log(AccelSimReader(options.selection.wants), chunks, source.name, options)


def is_wanted(source: Source, selection: Selection) -> bool:
    """Decided from the header alone, so that an unwanted file is not even decompressed."""
    header = _HEADER_LINES.match(source.head)
    if not header or not recognises(header[0]):
        return True
    reader = AccelSimReader(selection.wants)
    reader.feed(header[0])
    return bool(reader.finish())
