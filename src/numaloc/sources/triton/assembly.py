"""The instructions of compiled AMDGCN or PTX that matter to a trace, with their source lines."""

import math
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from numaloc.sources.triton.ir import Place
from numaloc.trace.instructions import MatrixKind, MatrixType


class Kind(Enum):
    MEMORY = auto()  # the amount is bytes per lane
    SCALAR_LOAD = auto()
    MATRIX = auto()  # the amount is FLOPs per wave
    LDS = auto()
    BARRIER = auto()
    VECTOR = auto()


class Instruction(NamedTuple):
    kind: Kind
    amount: int
    place: Place  # may lack the calls that it was inlined into
    loop: str | None  # the label of the innermost machine loop
    matrix: tuple[MatrixType, MatrixKind] | None


_LABEL = re.compile(r"(?:\.L|\$L__)(BB\d+_\d+):|(?:;|//) %bb\.\d+:")
_LINE_AND_COLUMN = re.compile(r":(\d+):(\d+)(?= @\[| \]|$)")
_OPCODE = re.compile(r"\s+(?:\{\s*)?(?:@!?%?\w+ )?([a-z][\w.:]*)(.*)")
_PTX_NOT_ARITHMETIC = re.compile(
    r"mov|ld\.param|cvta|bra|ret|fence|mbarrier|cp\.|wgmma\.|tensormap"
)
_WAVES_PER_WGMMA = 4
# The accumulator's type is in an opcode too, so the narrowest that it names is the inputs'.
_MATRIX_TYPES = {
    "fp8|bf8|e4m3|e5m2": MatrixType.FP8,
    "[ius]8": MatrixType.INT8,
    "bf16": MatrixType.BF16,
    "f16": MatrixType.FP16,
    "[tx]f32": MatrixType.TF32,
    "f32": MatrixType.FP32,
    "f64": MatrixType.FP64,
}
# By the format numbers of gfx950's `f8f6f4` instructions.
_FORMATS = (MatrixType.FP8, MatrixType.FP8, MatrixType.FP6, MatrixType.FP6, MatrixType.FP4)


def read_instructions(assembly: str, backend: str) -> Iterator[Instruction]:
    classify = _classify_amdgcn if backend == "hip" else _classify_ptx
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
        elif (match := _OPCODE.match(line)) and (known := classify(match[1], match[2])):
            matrix = _matrix(match[1], match[2]) if known[0] == Kind.MATRIX else None
            yield Instruction(*known, place, loop, matrix)


def _flops(extents: re.Match[str]) -> int:
    return 2 * math.prod(int(extent) for extent in extents.groups() if extent)


def _matrix(opcode: str, operands: str) -> tuple[MatrixType, MatrixKind]:
    kind = MatrixKind.WARPGROUP if opcode.startswith("wgmma") else MatrixKind.WAVE
    if "f8f6f4" in opcode:  # the wider operand sets the rate, and a format of 0 is not printed
        formats = [int(each) for each in re.findall(r"(?:cbsz|blgp):(\d)", operands)]
        return _FORMATS[min(formats) if len(formats) == 2 else 0], kind
    named = (each for pattern, each in _MATRIX_TYPES.items() if re.search(pattern, opcode))
    return next(named, MatrixType.UNKNOWN), kind


def _classify_amdgcn(opcode: str, _: str) -> tuple[Kind, int] | None:
    if re.match(r"(global|buffer|flat)_(load|store|atomic)", opcode):
        words = re.search(r"x(\d+)$", opcode)
        narrow = 1 if "byte" in opcode else 2 if "short" in opcode else 4
        return Kind.MEMORY, 4 * int(words[1]) if words else narrow
    if shape := re.match(r"v_mfma\w*?_(\d+)x(\d+)x(\d+)(?:_(\d+)b_)?", opcode):
        return Kind.MATRIX, _flops(shape)
    for prefix, kind in (
        ("s_load", Kind.SCALAR_LOAD),
        ("s_barrier", Kind.BARRIER),
        ("ds_", Kind.LDS),
        ("v_", Kind.VECTOR),
    ):
        if opcode.startswith(prefix):
            return kind, 1
    return None


def _classify_ptx(opcode: str, operands: str) -> tuple[Kind, int] | None:
    if re.match(r"cp\.async\.c[ag]", opcode):
        return Kind.MEMORY, int(re.split(r"[,;]", operands)[2], 0)
    if re.match(r"(ld|st|atom|red)\..*global", opcode):
        vector = re.search(r"\.v(\d)\.", opcode)
        element = re.search(r"(\d+)(x2)?$", opcode)
        bits = int(element[1]) * (2 if element[2] else 1) if element else 32
        return Kind.MEMORY, bits // 8 * (int(vector[1]) if vector else 1)
    if shape := re.match(r"(?:wg)?mma\..*m(\d+)n(\d+)k(\d+)", opcode):
        return Kind.MATRIX, _flops(shape) // (_WAVES_PER_WGMMA if opcode[0] == "w" else 1)
    if re.match(r"(ld|st|atom)\..*shared|(ld|st)matrix|shfl", opcode):
        return Kind.LDS, 1
    if re.match(r"bar(rier)?\.(cta\.)?sync", opcode):
        return Kind.BARRIER, 1
    return None if _PTX_NOT_ARITHMETIC.match(opcode) else (Kind.VECTOR, 1)
