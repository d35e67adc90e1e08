"""The standard output of NVBit's mem_trace tool."""

import re

from numaloc._core.nvidia import NvbitReader
from numaloc.sources.logs.nvidia import parse_log
from numaloc.sources.logs.reading import NoAddressesError, ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Selection, Trace

_MARKS = (b"MEMTRACE:", b"NVBit (NVidia Binary Instrumentation Tool")
# What is left of a line when its marks have been edited away. Apart, each is quick to search for.
_EDITED = [
    re.compile(pattern)
    for pattern in (
        rb"grid_launch_id\W{1,3}\d",
        rb" - (?:warp \d+ - [A-Z]|grid size \d+,\d+,\d+ - )",
        rb"G\.E[^\n]{0,200}?(?:0x[0-9a-fA-F]{1,16}[ ,]{1,2}){16}",
        rb"CTA\W{1,3}\d+, ?\d+, ?\d+[^\n]{0,200}?0x[0-9a-fA-F]{8}",
        rb"0x(?:[0-9a-fA-F]{16} 0x){31}",
    )
]


def recognises(head: bytes) -> bool:
    return any(mark in head for mark in _MARKS) or any(each.search(head) for each in _EDITED)


def read(source: Source, options: ReadOptions) -> Trace:
    log = parse_log(NvbitReader(options.selection.wants), source.chunks(), source.name, options)
    if not log.dispatches and options.selection == Selection():
        cause = log.warnings[0] if log.warnings else source.name
        raise NoAddressesError(
            f"{cause}: this NVBit output has no mem_trace record, which is a line with "
            "`CTA x,y,z`, an opcode and 32 addresses. Run the application with "
            "LD_PRELOAD=mem_trace.so, or name the folder that Accel-Sim's or CUTracer's tool wrote"
        )
    return log.to_trace(source.name)
