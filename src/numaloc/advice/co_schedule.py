"""Chooses each dispatch's schedule for the fewest remote bytes once pages are pinned and copied.

The dispatch that requests the most goes first and settles its pages. The others then follow
those pages, which is what puts a consumer beside its producers.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc.advice.candidates import PARTITIONED, candidates
from numaloc.advice.structure import is_regular
from numaloc.advice.traffic import TrafficModel
from numaloc.advice.trials import digest, schedule_digests
from numaloc.policies.grouping import has_partitioner, imbalance
from numaloc.policies.hypergraph import Amounts, Hypergraph, sums
from numaloc.policies.placements.pin import main_requesters
from numaloc.policies.placements.replicate import affordable_pages
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import Survey
from numaloc.sharing.communication import Communication
from numaloc.trace.remaps import Remap
from numaloc.trace.repeats import originals

# The share of remote bytes whose removal counts as success; the search works no harder past it.
GOAL = 0.9

# A candidate must beat a simpler one by this much.
_MARGIN = 1e-3


class Subject(NamedTuple):
    """A dispatch, with the schedules that it has without runtime support."""

    model: TrafficModel
    remap: Remap
    given: tuple[Schedule, ...]
    communication: Communication


class Proposal(NamedTuple):
    """`removed` is the modelled share of remote bytes; `uneven` says that a less balanced
    schedule would have removed more."""

    schedules: tuple[Schedule, ...]
    remote_bytes: float
    removed: float
    uneven: bool


class CoScheduler:
    def __init__(
        self, survey: Survey, subjects: Sequence[Subject], page_bytes: int, budget: float
    ) -> None:
        survey.check_page_count(page_bytes)
        self._subjects, self._partitions = subjects, survey.machine.partitions
        self._graphs = [surveyed.page_graph(page_bytes) for surveyed in survey.dispatches]
        pages = np.sort(np.concatenate([graph.pages for graph in self._graphs]), kind="stable")
        self._pages = pages[np.diff(pages.astype(np.int64), prepend=-1) > 0]
        self._read_only = ~np.isin(self._pages, survey.written_pages(page_bytes))
        self._copies = affordable_pages(survey, budget, page_bytes)
        requested = [-subject.model.requested_bytes for subject in subjects]
        self._heaviest_first = np.argsort(requested, kind="stable").tolist()
        self._before = sum(map(_interleaved_remote_bytes, subjects))
        given = (schedule_digests(each.given) for each in subjects)
        weights = (tuple(each.weights) for each in survey.dispatches)
        self._keys = originals(survey.trace.dispatches, given, weights)

    def propose(self, max_imbalance: float) -> Proposal:
        best, recipes = self._settle(max_imbalance, None)
        kernels = [subject.model.surveyed.dispatch.kernel for subject in self._subjects]
        heaviest = kernels[self._heaviest_first[0]]
        variants = {key for key, name in zip(self._keys, kernels, strict=True) if name == heaviest}
        if best.removed < GOAL and len(variants) > 1:
            # What is best for one dispatch may not suit the next, as when routing changes between
            # an MoE's batches. Then one way of cutting them all can do better.
            for recipe in recipes:
                other, _ = self._settle(max_imbalance, recipe)
                if other.remote_bytes < best.remote_bytes * (1 - _MARGIN):
                    best = other
        return best

    def _settle(self, max_imbalance: float, recipe: str | None) -> tuple[Proposal, list[str]]:
        """The proposal, and the names of the heaviest dispatch's candidates."""
        homes = np.full(len(self._pages), self._partitions + 1, np.int16)
        copies = self._copies
        chosen: dict[int, _Choice] = {}
        # A serving trace repeats its dispatches, and a repeat finds its pages settled.
        repeats: dict[tuple[int, bytes], _Choice] = {}
        for index in self._heaviest_first:
            subject, graph = self._subjects[index], self._graphs[index]
            at = np.searchsorted(self._pages, graph.pages)
            key = self._keys[index], digest(homes[at])
            if key not in repeats:
                pages = _Pages(subject.model, graph, homes[at], self._read_only[at], copies)
                repeats[key] = _choose(subject, pages, max_imbalance, recipe)
                homes[at], copies = pages.settle(repeats[key].schedule)
            chosen[index] = repeats[key]
        schedules = tuple(chosen[index].schedule for index in sorted(chosen))
        remote_bytes = sum(each.remote_bytes for each in chosen.values())
        removed = 1 - remote_bytes / self._before if self._before else 1.0
        uneven = any(each.uneven for each in chosen.values())
        proposal = Proposal(schedules, remote_bytes, removed, uneven)
        return proposal, chosen[self._heaviest_first[0]].recipes


