"""LDS as Gluon uses it by hand: what is stored there, and how long a wait for copies lets it lag.

A descriptor of LDS is evaluated as a tensor of element numbers, so views of it are rearrangements.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from numaloc.sources.triton.flow import LOOPS, Flow
from numaloc.sources.triton.ir import Block, Op, Value
from numaloc.sources.triton.lanes import Issue
from numaloc.sources.triton.numbers import Array
from numaloc.sources.triton.values import Frame, Held, dense
from numaloc.sources.uncomputed import Unknown
from numaloc.trace.model import Operation

_COMMIT = "ttg.async_commit_group"


class Lds:
    """The allocations of some workgroups. Each has a row for every workgroup that has used it."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._stored: dict[Value, dict[int, Array]] = {}
        self._unknown: dict[Value, Unknown] = {}

    def forget(self, workgroups: Array) -> None:
        for rows in self._stored.values():
            for workgroup in workgroups.tolist():
                rows.pop(workgroup, None)

    def store(self, op: Op, frame: Frame) -> None:
        data, target = (frame[value] for value in op.operands)
        allocations = self._flow.lds_behind(op.operands[1])
        if len(allocations) > 1:
            data = Unknown("LDS that is chosen at run time, which numaloc cannot follow")
        for held in (target, data):
            if isinstance(held, Unknown):
                return self._unknown.update(dict.fromkeys(allocations, held))
        for row, places, values in self._rows(allocations.pop(), frame, target, data):
            row[places] = values
        return None

    def load(self, op: Op, frame: Frame) -> None:
        source, allocations = frame[op.operands[0]], self._flow.lds_behind(op.operands[0])
        unknown = [source, *(self._unknown.get(each) for each in allocations)]
        if len(allocations) > 1 or not self._stored.keys() >= allocations:
            unknown.append(Unknown("LDS whose contents numaloc cannot follow"))
        loaded: Held | None = next((each for each in unknown if isinstance(each, Unknown)), None)
        if loaded is None:
            (allocation,) = allocations
            like = next(iter(self._stored[allocation].values()))[:0]
            rows = self._rows(allocation, frame, source, like.dtype.type(0))
            loaded = np.stack([row[places] for row, places, _ in rows])
        frame[op.results[0]] = loaded

    def _rows(
        self, allocation: Value, frame: Frame, places: Held, values: Held
    ) -> Iterator[tuple[Array, Array, Array]]:
        assert not isinstance(places, Unknown)
        assert not isinstance(values, Unknown)
        rows = self._stored.setdefault(allocation, {})
        shape = (len(frame.workgroups), *dense(places).shape[1:])
        columns = (np.broadcast_to(dense(each), shape) for each in (places, values))
        for workgroup, at, value in zip(frame.workgroups.tolist(), *columns, strict=True):
            if workgroup not in rows:
                rows[workgroup] = np.zeros(allocation.type.size, value.dtype)
            yield rows[workgroup], at, value


def reads_in_flight(wait: Op, flow: Flow, issues: Mapping[Op, Issue]) -> int:
    """How many of its latest reads a wave may leave unfinished at an `async_wait`.

    They are those since the commit of the last group that it waits for, in a loop's steady state.
    """
    reads, groups = 0, wait.integer("num")
    for op in _executed_before(wait, flow):
        if op.name == _COMMIT:
            if groups == 0:
                break
            groups -= 1
        elif op in flow.accesses and flow.accesses[op].operation != Operation.WRITE:
            reads += len(issues[op].elements)
    return reads


def _executed_before(op: Op, flow: Flow) -> Iterator[Op]:
    """Latest first. A loop that commits is taken to have run for ever."""
    for inner in (op, *flow.ancestors(op)):
        if block := flow.block_of.get(inner):
            yield from _backwards(block.ops[: block.ops.index(inner)])
            if _commits_in_loop(owner := flow.owner_of[block]):
                yield from _backwards([owner])


def _backwards(ops: list[Op]) -> Iterator[Op]:
    for op in reversed(ops):
        yield op
        blocks: list[Block] = op.blocks if op.name in LOOPS else op.blocks[:1]
        inside = [each for block in blocks for each in block.ops]
        for _ in itertools.count() if _commits_in_loop(op) else [0]:
            yield from _backwards(inside)


def _commits_in_loop(op: Op) -> bool:
    return op.name in LOOPS and any(_has_commit(block) for block in op.blocks)


def _has_commit(block: Block) -> bool:
    """Of a branch, only the first side is followed."""
    return any(
        op.name == _COMMIT
        or any(map(_has_commit, op.blocks if op.name in LOOPS else op.blocks[:1]))
        for op in block.ops
    )
