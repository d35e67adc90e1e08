"""What a placement policy is given: some tensors, and who requests their pages."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc.machines import Machine
from numaloc.policies.hypergraph import Amounts, WeightedMap
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import Pages, Survey
from numaloc.trace.model import Operand


class Demand(NamedTuple):
    """Touched pages, ascending, and `requested_bytes[page, partition]` over the whole trace."""

    pages: Pages
    requested_bytes: Amounts


class FirstTouches(NamedTuple):
    """Touched pages, ascending; the partition that touches each first, and in which turn."""

    pages: Pages
    partitions: NDArray[np.uint32]
    turns: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Scope:
    """What a placement is to place: the operands of those names, or with none the whole trace."""

    survey: Survey
    schedules: tuple[Schedule, ...]
    names: frozenset[str] | None = None
    _demands: dict[int, Demand] = field(default_factory=dict)

    @property
    def machine(self) -> Machine:
        return self.survey.machine

    def holds(self, operand: Operand) -> bool:
        return self.names is None or not self.names.isdisjoint((operand.name, *operand.aliases))

    def extents(self) -> list[tuple[int, int]]:
        """Its tensors' byte ranges, ascending. Those that overlap across dispatches are joined."""
        operands = (each for dispatch in self.survey.trace.dispatches for each in dispatch.operands)
        joined: list[tuple[int, int]] = []
        for start, end in sorted({(each.base, each.end) for each in operands if self.holds(each)}):
            if joined and start < joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return joined

    def tensor_slices(self, pages: Pages, page_bytes: int) -> list[slice]:
        """Cuts ascending pages by tensor. A page that two tensors share goes with the later."""
        firsts = np.array([start // page_bytes for start, _ in self.extents()], np.uint64)
        cuts = np.unique(np.append(np.searchsorted(pages, firsts), len(pages))).tolist()
        return list(map(slice, cuts, cuts[1:]))

    def demand(self, page_bytes: int) -> Demand:
        if page_bytes not in self._demands:
            count = self.machine.partitions
            pages, requested = [np.empty(0, np.uint64)], [np.empty((0, count))]
            for (access_map, weight), _, partitions in self._maps(page_bytes):
                demand = access_map.page_demand(partitions, count, page_bytes)
                pages.append(demand.pages)
                requested.append(demand.requested_bytes.astype(np.float64) * weight)
            order, opens, distinct = _runs(np.concatenate(pages))
            summed = np.add.reduceat(np.concatenate(requested)[order], opens)
            self._demands[page_bytes] = Demand(distinct, summed)
        return self._demands[page_bytes]

    def first_touches(self, page_bytes: int) -> FirstTouches:
        """Workgroups take their turns in the schedule's order, one dispatch after another."""
        parts = [(np.empty(0, np.uint64), np.empty(0, np.uint32), np.empty(0, np.int64))]
        for (access_map, _), index, partitions in self._maps(page_bytes):
            ranks = self.schedules[index].ranks()
            touches = access_map.first_toucher(ranks, page_bytes)
            first = touches["workgroup"]
            turns = (index << 32) + ranks[first].astype(np.int64)
            parts.append((touches["page"], partitions[first], turns))
        return earliest(FirstTouches(*map(np.concatenate, zip(*parts, strict=True))))

    def _maps(self, page_bytes: int) -> Iterator[tuple[WeightedMap, int, NDArray[np.uint32]]]:
        self.survey.check_page_count(page_bytes)
        # Repeats with one schedule count as their first, that many times over.
        keys = list(zip(self.survey.dispatches, self.schedules, strict=True))
        firsts = {key: index for index, key in reversed(list(enumerate(keys)))}
        for (surveyed, schedule), count in Counter(keys).items():
            partitions = schedule.partitions(self.machine.dies_per_partition)
            for access_map, weight in surveyed.weighted_maps:
                if self.holds(access_map.operand):
                    yield (access_map, weight * count), firsts[surveyed, schedule], partitions


def earliest(touches: FirstTouches) -> FirstTouches:
    """Of touches in any order, each page's first."""
    by_turn = np.argsort(touches.turns, kind="stable")
    order, opens, pages = _runs(touches.pages[by_turn])
    kept = by_turn[order[opens]]
    return FirstTouches(pages, touches.partitions[kept], touches.turns[kept])


def _runs(pages: Pages) -> tuple[NDArray[np.intp], NDArray[np.intp], Pages]:
    """The stable order that sorts the pages, where each distinct one opens in it, and those."""
    order = np.argsort(pages, kind="stable")
    ascending = pages[order]
    opens = np.flatnonzero(np.diff(ascending.astype(np.int64), prepend=-1))
    return order, opens, ascending[opens]
