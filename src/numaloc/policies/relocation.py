"""The same trace with its tensors on other pages. An allocator's choice of pages is arbitrary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from numaloc._core import Progress, footprint
from numaloc.machines import Machine
from numaloc.policies.plan import Placement, Plan
from numaloc.policies.survey import MAX_PAGES
from numaloc.support.progress import run_all
from numaloc.trace.allocator import Allocator
from numaloc.trace.model import Dispatch, Operand, Trace
from numaloc.trace.repeats import originals

_PAGE_BYTES = 4096
_SLOT_PAGES = 4096


class Move(NamedTuple):
    """Mirrors csrc/footprint/relocation.hpp."""

    start: int
    end: int
    new_start: int
    strides_bytes: tuple[tuple[int, int], ...] = ()


# What becomes of one operand.
Relocated = tuple[Move, Operand]


def relocated(trace: Trace, changes: dict[Operand, Relocated], threads: int | None = None) -> Trace:
    """`trace` must have its operands. Those that `changes` lacks stay where they are."""

    def relocate(dispatch: Dispatch, progress: Progress) -> Dispatch:
        moves = sorted(changes[each][0] for each in dispatch.operands if each in changes)
        if not moves:
            return dispatch
        operands = (changes[each][1] if each in changes else each for each in dispatch.operands)
        return replace(
            dispatch,
            program=footprint.relocate(dispatch.program, list(moves), progress),
            operands=tuple(sorted(operands, key=lambda each: each.base)),
        )

    firsts = originals(trace.dispatches)
    distinct = {first: trace.dispatches[first] for first in firsts}
    done = run_all(relocate, distinct.values(), label="Moving tensors", threads=threads)
    moved = dict(zip(distinct, done, strict=True))
    dispatches = (
        replace(each, program=moved[first].program, operands=moved[first].operands)
        for each, first in zip(trace.dispatches, firsts, strict=True)
    )
    return replace(trace, dispatches=tuple(dispatches))


@dataclass(frozen=True)
class Draw:
    """A trace with its tensors on the pages that one seed picks, whichever pages it had before."""

    trace: Trace
    moves: Sequence[Move]

    @classmethod
    def of(cls, trace: Trace, machine: Machine, seed: int, threads: int | None = None) -> "Draw":
        page_bytes = max(machine.interleave_bytes, _PAGE_BYTES)
        allocator, random = Allocator(), np.random.default_rng(seed)
        changes, moves = {}, []
        for operands in _allocations(trace):
            start, end = operands[0].base, max(each.end for each in operands)
            slot = allocator.reserve(end - start + (_SLOT_PAGES + 1) * page_bytes)
            page = -(-slot // page_bytes) + int(random.integers(_SLOT_PAGES))
            shift = (page - start // page_bytes) * page_bytes
            moves.append(Move(start, end, start + shift))
            for each in operands:
                base = each.base + shift
                changes[each] = Move(each.base, each.end, base), replace(each, base=base)
        return cls(relocated(trace, changes, threads), sorted(moves))

    def plan(self, plan: Plan) -> Plan:
        """A plan for the trace as it was. A page that it placed by address keeps its home."""
        if plan.placement.is_one_rule:
            return plan
        return replace(plan, placement=self._followed(plan.placement))

    def _followed(self, placement: Placement) -> Placement:
        page_bytes = min(1 << int(placement.regions["page_shift"].min()), _PAGE_BYTES)
        while sum(each.end - each.start for each in self.moves) > MAX_PAGES * page_bytes:
            page_bytes *= 2
        pages, homes = [np.empty(0, np.uint64)], [np.empty(0, np.uint8)]
        for start, end, new_start, _ in sorted(self.moves, key=lambda each: each.new_start):
            old = np.arange(start // page_bytes, -(-end // page_bytes), dtype=np.uint64)
            pages.append(old - old[0] + np.uint64(new_start // page_bytes))
            homes.append(placement.page_homes(old, page_bytes))
        return placement.with_pages(np.concatenate(pages), np.concatenate(homes), page_bytes)


def _allocations(trace: Trace) -> list[list[Operand]]:
    """Operands that overlap across dispatches, in an order that does not depend on addresses."""
    by_name = (sorted(each.operands, key=lambda each: each.name) for each in trace.dispatches)
    turns = {each: turn for turn, each in enumerate(dict.fromkeys(o for d in by_name for o in d))}
    groups: list[list[Operand]] = []
    end = 0
    for each in sorted(turns, key=lambda each: each.base):
        if each.base >= end:
            groups.append([])
        groups[-1].append(each)
        end = max(end, each.end)
    return sorted(groups, key=lambda group: min(map(turns.__getitem__, group)))
