from collections.abc import Sequence

from numaloc._core.sim import Observer

class Profiler(Observer):
    def __init__(self, levels: Sequence[tuple[Sequence[int], int, bool]]) -> None:
        """By level: its caches' sizes in lines, the lookups to follow exactly, and whether to count
        optimal misses."""
    def tallies(
        self, dispatch: int, level: int
    ) -> list[tuple[int, int, int, int, int, list[tuple[int, int]]]]:
        """By operand, the fields of Tally in csrc/reuse/level_profiler.hpp."""
