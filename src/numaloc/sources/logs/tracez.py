"""Accel-Sim's .tracez: each warp's lines in Zstandard frames, with an index at the end."""

import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import zstandard

from numaloc._core import Progress
from numaloc.errors import InputError
from numaloc.sources.logs.source import CHUNK_BYTES, Source

_HEADER = re.compile(rb"(?:(?:[-#][^\n\0]*)?\n)+\0")
# A frame holds 2,048 lines, or a whole warp's where the post-processor was told not to cut them.
_MAX_FRAME_BYTES = 1 << 30


def recognises(head: bytes) -> bool:
    return _HEADER.match(head) is not None


def grouped_text(source: Source, progress: Progress | None) -> Iterator[bytes]:
    """The text of the equivalent .traceg file, in chunks of whole lines."""
    header = source.head[: source.head.index(0)]
    pieces, size_bytes, reported_bytes = [header], 0, 0
    with source.open_seekable() as stream:
        stream.seek(len(header) + 1)
        try:
            for piece in _blocks(stream):
                pieces.append(piece)
                size_bytes += len(piece)
                if size_bytes >= CHUNK_BYTES:
                    yield b"".join(pieces)
                    pieces, size_bytes = [], 0
                    if progress is not None:
                        progress.advance(max(stream.tell() - reported_bytes, 0))
                        reported_bytes = stream.tell()
        except (struct.error, zstandard.ZstdError, _DamageError) as error:
            raise InputError(
                f"{source.name} is a .tracez file that is cut short or damaged; copy it again, or "
                "write a .traceg with Accel-Sim's traceDsm or `post-traces-processing --text`"
            ) from error
    yield b"".join(pieces)


class _DamageError(Exception):
    pass


def _take(stream: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    dictionary_bytes, _ = _take(stream, "II")
    data_start = stream.tell()
    index_end = stream.seek(-8, io.SEEK_END)
    (index_start,) = _take(stream, "Q")
    if not data_start + dictionary_bytes <= index_start <= index_end:
        raise _DamageError
    stream.seek(index_start)
    index = io.BytesIO(stream.read(index_end - index_start))
    stream.seek(data_start)
    dictionary = zstandard.ZstdCompressionDict(stream.read(dictionary_bytes))
    unpacker = zstandard.ZstdDecompressor(dictionary if dictionary_bytes else None)

    for _ in range(*_take(index, "I")):
        x, y, z, *_cluster, warps = _take(index, "11I")
        yield b"#BEGIN_TB\nthread block = %d,%d,%d\n" % (x, y, z)
        for warp in range(warps):
            lines, frames, offset = _take(index, "IIQ")
            index.seek(4 * frames, io.SEEK_CUR)
            if offset > index_start:
                raise _DamageError
            stream.seek(offset)
            if _take(stream, "II") != (lines, frames):
                raise _DamageError
            yield b"warp = %d\ninsts = %d\n" % (warp, lines)
            for _ in range(frames):
                (frame_bytes,) = _take(stream, "I")
                frame = stream.read(min(frame_bytes, index_start))
                if zstandard.frame_content_size(frame) > _MAX_FRAME_BYTES:
                    raise _DamageError
                yield unpacker.decompress(frame) + b"\n"
        yield b"#END_TB\n"
