"""CUTracer's NDJSON, of which it writes a file for each dispatch."""

import re
from pathlib import Path

from numaloc._core.nvidia import CuTracerReader
from numaloc.sources.logs.nvidia import parse_log
from numaloc.sources.logs.reading import NoAddressesError, ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Selection, Trace

# Its own messages and its list of launches, which lie beside the traces.
RUN_LOG = "cutracer_main_", "cutracer_kernel_events_"

_JSON = re.compile(rb'"(?:opcode_id" ?:|sass" ?: ?"[@A-Z]|callstack_id" ?:|kernel_metadata")')
_TEXT = re.compile(rb"CTX 0x\w+ - (?:kernel_launch_id \d+ - )?CTA [\d,]+ - warp .{,160};:?\r?\n")
_MESSAGES = b"CUTracer: CTX "
_REMEDY = "record with `cutracer trace --instrument=mem_addr_trace --trace-format=zstd -- APP`"


def recognises(head: bytes) -> bool:
    return _MESSAGES in head or bool(_JSON.search(head) or _TEXT.search(head))


def names_trace(path: str) -> bool:
    """Such names start with a checksum, so their order is not that of the dispatches."""
    return re.match(r"kernel_[0-9a-f]+_iter[0-9]+_", Path(path).name) is not None


def read(source: Source, options: ReadOptions) -> Trace:
    if not _JSON.search(source.head):
        if _TEXT.search(source.head):
            raise NoAddressesError(
                f"{source.name} is in CUTracer's text form, which numaloc does not read; {_REMEDY}"
            )
        raise NoAddressesError(
            f"{source.name} holds only CUTracer's messages; name its kernel_*.ndjson files or "
            f"their folder. If there are none, {_REMEDY}"
        )
    log = parse_log(CuTracerReader(options.selection.wants), source.chunks(), source.name, options)
    if not log.dispatches and options.selection == Selection():
        cause = (
            f" ({log.warnings[0]})" if log.warnings else ", like those of reg_trace and opcode_only"
        )
        raise NoAddressesError(
            f"{source.name} is a CUTracer trace with no addresses{cause}; {_REMEDY}"
        )
    return log.to_trace(source.name)
