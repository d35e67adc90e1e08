"""A trace's bytes, whether they come from a file, a pipe or an archive."""

import codecs
import io
import os
import stat
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from numaloc._core import Progress
from numaloc.errors import InputError, LimitError
from numaloc.sources.logs.decompress import MAGIC_BYTES, DamagedArchiveError, unpacker_for
from numaloc.support.files import StrPath
from numaloc.support.progress import observer
from numaloc.support.units import format_bytes

PIECE_BYTES = 1 << 20
HEAD_BYTES = 1 << 18
LOOK_AHEAD_BYTES = 64 << 20
CHUNK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20


def after_last_line(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def line_too_long(name: str) -> LimitError:
    return LimitError(
        f"{name} has a line of over {format_bytes(MAX_LINE_BYTES)}, which no tracer writes; "
        "check that it is the right file"
    )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Reports an OSError inside the block as a failed read."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from error


class _CountingReader(io.RawIOBase):
    """Counts what is read, and gives back the bytes that were taken to recognise an archive."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.magic = self._unread = stream.read(MAGIC_BYTES)
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._unread:
            size = min(len(buffer), len(self._unread))
            buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        else:
            size = self._stream.readinto(buffer)
        self.bytes_read += size
        return size


class Source:
    """Decompressed bytes, read once from the start, less any UTF-8 byte-order mark.

    `name` is for messages. `path` and `size_bytes` (as stored) are None for a pipe. `head` holds
    the first bytes, which the other methods give again. `fault` says, once the end is reached, what
    is wrong with a cut or damaged archive; everything before the damage is read.
    """

    def __init__(self, stream: Any, name: str, path: Path | None, size_bytes: int | None) -> None:
        self.name = name
        self.path = path
        self.size_bytes = size_bytes
        self.fault: str | None = None
        self._stored = _CountingReader(stream)
        unpack = unpacker_for(self._stored.magic)
        self.compressed = unpack is not None
        self._pieces = (
            unpack(io.BufferedReader(self._stored, PIECE_BYTES // 8))
            if unpack
            else iter(partial(self._stored.read, PIECE_BYTES), b"")
        )
        self._unread = self._extend(b"", HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        self.head = self._unread[:HEAD_BYTES]

    def look_ahead(self) -> Iterator[bytes]:
        """`head`, then each later stretch in its place. What is passed is still read."""
        yield self.head
        seen_bytes = len(self.head)
        while seen_bytes < LOOK_AHEAD_BYTES:
            self._unread = self._extend(self._unread, seen_bytes)
            if len(self._unread) == seen_bytes:
                return
            # With an overlap, so that no line is cut in both.
            self.head = self._unread[max(seen_bytes - HEAD_BYTES // 4, 0) :]
            seen_bytes = len(self._unread)
            yield self.head

    def read_all(self) -> bytes:
        return self._extend(self._unread, sys.maxsize)

    def open_seekable(self) -> BinaryIO:
        """For the formats with an index. They are small, so a pipe or archive is held in memory."""
        if self.path is None or self.compressed:
            return io.BytesIO(self.read_all())
        return self.path.open("rb")

    def chunks(
        self, progress: Progress | None = None, cut: Callable[[bytes], int] = after_last_line
    ) -> Generator[memoryview, None, None]:
        """A few MB at a time, each ending where `cut` says; the last ends where the input does.

        Under `run_all`, pass its `progress`, which advances by stored bytes. Otherwise progress is
        shown from here, and Ctrl-C lands between chunks or in a blocked read.
        """
        show = observer.get()
        rest, reported_bytes = self._unread, 0
        try:
            while len(data := self._extend(rest, CHUNK_BYTES)) > len(rest):
                end = cut(data)
                rest = data[end:]
                if len(rest) > MAX_LINE_BYTES:
                    raise line_too_long(self.name)
                if progress is None:
                    show(("reading", self._stored.bytes_read, self.size_bytes))
                else:
                    progress.advance(self._stored.bytes_read - reported_bytes)
                    reported_bytes = self._stored.bytes_read
                if end:
                    yield memoryview(data)[:end]
            if rest:
                yield memoryview(rest)
        finally:
            if progress is None:
                show(None)

    def _extend(self, start: bytes, wanted_bytes: int) -> bytes:
        pieces = [start]
        try:
            for piece in self._pieces:
                pieces.append(piece)
                wanted_bytes -= len(piece)
                if wanted_bytes <= 0:
                    break
        except DamagedArchiveError as error:
            self.fault = f"the archive {error}"
        return b"".join(pieces)


@contextmanager
def open_source(path: StrPath) -> Iterator[Source]:
    """Open a file, a FIFO or `-`. An OSError inside the block is reported as a failed read."""
    is_stdin = os.fspath(path) == "-"
    name = "standard input" if is_stdin else os.fspath(path)
    with reading(name):
        if is_stdin:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("nothing is piped to standard input; name a file instead of -")
            yield Source(sys.stdin.buffer, name, None, None)
            return
        with Path(path).open("rb") as stream:
            status = os.fstat(stream.fileno())
            if stat.S_ISREG(status.st_mode):
                yield Source(stream, name, Path(path), status.st_size)
            else:
                yield Source(stream, name, None, None)
