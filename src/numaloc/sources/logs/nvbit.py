"""The standard output of NVBit's mem_trace tool."""

import re

from numaloc._core.nvidia import NvbitReader
from numaloc.sources.logs.nvidia import parse_log
from numaloc.sources.logs.reading import NotATraceError, ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Selection, Trace

_MARKS = (b"MEMTRACE: CTX ", b"NVBit (NVidia Binary Instrumentation Tool")
_OLD_FORM = re.compile(rb" - (?:warp \d+ - [A-Z]|grid size \d+,\d+,\d+ - block size )")


def recognises(head: bytes) -> bool:
    return any(mark in head for mark in _MARKS) or _OLD_FORM.search(head) is not None


def read(source: Source, options: ReadOptions) -> Trace:
    reader = NvbitReader(options.selection.wants)
    log = parse_log(reader, source.chunks(), source.name, options)
    if not log.dispatches and options.selection == Selection():
        cause = log.warnings[0] if log.warnings else source.name
        raise NotATraceError(
            f"{cause}: this NVBit output has no mem_trace record; run the application with "
            "LD_PRELOAD=mem_trace.so, or name the folder that Accel-Sim's tracer wrote"
        )
    return log.to_trace(source.name)
