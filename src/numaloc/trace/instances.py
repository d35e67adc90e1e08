"""Dispatches that do the same work on other tensors, as a model's layers do.

Their common `Pattern` is kept once. An `Instance` gets a program of its own only when asked for it.
"""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress, footprint
from numaloc._core.trace import NO_TABLE, Program
from numaloc.trace.model import Dispatch, Operand, Operation, Stage
from numaloc.trace.ops import OpKind

# All but the ops, which alone hold addresses.
_PLAIN_COLUMNS = "streams tables sites works tile_starts tile_records shape_starts runs"

Programs = dict[Hashable, Program]


class Use(NamedTuple):
    """Of one operand: what its lanes ask for, or its size if that is less. An atomic writes."""

    read_bytes: int
    written_bytes: int


@dataclass(frozen=True, eq=False)
class Pattern:
    """The first dispatch of its instances. It must have its operands, in ascending order."""

    dispatch: Dispatch

    @cached_property
    def uses(self) -> tuple[Use, ...]:
        columns, operands = self.dispatch.program.columns, self.dispatch.operands
        is_access, owners = _owners(self.dispatch)
        ops = columns["ops"]
        sites = columns["sites"][ops["site"][is_access]]
        shape_lanes = _sums(columns["runs"]["count"], columns["shape_starts"])
        tile_lanes = _sums(shape_lanes[columns["tile_records"]["shape"]], columns["tile_starts"])
        asked = tile_lanes[ops["argument"][is_access]] * _trips(ops)[is_access]
        asked *= sites["width_bytes"]
        read, written = (
            np.bincount(
                owners, asked * ((sites["operation"] == Operation.READ) == reads), len(operands) + 1
            )
            for reads in (True, False)
        )
        return tuple(
            Use(min(int(read[at]), each.size_bytes), min(int(written[at]), each.size_bytes))
            for at, each in enumerate(operands)
        )

    @cached_property
    def multiplies_matrices(self) -> bool:
        return bool(self.dispatch.program.columns["works"]["matrix_flops"].any())


@dataclass(frozen=True, eq=False)
class Instance:
    """`operands` follow the pattern's. `program` is given if it exists already."""

    pattern: Pattern
    id: int
    operands: tuple[Operand, ...]
    module: str | None = None
    stage: Stage | None = None
    program: Program | None = None

    def dispatch(self, made: Programs) -> Dispatch:
        """`made` lets those with the same pattern and addresses share one program."""
        first = self.pattern.dispatch
        if (key := (self.pattern, self.operands)) not in made:
            pairs = zip(first.operands, self.operands, strict=True)
            moves = [(old.base, old.end, new.base, ()) for old, new in pairs if old != new]
            made[key] = self.program or (
                footprint.relocate(first.program, moves, Progress()) if moves else first.program
            )
        return replace(
            first,
            id=self.id,
            program=made[key],
            operands=tuple(sorted(self.operands, key=lambda each: each.base)),
            module=self.module,
            stage=self.stage,
        )


def dispatches_of(instances: Iterable[Instance]) -> tuple[Dispatch, ...]:
    made: Programs = {}
    return tuple(each.dispatch(made) for each in instances)


def instances_of(dispatches: Sequence[Dispatch]) -> list[Instance]:
    """The dispatches must have their operands, in ascending order."""
    digests: dict[Hashable, bytes] = {}
    patterns: dict[Hashable, Pattern] = {}
    instances = []
    for each in dispatches:
        if (own := (each.program, each.operands)) not in digests:
            digests[own] = _digest(each)
        by_name = {operand.name: operand for operand in each.operands}
        layouts = frozenset(replace(operand, base=0) for operand in each.operands)
        facts = each.kernel, each.resources, each.flops, each.timing_assumed, each.origin
        pattern = patterns.setdefault((digests[own], layouts, facts), Pattern(each))
        operands = tuple(by_name[operand.name] for operand in pattern.dispatch.operands)
        instances.append(
            Instance(pattern, each.id, operands, each.module, each.stage, each.program)
        )
    return instances


def _digest(dispatch: Dispatch) -> bytes:
    """Of the program, with each address taken as an operand's name and an offset in it."""
    columns, operands = dispatch.program.columns, dispatch.operands
    is_access, owners = _owners(dispatch)
    ops = columns["ops"].copy()
    ops["address"][is_access] -= np.array([*(each.base for each in operands), 0], np.uint64)[owners]
    ranks = np.append(np.argsort(np.argsort([each.name for each in operands])), -1)
    digest = hashlib.sha1(ops.tobytes(), usedforsecurity=False)
    for array in (ranks[owners], *(columns[name] for name in _PLAIN_COLUMNS.split())):
        digest.update(array.tobytes())
    return digest.digest()


def _owners(dispatch: Dispatch) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Which ops are accesses, and the operand where each of those starts, or one past the last."""
    columns, operands = dispatch.program.columns, dispatch.operands
    is_access = columns["ops"]["kind"] == OpKind.ACCESS
    ops = columns["ops"][is_access]
    first_records = columns["tile_records"][columns["tile_starts"][ops["argument"]]]
    addresses = ops["address"].astype(np.int64) + first_records["offset_bytes"]
    has_table = ops["table"] != NO_TABLE
    addresses[has_table] += columns["tables"][ops["table"][has_table]]
    owners = np.searchsorted([each.end for each in operands], addresses, "right")
    bases = np.array([*(each.base for each in operands), 0])
    return is_access, np.where(addresses >= bases[owners], owners, len(operands))


def _sums(values: NDArray[np.integer], starts: NDArray[np.integer]) -> NDArray[np.float64]:
    return np.asarray(np.diff(np.append(0, values.cumsum(dtype=np.float64))[starts]))


def _trips(ops: NDArray[np.void]) -> NDArray[np.int64]:
    """How often each op runs."""
    is_loop = ops["kind"] == OpKind.LOOP
    is_edge = is_loop | (ops["kind"] == OpKind.END_LOOP)
    latest = np.maximum.accumulate(np.arange(len(ops)) * is_edge)
    return np.where(is_loop[latest], ops["argument"][latest].astype(np.int64), 1)
