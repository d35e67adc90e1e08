"""The schedules that the full plan considers for one dispatch. All but the given are balanced."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from numaloc.advice.structure import foldings, periods
from numaloc.policies.dealing import grid_size
from numaloc.policies.grouping import Clusters, cut, find_clusters, pack, partition_graph
from numaloc.policies.hypergraph import Amounts, Hypergraph, Indices
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.trace.remaps import Bands, Remap

Candidates = dict[str, Callable[[], Schedule]]

PARTITIONED = "partition the sharing graph with Mt-KaHyPar"


def candidates(
    surveyed: DispatchSurvey, graph: Hypergraph, pull: Amounts, remap: Remap, max_imbalance: float
) -> Candidates:
    """By description, simplest first. `pull` is toward the pages that are already pinned."""
    ids, partitions = surveyed.dispatch.workgroup_ids, surveyed.machine.partitions
    everyone = np.arange(len(ids), dtype=np.uint32)

    @cache
    def clusters(parts: int = partitions) -> Clusters:
        return find_clusters(surveyed, graph, parts, max_imbalance)

    def by_column(run: int, columns: int) -> Schedule:
        return cut("", surveyed, _stable_order(ids // np.uint64(run) % np.uint64(columns)))

    makers: Candidates = {
        "give each die one contiguous block of ids": lambda: cut("", surveyed, everyone)
    }
    for run, columns in foldings(periods(surveyed, graph)):
        key = f"id % {columns}" if run == 1 else f"id // {run} % {columns}"
        makers[f"give each die a range of {key}"] = partial(by_column, run, columns)
    makers["co-schedule the workgroups that share pages"] = lambda: cut(
        "", surveyed, clusters().workgroups
    )
    if pull.any():
        singles = Clusters(np.arange(len(ids) + 1, dtype=np.uint32), everyone)
        makers["run each workgroup where its pages are"] = lambda: pack("", surveyed, singles, pull)
        makers["run each group of sharers where its pages are"] = lambda: pack(
            "", surveyed, clusters(), pull
        )
    else:
        makers["co-schedule sharers, evening out the work"] = lambda: pack(
            "", surveyed, clusters(), pull
        )
        if partitions > 2:
            # Three sequences on four dies: each fills one die, and the fourth takes the rest.
            makers["co-schedule sharers, and pool those that overflow"] = lambda: pack(
                "", surveyed, clusters(partitions // 2), pull
            )
    makers[PARTITIONED] = lambda: cut(
        "", surveyed, _stable_order(partition_graph(surveyed, graph, partitions))
    )

    sequence = cache(partial(_tile_order, surveyed, remap))

    def finished(name: str) -> Schedule:
        schedule = _aligned(surveyed, makers[name](), pull)
        order = schedule.order if (tiles := sequence()) is None else tiles
        # Idle workgroups among the others could steer all the work to a few compute units.
        order = order[_stable_order(surveyed.is_idle[order])]
        return Schedule.from_queues(name, order, schedule.dies[order])

    return {name: partial(finished, name) for name in makers}


def _stable_order(keys: np.ndarray) -> Indices:
    return np.argsort(keys, kind="stable").astype(np.uint32)


def _tile_order(surveyed: DispatchSurvey, remap: Remap) -> Indices | None:
    """The workgroups as the remap walks them, which suits the L2 whichever die they are on."""
    bands = Remap(tuple(step for step in remap.steps if isinstance(step, Bands)))
    if not bands.steps:
        return None
    num_ids = grid_size(surveyed.dispatch)
    turn_of_id = np.argsort(bands.apply(np.arange(num_ids), num_ids, surveyed.machine.dies))
    return _stable_order(turn_of_id[surveyed.dispatch.workgroup_ids])


def _aligned(surveyed: DispatchSurvey, schedule: Schedule, pull: Amounts) -> Schedule:
    """Renumbers the partitions, so that each gets the workgroups that its pages pull most."""
    if not pull.any():
        return schedule
    count, width = surveyed.machine.partitions, surveyed.machine.dies_per_partition
    partitions = schedule.partitions(width)
    pulled = np.stack([np.bincount(partitions, column, count) for column in pull.T], axis=1)
    renumbered = np.empty(count, np.uint32)
    for _ in range(count):
        old, new = divmod(int(pulled.argmax()), count)
        renumbered[old] = new
        pulled[old, :] = pulled[:, new] = -1
    dies = renumbered[partitions] * width + schedule.dies % width
    return replace(schedule, dies=dies.astype(np.uint32))
