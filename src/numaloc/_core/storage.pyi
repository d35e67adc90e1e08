from collections.abc import Callable

from numaloc._core import Progress
from numaloc._core.trace import Program

VERSION: int

def encode_program(program: Program, progress: Progress, /) -> bytes: ...
def decode_program(payload: bytes, progress: Progress, version: int, /) -> Program: ...
def lane_address_range(program: Program, /) -> list[int]: ...
def write_omniprobe_json(
    program: Program,
    kernel: bytes,
    dispatch_id: int,
    write: Callable[[bytes], object],
    progress: Progress,
    /,
) -> None: ...
