"""The table of trace formats. A format is a module here and one entry below."""

import codecs
from typing import Protocol

from numaloc.errors import InputError
from numaloc.sources.logs import accelsim, cutracer, kernelslist, nloc, nvbit, omniprobe
from numaloc.sources.logs.reading import NotATraceError, ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Trace


class Reader(Protocol):
    def recognises(self, head: bytes) -> bool: ...
    def read(self, source: Source, options: ReadOptions) -> Trace: ...


# These are told by their first bytes.
FILE_READERS: tuple[Reader, ...] = (nloc, kernelslist)
# These may follow any console output. NVBit is last, since the other NVIDIA tools print its banner.
LOG_READERS: tuple[Reader, ...] = (omniprobe, accelsim, cutracer, nvbit)

_CONTAINERS = {
    "zip": (0, b"PK\x03\x04"),
    "bzip2": (0, b"BZh9"),
    "tar": (257, b"ustar"),
    "CLP": (0, b"\xfd\x2f\xc5\x30"),  # one of CUTracer's outputs
}


def reader_of(source: Source) -> Reader:
    head, name = source.head, source.name
    if not head:
        raise NotATraceError(f"{name} is empty; check that the tracer ran and wrote to it")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{name} is UTF-16 text; convert it with `iconv -f utf-16 -t utf-8`")
    for kind, (offset, magic) in _CONTAINERS.items():
        if head.startswith(magic, offset):
            raise NotATraceError(f"{name} is a {kind} archive; unpack it first")
    if found := next((each for each in FILE_READERS if each.recognises(head)), None):
        return found
    is_binary = b"\0" in head[:1024]
    for text in [head] if is_binary else source.look_ahead():
        if found := next((each for each in LOG_READERS if each.recognises(text)), None):
            if found is not omniprobe and b"\n" not in text and text.count(b"\r") > 1:
                raise InputError(
                    f"{name} ends its lines with carriage returns alone; convert it with "
                    "`tr '\\r' '\\n'`"
                )
            return found
    if is_binary:
        raise NotATraceError(
            f"{name} is a binary file, not a trace; numaloc reads Omniprobe, Accel-Sim, NVBit and "
            "CUTracer logs (plain, gzip, zstd or xz) and .nloc files"
        )
    return omniprobe  # which searches all of the text, and says so if it finds nothing
