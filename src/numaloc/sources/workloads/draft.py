"""What a kernel's description has said so far, and the program that it makes.

Nothing is stored per workgroup until the description is whole, so one that is too large is refused
before it takes the memory.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from numaloc._core.trace import ProgramBuilder
from numaloc.errors import InputError
from numaloc.sources.workloads.access import Access, select
from numaloc.sources.workloads.index import Integers
from numaloc.sources.workloads.limits import Budget
from numaloc.trace.model import Dispatch, Operand, Operation, Resources
from numaloc.trace.ops import OpKind, blank_ops

_OPS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Step:
    """An op that is the same in every workgroup."""

    kind: OpKind
    argument: int = 0


@dataclass(frozen=True)
class Block:
    """Steps that `workgroups` run once or, in a loop, `trips[workgroup]` times."""

    workgroups: Integers
    trips: Integers | None = None
    steps: list[Access | Step] = field(default_factory=list)


class Draft:
    def __init__(
        self,
        name: str,
        grid: tuple[int, int, int],
        resources: Resources,
        flops: int | None,
        source_file: str,
        ops: Budget,
    ) -> None:
        self.grid, self.resources = grid, resources
        self.builder = ProgramBuilder()
        self.operands: set[Operand] = set()
        self.blocks = [Block(np.arange(math.prod(grid)))]
        self._name, self._flops, self._source_file, self._ops = name, flops, source_file, ops
        self._sites: dict[tuple[object, ...], int] = {}

    def add(self, step: Access | Step) -> None:
        self._ops.spend(len(self.blocks[-1].workgroups))
        self.blocks[-1].steps.append(step)

    def check_no_loop_is_open(self) -> None:
        if self.blocks[-1].trips is not None:
            raise InputError("a kernel.loop cannot be left early; give it a `stop` per workgroup")

    def site(
        self,
        operand: Operand,
        line: int,
        operation: Operation,
        scalar: bool,
        facts: dict[str, Any],
        width_bytes: int,
    ) -> int:
        key = (operand, line, operation, scalar, *facts.items(), width_bytes)
        if key not in self._sites:
            # The column tells apart the sites of one line, as it does in a tracer's log.
            column = len(self._sites) + 1
            self._sites[key] = self.builder.add_site(
                operation, width_bytes, line, column, scalar, **facts
            )
        return self._sites[key]

    def finish(self, dispatch_id: int) -> Dispatch:
        self.check_no_loop_is_open()
        while self.blocks:
            block = self.blocks.pop(0)
            if block.steps and block.trips is not None:
                self._append_loop(block.steps, block.workgroups, block.trips)
            elif block.steps:
                self._append(block.steps, block.workgroups, np.zeros_like(block.workgroups))
        program = self.builder.finish(self.grid, fold_loops=False)
        if not program.num_records:
            raise InputError(f"kernel {self._name!r} touches no memory; check indices and masks")
        operands = tuple(sorted(self.operands, key=lambda operand: operand.base))
        return Dispatch(
            dispatch_id,
            self._name,
            program,
            operands,
            self.resources,
            self._flops,
            source_file=self._source_file,
            origin="workload",
        )

    def _append_loop(
        self, steps: list[Access | Step], workgroups: Integers, trips: Integers
    ) -> None:
        """A ragged edge changes the tile, so the loop is cut into stretches that each have one."""
        body = [Step(OpKind.LOOP), *steps, Step(OpKind.END_LOOP)]
        accesses = [step for step in steps if isinstance(step, Access)]
        iteration = np.zeros_like(workgroups)
        while (going := iteration < select(trips, workgroups)).any():
            workgroups, iteration = workgroups[going], iteration[going]
            if iteration[0]:
                self._ops.spend(len(body) * len(workgroups))
            stretch = select(trips, workgroups) - iteration
            for access in accesses:
                for steady in access.steady(workgroups, iteration):
                    np.minimum(stretch, steady, out=stretch)
            self._append(body, workgroups, iteration, stretch)
            iteration += stretch

    def _append(
        self,
        steps: list[Access | Step],
        workgroups: Integers,
        iteration: Integers,
        trips: Integers | None = None,
    ) -> None:
        batch = max(_OPS_AT_ONCE // len(steps), 1)
        for first in range(0, len(workgroups), batch):
            some = slice(first, first + batch)
            ids = workgroups[some]
            ops = blank_ops((len(ids), len(steps)))
            for column, step in zip(ops.T, steps, strict=True):
                if isinstance(step, Access):
                    step.fill(column, ids, iteration[some])
                else:
                    column["kind"], column["argument"] = step.kind, step.argument
            if trips is not None:
                ops["argument"][:, 0] = trips[some]
            coordinates = np.stack(np.unravel_index(ids, self.grid, order="F"), axis=1)
            self.builder.append(coordinates.astype(np.uint32), 0, self.resources.waves, ops)
