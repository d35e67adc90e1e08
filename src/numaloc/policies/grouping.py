"""Divides a dispatch's workgroups evenly among the dies, keeping sharers together."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from numaloc._core import hypergraph as core
from numaloc.errors import missing_extra
from numaloc.policies.hypergraph import Amounts, Hypergraph, Indices
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey

# The `imbalance` that still counts as balanced, and how much worse than it was a remap may make it.
MAX_IMBALANCE = 1.1
MAX_IMBALANCE_GROWTH = 1.25

# Sharing under this share of a workgroup's requests, such as a page that two slices straddle, does
# not bind a cluster.
_FIRM_SHARE = 0.02

_PARTITIONER_MEMBERS = 1 << 20
_PARTITIONER_IMBALANCE = 0.01
_PARTITIONER_WEIGHT = 1 << 24


class Clusters(NamedTuple):
    """Cluster c is `workgroups[starts[c]:starts[c + 1]]`; clusters that share are neighbours."""

    starts: Indices
    workgroups: Indices


def find_clusters(
    surveyed: DispatchSurvey, graph: Hypergraph, parts: int, max_imbalance: float
) -> Clusters:
    """No cluster holds more than one of `parts` can."""
    shared = np.flatnonzero(graph.sizes > 1)
    bytes_each = graph.requested_bytes[shared] / graph.sizes[shared]
    order = np.argsort(-bytes_each, kind="stable")
    mean_bytes = graph.requested_bytes.sum() / max((~surveyed.is_idle).sum(), 1)
    firm = shared[order][bytes_each[order] >= _FIRM_SHARE * mean_bytes]
    limits = -(-graph.workgroups // parts), surveyed.work.sum() / parts * max_imbalance
    return Clusters(
        *core.cluster(graph.starts, graph.members, firm, shared[order], surveyed.work, *limits)
    )


def cut(name: str, surveyed: DispatchSurvey, order: Indices) -> Schedule:
    """Each die takes a consecutive piece of `order`, with an equal share of the working and of
    the idle workgroups."""
    dies = np.empty(len(order), np.uint32)
    is_idle, numbers = surveyed.is_idle[order], np.arange(surveyed.machine.dies)
    working = _shares(surveyed, int((~is_idle).sum()))
    dies[~is_idle] = np.repeat(numbers, working)
    dies[is_idle] = np.repeat(numbers, _shares(surveyed, len(order)) - working)
    return Schedule.from_queues(name, order, dies)


def pack(name: str, surveyed: DispatchSurvey, clusters: Clusters, pull: Amounts) -> Schedule:
    """Each cluster goes where `pull[workgroup, partition]` draws it, or else evens out the work."""
    machine, order = surveyed.machine, clusters.workgroups
    shares = _shares(surveyed, len(order))
    quotas = shares.reshape(machine.partitions, -1).sum(axis=1)
    partitions = core.pack(clusters.starts, order, surveyed.work, pull, quotas)
    by_partition = order[np.argsort(partitions[order], kind="stable")]
    return Schedule.from_queues(name, by_partition, np.repeat(np.arange(machine.dies), shares))


def imbalance(surveyed: DispatchSurvey, schedule: Schedule) -> float:
    """The busiest die's work over the least that any schedule could leave it, roughly."""
    dies, work = surveyed.machine.dies, surveyed.work
    working = np.count_nonzero(~surveyed.is_idle)
    if not working:
        return 1.0
    fair = max(-(-working // dies) * work.sum() / working, work.max())
    return float(np.bincount(schedule.dies, work).max() / fair)


def has_partitioner() -> bool:
    return find_spec("mtkahypar") is not None


def partition_graph(surveyed: DispatchSurvey, graph: Hypergraph, parts: int) -> Indices:
    """A part for each workgroup from Mt-KaHyPar: equal in work, with few shared bytes cut."""
    if not has_partitioner():
        raise missing_extra("partition", "partitioning the sharing graph")
    starts, members, size_bytes = graph.sample(_PARTITIONER_MEMBERS)
    shared = np.flatnonzero(np.diff(starts) > 1)
    if parts == 1 or graph.workgroups <= parts or not len(shared):
        return (np.arange(graph.workgroups) * parts // graph.workgroups).astype(np.uint32)
    library, partitioner = _partitioner()
    context = partitioner.context_from_preset(library.PresetType.DETERMINISTIC)
    context.set_partitioning_parameters(parts, _PARTITIONER_IMBALANCE, library.Objective.KM1)
    context.logging = False
    edges = [members[starts[edge] : starts[edge + 1]].tolist() for edge in shared]
    weights = _as_weights(surveyed.work), _as_weights(size_bytes[shared])
    native = partitioner.create_hypergraph(context, graph.workgroups, len(edges), edges, *weights)
    return np.array(native.partition(context).get_partition(), np.uint32)


@cache
def _partitioner() -> tuple[Any, Any]:
    library = import_module("mtkahypar")
    return library, library.initialize(1, False)


def _as_weights(amounts: Amounts) -> Any:
    """Mt-KaHyPar adds weights up in 32 bits."""
    return np.ceil(amounts * (_PARTITIONER_WEIGHT / amounts.sum())).astype(int).tolist()


def _shares(surveyed: DispatchSurvey, count: int) -> Indices:
    """By die. What is left over goes to different partitions first."""
    machine = surveyed.machine
    turn = np.arange(machine.dies).reshape(machine.dies_per_partition, -1).T.ravel()
    return (count // machine.dies + (turn < count % machine.dies)).astype(np.uint32)
