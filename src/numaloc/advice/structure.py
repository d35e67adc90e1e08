"""Finds the rows, bands and heads that a kernel has folded into its linear workgroup ids."""

from collections import Counter
from itertools import combinations

from numaloc.policies.dealing import grid_size
from numaloc.policies.hypergraph import Hypergraph
from numaloc.policies.survey import DispatchSurvey

_PERIODS = 4
_REGULAR_LATTICES = 4
_REGULAR_SHARE = 0.6


def periods(surveyed: DispatchSurvey, page_graph: Hypergraph) -> list[int]:
    """Ascending distances in id at which the sharing of lines or pages repeats or breaks."""
    votes: Counter[int] = Counter()
    for lattices in (surveyed.lattices, page_graph.lattices):
        for (stride, count), weight in lattices.items():
            votes.update({stride: weight, stride * count: weight})
    num_ids, (width, height, _) = grid_size(surveyed.dispatch), surveyed.dispatch.grid
    seen = [period for period, _ in votes.most_common() if 1 < period <= num_ids / 2][:_PERIODS]
    return sorted({*seen, width, width * height} - {1, num_ids})


def foldings(periods: list[int]) -> list[tuple[int, int]]:
    """Each way to read the ids as a table: (ids in a cell, cells in a row)."""
    return [(run, row // run) for run, row in combinations([1, *periods], 2) if row % run == 0]


def is_regular(surveyed: DispatchSurvey) -> bool:
    """Whether a few lattices account for most of the sharing."""
    commonest = surveyed.lattices.most_common(_REGULAR_LATTICES)
    return sum(weight for _, weight in commonest) >= _REGULAR_SHARE * surveyed.lattices.total()
