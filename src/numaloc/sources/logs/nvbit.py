"""The standard output of NVBit's mem_trace tool."""

from numaloc._core.nvidia import NvbitReader
from numaloc.sources.logs.nvidia import read_launches
from numaloc.sources.logs.reading import NotATraceError, ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Selection, Trace


def read(source: Source, options: ReadOptions) -> Trace:
    reader = NvbitReader(options.selection.wants)
    launches = read_launches(reader, source.chunks(), source.name, options)
    if not launches.dispatches and options.selection == Selection():
        cause = launches.warnings[0] if launches.warnings else source.name
        raise NotATraceError(
            f"{cause}: this NVBit output has no mem_trace record; run the application with "
            "LD_PRELOAD=mem_trace.so, or name the folder that Accel-Sim's tracer wrote"
        )
    return launches.to_trace(source.name)
