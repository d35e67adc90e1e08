"""More workgroups: the dispatch with its main loop cut among several, as split-K does."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core.trace import NO_TABLE, Program
from numaloc.trace.model import Dispatch, Operand, Operation
from numaloc.trace.ops import OpKind, blank_ops

Rows = NDArray[np.void]

_LARGE_PAGE_BYTES = 2 << 20
# The loops that are cut must hold this share of the accesses, since the rest is repeated.
_LEAST_CUT_SHARE = 0.6


class _Loops(NamedTuple):
    """By op: its loop's trips, and whether that loop is cut. `results` are the other stores."""

    trips: NDArray[np.int64]
    is_cut: NDArray[np.bool_]
    results: NDArray[np.bool_]
    around_results: NDArray[np.bool_]


def split(dispatch: Dispatch, parts: int) -> tuple[Dispatch, ...] | None:
    """Each workgroup becomes `parts`, which store partial results that a second dispatch combines.

    None if the dispatch has no loop that is long enough.
    """
    columns = dispatch.program.columns
    ops, streams = columns["ops"], columns["streams"]
    loops = _find_loops(columns, parts)
    if loops is None:
        return None
    scratch = _scratch(dispatch, ops["address"][loops.results], parts)
    shifts = np.zeros((parts, len(ops)), np.uint64)
    for operand, copies in scratch.items():
        inside = loops.results & (operand.base <= ops["address"]) & (ops["address"] < operand.end)
        starts = copies.base + np.arange(parts) * (copies.size_bytes // parts)
        shifts[:, inside] = (starts - operand.base).astype(np.uint64)[:, None]
    operands = (*dispatch.operands, *scratch.values())

    all_ops, all_streams = np.tile(ops, (parts, 1)), np.tile(streams, (parts, 1))
    x, y, z = dispatch.grid
    for part, (its, its_streams) in enumerate(zip(all_ops, all_streams, strict=True)):
        first, end = (loops.trips * at // parts * loops.is_cut for at in (part, part + 1))
        its["address"] += shifts[part] + (its["step_bytes"] * first).astype(np.uint64)
        its["table"] += (first * (its["table"] != NO_TABLE)).astype(np.uint32)
        heads = loops.is_cut & (its["kind"] == OpKind.LOOP)
        its["argument"][heads] = (end - first)[heads]
        its_streams["z"] += part * z
        its_streams["first_op"] += part * len(ops)
    program = Program((x, y, z * parts), columns | _flat(all_ops, all_streams))
    cut = replace(dispatch, program=program, operands=operands)
    if not scratch:
        return (cut,)
    combining = _combining(dispatch, loops, shifts)
    return cut, replace(cut, id=cut.id + 1, program=combining, flops=None, timing_assumed=False)


def _find_loops(columns: dict[str, NDArray[Any]], parts: int) -> _Loops | None:
    ops = columns["ops"]
    heads, is_access = ops["kind"] == OpKind.LOOP, ops["kind"] == OpKind.ACCESS
    ends = ops["kind"] == OpKind.END_LOOP
    loop = np.cumsum(heads) * (np.cumsum(heads) - np.cumsum(ends) + ends)  # 0 outside any
    trips = np.append(1, ops["argument"][heads]).astype(np.int64)[loop]
    stores = is_access & (columns["sites"]["operation"][ops["site"] * is_access] == Operation.WRITE)
    storing = np.isin(loop, loop[stores]) & (loop > 0)
    weights = trips * is_access
    # A loop that only reads is a reduction. Failing that, the iterations may be independent.
    for is_cut in ((trips >= parts) & ~storing, (trips >= parts) & storing):
        if weights[is_cut].sum() >= _LEAST_CUT_SHARE * weights.sum():
            return _Loops(trips, is_cut, stores & ~is_cut, (heads | ends) & storing & ~is_cut)
    return None


def _scratch(dispatch: Dispatch, stored: NDArray[np.uint64], parts: int) -> dict[Operand, Operand]:
    """For each output, a tensor that holds `parts` copies of it."""
    found, free = {}, max(each.end for each in dispatch.operands)
    for each in dispatch.operands:
        if ((each.base <= stored) & (stored < each.end)).any():
            base = free + (each.base - free) % _LARGE_PAGE_BYTES
            size_bytes = parts * (each.size_bytes + -each.size_bytes % 256)
            found[each] = Operand(f"partial {each.name}", base, size_bytes)
            free = base + size_bytes
    return found


def _combining(dispatch: Dispatch, loops: _Loops, shifts: NDArray[np.uint64]) -> Program:
    """Each workgroup reads its partial results, and stores what it stored before."""
    columns = dispatch.program.columns
    ops, sites, streams = columns["ops"], columns["sites"], columns["streams"].copy()
    loads, wait = sites.copy(), blank_ops(1)
    loads["operation"], wait["kind"] = Operation.READ, OpKind.WAIT
    bodies = []
    for first, count in streams[["first_op", "num_ops"]].tolist():
        kept = first + np.flatnonzero((loops.results | loops.around_results)[first : first + count])
        reads = np.tile(ops[kept], (len(shifts), 1))
        reads["address"] += shifts[:, kept]
        reads["site"] += (len(sites) * loops.results[kept]).astype(np.uint32)
        bodies.append(np.concatenate([reads.ravel(), wait[: len(kept)], ops[kept]]))
    streams["num_ops"] = lengths = np.array(list(map(len, bodies)))
    streams["first_op"] = np.cumsum(lengths) - lengths
    changed = _flat(np.concatenate(bodies), streams[lengths > 0])
    return Program(dispatch.grid, columns | changed | {"sites": np.concatenate([sites, loads])})


def _flat(ops: Rows, streams: Rows) -> dict[str, Rows]:
    return {"ops": ops.ravel(), "streams": streams.ravel()}
