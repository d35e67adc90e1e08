"""NVIDIA's machine code, as `nvdisasm` prints it with source lines."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from numaloc.sources.triton.assembly import Amounts, Instruction, Kind, Matrix
from numaloc.sources.triton.ir import Place
from numaloc.trace.instructions import MatrixKind, MatrixType

_LANES = 32
_WARPS_PER_GROUP = 4
_WGMMA_DEPTH_BYTES = 32
_STATEMENT = re.compile(r"\s+/\*\w+\*/\s+(@!?\w+\s+)?([A-Z][\w.]*)(.*);")
_SOURCE_LINE = re.compile(r'\s+//## File ".*?", line (\d+)')
_PRODUCT = re.compile(r"(UTC)?([HIQDO])(G)?MMA")
_MMA_SHAPE = re.compile(r"\.(16|8)(8)(\d+)|\.(\d+)x(\d+)x(\d+)")
_TYPES = {
    "H": MatrixType.FP16,
    "I": MatrixType.INT8,
    "Q": MatrixType.FP8,
    "O": MatrixType.FP4,
    "D": MatrixType.FP64,
}


@dataclass
class _BasicBlock:
    instructions: list[Instruction] = field(default_factory=list)
    falls_through: bool = True
    jumps_to: str | None = None


def read_sass(text: str) -> Iterator[Instruction]:
    blocks, labels = _basic_blocks(text)
    loops = _innermost_loops(blocks, labels)
    for at, block in enumerate(blocks):
        yield from (each._replace(loop=loops.get(at)) for each in block.instructions)


def _basic_blocks(text: str) -> tuple[list[_BasicBlock], dict[str, int]]:
    blocks, labels = [_BasicBlock()], {}
    place: Place = ()
    lines: list[int] = []
    in_library = False
    for line in text.split("\n"):
        if source := _SOURCE_LINE.match(line):
            lines.append(int(source[1]))
        elif line.endswith(":"):
            labels[line[:-1]] = len(blocks)
            blocks.append(_BasicBlock())
            # The assembler's own routines, such as division's slow path, seldom run.
            in_library = in_library if line.startswith(".L") else "__cuda_" in line
        elif (statement := _STATEMENT.match(line)) and not in_library:
            guard, opcode, operands = statement.groups()
            place, lines = tuple((each, 0) for each in lines) or place, []
            if opcode != "NOP" and not (guard or "").startswith("@!PT"):  # fillers
                blocks[-1].instructions.append(_instruction(opcode, operands, place))
            if opcode.startswith(("BRA", "EXIT", "RET")):
                target = re.search(r"`\((.*)\)", operands)
                blocks[-1].jumps_to = target[1] if target and opcode.startswith("BRA") else None
                blocks[-1].falls_through = bool(guard) or "," in operands
                blocks.append(_BasicBlock())
    return blocks, labels


def _innermost_loops(blocks: list[_BasicBlock], labels: dict[str, int]) -> dict[int, str]:
    """By block. Code that was moved out of line also jumps backwards, but is no loop."""
    sources: dict[int, list[int]] = defaultdict(list)
    for at, block in enumerate(blocks):
        if block.falls_through:
            sources[at + 1].append(at)
        if block.jumps_to:
            sources[labels[block.jumps_to]].append(at)
    bodies: dict[str, set[int]] = defaultdict(set)
    for at, block in enumerate(blocks):
        if block.jumps_to and (header := labels[block.jumps_to]) <= at:
            body, pending = {header}, [at]
            while pending:
                if (each := pending.pop()) not in body:
                    body.add(each)
                    pending += sources[each]
            if min(body) == header or 0 not in body:  # the only way in is through the header
                bodies[block.jumps_to] |= body
    outer_first = sorted(bodies.items(), key=lambda each: -len(each[1]))
    return {at: label for label, body in outer_first for at in body}


def _instruction(opcode: str, operands: str, place: Place) -> Instruction:
    if product := _PRODUCT.match(opcode):
        amounts, matrix = _product(product, operands)
        return Instruction(amounts, place, matrix=matrix)
    return Instruction(_amounts(opcode), place)


def _product(product: re.Match[str], operands: str) -> tuple[Amounts, Matrix]:
    is_async, family, by_warpgroup = product.groups()
    named = [each for each in ("BF16", "TF32") if f".{each}" in product.string]
    matrix_type = MatrixType[named[0]] if named else _TYPES[family]
    shape = _MMA_SHAPE.search(product.string)
    if is_async or not shape:  # a descriptor in a register holds its shape
        return {Kind.MATRIX: 0}, (matrix_type, MatrixKind.ASYNC if is_async else MatrixKind.WAVE)
    rows, columns, _ = extents = [int(each) for each in shape.groups() if each]
    flops = 2 * math.prod(extents)
    if not by_warpgroup:
        return {Kind.MATRIX: flops}, (matrix_type, MatrixKind.WAVE)
    a_is_in_lds = "gdesc" in operands.split(",")[1]
    lds_bytes = (rows * a_is_in_lds + columns) * _WGMMA_DEPTH_BYTES
    amounts = {Kind.MATRIX: flops, Kind.LDS_BYTES: lds_bytes}
    shares = {kind: amount // _WARPS_PER_GROUP for kind, amount in amounts.items()}
    return shares, (matrix_type, MatrixKind.WARPGROUP)


def _amounts(opcode: str) -> Amounts:
    name, *suffixes = opcode.split(".")
    widths = (re.fullmatch(r"[US](8|16)|F?(64|128|256)", each) for each in suffixes)
    lane_bytes = next((int(width[1] or width[2]) // 8 for width in widths if width), 4)
    if name == "LDGSTS":
        return {Kind.MEMORY: lane_bytes, Kind.COPY: 1}
    if name in ("LDG", "STG", "ATOMG", "ATOM", "RED", "REDG"):
        return {Kind.MEMORY: lane_bytes}
    if name in ("LDSM", "STSM"):
        lane_bytes = 4 * int(suffixes[-1]) if suffixes[-1] in ("2", "4") else 4
    if name in ("LDS", "STS", "LDSM", "STSM", "ATOMS", "SHFL"):
        return {Kind.LDS: 1, Kind.LDS_BYTES: lane_bytes * _LANES}
    if name == "MUFU":
        return {Kind.VECTOR: 1, Kind.TRANSCENDENTAL: 1}
    return {{"LDL": Kind.SPILL, "STL": Kind.SPILL, "BAR": Kind.BARRIER}.get(name, Kind.VECTOR): 1}
