import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress
from numaloc._core.placement import Placement

class Observer:
    """Base of the C++ classes that watch every cache lookup; see csrc/sim/counters.hpp."""

class Counters:
    cycles: int
    row_hits: int
    row_misses: int
    speed: float
    sampled: float
    is_rough: bool
    link_sectors: list[int]
    rows: NDArray[np.uint64]
    busy_cycles: tuple[float, float, float, float]
    stall_cycles: dict[str, int]

def simulate(
    machine: object,
    placement: Placement,
    dispatches: tuple[object, ...],
    progress: Progress,
    *,
    timed: bool,
    ideal_links: bool,
    page_tables_with_data: bool,
    unified: bool,
    fast: bool,
    waits_for_drift: bool,
    seed: int,
    observer: Observer | None,
) -> list[Counters]:
    """An index in place of a dispatch repeats that one: it does not run, and has no result."""

def limit_vector_width(widest: int, /) -> None:
    """For tests: 0 for plain loops, 1 for portable vectors, 2 for AVX2, 3 for AVX-512."""
