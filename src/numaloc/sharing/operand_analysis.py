"""Sharing, locality and a remedy for each operand of a batch of dispatches."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress
from numaloc._core.placement import Placement
from numaloc.machines import Machine
from numaloc.sharing.footprints import Footprint, Sharing
from numaloc.sharing.handoffs import Exchange
from numaloc.sharing.locality import describe_locality
from numaloc.sharing.maps import (
    AccessMap,
    ChunkRule,
    ExactMapper,
    LocalBytes,
    Mapper,
    operand_mapper,
)
from numaloc.sharing.operand_study import study_operand
from numaloc.sharing.remedy import choose_remedy
from numaloc.sharing.results import OperandAnalysis
from numaloc.sharing.stores import find_stores
from numaloc.sharing.subgroups import Subgroups
from numaloc.support.progress import run_all
from numaloc.trace.model import Dispatch

LABEL = "Analysing sharing"


class Scheduled(NamedTuple):
    dispatch: Dispatch
    dies: NDArray[np.uint32]


class Pattern(NamedTuple):
    """What does not depend on where an operand lies. Of `extents`, only the sizes hold."""

    sharing: Sharing
    subgroups: Subgroups
    extents: NDArray[np.void]
    exact_writes: Footprint
    dies_per_byte: float


class Studied(NamedTuple):
    analysis: OperandAnalysis
    pattern: Pattern
    exchange: Exchange | None


@dataclass(eq=False)
class _Task:
    """Tasks with one `fingerprint` have one pattern."""

    scheduled: Scheduled
    position: int
    exact: ExactMapper
    chunked: Mapper | None
    fingerprint: Hashable


@dataclass
class OperandAnalyser:
    """A `rule` changes footprints and classes, never locality.

    Maps are kept, in exchanges, only `with_handoffs`. Then an operand that is touched just as
    another is, as in a model's next layer, takes over its map and its pattern.
    """

    machine: Machine
    placement: Placement
    rule: ChunkRule
    with_handoffs: bool
    threads: int | None

    def run(self, batch: Sequence[Scheduled]) -> list[list[Studied]]:
        by_dispatch = run_all(self._prepare, batch, label=LABEL, threads=self.threads)
        tasks = [task for each in by_dispatch for task in each]
        tasks.sort(key=lambda task: task.exact.effort(task.position))
        originals = {task.fingerprint: task for task in tasks}
        first = _largest_and_smallest(list(originals.values()))
        found = run_all(self._study, first, label=LABEL, threads=self.threads)
        studied = dict(zip(first, found, strict=True))

        def follow(task: _Task, progress: Progress) -> Studied:
            return self._follow(task, studied[originals[task.fingerprint]], progress)

        later = _largest_and_smallest([task for task in tasks if task not in studied])
        found = run_all(follow, later, label=LABEL, threads=self.threads)
        studied.update(zip(later, found, strict=True))
        return [[studied[task] for task in each] for each in by_dispatch]

    def _prepare(self, scheduled: Scheduled, progress: Progress) -> list[_Task]:
        dispatch, dies = scheduled
        exact = ExactMapper(dispatch, progress)
        chunked = (
            None if self.rule == ChunkRule() else operand_mapper(dispatch, progress, self.rule)
        )
        fingerprints: list[Hashable] = [object() for _ in dispatch.operands]
        if self.with_handoffs and not chunked:
            schedule = dies.tobytes()
            fingerprints = [(each, schedule) for each in exact.fingerprints(progress)]
        return [_Task(scheduled, at, exact, chunked, each) for at, each in enumerate(fingerprints)]

    def _study(self, task: _Task, progress: Progress) -> Studied:
        dispatch, dies = task.scheduled
        partitions = dies // self.machine.dies_per_partition
        exact = task.exact(task.position, progress)
        chunked = task.chunked(task.position, progress) if task.chunked else exact
        sharing, subgroups, _, local_bytes = study_operand(
            exact, chunked, dispatch.program.records_by_workgroup, partitions, self.placement
        )
        exactly = sharing if chunked is exact else exact.sharing()
        spread = 1.0 if exactly.kind == "private" else exact.by_groups(dies, self.machine.dies).mean
        pattern = Pattern(sharing, subgroups, chunked.workgroup_extents(), exactly.writes, spread)
        return self._conclude(exact, pattern, local_bytes)

    def _follow(self, task: _Task, original: Studied, progress: Progress) -> Studied:
        assert original.exchange
        dispatch, dies = task.scheduled
        partitions = dies // self.machine.dies_per_partition
        exact = original.exchange.access.moved_to(dispatch, task.position, progress)
        return self._conclude(exact, original.pattern, exact.locality(partitions, self.placement))

    def _conclude(self, exact: AccessMap, pattern: Pattern, local_bytes: LocalBytes) -> Studied:
        sharing, subgroups = pattern.sharing, pattern.subgroups
        locality = describe_locality(local_bytes, sharing, self.machine)
        operand = exact.operand
        analysis = OperandAnalysis(
            name=operand.name,
            start=operand.base,
            end=operand.end,
            inferred=operand.inferred,
            aliases=operand.aliases,
            dtype=operand.dtype,
            shape=operand.shape,
            strides=operand.strides,
            touched_bytes=sharing.touched_bytes,
            reads=sharing.reads,
            writes=sharing.writes,
            sharing=sharing.kind,
            subgroup_size=sharing.subgroup_size,
            subgroups=subgroups,
            locality=locality,
            remedy=choose_remedy(sharing, subgroups, locality),
            stores=find_stores(exact, pattern.exact_writes),
            dies_per_byte=pattern.dies_per_byte,
        )
        return Studied(analysis, pattern, Exchange(exact) if self.with_handoffs else None)


def _largest_and_smallest(ascending: Sequence[_Task]) -> list[_Task]:
    """The largest start first, so that no core waits for one at the end.

    The smallest are mostly Python, and go between them, while the other cores are in C++.
    """
    return [ascending[at // 2 if at % 2 else -1 - at // 2] for at in range(len(ascending))]