class _Choice(NamedTuple):
    schedule: Schedule
    remote_bytes: float
    uneven: bool
    recipes: list[str]


def _choose(subject: Subject, pages: "_Pages", max_imbalance: float, recipe: str | None) -> _Choice:
    """The best balanced candidate for one dispatch, or the one named `recipe` if it has that."""
    surveyed = subject.model.surveyed
    if not surveyed.dispatch.workgroups:
        return _Choice(subject.given[0], 0, False, [])
    if subject.communication.reliance:
        return _Choice(subject.given[0], pages.remote_bytes(subject.given[0]), False, [])
    makers = candidates(surveyed, pages.graph, pages.pull, subject.remap, max_imbalance)
    partitioned = makers.pop(PARTITIONED)

    def safe(schedules: Iterable[Schedule]) -> list[Schedule]:
        return [each for each in schedules if subject.communication.allows(each.dies)]

    options = safe([makers[recipe]()]) if recipe in makers else []
    options = options or [*subject.given, *safe(make() for make in makers.values())]
    scores = list(map(pages.remote_bytes, options))
    stuck = min(scores) > _interleaved_remote_bytes(subject) * (1 - GOAL)
    if stuck and recipe is None and not is_regular(surveyed) and has_partitioner():
        options += safe([partitioned()])
        scores += map(pages.remote_bytes, options[len(scores) :])

    imbalances = np.array([imbalance(surveyed, each) for each in options])
    balanced_scores = np.where(imbalances <= max(max_imbalance, imbalances.min()), scores, np.inf)
    best = int((balanced_scores <= balanced_scores.min() * (1 + _MARGIN)).argmax())
    uneven = bool(np.isinf(balanced_scores).any()) and scores[best] > 0
    return _Choice(options[best], scores[best], uneven, list(makers))


def _interleaved_remote_bytes(subject: Subject) -> float:
    partitions = subject.model.surveyed.machine.partitions
    return subject.model.remote_bytes(subject.given[0], 1 - 1 / partitions)


class _Pages:
    """One dispatch's pages. A home of P means copied everywhere, and P + 1 not yet settled."""

    def __init__(
        self,
        model: TrafficModel,
        graph: Hypergraph,
        homes: NDArray[np.int16],
        read_only: NDArray[np.bool_],
        copies: int,
    ) -> None:
        self._model, self.graph, self._homes, self._copies = model, graph, homes, copies
        self._machine = model.surveyed.machine
        by_home = graph.pages_by_home(homes, self._machine.partitions + 2)
        self._pinned, self._open = by_home[:, :-2], by_home[:, -1]
        # A page that another dispatch pinned can still be copied, but this one alone decides here.
        self._may_copy = read_only & (homes > self._machine.partitions)
        self._copyable = sums(graph.edge_of_page[self._may_copy], None, len(graph.sizes))
        self.pull = graph.pull(self._pinned)

    def remote_bytes(self, schedule: Schedule) -> float:
        demand = self._demand(schedule)
        total = demand.sum(axis=1)
        missed = total - demand.max(axis=1)
        remote = (self._pinned * (total[:, None] - demand)).sum()
        remote += (missed * (self._open - self._copied(missed))).sum()
        return self._model.remote_bytes(schedule, remote / max(self.graph.requested_bytes.sum(), 1))

    def settle(self, schedule: Schedule) -> tuple[NDArray[np.int16], int]:
        """The pages' homes under this schedule, and how many more pages may be copied."""
        demand, edges = self._demand(schedule), self.graph.edge_of_page
        copied = self._copied(demand.sum(axis=1) - demand.max(axis=1))
        pinned = main_requesters(np.arange(len(demand), dtype=np.uint64), demand)[edges]
        everywhere = self._may_copy & (copied == self._copyable)[edges]
        settled = np.where(everywhere, self._machine.partitions, pinned)
        homes = np.where(self._homes > self._machine.partitions, settled, self._homes)
        return homes.astype(np.int16), self._copies - int(copied.sum())

    def _demand(self, schedule: Schedule) -> Amounts:
        partitions = schedule.partitions(self._machine.dies_per_partition)
        return self.graph.demand(partitions, self._machine.partitions)

    def _copied(self, saved_bytes: Amounts) -> Amounts:
        """By edge, how many of its pages the budget copies, given what each would save."""
        useful = np.flatnonzero((saved_bytes > 0) & (self._copyable > 0))
        useful = useful[np.argsort(-saved_bytes[useful], kind="stable")]
        wanted = self._copyable[useful]
        copied = np.zeros(len(saved_bytes))
        copied[useful] = np.clip(self._copies - (np.cumsum(wanted) - wanted), 0, wanted)
        return copied
