"""The table of trace formats. A format is a module here and one entry below."""

import codecs
from typing import Protocol

from numaloc.errors import InputError
from numaloc.sources.logs import accelsim, kernelslist, nloc, nvbit, omniprobe
from numaloc.sources.logs.reading import NotATraceError, ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Trace


class Reader(Protocol):
    def recognises(self, head: bytes) -> bool: ...
    def read(self, source: Source, options: ReadOptions) -> Trace: ...


# Tried in order. Omniprobe is last, since it takes any text.
READERS: tuple[Reader, ...] = (nloc, accelsim, kernelslist, nvbit, omniprobe)

_CONTAINERS = {"zip": (0, b"PK\x03\x04"), "bzip2": (0, b"BZh9"), "tar": (257, b"ustar")}


def reader_of(source: Source) -> Reader:
    head, name = source.head, source.name
    if not head:
        raise NotATraceError(f"{name} is empty; check that the tracer ran and wrote to it")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{name} is UTF-16 text; convert it with `iconv -f utf-16 -t utf-8`")
    for kind, (offset, magic) in _CONTAINERS.items():
        if head.startswith(magic, offset):
            raise NotATraceError(f"{name} is a {kind} archive; unpack it first")
    for reader in READERS:
        if reader.recognises(head):
            return reader
    raise NotATraceError(
        f"{name} is a binary file, not a trace; numaloc reads Omniprobe, Accel-Sim and NVBit logs "
        "(plain, gzip, zstd or xz) and .nloc files"
    )
