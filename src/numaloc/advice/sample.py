"""The dispatches that a search simulates. A long trace is mostly repeats of a few."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from numaloc._core import Progress
from numaloc.advice.trials import schedule_digests
from numaloc.cost.noise import Setting
from numaloc.sharing.maps import ExactMapper
from numaloc.support.progress import run_all
from numaloc.trace import repeats
from numaloc.trace.model import Dispatch

Item = TypeVar("Item")

# Below this, a dispatch costs more to search than to simulate, and only so many are searched.
_SMALL_RECORDS = 20_000
MAX_SMALL = 256


@dataclass(frozen=True)
class Sample:
    """`kept` are indices into the trace, and a *place* is an index into `kept`.

    By dispatch of the trace, `places` gives the one that stands for it, if any does. Dispatches of
    one `kinds` entry differ only in where their tensors lie, and get the same remap.
    """

    kept: Sequence[int]
    places: Sequence[int | None]
    kinds: Sequence[int]

    @classmethod
    def of(cls, whole: Setting, threads: int | None) -> "Sample":
        dispatches = whole.trace.dispatches
        schedules = schedule_digests(whole.plan.schedules)
        firsts = repeats.originals(dispatches, schedules)
        kinds = _kinds(dispatches, firsts, schedules, threads)
        chosen = _chosen(dispatches, firsts, kinds)
        # Caches carry over, so a repeat is kept where it follows what it most often follows.
        first_at: dict[tuple[int, int], int] = {}
        pairs = list(zip([-1, *firsts], firsts, strict=False))
        for at, pair in enumerate(pairs):
            first_at.setdefault(pair, at)
        usual = {pair[1]: first_at[pair] for pair, _ in reversed(Counter(pairs).most_common())}
        before = (usual[each] - 1 for each in chosen if pairs[usual[each]][0] in chosen)
        kept = sorted({*(usual[each] for each in chosen), *before})

        own = {at: place for place, at in enumerate(kept)}
        repeated = {each: own[usual[each]] for each in chosen}
        alike = {kinds[at]: place for at, place in own.items()}
        places = [
            own.get(at, repeated.get(first, alike.get(kinds[at])))
            for at, first in enumerate(firsts)
        ]
        return cls(kept, places, kinds)

    @property
    def counts(self) -> list[int]:
        """By place, the dispatches that it stands for."""
        counted = Counter(self.places)
        return [counted[place] for place in range(len(self.kept))]

    @property
    def groups(self) -> list[list[int]]:
        """The places, by kind."""
        by_kind: dict[int, list[int]] = {}
        for place, at in enumerate(self.kept):
            by_kind.setdefault(self.kinds[at], []).append(place)
        return list(by_kind.values())

    def setting(self, whole: Setting) -> Setting:
        return only(whole, self.kept)

    def spread(self, by_place: Sequence[Item], others: Sequence[Item]) -> tuple[Item, ...]:
        """By dispatch of the trace. One that nothing stands for has its entry of `others`."""
        pairs = zip(self.places, others, strict=True)
        return tuple(other if place is None else by_place[place] for place, other in pairs)


def only(whole: Setting, indices: Sequence[int]) -> Setting:
    trace = replace(whole.trace, dispatches=tuple(whole.trace.dispatches[at] for at in indices))
    plan = replace(whole.plan, schedules=tuple(whole.plan.schedules[at] for at in indices))
    is_whole = len(indices) == len(whole.trace.dispatches)
    return Setting(
        trace, whole.machine if is_whole else whole.machine.unrested, plan, whole.options
    )


def _kinds(
    dispatches: Sequence[Dispatch],
    firsts: Sequence[int],
    schedules: Sequence[bytes],
    threads: int | None,
) -> list[int]:
    distinct = list(dict.fromkeys(firsts))
    similar = Counter(repeats.kind(dispatches[at]) for at in distinct)

    def key(at: int, progress: Progress) -> Hashable:
        each = dispatches[at]
        if similar[repeats.kind(each)] == 1:
            return at
        # A log numbers its sites in the order in which it met them.
        sites = frozenset(each.program.columns["sites"].tolist())
        accesses = frozenset(Counter(ExactMapper(each, progress).fingerprints(progress)).items())
        return each.kernel, each.resources, each.flops, schedules[at], sites, accesses

    keys = run_all(key, distinct, label="Finding repeats", threads=threads)
    found: dict[Hashable, int] = {}
    kinds = {at: found.setdefault(each, at) for at, each in zip(distinct, keys, strict=True)}
    return [kinds[first] for first in firsts]


def _chosen(
    dispatches: Sequence[Dispatch], firsts: Sequence[int], kinds: Sequence[int]
) -> set[int]:
    """Every large dispatch, and the small ones with most work. Their kinds take turns."""
    counts, kind_counts = Counter(firsts), Counter(kinds)
    small = [at for at in counts if dispatches[at].records < _SMALL_RECORDS]
    seen: Counter[int] = Counter()

    def rank(at: int) -> tuple[int, int]:
        seen[kinds[at]] += 1
        return seen[kinds[at]], -dispatches[at].records * kind_counts[kinds[at]]

    return set(counts) - set(sorted(small, key=rank)[MAX_SMALL:])
