"""Triton's IR as plain Python objects.

Values, types and regions come from Triton's bindings. The bindings of 3.6 give neither an
operation's attributes nor its location, so each operation also keeps its printed line.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple


class Position(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


# A position and the calls that it was inlined into, innermost first.
Location = tuple[Position, ...]
# A location's lines and columns, by which the stages of one compilation are matched. Their file
# names can differ: copies of a script share a cache entry, and two may fill it at the same time.
Place = tuple[tuple[int, int], ...]


# The element of a descriptor of LDS, in a Gluon kernel.
LDS = "lds"


@dataclass(frozen=True)
class Type:
    """A scalar has no shape. `element` is spelt as in the IR: `i32`, `bf16`, `!tt.ptr<f16>`."""

    element: str
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def pointee(self) -> str | None:
        match = re.match(r"!tt\.ptr<(!tt\.ptr<.*?>|\w+)", self.element)
        return match[1] if match else None


@cache
def parse_type(text: str) -> Type:
    match = re.match(r"tensor<((?:\d+x)*)(!tt\.ptr<[^>]*>+?|\w+)", text)
    if match is None:
        return Type(text)
    return Type(match[2], tuple(map(int, re.findall(r"\d+", match[1]))))


class Layout(NamedTuple):
    """For each bit of a register, lane or wave number, the bits that it flips in an element's
    row-major position. A bit that flips none means that the element is held twice."""

    shape: tuple[int, ...]
    registers: tuple[int, ...]
    lanes: tuple[int, ...]
    waves: tuple[int, ...]


@dataclass(eq=False)
class Value:
    type: Type


@dataclass(eq=False)
class Block:
    arguments: list[Value]
    ops: list["Op"] = field(default_factory=list)

    def walk(self) -> Iterator["Op"]:
        """Every operation inside, at any depth, in printed order."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Op:
    name: str
    operands: list[Value]
    results: list[Value]
    regions: list[list[Block]]
    layout: Layout | None = None  # of a global-memory access, once the compiler has chosen it
    text: str = ""
    location: Location = ()

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region]

    @property
    def place(self) -> Place:
        return tuple((each.line, each.column) for each in self.location)

    def word(self, pattern: str) -> str:
        """What the group of `pattern` matches in the printed line; empty if nothing does."""
        match = re.search(pattern, self.text)
        return match[1] if match else ""

    @property
    def keyword(self) -> str:
        """The word after the name: a comparison's predicate, an atomic's kind, a grid axis."""
        return self.word(r"^\S+ (\w+)")

    @property
    def symbol(self) -> str:
        return self.word(r'@("[^"]*"|[^\s(]+)')

    def integer(self, attribute: str) -> int:
        return int(self.word(rf"\b{attribute} = (-?\d+)"))

    def successors(self, region: list[Block]) -> list[tuple[Block, list[Value]]]:
        """The blocks that a branch may go to, each with the values that it passes."""
        blocks = [region[int(label)] for label in re.findall(r"\^bb(\d+)", self.text)]
        passed = iter(self.operands[self.name == "cf.cond_br" :])
        return [(block, [next(passed) for _ in block.arguments]) for block in blocks]

    def source(self, file: str) -> Position:
        """The innermost position in `file`, or failing that anywhere."""
        own = [each for each in self.location if each.file == file]
        return next(iter(own or self.location), Position(file, 0, 0))


_OP_LINE = re.compile(r'( *)(?:%\S+(?:, %\S+)* = )?"?(\w+\.[\w.]+)"?(.*)')
_NOT_ALWAYS_PRINTED = ("scf.yield", "ttg.warp_specialize.partitions")
_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_TRAILING_LOCATION = re.compile(r" loc\((#loc\d*)\)$")
_PART = re.compile(r'(#loc\d*)|"((?:[^"\\]|\\.)*)":(\d+):(\d+)|"(?:[^"\\]|\\.)*"')


def attach_text(module: Block, printed: str) -> None:
    """Give each operation its line of `printed` and its location."""
    aliases = dict(_ALIAS.findall(printed))

    @cache
    def resolve(alias: str) -> Location:
        location: Location = ()
        for inner, file, line, column in _PART.findall(aliases[alias]):
            if inner:
                location += resolve(inner)
            elif line:
                location += (Position(_unescape(file), int(line), int(column)),)
        return location

    lines = printed.split("\n")
    found: dict[str, deque[tuple[str, Location]]] = defaultdict(deque)
    for number, line in enumerate(lines):
        if match := _OP_LINE.match(line):
            indent, name, rest = match.groups()
            # An operation with regions has its location after the last of them.
            ending = _TRAILING_LOCATION.search(line) or next(
                _TRAILING_LOCATION.search(later)
                for later in lines[number + 1 :]
                if later.startswith(indent + "}") and not later.endswith("{")
            )
            found[name].append((name + rest, resolve(ending[1]) if ending else ()))
    for op in module.walk():
        if op.name not in _NOT_ALWAYS_PRINTED:
            op.text, op.location = found[op.name].popleft()


def _unescape(file: str) -> str:
    """MLIR prints a byte outside ASCII as a backslash and two hexadecimal digits."""
    unescaped = re.sub(
        rb"\\([0-9A-F]{2}|\\)",
        lambda match: match[1] if match[1] == b"\\" else bytes([int(match[1], 16)]),
        file.encode(),
    )
    return unescaped.decode(errors="replace")
