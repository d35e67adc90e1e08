"""The account of a step."""

from collections.abc import Sequence
from dataclasses import dataclass

from numaloc.cost.capacity import fit, joint_working_set
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.step.exchanges import (
    Chain,
    MissedHandoff,
    fusible_chains,
    missed_handoffs,
    transfers,
)
from numaloc.cost.step.live_bytes import LiveBytes, Memory, left_by_forward, live_bytes, peak_bytes
from numaloc.cost.step.ranking import KernelCost, lost_seconds, rank_kernels
from numaloc.machines import Machine
from numaloc.support.records import Record
from numaloc.trace.instances import Instance
from numaloc.trace.model import Lifetime


@dataclass(frozen=True)
class Checkpointing(Record):
    """Against the same step with every activation stored, whose figures the `stored_` ones are."""

    stored_activation_bytes: int
    stored_peak_bytes: int
    stored_seconds: float
    saved_activation_bytes: int
    saved_peak_bytes: int
    added_seconds: float


@dataclass(frozen=True)
class StepCost(Record):
    """`fused_seconds` is an estimate of the time if each of the `chains` were one kernel."""

    launches: int
    total: Simulation
    lost_seconds: float
    fused_seconds: float
    memory: Memory
    kernels: tuple[KernelCost, ...]
    handoffs: tuple[MissedHandoff, ...]
    chains: tuple[Chain, ...]


@dataclass(frozen=True)
class Timeline:
    """Launch by launch. `live` is empty if the trace has no lifetimes."""

    instances: Sequence[Instance]
    runs: Sequence[Simulation]
    lifetimes: Sequence[Lifetime]

    @property
    def live(self) -> LiveBytes:
        ids = [each.id for each in self.instances]
        return live_bytes(self.lifetimes, ids) if self.lifetimes else {}

    def memory(self, machine: Machine) -> Memory:
        instances, live = self.instances, self.live
        if not live:
            touched = (
                (operand.base, operand.end, max(use))
                for each in instances
                for operand, use in zip(each.operands, each.pattern.uses, strict=True)
            )
            return Memory(None, None, None, None, None, fit(joint_working_set(touched), machine))
        ids, stages = [each.id for each in instances], [each.stage for each in instances]
        return Memory(
            weight_bytes=int(live["weights"].max()),
            kv_cache_bytes=int(live["kv_cache"].max()),
            activation_bytes=left_by_forward(self.lifetimes, ids, stages),
            gradient_bytes=int(live["gradients"].max()),
            peak_bytes=peak_bytes(live),
            capacity=fit(peak_bytes(live), machine),
        )

    def cost(self, machine: Machine) -> StepCost:
        instances, runs = self.instances, self.runs
        whole, passed = total(runs), transfers(instances)
        chains = fusible_chains(instances, runs, passed, machine)
        return StepCost(
            launches=len(instances),
            total=whole,
            lost_seconds=lost_seconds(whole),
            fused_seconds=(whole.seconds or 0) - sum(each.saved_seconds for each in chains),
            memory=self.memory(machine),
            kernels=tuple(rank_kernels(instances, runs)),
            handoffs=tuple(missed_handoffs(instances, runs, passed)),
            chains=tuple(chains),
        )


def checkpointing(step: StepCost, stored: Timeline, machine: Machine) -> Checkpointing:
    memory, seconds = stored.memory(machine), total(stored.runs).seconds or 0
    activation_bytes, most_bytes = memory.activation_bytes or 0, memory.peak_bytes or 0
    return Checkpointing(
        activation_bytes,
        most_bytes,
        seconds,
        activation_bytes - (step.memory.activation_bytes or 0),
        most_bytes - (step.memory.peak_bytes or 0),
        (step.total.seconds or 0) - seconds,
    )
