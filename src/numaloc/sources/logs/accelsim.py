"""One kernel file of Accel-Sim's tracer: raw, grouped or .tracez."""

import re

from numaloc._core import Progress
from numaloc._core.nvidia import AccelSimReader
from numaloc.sources.logs import tracez
from numaloc.sources.logs.nvidia import ParsedLog, parse_log
from numaloc.sources.logs.reading import NoAddressesError, ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Selection, Trace

_HEADER_LINES = re.compile(rb"(?:[ \t\r]*(?:-.*)?\n)*")
_NAME = re.compile(rb"-kernel name *=")
# A kernel file that has lost its header still has these.
_BODY_MARKS = b"#BEGIN_TB", b" 0 EXIT 0 0"


def recognises(head: bytes) -> bool:
    return bool(_NAME.search(head)) or any(mark in head for mark in _BODY_MARKS)


def read(source: Source, options: ReadOptions) -> Trace:
    log = read_kernel(source, options)
    if not log.dispatches and options.selection == Selection():
        raise NoAddressesError(
            f"{source.name} is an Accel-Sim trace that lacks its `-kernel name =` header, or is "
            "cut short in its first line; trace the kernel again"
        )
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
