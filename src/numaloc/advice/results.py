"""What `advise` found for a dispatch. Every figure here is simulated."""

from dataclasses import dataclass
from typing import Literal

from numaloc.cost.simulation.results import Simulation
from numaloc.support.records import Record

ChangeKind = Literal["pad", "order", "cache modifier", "more workgroups", "fewer spills"]


@dataclass(frozen=True)
class Baseline(Record):
    simulation: Simulation
    workgroups_per_die: tuple[int, ...]


@dataclass(frozen=True)
class RemapAdvice(Record):
    """The best order found with pages left where they are; the identity unless it `helps`.

    It `saves` time, or traffic in the same time. `withheld` says why an order that might have
    helped is not safe, and `caution` what the trace cannot show. A long trace has small dispatches
    that were not `searched`.
    """

    simulation: Simulation
    helps: bool
    description: str
    speedup: float | None
    python: str
    triton: str
    hip: str
    saves: Literal["time", "traffic"] | None = None
    withheld: str | None = None
    caution: str | None = None
    searched: bool = True


@dataclass(frozen=True)
class Change(Record):
    """An edit of the kernel or its tensors. It was simulated on the dispatch alone, with no remap,
    and `speedup` is over that dispatch alone."""

    kind: ChangeKind
    description: str
    simulation: Simulation
    speedup: float


@dataclass(frozen=True)
class LayoutAdvice(Record):
    """One tensor's part of a `Change`, where it helps by itself. `--layout` takes `layout`."""

    operand: str
    layout: str
    simulation: Simulation
    speedup: float


@dataclass(frozen=True)
class Replica(Record):
    """`replicated_bytes` counts the extra copies alone."""

    operand: str
    replicated_bytes: int


@dataclass(frozen=True)
class Tier(Record):
    """The full plan's schedule, with only these operands placed by it."""

    name: str
    operands: tuple[str, ...]
    simulation: Simulation
    remote_removed: float | None


@dataclass(frozen=True)
class MixedOperand(Record):
    """Each page of it serves about `groups` sets of sharers, in runs of `run_bytes`."""

    operand: str
    groups: int
    run_bytes: int


@dataclass(frozen=True)
class FinerPages(Record):
    """Where pages defeat pinning: the full plan at the largest page size that would not."""

    page_bytes: int
    simulation: Simulation
    remote_removed: float | None
    workgroups_per_die: tuple[int, ...]
    operands: tuple[MixedOperand, ...]


@dataclass(frozen=True)
class FullAdvice(Record):
    """Schedule, pinning and replication together.

    `remote_removed` is a share of the baseline's remote bytes, and `gap_closed` of the time between
    the baseline and its ideal link; each is None where there was nothing to remove or close.
    `records_per_die` measures the balance of work. `slower_plan` is the run of a plan with far
    fewer remote bytes, which was passed over because it lost time. It `helps` if it, or its
    `finer_pages`, gains time over the remap beyond the noise.
    """

    simulation: Simulation
    schedule: str
    placement: str
    replicated_bytes: int
    replicas: tuple[Replica, ...]
    workgroups_per_die: tuple[int, ...]
    records_per_die: tuple[int, ...]
    speedup: float | None
    remote_removed: float | None
    gap_closed: float | None
    tiers: tuple[Tier, ...]
    finer_pages: FinerPages | None
    slower_plan: Simulation | None
    helps: bool = True


@dataclass(frozen=True)
class DispatchAdvice(Record):
    id: int
    kernel: str
    grid: tuple[int, int, int]
    baseline: Baseline
    remap: RemapAdvice
    full: FullAdvice
    changes: tuple[Change, ...] = ()
    layouts: tuple[LayoutAdvice, ...] = ()


@dataclass(frozen=True)
class Totals(Record):
    """Each run, summed over the dispatches."""

    baseline: Simulation
    remap: Simulation
    full: Simulation


def speedup(before: Simulation, after: Simulation) -> float | None:
    return before.cycles / after.cycles if before.cycles and after.cycles else None


def remote_removed(before: Simulation, after: Simulation) -> float | None:
    return 1 - after.remote_bytes / before.remote_bytes if before.remote_bytes else None


def gap_closed(before: Simulation, after: Simulation) -> float | None:
    """At most 1, though a better schedule can beat the baseline's ideal link."""
    if not (before.cycles and before.ideal_cycles and after.cycles):
        return None
    gap = before.cycles - before.ideal_cycles
    return min((before.cycles - after.cycles) / gap, 1.0) if gap > 0 else None
