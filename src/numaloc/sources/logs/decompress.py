"""gzip, zstd and xz, recognised by their first bytes and unpacked a bounded piece at a time."""

import io
import lzma
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import zstandard
from isal import isal_zlib

_ZSTD_MAX_WINDOW_BYTES = 1 << 31  # what `zstd --long=31` writes


class DamagedArchiveError(Exception):
    """Raised after the last piece that could be unpacked."""


def _unpack_frames(
    packed: io.BufferedReader, new_frame: Callable[[], Any], failure: Any, input_bytes: int
) -> Iterator[bytes]:
    """The libraries' file objects lose the end of a cut archive, or do not say that it is cut.

    `input_bytes` is what cannot swell past 128 MB at the format's highest ratio.
    """
    frame = new_frame()
    try:
        while data := packed.read(input_bytes):
            # Zeros may pad the space between frames.
            while data := data.lstrip(b"\0") if frame.eof else data:
                if frame.eof:
                    frame = new_frame()
                yield frame.decompress(data)
                data = frame.unused_data
    except failure as error:
        raise DamagedArchiveError(f"is damaged ({error})") from error
    if not frame.eof:
        raise DamagedArchiveError("is cut short")


def _gzip(packed: io.BufferedReader) -> Iterator[bytes]:
    new_frame = partial(isal_zlib.decompressobj, wbits=16 + isal_zlib.MAX_WBITS)
    return _unpack_frames(packed, new_frame, isal_zlib.error, 64 << 10)


def _xz(packed: io.BufferedReader) -> Iterator[bytes]:
    return _unpack_frames(packed, lzma.LZMADecompressor, lzma.LZMAError, 16 << 10)


def _zstd(packed: io.BufferedReader) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_MAX_WINDOW_BYTES)
    return _unpack_frames(packed, decompressor.decompressobj, zstandard.ZstdError, 4 << 10)


Unpacker = Callable[[io.BufferedReader], Iterator[bytes]]

_UNPACKERS: dict[bytes, Unpacker] = {
    b"\x1f\x8b": _gzip,
    b"\xfd7zXZ\0": _xz,
    b"\x28\xb5\x2f\xfd": _zstd,
    b"\x50\x2a\x4d\x18": _zstd,  # pzstd starts with a skippable frame
}
MAGIC_BYTES = max(map(len, _UNPACKERS))


def unpacker_for(magic: bytes) -> Unpacker | None:
    """None where the bytes are not compressed."""
    return next((unpack for start, unpack in _UNPACKERS.items() if magic.startswith(start)), None)
