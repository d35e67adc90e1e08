"""A cheap cost for ranking schedules. It chooses what to simulate, and is never reported."""

from typing import NamedTuple

import numpy as np

from numaloc._core.hypergraph import ReuseModel
from numaloc.cost.simulation.results import Simulation
from numaloc.machines import Machine
from numaloc.machines.occupancy import workgroups_per_cu
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey

_MODELLED_MEMBERS = 1 << 17


class Traffic(NamedTuple):
    """Bytes that leave the L2s, that reach memory, and that cross between partitions."""

    past_l2_bytes: float
    memory_bytes: float
    remote_bytes: float

    @classmethod
    def of(cls, simulation: Simulation) -> "Traffic":
        l2 = simulation.levels["l2"]
        moved_bytes = l2.fetched_bytes + l2.written_bytes
        return cls(moved_bytes, simulation.memory.moved_bytes, simulation.remote_bytes)

    def seconds(self, machine: Machine) -> float:
        """Each level's bytes over its bandwidth, summed."""
        llc = self.past_l2_bytes / machine.bytes_per_second("llc") if machine.llc else 0
        memory = self.memory_bytes / machine.bytes_per_second("memory")
        return llc + memory + self.remote_bytes / machine.bytes_per_second("link")


def past_l1(simulation: Simulation) -> list[float]:
    """By operand, the bytes that leave the L1s for each byte requested.

    Strided accesses move whole lines, and repeated ones move none, whatever the schedule.
    """
    return [
        (each.levels["l1"].fetched_bytes + each.levels["l1"].written_bytes) / each.requested_bytes
        if each.requested_bytes
        else 1
        for each in simulation.operands
    ]


class TrafficModel:
    """One dispatch's traffic under any schedule, from csrc/placement/reuse_model.hpp."""

    def __init__(self, surveyed: DispatchSurvey) -> None:
        machine, graph = surveyed.machine, surveyed.line_graph
        self.surveyed = surveyed
        self.resident = machine.cus_per_die * workgroups_per_cu(surveyed.dispatch, machine)
        self.requested_bytes = float(graph.requested_bytes.sum())
        self._filters_links = machine.l2.side != "home"
        l2_bytes = machine.l2.size_bytes * machine.instances("l2")
        llc_bytes = machine.llc.size_bytes * machine.partitions if machine.llc else 0
        self._reuse = ReuseModel(
            *graph.sample(_MODELLED_MEMBERS),
            surveyed.work,
            machine.dies,
            die_cache_bytes=l2_bytes / machine.dies if self._filters_links else 0,
            shared_cache_bytes=llc_bytes or (1 if machine.l2.side == "requester" else l2_bytes),
            round_work=self.resident * max(surveyed.typical_work, 1),
        )

    def traffic(self, schedule: Schedule, remote_share: float) -> Traffic:
        """`remote_share` of the requested bytes live on another partition."""
        die_bytes, shared_bytes = self._reuse.estimate(schedule.dies, schedule.order)
        if not self._filters_links:
            return Traffic(shared_bytes, shared_bytes, remote_share * self.requested_bytes)
        machine = self.surveyed.machine
        has_shared = machine.llc is not None or machine.l2.side == "both"
        return Traffic(
            die_bytes, shared_bytes if has_shared else die_bytes, remote_share * die_bytes
        )

    def remote_bytes(self, schedule: Schedule, remote_share: float) -> float:
        if self._filters_links:
            return self.traffic(schedule, remote_share).remote_bytes
        return remote_share * self.requested_bytes

    def busiest_slot(self, schedule: Schedule) -> float:
        """The work that the last place on a compute unit to finish has done, roughly."""
        work = self.surveyed.work
        return float(max(np.bincount(schedule.dies, work).max() / self.resident, work.max()))
