"""Why each cache misses, and how much of it would be enough, from reuse distances."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numaloc._core.reuse import Profiler
from numaloc.cost.simulation.results import Lookups, Simulation
from numaloc.cost.strides import crowding_stride
from numaloc.machines import Machine
from numaloc.machines.occupancy import lds_in_l1_bytes
from numaloc.support.records import Record
from numaloc.trace.model import Dispatch, Trace

# Following a lookup costs several times what simulating it does, so past this many at a level
# they are sampled. A diagnosis simulates a dozen times, and can afford more.
EXACT_LOOKUPS = 1 << 16
DIAGNOSIS_EXACT_LOOKUPS = 1 << 20
_FEWEST_EXACT_LOOKUPS = 1 << 12
_ENOUGH_MISSES = 1.05
_OPTIMAL_LEVELS = ("l2", "llc")
# An operand's stride is looked for if its conflicts are this share of a level's misses.
_TRACED_CONFLICTS = 0.1
# A step of the curve is listed if it takes away this share of the misses before it.
_SMALLEST_STEP = 0.01


@dataclass(frozen=True)
class MissClasses(Record):
    """The three classes sum to the simulation's misses.

    A miss is compulsory if that cache has not held the line since it was last flushed; capacity if
    a fully associative LRU cache of the same size would miss too; and conflict otherwise.
    At `enough_bytes` a cache, such a cache would miss at most 5% more than it must.
    """

    compulsory: int
    capacity: int
    conflict: int
    enough_bytes: int

    @property
    def misses(self) -> int:
        return self.compulsory + self.capacity + self.conflict


@dataclass(frozen=True)
class OperandMisses(MissClasses):
    """`conflict_stride_bytes` is the stride that crowds its lines into few sets, if one does."""

    name: str
    conflict_stride_bytes: int | None


@dataclass(frozen=True)
class MissRatioCurve(Record):
    """A falling staircase: each ratio holds from its size, which is one cache's, up to the next."""

    sizes_bytes: tuple[int, ...]
    miss_ratios: tuple[float, ...]

    def at(self, size_bytes: int) -> float:
        step = bisect_right(self.sizes_bytes, size_bytes)
        return self.miss_ratios[step - 1] if step else 1.0


@dataclass(frozen=True)
class LevelMisses(MissClasses):
    """`size_bytes` is one cache's. `sampled_share` of the lookups were followed; 1 is exact.

    `optimal_misses` are those of Belady's replacement with bypass, which a scratchpad of this size
    could at best match. A diagnosis finds them for the L2 and the LLC.
    """

    size_bytes: int
    sampled_share: float
    curve: MissRatioCurve
    operands: tuple[OperandMisses, ...]
    optimal_misses: int | None = None


class _Tally(NamedTuple):
    """Mirrors csrc/reuse/level_profiler.hpp."""

    followed: int = 0
    compulsory: int = 0
    capacity: int = 0
    conflict: int = 0
    optimal: int = 0
    reuses: Sequence[tuple[int, int]] = ()


class _Profile(NamedTuple):
    """A tally scaled to the simulator's exact counts. `reuses` are lookups by size needed."""

    classes: tuple[int, int, int]
    cold_misses: float
    reuses: Mapping[int, float]
    optimal_misses: float


