"""One published measurement: what ran, how it was timed, and what came out."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from numaloc import Machine, Trace
from numaloc.policies.plan import Plan
from numaloc.policies.registry import make_plan

LINE_BYTES = 128
KIB, MIB = 1 << 10, 1 << 20

# A line of a table, by column.
Line = Mapping[str, Any]


class Timer(Enum):
    PROFILER = "a profiler's kernel time"
    BACK_TO_BACK = "launches back to back"
    EVENTS = "events around one launch"
    IN_KERNEL = "a clock read inside the kernel"


# What each kind of timer adds to a simulated time, which has the machine's own launch cost in it.
# A clock inside the kernel sees no launch, so there that cost is taken off.
OVERHEAD_SECONDS = {Timer.PROFILER: 0, Timer.BACK_TO_BACK: 0.5e-6, Timer.EVENTS: 4.5e-6}


class Caches(Enum):
    """What the caches hold when the measured launch starts."""

    EMPTY = "nothing of the kernel's"
    DIRTY = "another buffer, just written"
    WARM = "what the same launch left"


@dataclass(frozen=True)
class Row:
    """`measured` holds some of the quantities of `predict.quantities`.

    A row's counts are the sum over `runs` of a kernel's counts times a weight. Most rows have one
    run of weight 1; a kernel that is too long to simulate is shortened, and weighs more.
    Rows of one `shape` fall into the same half. Rows that share a `comparison` differ only in
    their order of workgroups, and the first is the baseline of the others' gains.
    `requests` estimates the cache lines to simulate, and so the cost of scoring the row.
    """

    label: str
    machine: str
    shape: Hashable
    runs: tuple[tuple[Callable[[], Trace], float], ...]
    measured: Mapping[str, float]
    requests: float
    timer: Timer
    caches: Caches
    min_bytes: float
    flops: float = 0
    dtype: str = "fp16"
    comparison: Hashable = None
    fast: bool = False  # too long for an exact run
    packages: tuple[str, ...] = ()  # the optional ones that its kernel needs
    plan: Callable[[Trace, Machine], Plan] = make_plan
    machine_fields: Mapping[str, object] = field(default_factory=dict)
    table: str = field(default="", kw_only=True)
    fitted: bool = field(default=False, kw_only=True)

    @property
    def key(self) -> str:
        return f"{self.table}: {self.label}"


def machine_of(gpu: str) -> str:
    """The preset for a table's name of a chip. The H800 differs from the H100 in its links."""
    return {"a100": "a100-80gb", "h800": "h100"}.get(gpu.lower(), gpu.lower())


def whole(kernel: Callable[[], Trace]) -> tuple[tuple[Callable[[], Trace], float], ...]:
    return ((kernel, 1),)


def gemm_requests(shape: Sequence[int], tile: Sequence[int], element_bytes: int = 2) -> float:
    """The lines that a tiled product reads and writes."""
    (m, n, k), (tile_m, tile_n, tile_k) = shape, tile
    tiles = -(-m // tile_m) * -(-n // tile_n)
    lines_per_step = (tile_m + tile_n) * -(-tile_k * element_bytes // LINE_BYTES)
    return tiles * -(-k // tile_k) * lines_per_step + 2 * m * n / LINE_BYTES
