"""What a wave does between its accesses: wait for data, compute, and meet at barriers.

A wait stands before the first access, product or reduction that needs a load. A load that the
compiler prefetches is waited for at the end of an iteration, with as many in flight as the
compiled loop has, and the computation stands before or after it as it does there.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from numaloc._core.trace import ProgramBuilder
from numaloc.sources.triton.assembly import Kind
from numaloc.sources.triton.costs import Cost
from numaloc.sources.triton.flow import COMBINERS, DOTS, LOOPS, Flow
from numaloc.sources.triton.ir import Block, Op, Value
from numaloc.sources.triton.lanes import Issue
from numaloc.sources.triton.lds import reads_in_flight
from numaloc.sources.triton.numbers import Array, is_float
from numaloc.sources.triton.products import dot_flops
from numaloc.trace.instructions import Known
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind, blank_ops

_ARITHMETIC = re.compile(
    r"arith\.(add|sub|mul|div|m\w+)f|math\.|tt\.(precise|extern|reduce$|scan$)"
)


# In the order of `ProgramBuilder.add_work`.
_WORK = (Kind.MATRIX, Kind.VECTOR, Kind.LDS, Kind.TRANSCENDENTAL, Kind.SPILL, Kind.LDS_BYTES)


@dataclass
class Wait:
    reads_left: int
    barriers: int = 0


@dataclass
class Compute:
    """`cost` is per wave, but `flops` is what the source asks of the whole workgroup."""

    flops: int = 0
    cost: Cost = field(default_factory=Cost)
    serial: bool = True
    barriers: int = 0


Steps = list[Wait | Compute]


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
        op: dot_flops(op) if op.name in DOTS else 0 if has_dot else _vector_flops(op)
        for op in flow.ops
    }
    steps: dict[Op, Steps] = {}
    for block, owner in flow.owner_of.items():
        if owner in flow.traced:
            in_block = _Timeline(flow, issues, flops).lay_out(block)
            in_order = [step for op in block.ops for step in in_block.get(op, ())]
            _share_out(costs[block], in_order, _is_serial(block))
            steps |= in_block
    return steps


def step_ops(steps: Steps, builder: ProgramBuilder) -> tuple[Array, int]:
    """The steps as a trace's ops, and the FLOPs that they do in a workgroup."""
    rows: list[tuple[OpKind, int]] = []
    for step in steps:
        if isinstance(step, Wait):
            rows += [(OpKind.WAIT, step.reads_left)] + [(OpKind.BARRIER, 0)] * step.barriers
        else:
            rows += _compute_rows(step, builder)
    ops = blank_ops(len(rows))
    ops["kind"], ops["argument"] = np.array(rows, np.uint32).reshape(-1, 2).T
    return ops, sum(step.flops for step in steps if isinstance(step, Compute))


