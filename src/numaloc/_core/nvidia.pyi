from collections.abc import Callable

from numaloc._core.readers import DamageTally
from numaloc._core.trace import Program

class Header:
    id: int
    kernel: str
    sm_version: int
    warps: int
    registers: int
    shared_bytes: int

class ParsedDispatch:
    header: Header
    program: Program
    flops: int | None
    dropped_lanes: dict[str, int]
    caveats: dict[str, int]

class _Reader:
    damage: DamageTally
    def __init__(self, wants: Callable[[int, str], bool], /) -> None: ...
    def feed(self, lines: bytes | memoryview, /) -> None: ...
    def finish(self) -> list[ParsedDispatch]: ...

class AccelSimReader(_Reader): ...
class CuTracerReader(_Reader): ...
class NvbitReader(_Reader): ...
