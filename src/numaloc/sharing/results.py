"""What is known of a dispatch without a clock."""

from collections.abc import Mapping
from dataclasses import dataclass

from numaloc.errors import unknown_name
from numaloc.sharing.footprints import Footprint, SharingClass
from numaloc.sharing.handoffs import Handoff
from numaloc.sharing.locality import Locality
from numaloc.sharing.remedy import Remedy
from numaloc.sharing.stores import Stores
from numaloc.sharing.subgroups import Subgroups
from numaloc.support.records import Record
from numaloc.trace.model import Origin


@dataclass(frozen=True)
class OperandAnalysis(Record):
    """`touched_bytes` counts reads and writes together. `inferred` means that no one named it.

    `dies_per_byte` is how many dies touch a byte under the schedule, on average.
    """

    name: str
    start: int
    end: int
    inferred: bool
    aliases: tuple[str, ...]
    dtype: str | None
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None
    touched_bytes: int
    reads: Footprint
    writes: Footprint
    sharing: SharingClass
    subgroup_size: int
    subgroups: Subgroups
    locality: Locality
    remedy: Remedy
    stores: Stores
    dies_per_byte: float


@dataclass(frozen=True)
class SiteWidth(Record):
    """A load, store or atomic in the kernel's code, and the bytes that each lane moves."""

    line: int
    column: int
    operation: str
    width_bytes: int
    width_inferred: bool


@dataclass(frozen=True)
class DispatchSharing(Record):
    """`workgroups` counts those with a record, and `locality` is that of all operands together."""

    id: int
    kernel: str
    target: str | None
    origin: Origin | None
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

    def operand(self, name: str) -> OperandAnalysis:
        for each in self.operands:
            if name == each.name or name in each.aliases:
                return each
        raise unknown_name("operand", name, (each.name for each in self.operands))
