"""The native .nloc file: a header, an index and a compressed payload per program (docs/nloc.md)."""

import io
import itertools
import json
import struct
import zlib
from dataclasses import replace
from functools import partial
from typing import Annotated, BinaryIO, cast

import msgspec
import zstandard

from numaloc._core import Progress
from numaloc._core.storage import VERSION, decode_program, encode_program
from numaloc._core.trace import ADDRESS_LIMIT, Program
from numaloc.errors import InputError, LimitError
from numaloc.support.progress import run_all
from numaloc.support.units import format_bytes
from numaloc.trace.model import (
    Dispatch,
    Lifetime,
    Operand,
    Origin,
    Resources,
    Selection,
    Stage,
    Trace,
)

NLOC_MAGIC = b"\x89NLOC\r\n\x1a"
MAX_SECTION_BYTES = 16 << 30  # of the index or one payload, decompressed

_HEADER = struct.Struct("<8sIIQ")  # magic, version, the index's CRC-32, the index's size
_READ_BYTES = 16 << 20
_COMPRESSION_LEVEL = 6
_INLINE_BYTES = 1 << 17  # less than this decodes sooner than threads start

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Section(msgspec.Struct, frozen=True):
    size_bytes: Annotated[int, msgspec.Meta(ge=0, le=2 * MAX_SECTION_BYTES)]
    crc32: int


class _Entry(msgspec.Struct):
    """A Dispatch, with the number of its payload in place of its program."""

    id: int
    kernel: str
    program: _Count
    operands: tuple[Operand, ...]
    resources: Resources
    flops: _Count | None
    timing_assumed: bool
    source_file: str | None
    dropped_lanes: dict[str, _Count]
    target: str | None = None
    origin: Origin | None = None
    module: str | None = None
    stage: Stage | None = None

    def __post_init__(self) -> None:
        if any(not 0 <= each.base <= each.end <= ADDRESS_LIMIT for each in self.operands):
            raise ValueError("an operand lies outside the address space")
        layouts = ((each.shape, each.strides) for each in self.operands)
        if any(shape and strides and len(shape) != len(strides) for shape, strides in layouts):
            raise ValueError("an operand's shape and strides differ in length")


class _Index(msgspec.Struct):
    warnings: tuple[str, ...]
    payloads: list[_Section]
    dispatches: list[_Entry]
    lifetimes: tuple[Lifetime, ...] = ()

    def __post_init__(self) -> None:
        if any(entry.program >= len(self.payloads) for entry in self.dispatches):
            raise ValueError("a dispatch has no payload")
        if not all(
            0 <= each.size_bytes <= ADDRESS_LIMIT and 0 <= each.first_id <= each.last_id < 1 << 63
            for each in self.lifetimes
        ):
            raise ValueError("a lifetime's size or ids are out of range")


class _PackedProgram:
    """A program as the file will hold it, with as much of its interface as a listing needs."""

    def __init__(self, program: Program) -> None:
        self.grid, self.num_records = program.grid, program.num_records
        self.workgroup_ids = program.workgroup_ids.copy()  # a view would keep the program
        self.payload = _payload_of(program, Progress())


def packed(dispatch: Dispatch) -> Dispatch:
    """The dispatch in a small fraction of the memory. It can only be listed and written."""
    return replace(dispatch, program=cast(Program, _PackedProgram(dispatch.program)))


def _payload_of(program: Program | _PackedProgram, progress: Progress) -> bytes:
    if isinstance(program, _PackedProgram):
        return program.payload
    return _compress(encode_program(program, progress))


def write_nloc(trace: Trace, stream: BinaryIO, threads: int | None = None) -> None:
    """Write the whole trace. Identical launches share one payload."""
    programs = list(dict.fromkeys(dispatch.program for dispatch in trace.dispatches))
    compressed = run_all(_payload_of, programs, label="Compressing", threads=threads)
    payloads: dict[bytes, int] = {}
    numbers = {
        program: payloads.setdefault(payload, len(payloads))
        for program, payload in zip(programs, compressed, strict=True)
    }
    index = _Index(
        trace.warnings,
        [_Section(len(payload), zlib.crc32(payload)) for payload in payloads],
        [_entry_of(dispatch, numbers[dispatch.program]) for dispatch in trace.dispatches],
        trace.lifetimes,
    )
    # The standard library's JSON, because it can spell file names that are not valid Unicode.
    packed_index = _compress(json.dumps(msgspec.to_builtins(index, enc_hook=int)).encode())
    stream.write(_HEADER.pack(NLOC_MAGIC, VERSION, zlib.crc32(packed_index), len(packed_index)))
    stream.writelines([packed_index, *payloads])


