"""What a library knows of the GPU when it chooses a kernel."""

from dataclasses import dataclass
from typing import Any

from numaloc.machines import Machine
from numaloc.sources.targets import DEFAULT_TARGET, TARGETS, Target
from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import chunked
from numaloc.sources.workloads.index import Integers
from numaloc.sources.workloads.kernel import KernelBuilder

VECTOR_BYTES = 16


def target_of(machine: Machine) -> Target:
    return TARGETS.get(machine.target or DEFAULT_TARGET, TARGETS[DEFAULT_TARGET])


@dataclass(frozen=True)
class Launcher:
    """Describes the one kernel that stands for an operator."""

    build: WorkloadBuilder
    name: str
    machine: Machine

    @property
    def lanes_per_wave(self) -> int:
        return target_of(self.machine).lanes_per_wave

    @property
    def private_l2s(self) -> int:
        """Workgroups that share data are worth keeping on one die only if it has its own L2."""
        return self.machine.dies if self.machine.l2.side == "requester" else 1

    def kernel(self, workgroups: int, **resources: Any) -> KernelBuilder:
        lanes = self.lanes_per_wave
        return self.build.kernel(self.name, workgroups, lanes_per_wave=lanes, **resources)

    def by_die(self, kernel: KernelBuilder) -> Integers:
        """Each workgroup's share of the work, such that each die has consecutive ones."""
        return chunked(kernel.x, self.private_l2s, len(kernel.x) // self.private_l2s)
