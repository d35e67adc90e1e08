"""A .nloc file among the other formats, so that it too may be piped or lie in a folder."""

from numaloc.sources.logs.reading import ReadOptions
from numaloc.sources.logs.seekable import open_seekable
from numaloc.sources.logs.source import Source
from numaloc.trace.model import Trace
from numaloc.trace.nloc import read_nloc


def read(source: Source, options: ReadOptions) -> Trace:
    with open_seekable(source) as stream:
        return read_nloc(stream, source.name, options.selection, options.threads)