class MissProfiler:
    """Give `observer` to one run of the trace, then ask for each dispatch's `misses`."""

    def __init__(
        self, trace: Trace, machine: Machine, exact_lookups: int, *, with_optimal: bool = False
    ) -> None:
        self._trace, self._machine = trace, machine
        self._optimal_levels = _OPTIMAL_LEVELS if with_optimal else ()
        # Caches that are flushed start each dispatch exact again, so dispatches share the budget.
        shared = max(exact_lookups // max(len(trace.dispatches), 1), _FEWEST_EXACT_LOOKUPS)
        self.observer = Profiler(
            [
                (
                    self._cache_lines(level),
                    min(shared, exact_lookups) if cache.flushed else exact_lookups,
                    level in self._optimal_levels,
                )
                for level, cache in machine.caches.items()
            ]
        )

    def misses(
        self, index: int, simulation: Simulation, order: Sequence[str]
    ) -> dict[str, LevelMisses]:
        """By level, with the operands listed in `order`."""
        return {
            level: self._level(
                self._trace.dispatches[index],
                level,
                [_Tally(*row) for row in self.observer.tallies(index, number)],
                simulation,
                order,
            )
            for number, level in enumerate(self._machine.caches)
        }

    def _cache_lines(self, level: str) -> list[int]:
        machine = self._machine
        sizes = [machine.caches[level].size_bytes] * machine.instances(level)
        if level == "l1" and machine.scalar_l1:
            sizes += [machine.scalar_l1.size_bytes] * machine.instances("scalar_l1")
        return [size_bytes // machine.line_bytes for size_bytes in sizes]

    def _level(
        self,
        dispatch: Dispatch,
        level: str,
        tallies: list[_Tally],
        simulation: Simulation,
        order: Sequence[str],
    ) -> LevelMisses:
        machine, whole = self._machine, simulation.levels[level]
        counts: list[Lookups] = [each.levels[level] for each in simulation.operands]
        # Last come the lines of no operand: those that an earlier dispatch left to be written back.
        counts.append(
            Lookups(
                whole.hits - sum(each.hits for each in counts),
                whole.misses - sum(each.misses for each in counts),
            )
        )
        tallies += [_Tally()] * (len(counts) - len(tallies))
        profiles = [_scale(*each, machine.line_bytes) for each in zip(tallies, counts, strict=True)]

        operands = {}
        for operand, profile in zip(dispatch.operands, profiles, strict=False):
            is_notable = profile.classes[2] > _TRACED_CONFLICTS * whole.misses
            stride = crowding_stride(dispatch, operand, level, machine) if is_notable else None
            operands[operand.name] = OperandMisses(
                *profile.classes, _enough_bytes(profile), operand.name, stride
            )
        summed = _sum(profiles)
        lookups = whole.hits + whole.misses
        # A sample can stray past these bounds, and so can a dispatch whose forerunner gained more.
        optimal_misses = min(max(round(summed.optimal_misses), summed.classes[0]), whole.misses)
        size_bytes = machine.caches[level].size_bytes
        if level == "l1":
            size_bytes = max(size_bytes - lds_in_l1_bytes(dispatch, machine), machine.line_bytes)
        return LevelMisses(
            *summed.classes,
            enough_bytes=_enough_bytes(summed),
            size_bytes=size_bytes,
            sampled_share=sum(each.followed for each in tallies) / lookups if lookups else 1.0,
            curve=_curve(summed, lookups, machine.line_bytes, size_bytes),
            operands=tuple(operands[name] for name in order),
            optimal_misses=optimal_misses if level in self._optimal_levels else None,
        )


def _scale(tally: _Tally, counts: Lookups, line_bytes: int) -> _Profile:
    """An operand so small that the sample holds none of its misses has them called compulsory."""
    if not tally.followed:
        return _Profile(
            (counts.misses, 0, 0), counts.misses, {line_bytes: counts.hits}, counts.misses
        )
    missed = max(tally.compulsory + tally.capacity + tally.conflict, 1)
    conflict = counts.misses * tally.conflict // missed
    capacity = counts.misses * (tally.capacity + tally.conflict) // missed - conflict
    seen = tally.compulsory + sum(lookups for _, lookups in tally.reuses)
    scale = (counts.hits + counts.misses) / seen
    return _Profile(
        (counts.misses - capacity - conflict, capacity, conflict),
        tally.compulsory * scale,
        {lines * line_bytes: lookups * scale for lines, lookups in tally.reuses},
        tally.optimal * scale,
    )


def _sum(profiles: Sequence[_Profile]) -> _Profile:
    reuses: dict[int, float] = {}
    for profile in profiles:
        for size_bytes, lookups in profile.reuses.items():
            reuses[size_bytes] = reuses.get(size_bytes, 0) + lookups
    compulsory, capacity, conflict = map(
        sum, zip(*(each.classes for each in profiles), strict=True)
    )
    return _Profile(
        (compulsory, capacity, conflict),
        sum(each.cold_misses for each in profiles),
        reuses,
        sum(each.optimal_misses for each in profiles),
    )


def _misses_by_size(profile: _Profile) -> list[tuple[int, float]]:
    """From no cache at all up to the size that leaves only compulsory misses."""
    steps, misses = [], profile.cold_misses
    for size_bytes in sorted(profile.reuses, reverse=True):
        steps.append((size_bytes, misses))
        misses += profile.reuses[size_bytes]
    return [(0, misses), *reversed(steps)]


def _enough_bytes(profile: _Profile) -> int:
    most = _ENOUGH_MISSES * profile.cold_misses
    return next(size for size, misses in _misses_by_size(profile) if misses <= most)


def _curve(profile: _Profile, lookups: int, line_bytes: int, own_bytes: int) -> MissRatioCurve:
    """Small steps are left out, but the first, the last and the cache's own size are all there."""
    if not lookups:
        return MissRatioCurve((), ())
    sizes = {line_bytes: 0, own_bytes: 0}
    steps = _misses_by_size(profile._replace(reuses={**sizes, **profile.reuses}))[1:]
    kept = steps[:1]
    for step in steps[1:]:
        if step[0] in (own_bytes, steps[-1][0]) or step[1] < (1 - _SMALLEST_STEP) * kept[-1][1]:
            kept.append(step)
    return MissRatioCurve(
        tuple(size for size, _ in kept), tuple(min(misses / lookups, 1.0) for _, misses in kept)
    )
