"""Where pages defeat pinning: the page size, or the layout, that would not."""

from collections.abc import Sequence

import numpy as np

from numaloc.advice.co_schedule import GOAL, CoScheduler, Proposal, Subject
from numaloc.advice.full import Full, Pinning, pinned_plans
from numaloc.advice.results import MixedOperand, remote_removed
from numaloc.advice.trials import Trials
from numaloc.cost.simulation.results import Simulation
from numaloc.policies.grouping import MAX_IMBALANCE
from numaloc.policies.hypergraph import Hypergraph
from numaloc.policies.parameters import MIN_PAGE_BYTES
from numaloc.policies.survey import MAX_PAGES, DispatchSurvey
from numaloc.sharing.maps import AccessMap

# The model counts requests and the simulator lines, so the model has to clear the goal by this.
_MODEL_MARGIN = 0.03
# Short of the goal, smaller pages are named only if they remove this much more.
_WORTHWHILE_GAIN = 0.15
_NOTABLE_SHARE = 0.02


def find_finer_pages(
    trials: Trials,
    subjects: Sequence[Subject],
    full: Full,
    page_bytes: int,
    budget: float,
) -> Pinning | None:
    """The largest smaller page that reaches the goal, or else does about as well as any."""
    survey, baseline, reached = trials.survey, trials.baseline, full.removed
    least_bytes = max(MIN_PAGE_BYTES, survey.machine.line_bytes, survey.footprint_bytes / MAX_PAGES)
    halvings = (page_bytes >> shift for shift in range(1, page_bytes.bit_length()))
    sizes = [size for size in halvings if size >= least_bytes]
    if reached is None or reached >= GOAL or not sizes:
        return None

    def propose(size_bytes: int) -> Proposal:
        return CoScheduler(survey, subjects, size_bytes, budget).propose(MAX_IMBALANCE)

    def is_worthwhile(removed: float) -> bool:
        return removed >= min(GOAL, reached + _WORTHWHILE_GAIN)

    smallest = propose(sizes[-1])
    if not is_worthwhile(smallest.removed) or smallest.removed <= full.modelled_removed:
        return None
    wanted = min(smallest.removed, GOAL + _MODEL_MARGIN)
    if smallest.removed < GOAL:
        wanted -= _MODEL_MARGIN
    for size_bytes in sizes:
        proposal = smallest if size_bytes == sizes[-1] else propose(size_bytes)
        if proposal.removed >= wanted:
            break
    (trial,) = trials.run([next(pinned_plans(survey, proposal.schedules, size_bytes, budget))])
    removed = remote_removed(baseline.total, trial.total) or 0
    helps = is_worthwhile(removed) and trial.cost <= baseline.cost
    return Pinning(trial, size_bytes, spreads_ties=False) if helps else None


def mixed_operands(
    surveyed: DispatchSurvey, baseline: Simulation, page_bytes: int
) -> tuple[MixedOperand, ...]:
    """The notable operands in which a page has more sharers than a line."""
    found = []
    for access_map, traffic in zip(surveyed.maps, baseline.operands, strict=True):
        if traffic.remote_bytes <= _NOTABLE_SHARE * baseline.remote_bytes:
            continue
        if mixed := _mixture(access_map, surveyed.machine.line_bytes, page_bytes):
            found.append(mixed)
    return tuple(found)


def _mixture(access_map: AccessMap, line_bytes: int, page_bytes: int) -> MixedOperand | None:
    line_sharers = _mean_sharers(access_map, line_bytes)

    def groups_in(size_bytes: int) -> int:
        return round(_mean_sharers(access_map, size_bytes) / line_sharers)

    groups, period_bytes = groups_in(page_bytes), page_bytes
    if groups <= 1:
        return None
    # A page may hold each group several times, as with two tokens of eight heads.
    while period_bytes > groups * line_bytes and groups_in(period_bytes // 2) == groups:
        period_bytes //= 2
    return MixedOperand(access_map.operand.name, groups, period_bytes // groups)


def _mean_sharers(access_map: AccessMap, page_bytes: int) -> float:
    graph = Hypergraph.build([(access_map, 1)], access_map.dispatch, page_bytes, list_pages=False)
    return float(np.average(graph.sizes, weights=graph.num_pages * (graph.sizes > 0)))
