"""The account of one dispatch."""

from collections.abc import Mapping
from dataclasses import dataclass

from numaloc.cost.capacity import Capacity
from numaloc.cost.diagnosis import Diagnosis
from numaloc.cost.misses import LevelMisses
from numaloc.cost.occupancy import Occupancy
from numaloc.cost.roofline import Roofline
from numaloc.cost.simulation.results import Simulation
from numaloc.sharing.results import DispatchSharing
from numaloc.support.records import Record
from numaloc.trace.model import Origin


@dataclass(frozen=True)
class DispatchAnalysis(DispatchSharing):
    """A dispatch's sharing, and what that costs."""

    capacity: Capacity
    occupancy: Occupancy
    simulation: Simulation | None = None
    roofline: Roofline | None = None
    misses: Mapping[str, LevelMisses] | None = None
    diagnosis: Diagnosis | None = None
    verdict: tuple[str, ...] = ()


@dataclass(frozen=True)
class DispatchSimulation(Record):
    id: int
    kernel: str
    simulation: Simulation
    target: str | None = None
    origin: Origin | None = None


@dataclass(frozen=True)
class DispatchSummary(Record):
    id: int
    kernel: str
    grid: tuple[int, int, int]
    workgroups: int
    records: int
    operands: tuple[str, ...]
    target: str | None = None
    origin: Origin | None = None
