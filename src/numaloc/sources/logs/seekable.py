"""Random access for the formats that have an index."""

import io
from typing import BinaryIO

from numaloc.sources.logs.source import Source


def open_seekable(source: Source) -> BinaryIO:
    """A pipe or an archive is held in memory, which these compressed formats can afford."""
    if source.path is None or source.compressed:
        return io.BytesIO(source.read_all())
    return source.path.open("rb")
