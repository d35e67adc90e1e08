from collections.abc import Callable
from enum import Enum
from typing import Self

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

class FileWindows:
    """Each window's log and size in bytes, in order. Close it before the file."""

    def __init__(
        self,
        descriptor: int,
        file_bytes: int,
        start: int,
        end: int,
        window_bytes: int,
        wants: Callable[[int, str], bool] | None,
        threads: int,
        /,
    ) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> tuple[Log, int]: ...
    def close(self) -> None: ...

def scan(
    text: bytes | memoryview,
    wants: Callable[[int, str], bool] | None = None,
    path: ScanPath = ...,
) -> Log: ...
def find_cut(text: bytes | memoryview, /) -> int | None: ...
