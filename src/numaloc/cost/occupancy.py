"""How much of the chip a dispatch fills."""

from dataclasses import dataclass

from numaloc.machines import Machine
from numaloc.machines.occupancy import waves_per_workgroup, workgroups_per_cu
from numaloc.policies.dealing import grid_size
from numaloc.support.records import Record
from numaloc.trace.model import Dispatch


@dataclass(frozen=True)
class Occupancy(Record):
    """`workgroups_per_cu` fit on a compute unit, and take `wave_slots` of its slots for waves.
    `busy_cus` get a workgroup at all."""

    workgroups_per_cu: int
    wave_slots: float
    busy_cus: int
    spill_bytes_per_lane: int | None


def measure_occupancy(dispatch: Dispatch, machine: Machine) -> Occupancy:
    resident, slots = (
        workgroups_per_cu(dispatch, machine),
        machine.cu.simds * machine.cu.waves_per_simd,
    )
    # A log may hold only part of its grid. In other traces, a workgroup with no record is idle.
    workgroups = grid_size(dispatch) if dispatch.timing_assumed else dispatch.workgroups
    return Occupancy(
        resident,
        min(resident * waves_per_workgroup(dispatch) / slots, 1.0),
        min(workgroups, machine.cus),
        dispatch.resources.spill_bytes_per_lane,
    )
