"""What a wave does between its accesses: wait for data, compute, and meet at barriers.

A wait stands before the first access, product or reduction that needs a load. A load that the
compiler prefetches is waited for at the end of an iteration, after the computation that hides it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from numaloc._core.trace import ProgramBuilder
from numaloc.sources.triton.assembly import Kind
from numaloc.sources.triton.costs import Cost
from numaloc.sources.triton.flow import COMBINERS, DOTS, LOOPS, Flow
from numaloc.sources.triton.ir import Block, Op, Value
from numaloc.sources.triton.lanes import Issue
from numaloc.sources.triton.numbers import Array, is_float
from numaloc.trace.instructions import MatrixKind, MatrixType
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind, blank_ops

_ARITHMETIC = re.compile(
    r"arith\.(add|sub|mul|div|m\w+)f|math\.|tt\.(precise|extern|reduce$|scan$)"
)


@dataclass(frozen=True)
class Wait:
    reads_left: int


@dataclass
class Compute:
    """Counts are per wave, but `flops` is what the source asks of the whole workgroup."""

    flops: int = 0
    matrix_flops: int = 0
    vector_instructions: int = 0
    lds_instructions: int = 0
    barrier: bool = False
    matrix_type: MatrixType = MatrixType.UNKNOWN
    matrix_kind: MatrixKind = MatrixKind.UNKNOWN


Steps = list[Wait | Compute]


def _dot_flops(op: Op) -> int:
    packed = 2 if "lhs = e2m1" in op.text and "lhs_k_pack = false" not in op.text else 1
    return 2 * op.results[0].type.size * op.operands[0].type.shape[-1] * packed


def _vector_flops(op: Op) -> int:
    if not (_ARITHMETIC.match(op.name) and op.operands and is_float(op.operands[0].type.element)):
        return 0
    return op.operands[0].type.size * (2 if op.name == "math.fma" else 1)


def find_steps(
    flow: Flow, issues: Mapping[Op, Issue], costs: Mapping[Block, Cost]
) -> dict[Op, Steps]:
    """The waits and computations before each operation that has any."""
    has_dot = any(op.name in DOTS for op in flow.ops)
    flops = {
        op: _dot_flops(op) if op.name in DOTS else 0 if has_dot else _vector_flops(op)
        for op in flow.ops
    }
    steps: dict[Op, Steps] = {}
    for block, owner in flow.owner_of.items():
        if owner in flow.traced:
            in_block = _Timeline(flow, issues, flops).lay_out(block)
            computes = [s for each in in_block.values() for s in each if isinstance(s, Compute)]
            _share_out(costs[block], computes)
            steps |= in_block
    return steps


def step_ops(steps: Steps, builder: ProgramBuilder) -> tuple[Array, int]:
    """The steps as a trace's ops, and the FLOPs that they do in a workgroup."""
    rows, flops = [], 0
    for step in steps:
        if isinstance(step, Wait):
            rows.append((OpKind.WAIT, step.reads_left))
            continue
        flops += step.flops
        amounts = (step.matrix_flops, step.vector_instructions, step.lds_instructions)
        if any(amounts):
            work = builder.add_work(
                *amounts, matrix_type=step.matrix_type, matrix_kind=step.matrix_kind
            )
            rows.append((OpKind.COMPUTE, work))
        if step.barrier:
            rows.append((OpKind.BARRIER, 0))
    ops = blank_ops(len(rows))
    ops["kind"], ops["argument"] = np.array(rows, np.uint32).reshape(-1, 2).T
    return ops, flops


class _Timeline:
    """One block's steps. Reading ops are numbered in issue order; 1 stands for earlier blocks'."""

    def __init__(self, flow: Flow, issues: Mapping[Op, Issue], flops: Mapping[Op, int]) -> None:
        self._flow, self._issues, self._flops = flow, issues, flops
        self._steps: dict[Op, Steps] = defaultdict(list)
        self._issued = self._arrived = 1
        self._latest_read: dict[Value, int] = {}
        self._open: Compute | None = None  # the computation that nothing has interrupted yet
        self._last: Compute | None = None
        self._unplaced_flops = 0

    def lay_out(self, block: Block) -> dict[Op, Steps]:
        for op in block.ops[:-1]:
            self._place(op)
        end = block.ops[-1]
        ahead = max(
            (self._issues[op].iterations_ahead for op in block.ops if op in self._issues), default=0
        )
        waited = self._wait(end, max(self._latest_read.values(), default=0))
        if waited or self._last is None:
            self._compute(end)
        assert self._last is not None
        self._last.flops += self._unplaced_flops
        never_waits = not any(isinstance(s, Wait) for each in self._steps.values() for s in each)
        if ahead or (never_waits and self._flow.owner_of[block].name in LOOPS):
            # Iterations are folded into a loop at waits, so every body has one.
            self._steps[end].append(Wait(max(ahead - 1, 0) * (self._issued - 1)))
        return self._steps

    def _place(self, op: Op) -> None:
        need = max((self._latest_read.get(value, 0) for value in op.operands), default=0)
        self._unplaced_flops += self._flops[op]
        if access := self._flow.accesses.get(op):
            self._wait(op, need)
            if access.operation != Operation.READ:
                self._compute(op)
            if access.operation != Operation.WRITE:
                self._issued += len(self._issues[op].elements)
                need = 0 if self._issues[op].iterations_ahead else self._issued
            self._open = None
        elif op.name in DOTS or op.name in COMBINERS:
            self._wait(op, need)
            self._compute(op)
        elif op in self._flow.traced:
            self._wait(op, max(self._latest_read.values(), default=0))
            self._open = None
            inner = [each for block in op.blocks for each in block.ops if each in self._issues]
            if any(self._issues[each].iterations_ahead > 1 for each in inner):
                need, self._arrived = self._issued, self._issued - 1
        self._latest_read |= dict.fromkeys(op.results, need)

    def _wait(self, op: Op, need: int) -> bool:
        if need <= self._arrived:
            return False
        self._steps[op].append(Wait(self._issued - need))
        self._arrived, self._open = need, None
        return True

    def _compute(self, op: Op) -> None:
        if self._open is None:
            self._open = self._last = Compute()
            self._steps[op].append(self._open)
        self._open.flops += self._unplaced_flops
        self._unplaced_flops = 0


def _share_out(cost: Cost, computes: list[Compute]) -> None:
    """Products go where the source has them; other instructions are spread evenly."""
    flops = sum(each.flops for each in computes)

    def share(kind: Kind, at: int) -> int:
        total = cost.amounts[kind]
        return round(total * (at + 1) / len(computes)) - round(total * at / len(computes))

    for at, each in enumerate(computes):
        each.matrix_flops = round(cost.amounts[Kind.MATRIX] * each.flops / flops) if flops else 0
        if each.matrix_flops:
            each.matrix_type, each.matrix_kind = cost.matrix
        each.vector_instructions = share(Kind.VECTOR, at)
        each.lds_instructions = share(Kind.LDS, at)
        each.barrier = share(Kind.BARRIER, at) > 0
