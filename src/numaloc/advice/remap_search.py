"""Ranks closed-form remaps for one dispatch by the traffic model, with pages left in place."""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np

from numaloc._core.placement import EVERYWHERE
from numaloc.advice.structure import foldings, periods
from numaloc.advice.traffic import Traffic, TrafficModel
from numaloc.policies.dealing import MAX_REMAPPED_WORKGROUPS, closed_form_schedule, grid_size
from numaloc.policies.grouping import MAX_IMBALANCE, MAX_IMBALANCE_GROWTH, imbalance
from numaloc.policies.plan import Placement, Rule, Schedule
from numaloc.sharing.communication import Communication
from numaloc.trace.remaps import Bands, DieChunks, Remap, permute_axes

Order = tuple[Bands, ...]
Dealing = tuple[DieChunks, ...]

_COARSE_WINDOWS = (None, 2, 4, 8, 16)
_FINE_WINDOWS = (3, 5, 6, 12, 32)
_REFINED_ORDERS = 3

# The model cannot tell apart costs that are closer than this.
_RESOLUTION = 0.02
# A candidate must promise this share of the best one's gain to be worth a simulation.
_CONTENDER_SHARE = 0.5


class _Estimate(NamedTuple):
    cost: float
    traffic: Traffic
    busiest_slot: float
    imbalance: float

    def resembles(self, other: "_Estimate") -> bool:
        pairs = zip(self.traffic, other.traffic, strict=True)
        return all(
            math.isclose(mine, theirs, rel_tol=_RESOLUTION)
            for mine, theirs in (*pairs, (self.busiest_slot, other.busiest_slot))
        )


def rank_remaps(
    model: TrafficModel,
    baseline: Schedule,
    placement: Placement,
    count: int,
    communication: Communication,
) -> tuple[list[Remap], bool]:
    """About `count` safe remaps that promise a gain and differ in their traffic, best first.

    Also says whether an unsafe one was passed over.
    """
    surveyed, dispatch = model.surveyed, model.surveyed.dispatch
    if dispatch.workgroups < 2 or grid_size(dispatch) > MAX_REMAPPED_WORKGROUPS:
        return [], False
    is_hashed = (placement.regions["rule"] == Rule.HASHED).all()
    if is_hashed and not surveyed.lattices and imbalance(surveyed, baseline) <= MAX_IMBALANCE:
        # Nothing is shared, and no formula can follow its pages.
        return [], False
    search = _Search(model, placement)
    search.explore()
    before = search.estimate(baseline)
    most = before.imbalance * MAX_IMBALANCE_GROWTH
    if dispatch.workgroups < grid_size(dispatch):
        # In a trace of part of a grid, a remap could gain by merely crowding that on few dies.
        most = min(most, max(MAX_IMBALANCE, before.imbalance))
    hopeful = {
        remap: each
        for remap, each in search.estimates.items()
        if remap.steps and each.cost < before.cost * (1 - _RESOLUTION) and each.imbalance <= most
    }
    promising = {
        remap: each
        for remap, each in hopeful.items()
        if not communication.one_die
        or communication.allows(closed_form_schedule("", dispatch, surveyed.machine, remap).dies)
    }
    has_unsafe = len(promising) < len(hopeful)
    blocks = {remap: each for remap, each in promising.items() if _is_one_block_each(remap)}
    best_gain = before.cost - min((each.cost for each in promising.values()), default=0)
    chosen: dict[Remap, _Estimate] = {}
    for _ in range(count):
        if not promising:
            break
        leader = min(promising.values())
        if before.cost - leader.cost < _CONTENDER_SHARE * best_gain:
            break
        alike = [remap for remap, each in promising.items() if each.resembles(leader)]
        chosen[min(alike, key=_length)] = leader
        for remap in alike:
            del promising[remap]
    if blocks and count > 1:
        # The model takes workgroups to run in step. A block for each die depends least on that.
        leader = min(blocks.values())
        alike = [remap for remap, each in blocks.items() if each.resembles(leader)]
        chosen.setdefault(min(alike, key=_length), leader)
    return list(chosen), has_unsafe


