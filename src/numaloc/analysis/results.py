"""The account of one dispatch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numaloc.analysis.capacity import Capacity
from numaloc.errors import unknown_name
from numaloc.locality.measure import Locality
from numaloc.locality.remedy import Remedy
from numaloc.sharing.footprints import Footprint, SharingClass
from numaloc.sharing.handoffs import Handoff
from numaloc.sharing.subgroups import Subgroups
from numaloc.support.records import Record

if TYPE_CHECKING:  # only runs that simulate should pay for importing these
    from numaloc.analysis.diagnosis import Diagnosis
    from numaloc.analysis.misses import LevelMisses
    from numaloc.analysis.roofline import Roofline
    from numaloc.simulation.results import Simulation


@dataclass(frozen=True)
class OperandAnalysis(Record):
    """`touched_bytes` counts reads and writes together. `inferred` means that no one named it."""

    name: str
    start: int
    end: int
    inferred: bool
    aliases: tuple[str, ...]
    touched_bytes: int
    reads: Footprint
    writes: Footprint
    sharing: SharingClass
    subgroup_size: int
    subgroups: Subgroups
    locality: Locality
    remedy: Remedy


@dataclass(frozen=True)
class SiteWidth(Record):
    """A load, store or atomic in the kernel's code, and the bytes that each lane moves."""

    line: int
    column: int
    operation: str
    width_bytes: int
    width_inferred: bool


@dataclass(frozen=True)
class DispatchAnalysis(Record):
    """`workgroups` counts those with a record, and `locality` is that of all operands together."""

    id: int
    kernel: str
    grid: tuple[int, int, int]
    workgroups: int
    records: int
    dropped_lanes: Mapping[str, int]
    sites: tuple[SiteWidth, ...]
    reads: Footprint
    writes: Footprint
    locality: float
    operands: tuple[OperandAnalysis, ...]
    handoffs: tuple[Handoff, ...]
    capacity: Capacity
    simulation: "Simulation | None" = None
    roofline: "Roofline | None" = None
    misses: "Mapping[str, LevelMisses] | None" = None
    diagnosis: "Diagnosis | None" = None
    verdict: tuple[str, ...] = ()

    def operand(self, name: str) -> OperandAnalysis:
        for each in self.operands:
            if name == each.name or name in each.aliases:
                return each
        raise unknown_name("operand", name, (each.name for each in self.operands))


@dataclass(frozen=True)
class DispatchSimulation(Record):
    id: int
    kernel: str
    simulation: "Simulation"


@dataclass(frozen=True)
class DispatchSummary(Record):
    id: int
    kernel: str
    grid: tuple[int, int, int]
    workgroups: int
    records: int
    operands: tuple[str, ...]