def _compute_rows(step: Compute, builder: ProgramBuilder) -> Iterator[tuple[OpKind, int]]:
    """Barriers cut serial work into parts. Other work flows on around them, so it stays whole."""
    parts = max(step.barriers, 1) if step.serial else 1
    for part in range(parts):
        amounts = [_share(step.cost.amounts[kind], part, parts) for kind in _WORK]
        if any(amounts):
            facts = [*(step.cost.matrix if amounts[0] else (0, 0)), Known.of(step.serial)]
            yield OpKind.COMPUTE, builder.add_work(*amounts, *facts)
        yield from [(OpKind.BARRIER, 0)] * (step.barriers // parts)


def _share(total: float, part: int, parts: int) -> int:
    return round(total * (part + 1) / parts) - round(total * part / parts)


def _is_serial(block: Block) -> bool:
    """Only where products feed nothing but later products does other work run beside them."""
    results = {op.results[0] for op in block.ops if op.name in DOTS}
    others = (op for op in block.ops[:-1] if op.name not in DOTS)
    return not results or any(not results.isdisjoint(op.operands) for op in others)


class _Timeline:
    """One block's steps. Reading ops are numbered in issue order; 1 stands for earlier blocks'."""

    def __init__(self, flow: Flow, issues: Mapping[Op, Issue], flops: Mapping[Op, int]) -> None:
        self._flow, self._issues, self._flops = flow, issues, flops
        self._steps: dict[Op, Steps] = defaultdict(list)
        self._issued = self._arrived = 1
        self._latest_read: dict[Value, int] = {}
        self._prefetched: dict[Op, int] = {}
        self._open: Compute | None = None  # the computation that nothing has interrupted yet
        self._last: Compute | None = None
        self._unplaced_flops = 0

    def lay_out(self, block: Block) -> dict[Op, Steps]:
        for op in block.ops[:-1]:
            self._place(op)
        end = block.ops[-1]
        waited = self._wait(end, max(self._latest_read.values(), default=0))
        if waited or self._last is None:
            self._compute(end)
        assert self._last is not None
        self._last.flops += self._unplaced_flops
        never_waits = not any(isinstance(s, Wait) for each in self._steps.values() for s in each)
        if self._prefetched:
            self._compute_before_late_loads(block)
            reads = self._issued - 1
            left = (
                (self._issues[op].prefetch.depth - 1) * reads + self._issued - number
                for op, number in self._prefetched.items()
            )
            self._steps[end].append(Wait(min(left)))
        elif never_waits and self._flow.owner_of[block].name in LOOPS:
            # Iterations are folded into a loop at waits, so every body has one.
            self._steps[end].append(Wait(0))
        return self._steps

    def _compute_before_late_loads(self, block: Block) -> None:
        late = [op for op in self._prefetched if self._issues[op].prefetch.late]
        for op in block.ops[block.ops.index(late[-1]) + 1 :] if late else ():
            following = self._steps.get(op)
            if op in self._flow.accesses or (following and isinstance(following[0], Wait)):
                return
            if following:
                self._steps[late[0]] += self._steps.pop(op)
                return

    def _place(self, op: Op) -> None:
        need = max((self._latest_read.get(value, 0) for value in op.operands), default=0)
        self._unplaced_flops += self._flops[op]
        if access := self._flow.accesses.get(op):
            self._wait(op, need)
            if access.operation != Operation.READ:
                self._compute(op)
            if access.operation != Operation.WRITE:
                self._issued += len(self._issues[op].elements)
                need = self._issued
                if self._issues[op].prefetch.depth:
                    need, self._prefetched[op] = 0, self._issued
            self._open = None
        elif op.name in DOTS or op.name in COMBINERS:
            self._wait(op, need)
            self._compute(op)
        elif op.name == "ttg.async_wait":
            left = reads_in_flight(op, self._flow, self._issues)
            self._steps[op].append(Wait(left))
            self._arrived, self._open = max(self._arrived, self._issued - left), None
        elif op.name == "ttg.local_store":
            if op.keyword == "async":  # only an explicit wait stands for a copy
                self._latest_read[op.operands[0]] = need = 0
            self._wait(op, need)
        elif op in self._flow.traced:
            self._wait(op, max(self._latest_read.values(), default=0))
            self._open = None
            inner = [each for block in op.blocks for each in block.ops if each in self._issues]
            if any(self._issues[each].prefetch.depth > 1 for each in inner):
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


def _share_out(cost: Cost, steps: Steps, serial: bool) -> None:
    """Products go where the source has them; other instructions are spread evenly."""
    computes = [step for step in steps if isinstance(step, Compute)]
    flops = sum(each.flops for each in computes)
    barriers = round(cost.amounts[Kind.BARRIER])
    if barriers and isinstance(steps[-1], Wait):  # every wave must see the prefetched tile
        steps[-1].barriers, barriers = 1, barriers - 1
    for at, each in enumerate(computes):
        amounts = {kind: float(_share(cost.amounts[kind], at, len(computes))) for kind in _WORK}
        amounts[Kind.MATRIX] = cost.amounts[Kind.MATRIX] * each.flops / flops if flops else 0
        each.cost, each.serial = Cost(amounts, cost.matrix), serial
        each.barriers = _share(barriers, at, len(computes))