def _is_one_block_each(remap: Remap) -> bool:
    return isinstance(remap.steps[0], DieChunks) and remap.steps[0].chunk is None


def plainness(remap: Remap) -> tuple[bool, int]:
    """Sorts first the orders that depend least on the traced shape and on timing."""
    return not _is_one_block_each(remap), _length(remap)


def _length(remap: Remap) -> int:
    return sum(len(step.statements()) for step in remap.steps)


class _Search:
    """Tries every order with a few ways of dealing it, then the best orders with all of them."""

    def __init__(self, model: TrafficModel, placement: Placement) -> None:
        self._model, self._surveyed = model, model.surveyed
        machine = self._surveyed.machine
        graph = self._surveyed.page_graph(machine.interleave_bytes)
        homes = placement.page_homes(graph.pages, graph.page_bytes)
        homes[homes == EVERYWHERE] = machine.partitions
        pull = graph.pull(graph.pages_by_home(homes, machine.partitions + 1))
        self._local_share = (pull[:, :-1] + pull[:, -1:]) / max(pull.sum(), 1)
        self._periods = periods(self._surveyed, graph)
        self._num_ids = grid_size(self._surveyed.dispatch)
        self.estimates: dict[Remap, _Estimate] = {}

    def estimate(self, schedule: Schedule) -> _Estimate:
        machine = self._surveyed.machine
        partitions = schedule.partitions(machine.dies_per_partition)
        local_share = self._local_share[np.arange(len(partitions)), partitions].sum()
        traffic = self._model.traffic(schedule, max(1 - local_share, 0))
        busiest_slot = self._model.busiest_slot(schedule)
        in_l2 = self._model.requested_bytes / machine.bytes_per_second("l2")
        cost = (in_l2 + traffic.seconds(machine)) * busiest_slot
        return _Estimate(cost, traffic, busiest_slot, imbalance(self._surveyed, schedule))

    def explore(self) -> None:
        resident, grid = self._model.resident, self._surveyed.dispatch.grid
        orders = [permute_axes(grid, axes) for axes in permutations(range(3))]
        for run, columns in foldings(self._periods):
            orders += self._banded(run, columns, _COARSE_WINDOWS)
        coarse = self._dealings([resident])
        costs = {order: self._best_cost(order, coarse) for order in dict.fromkeys(orders)}

        leaders = sorted(costs, key=costs.__getitem__)[:_REFINED_ORDERS]
        if len(leaders[0]) == 1:
            leaders += self._banded(leaders[0][0].run, leaders[0][0].columns, _FINE_WINDOWS)
        for order in [(), *leaders]:
            heights = [step.window * step.run for step in order if step.window]
            tidy = [max(resident // height, 1) * height for height in heights]
            chunks = [resident // 2, resident, 2 * resident, 4 * resident, *tidy, *heights]
            self._best_cost(order, self._dealings(chunks + self._periods))

    def _banded(self, run: int, columns: int, windows: tuple[int | None, ...]) -> list[Order]:
        row = run * columns
        rows = self._num_ids // row
        nested = [period // row for period in self._periods if period > row and period % row == 0]
        fitting = [each for each in (*windows, *nested) if (each or 1) < rows]
        return [(Bands(columns, window, run),) for window in fitting]

    def _dealings(self, chunks: list[int]) -> list[Dealing]:
        machine = self._surveyed.machine
        dealt = machine.dispatch_chunk
        if machine.dies == 1:
            return [()]
        useful = [each for each in chunks if dealt < each < self._num_ids / machine.dies]
        whole = [None, *(each for each in useful if each % dealt == 0)]
        return [(), *((DieChunks(chunk, dealt),) for chunk in whole)]

    def _best_cost(self, order: Order, dealings: list[Dealing]) -> float:
        surveyed, remaps = self._surveyed, [Remap(dealing + order) for dealing in dealings]
        for remap in remaps:
            if remap not in self.estimates:
                schedule = closed_form_schedule("", surveyed.dispatch, surveyed.machine, remap)
                self.estimates[remap] = self.estimate(schedule)
        return min(self.estimates[remap].cost for remap in remaps)
