"""A .nloc file among the other formats, so that it too may be piped or lie in a folder."""

from numaloc.sources.logs.reading import ReadOptions
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Trace
from numaloc.trace.nloc import NLOC_MAGIC, read_nloc


def recognises(head: bytes) -> bool:
    # Only the letters, so that a file whose line ends were converted is reported as damaged.
    return head.startswith(NLOC_MAGIC[:5])


def read(source: Source, options: ReadOptions) -> Trace:
    with source.open_seekable() as stream:
        return read_nloc(stream, source.name, options.selection, options.threads)
