from collections.abc import Callable
from enum import Enum

from numaloc._core.readers import DamageTally
from numaloc._core.recording import Recording

NEARBY_BYTES: int
SEARCH_BYTES: int

class ScanPath(Enum):
    FASTEST = 0
    AVX2 = 1
    PORTABLE = 2
    GENERAL = 3

class Log:
    """A log or a piece of one; csrc/readers/omniprobe/log.hpp describes it. Picklable."""

    damage: DamageTally
    refusal: tuple[int, str] | None
    lines: int
    json_records: int
    rows: int
    def __init__(self) -> None: ...
    def append(self, later: Log, /) -> None:
        """Empties `later`."""

    def close(self) -> None: ...
    def take_dispatches(self) -> list[tuple[int, str, Recording | None]]:
        """By id and kernel name; None for a dispatch that was not wanted."""

def scan_window(
    descriptor: int,
    file_bytes: int,
    start: int,
    end: int,
    wants: Callable[[int, str], bool] | None,
    /,
) -> tuple[Log, int]:
    """What lies between the first cuts at or after `start` and `end`, and its size in bytes."""

def scan(
    text: bytes | memoryview,
    wants: Callable[[int, str], bool] | None = None,
    path: ScanPath = ...,
) -> Log: ...
def find_cut(text: bytes | memoryview, /) -> int | None: ...
