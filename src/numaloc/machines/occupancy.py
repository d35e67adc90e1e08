"""How many of a dispatch's workgroups fit on one compute unit."""

from numaloc.machines.schema import Machine
from numaloc.trace.model import Dispatch

_REGISTER_BYTES = 4


def waves_per_workgroup(dispatch: Dispatch) -> int:
    """As the source states it, or else as many as the trace shows."""
    streams = dispatch.program.columns["streams"]
    seen = int((streams["first_wave"] + streams["num_waves"]).max(initial=1))
    return max(dispatch.resources.waves, seen)


def workgroups_per_cu(dispatch: Dispatch, machine: Machine) -> int:
    """At least 1, so that a kernel built for a larger GPU still runs."""
    cu, needs = machine.cu, dispatch.resources
    waves_per_simd = cu.waves_per_simd
    if needs.registers_per_lane:
        registers = -(-needs.registers_per_lane // cu.register_granule) * cu.register_granule
        wave_bytes = registers * needs.lanes_per_wave * _REGISTER_BYTES
        waves_per_simd = min(waves_per_simd, cu.simd_register_bytes // wave_bytes)
    limits = [cu.max_workgroups, cu.simds * waves_per_simd // waves_per_workgroup(dispatch)]
    if needs.lds_bytes:
        limits.append(cu.lds_bytes // (needs.lds_bytes + cu.lds_reserved_bytes))
    if needs.max_workgroups_per_cu:
        limits.append(needs.max_workgroups_per_cu)
    return max(1, min(limits))


def lds_in_l1_bytes(dispatch: Dispatch, machine: Machine) -> int:
    """What a full compute unit's LDS takes from an L1 that is divided anew for each dispatch."""
    if not (machine.l1.includes_lds and machine.l1.flushed and dispatch.resources.lds_bytes):
        return 0
    each_bytes = dispatch.resources.lds_bytes + machine.cu.lds_reserved_bytes
    return min(workgroups_per_cu(dispatch, machine) * each_bytes, machine.cu.lds_bytes)
