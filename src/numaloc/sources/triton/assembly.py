"""The instructions of compiled AMDGCN or PTX that matter to a trace, with their source lines."""

import math
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from numaloc.sources.triton.ir import Place
from numaloc.trace.instructions import MatrixKind, MatrixType


class Kind(Enum):
    """What an instruction is counted as. It may be several."""

    MEMORY = auto()  # in bytes per lane
    COPY = auto()  # from memory straight to LDS, and of zeros where it is masked off
    SCALAR_LOAD = auto()
    MATRIX = auto()  # in FLOPs per wave, or 0 where the instruction does not say
    LDS = auto()
    LDS_BYTES = auto()  # per wave
    BARRIER = auto()
    VECTOR = auto()
    TRANSCENDENTAL = auto()
    SPILL = auto()


Amounts = dict[Kind, int]
Matrix = tuple[MatrixType, MatrixKind]


class Instruction(NamedTuple):
    amounts: Amounts
    place: Place  # may lack the calls that it was inlined into, and has 0 for an unknown column
    loop: str | None = None  # the label of the innermost machine loop
    matrix: Matrix | None = None


_LABEL = re.compile(r"\.L(BB\d+_\d+):|; %bb\.\d+:")
_LINE_AND_COLUMN = re.compile(r":(\d+):(\d+)(?= @\[| \]|$)")
_OPCODE = re.compile(r"\s+(?:\{\s*)?(?:@!?%?\w+ )?([a-z][\w.:]*)(.*)")
_AMD_LANES = 64
# The accumulator's type is in an opcode too, so the narrowest that it names is the inputs'.
_MFMA_TYPES = {
    "fp8|bf8": MatrixType.FP8,
    "i8": MatrixType.INT8,
    "bf16": MatrixType.BF16,
    "f16": MatrixType.FP16,
    "xf32": MatrixType.TF32,
    "f32": MatrixType.FP32,
    "f64": MatrixType.FP64,
}
# By the format numbers of gfx950's `f8f6f4` instructions.
_FORMATS = (MatrixType.FP8, MatrixType.FP8, MatrixType.FP6, MatrixType.FP6, MatrixType.FP4)


def read_amdgcn(assembly: str) -> Iterator[Instruction]:
    for opcode, operands, place, loop in _statements(assembly):
        if amounts := _amdgcn_amounts(opcode):
            matrix = (_mfma_type(opcode, operands), MatrixKind.WAVE)
            yield Instruction(amounts, place, loop, matrix if Kind.MATRIX in amounts else None)


def read_ptx_accesses(ptx: str) -> Iterator[Instruction]:
    """PTX tells two accesses on one source line apart, which the machine code does not."""
    for opcode, operands, place, _ in _statements(ptx):
        if re.match(r"cp\.async\.c[ag]", opcode):
            yield Instruction({Kind.MEMORY: int(re.split(r"[,;]", operands)[2], 0)}, place)
        elif re.match(r"(ld|st|atom|red)\..*global", opcode):
            vector = re.search(r"\.v(\d)\.", opcode)
            element = re.search(r"(\d+)(x2)?$", opcode)
            bits = int(element[1]) * (2 if element[2] else 1) if element else 32
            yield Instruction({Kind.MEMORY: bits // 8 * (int(vector[1]) if vector else 1)}, place)


def _statements(assembly: str) -> Iterator[tuple[str, str, Place, str | None]]:
    """Each opcode with its operands, its place and its loop, from the comments that LLVM leaves."""
    place: Place = ()
    label = loop = None
    for line in assembly.split("\n"):
        if block := _LABEL.match(line):
            label, loop = block[1], None
        if "Loop Header" in line:
            loop = label
        elif member := re.search(r"in Loop: Header=(\w+)", line):
            loop = member[1]
        elif line.startswith("\t.loc\t"):
            place = tuple((int(n), int(column)) for n, column in _LINE_AND_COLUMN.findall(line))
        elif match := _OPCODE.match(line):
            yield match[1], match[2], place, loop


def _amdgcn_amounts(opcode: str) -> Amounts:
    if re.match(r"(global|buffer|flat)_(load|store|atomic)", opcode):
        words = re.search(r"x(\d+)$", opcode)
        narrow = 1 if "byte" in opcode else 2 if "short" in opcode else 4
        return {Kind.MEMORY: 4 * int(words[1]) if words else narrow}
    if shape := re.match(r"v_mfma\w*?_(\d+)x(\d+)x(\d+)(?:_(\d+)b_)?", opcode):
        return {Kind.MATRIX: 2 * math.prod(int(extent) for extent in shape.groups() if extent)}
    if opcode.startswith("ds_"):
        bits = re.search(r"_[bfiu](\d+)", opcode)
        pieces = 2 if re.match(r"ds_(read|write)2", opcode) else 1
        lane_bytes = pieces * int(bits[1]) // 8 if bits else 4
        return {Kind.LDS: 1, Kind.LDS_BYTES: lane_bytes * _AMD_LANES}
    if re.match(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_", opcode):
        return {Kind.VECTOR: 1, Kind.TRANSCENDENTAL: 1}
    for prefix, kind in (
        ("s_load", Kind.SCALAR_LOAD),
        ("s_barrier", Kind.BARRIER),
        ("scratch_", Kind.SPILL),
        ("v_", Kind.VECTOR),
    ):
        if opcode.startswith(prefix):
            return {kind: 1}
    return {}


def _mfma_type(opcode: str, operands: str) -> MatrixType:
    if "f8f6f4" in opcode:  # the wider operand sets the rate, and a format of 0 is not printed
        formats = [int(each) for each in re.findall(r"(?:cbsz|blgp):(\d)", operands)]
        return _FORMATS[min(formats) if len(formats) == 2 else 0]
    named = (each for pattern, each in _MFMA_TYPES.items() if re.search(pattern, opcode))
    return next(named, MatrixType.UNKNOWN)