def read_nloc(
    stream: BinaryIO, source: str, selection: Selection, threads: int | None = None
) -> Trace:
    """The selected dispatches. The others' payloads are not read."""
    try:
        version, index = _read_index(stream, source)
        entries = [entry for entry in index.dispatches if selection.wants(entry.id, entry.kernel)]
        payloads = _read_payloads(stream, index, {entry.program for entry in entries})
        decoded = _unpack_all(list(payloads.values()), version, threads)
    except (_DamageError, zstandard.ZstdError) as damage:
        raise InputError(
            f"{source} is damaged: {damage}. Copy it again, or make it again from its source"
        ) from damage
    if index.dispatches and not entries:
        raise selection.nothing_found(source)
    programs = dict(zip(payloads, decoded, strict=True))
    dispatches = tuple(_dispatch_of(entry, programs[entry.program]) for entry in entries)
    return Trace(dispatches, source, index.warnings, index.lifetimes)


class _DamageError(Exception):
    """Says what is wrong; `read_nloc` adds the file's name and the remedy."""


def _entry_of(dispatch: Dispatch, payload: int) -> _Entry:
    fields = {name: getattr(dispatch, name) for name in _Entry.__struct_fields__}
    fields.update(program=payload, dropped_lanes=dict(dispatch.dropped_lanes))
    return _Entry(**fields)


def _dispatch_of(entry: _Entry, program: Program) -> Dispatch:
    fields = msgspec.structs.asdict(entry)
    fields.update(program=program)
    return Dispatch(**fields)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_SECTION_BYTES:
        raise LimitError(
            f"a dispatch takes {format_bytes(size_bytes)}, past the .nloc limit of "
            f"{format_bytes(MAX_SECTION_BYTES)}; trace a smaller launch"
        )


def _compress(content: bytes) -> bytes:
    _check_size(len(content))
    return zstandard.compress(content, _COMPRESSION_LEVEL)


def _decompress(frame: bytes) -> bytes:
    _check_size(zstandard.frame_content_size(frame))
    return zstandard.decompress(frame)


def _unpack_all(frames: list[bytes], version: int, threads: int | None) -> list[Program]:
    if sum(map(zstandard.frame_content_size, frames)) < _INLINE_BYTES:
        return [_unpack(version, frame, Progress()) for frame in frames]
    return run_all(partial(_unpack, version), frames, label="Loading", threads=threads)


def _unpack(version: int, frame: bytes, progress: Progress) -> Program:
    payload = _decompress(frame)
    try:
        return decode_program(payload, progress, version)
    except InputError as error:
        raise _DamageError(error) from error


def _read_index(stream: BinaryIO, source: str) -> tuple[int, _Index]:
    magic, version, crc32, size_bytes = _HEADER.unpack(_read(stream, _HEADER.size))
    if magic != NLOC_MAGIC or version == 0:
        raise _DamageError("its header is wrong")
    if version > VERSION:
        raise InputError(
            f"{source} is a version {version} .nloc file, and this numaloc reads up to version "
            f"{VERSION}; upgrade numaloc"
        )
    text = _decompress(_read_section(stream, _Section(size_bytes, crc32), "its index"))
    try:
        return version, msgspec.convert(json.loads(text), _Index)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise _DamageError(f"its index is malformed ({error})") from error


def _read_payloads(stream: BinaryIO, index: _Index, wanted: set[int]) -> dict[int, bytes]:
    dispatch_ids = {entry.program: entry.id for entry in reversed(index.dispatches)}
    starts = [0, *itertools.accumulate(section.size_bytes for section in index.payloads)]
    payloads, position = {}, 0
    for number in sorted(wanted):
        stream.seek(starts[number] - position, io.SEEK_CUR)
        name = f"dispatch {dispatch_ids[number]}"
        payloads[number] = _read_section(stream, index.payloads[number], name)
        position = starts[number + 1]
    if position == starts[-1] and stream.read(1):
        raise _DamageError("it has bytes after its end (.nloc files cannot be concatenated)")
    return payloads


def _read_section(stream: BinaryIO, section: _Section, name: str) -> bytes:
    frame = _read(stream, section.size_bytes)
    if zlib.crc32(frame) != section.crc32:
        raise _DamageError(f"{name} fails its checksum")
    return frame


def _read(stream: BinaryIO, size_bytes: int) -> bytes:
    """Reads in pieces, so that a damaged size cannot claim more memory than the file holds."""
    pieces = []
    while size_bytes > 0:
        pieces.append(stream.read(min(size_bytes, _READ_BYTES)))
        if not pieces[-1]:
            raise _DamageError("it is cut short")
        size_bytes -= len(pieces[-1])
    return b"".join(pieces)
