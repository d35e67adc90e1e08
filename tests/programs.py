"""Small traces written record by record, and read back lane by lane in plain Python."""

from typing import NamedTuple

import numpy as np

from numaloc._core.trace import NO_TABLE, ProgramBuilder
from numaloc.trace.model import Dispatch, Operation
from numaloc.trace.ops import OpKind, blank_ops


class Access(NamedTuple):
    """One record. `workgroup` is a linear id."""

    workgroup: int
    addresses: tuple[int, ...]
    width_bytes: int = 4
    operation: Operation = Operation.READ
    wave: int = 0
    line: int = 1


def dispatch_of(accesses, grid=None, **fields):
    """A dispatch as a log would give it, with assumed waits."""
    accesses = list(accesses)
    grid = grid or (max(access.workgroup for access in accesses) + 1, 1, 1)
    builder, sites = ProgramBuilder(), {}
    for access in accesses:
        site = (access.operation, access.width_bytes, access.line)
        if site not in sites:
            sites[site] = builder.add_site(*site)
        lanes = np.array(access.addresses, np.int64).reshape(1, 1, 1, -1)
        op = blank_ops((1, 1))
        op["argument"], op["address"] = builder.add_tiles(lanes, np.ones(lanes.shape, bool))
        op["site"] = sites[site]
        builder.append([np.unravel_index(access.workgroup, grid, order="F")], access.wave, 1, op)
    fields = {"id": 1, "kernel": "kernel", "timing_assumed": True} | fields
    return Dispatch(program=builder.finish(grid, assume_waits=True), **fields)


def executed_ops(ops):
    """(op, iteration) with loops unrolled."""
    body = None
    for op in ops:
        if op["kind"] == OpKind.LOOP:
            body, trips = [], int(op["argument"])
        elif op["kind"] == OpKind.END_LOOP:
            yield from ((each, iteration) for iteration in range(trips) for each in body)
            body = None
        elif body is None:
            yield op, 0
        else:
            body.append(op)


def accesses_of(dispatch):
    """Every record, by workgroup and then in each stream's order."""
    columns = dispatch.program.columns
    width, height, _ = dispatch.grid

    def rows(name, starts, index):
        return columns[name][columns[starts][index] : columns[starts][index + 1]].tolist()

    for x, y, z, first_op, num_ops, first_wave, *_ in columns["streams"].tolist():
        for op, iteration in executed_ops(columns["ops"][first_op : first_op + num_ops]):
            if op["kind"] != OpKind.ACCESS:
                continue
            base = int(op["address"]) + iteration * int(op["step_bytes"])
            if op["table"] != NO_TABLE:
                base += int(columns["tables"][op["table"] + iteration])
            line, _, width_bytes, operation, *_ = columns["sites"][op["site"]].tolist()
            for offset, shape, wave in rows("tile_records", "tile_starts", op["argument"]):
                addresses = tuple(
                    (base + offset + start + lane * stride) % 2**64
                    for start, stride, count in rows("runs", "shape_starts", shape)
                    for lane in range(count)
                )
                workgroup = x + width * (y + height * z)
                yield Access(
                    workgroup, addresses, width_bytes, Operation(operation), first_wave + wave, line
                )
