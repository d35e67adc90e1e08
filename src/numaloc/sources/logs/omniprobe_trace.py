"""A scanned Omniprobe log as a Trace, with warnings on what the log hides or mixes up."""

from collections import Counter
from collections.abc import Sequence

from numaloc._core.omniprobe import Log
from numaloc._core.recording import Assembly
from numaloc.errors import InputError
from numaloc.sources.logs.reading import (
    NoAddressesError,
    NotATraceError,
    ReadOptions,
    damage_warnings,
)
from numaloc.support.units import plural
from numaloc.trace.assembly import (
    UNKNOWN_KERNEL,
    RecordedDispatch,
    assemble_all,
    doubts_of,
    dropped_lanes,
    to_dispatch,
)
from numaloc.trace.model import Trace

_COMMAND = "`omniprobe -i -a AddressLogger -t json -l FILE -- APP` (for Triton, add `-c CACHE`)"
# Pre-emption also moves a wave, so a few that seem to start again prove nothing.
_RESTARTED_SHARE = 0.25


def to_trace(log: Log, name: str, options: ReadOptions, head: bytes) -> Trace:
    found = log.take_dispatches()
    if not found or not log.json_records:
        raise _why_no_records(log, name, head)
    warnings = damage_warnings(name, log.damage, options.strict)
    recorded = [
        RecordedDispatch(id, kernel or UNKNOWN_KERNEL, recording)
        for id, kernel, recording in found
        if recording is not None
    ]
    assemblies = assemble_all(recorded, True, options.operands, options.threads)
    dispatches = list(map(to_dispatch, recorded, assemblies))
    if recorded and not any(dispatches):
        dropped = sum((Counter(dropped_lanes(each)) for each in assemblies), Counter[str]())
        counts = ", ".join(f"{lanes:,} {reason}" for reason, lanes in dropped.items())
        raise InputError(
            f"{name} has no access to global memory, whose addresses run from 2^32 to 2^47 "
            f"(lanes left out: {counts or 'all damaged'}); trace a kernel that has some"
        )
    empty = [each.id for each, kept in zip(recorded, dispatches, strict=True) if kept is None]
    kernels_by_id = Counter(id for id, _, _ in found)
    reused = sorted({each.id for each in recorded if kernels_by_id[each.id] > 1})
    findings = {
        "left out, with no access to global memory": empty,
        "one id names several kernels, so runs were appended to one log; the kernels are kept "
        "apart. Delete the log before each run": reused,
    }
    for each, assembly in zip(recorded, assemblies, strict=True):
        for finding in _findings(assembly):
            findings.setdefault(finding, []).append(each.id)
    warnings += [f"{name}, {_listed(ids)}: {finding}" for finding, ids in findings.items() if ids]
    return Trace(tuple(filter(None, dispatches)), name, tuple(warnings))


def _findings(assembly: Assembly) -> list[str]:
    findings = []
    if assembly.wrapped_axis is not None:
        findings.append(
            f"block_idx_{'xyz'[assembly.wrapped_axis]} seems to have wrapped: the log holds 16 "
            "bits, so workgroups 65,536 apart are merged and their sharing is wrong. "
            "Trace a smaller grid"
        )
    elif assembly.restarted_waves > _RESTARTED_SHARE * assembly.waves:
        findings.append(
            "waves start over, so two runs seem to have been appended under one dispatch id, and "
            "are counted as one. Omniprobe never clears its log: delete it before each run"
        )
    return findings + doubts_of(assembly)


def _listed(ids: Sequence[int]) -> str:
    if len(ids) == 1:
        return f"dispatch {ids[0]}"
    more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
    return f"dispatches {', '.join(map(str, ids[:3]))}{more}"


def _why_no_records(log: Log, name: str, head: bytes) -> InputError:
    if log.rows and not log.json_records:
        return InputError(
            f"{name} has CSV rows of addresses, but not the JSON lines that say which workgroup "
            f"made them; record again with a current Omniprobe: {_COMMAND}"
        )
    if log.damage.count:
        line, reason = log.damage.earliest[0]
        return InputError(
            f"{name} has {plural(log.damage.count, 'damaged record')} and no whole one; "
            f"line {line}: {reason}. Record again with {_COMMAND}"
        )
    if b"kernel,dispatch,startNs,endNs" in head:
        return NoAddressesError(
            f"{name} holds only kernel durations and no addresses, because Omniprobe ran without "
            f"instrumentation (-i); record again with {_COMMAND}"
        )
    if b"ADDRESS_MESSAGE,timestamp" in head:
        return NoAddressesError(
            f"{name} has Omniprobe's header but no records; check that the kernel was compiled "
            "with the instrumentation plugin, and that no filter left out all its workgroups"
        )
    return NotATraceError(
        f"{name} holds no memory accesses in a form that numaloc reads (Omniprobe, Accel-Sim, "
        "NVBit's mem_trace, CUTracer or .nloc); docs/traces.md says how to record some"
    )
