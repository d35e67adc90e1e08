"""Sharing, locality and remedies for every dispatch of a trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress, footprint
from numaloc._core.trace import Program
from numaloc.analysis.capacity import fit
from numaloc.analysis.results import DispatchAnalysis, OperandAnalysis, SiteWidth
from numaloc.locality.measure import describe_locality
from numaloc.locality.remedy import choose_remedy
from numaloc.machines import Machine
from numaloc.policies.plan import Plan
from numaloc.sharing.footprints import add_footprints
from numaloc.sharing.handoffs import Exchange, Handoff, WriteHistory, describe_handoff
from numaloc.sharing.maps import ChunkRule, ExactMapper, Mapper, operand_mapper
from numaloc.sharing.operand_study import study_operand
from numaloc.support.progress import run_all
from numaloc.trace.model import Operand, Operation, Trace

_LABEL = "Analysing sharing"
# Maps are held until their batch is done, so a batch bounds the memory. It spans several large
# launches all the same, since one operand is often most of each and would leave cores idle.
_BATCH_RECORDS = 1 << 21
# Likewise for the maps that wait for a later repeat of their launch.
_KEPT_RECORDS = 1 << 19

_Key = tuple[Program, tuple[Operand, ...], bytes]


class _Prepared(NamedTuple):
    exact: ExactMapper
    chunked: Mapper | None


class _Studied(NamedTuple):
    analysis: OperandAnalysis
    extents: NDArray[np.void]
    exchange: Exchange | None  # only if there are other dispatches to hand bytes to or from


class _Launch(NamedTuple):
    """What the repeats of a launch have in common."""

    fields: dict[str, Any]
    exchanges: list[Exchange]


@dataclass
class SharingAnalyser:
    """`trace` must have its operands. A `rule` changes footprints and classes, never locality."""

    trace: Trace
    machine: Machine
    plan: Plan
    rule: ChunkRule
    threads: int | None

    def __post_init__(self) -> None:
        self._placement = self.plan.placement.native()
        self._partitions = [
            schedule.partitions(self.machine.dies_per_partition) for schedule in self.plan.schedules
        ]
        self._history = WriteHistory()

    def run(self) -> Iterator[DispatchAnalysis]:
        """Launches with the same program, operands and schedule are studied once."""
        keys = [
            (dispatch.program, dispatch.operands, partitions.tobytes())
            for dispatch, partitions in zip(self.trace.dispatches, self._partitions, strict=True)
        ]
        last_use = {key: index for index, key in enumerate(keys)}
        known: dict[_Key, _Launch] = {}
        for batch in self._batches():
            new = {keys[index]: index for index in batch if keys[index] not in known}
            known.update(zip(new, self._study_all(list(new.values())), strict=True))
            parts = [(index, known[keys[index]]) for index in batch]
            # On one thread, because hand-offs depend on the order of dispatches.
            yield from run_all(lambda part, _: self._join(*part), parts, label=_LABEL, threads=1)
            needed = [key for key in known if last_use[key] >= batch.stop]
            records = accumulate(program.num_records for program, _, _ in needed)
            known = {key: known[key] for key in needed if next(records) <= _KEPT_RECORDS}

    def _batches(self) -> Iterator[range]:
        first = records = 0
        for index, dispatch in enumerate(self.trace.dispatches, 1):
            records += dispatch.records
            if records >= _BATCH_RECORDS or index == len(self.trace.dispatches):
                yield range(first, index)
                first, records = index, 0

    def _study_all(self, indices: Sequence[int]) -> list[_Launch]:
        operands = {index: self.trace.dispatches[index].operands for index in indices}
        ready = run_all(self._prepare, indices, label=_LABEL, threads=self.threads)
        prepared = dict(zip(indices, ready, strict=True))
        tasks = [(index, at) for index in indices for at in range(len(operands[index]))]
        # The largest start first, so that no core waits for one at the end. The smallest are mostly
        # Python, and go between them, while the other cores are in C++.
        tasks.sort(key=lambda task: prepared[task[0]].exact.effort(task[1]))
        tasks = [tasks[at // 2 if at % 2 else -1 - at // 2] for at in range(len(tasks))]
        results = run_all(
            lambda task, progress: self._study(*task, prepared[task[0]], progress),
            tasks,
            label=_LABEL,
            threads=self.threads,
        )
        studied = dict(zip(tasks, results, strict=True))
        return [
            self._sum_up(index, [studied[index, at] for at in range(len(operands[index]))])
            for index in indices
        ]

    def _prepare(self, index: int, progress: Progress) -> _Prepared:
        dispatch = self.trace.dispatches[index]
        return _Prepared(
            ExactMapper(dispatch, progress),
            None if self.rule == ChunkRule() else operand_mapper(dispatch, progress, self.rule),
        )

    def _study(
        self, index: int, position: int, prepared: _Prepared, progress: Progress
    ) -> _Studied:
        partitions = self._partitions[index]
        exact = prepared.exact(position, progress)
        chunked = prepared.chunked(position, progress) if prepared.chunked else exact
        sharing, subgroups, _, local_bytes = study_operand(
            exact, chunked, exact.dispatch.program.records_by_workgroup, partitions, self._placement
        )
        locality = describe_locality(local_bytes, sharing, self.machine)
        operand = exact.operand
        analysis = OperandAnalysis(
            name=operand.name,
            start=operand.base,
            end=operand.end,
            inferred=operand.inferred,
            aliases=operand.aliases,
            touched_bytes=sharing.touched_bytes,
            reads=sharing.reads,
            writes=sharing.writes,
            sharing=sharing.kind,
            subgroup_size=sharing.subgroup_size,
            subgroups=subgroups,
            locality=locality,
            remedy=choose_remedy(sharing, subgroups, locality),
        )
        exchange = Exchange(exact) if len(self.trace.dispatches) > 1 else None
        return _Studied(analysis, chunked.workgroup_extents(), exchange)

    def _sum_up(self, index: int, studied: Sequence[_Studied]) -> _Launch:
        dispatch = self.trace.dispatches[index]
        operands = tuple(each.analysis for each in studied)
        reads, writes = footprint.joint_footprints([each.extents for each in studied])
        requested = sum(each.locality.requested_bytes for each in operands)
        remote = sum(each.locality.remote_requested_bytes for each in operands)
        sites = dispatch.program.columns["sites"].tolist()
        fields = {
            "grid": dispatch.grid,
            "workgroups": dispatch.workgroups,
            "records": dispatch.records,
            "sites": tuple(
                SiteWidth(line, column, Operation(operation).name.lower(), width, bool(inferred))
                for line, column, width, operation, inferred, *_ in sites
            ),
            "reads": add_footprints((each.reads for each in operands), reads),
            "writes": add_footprints((each.writes for each in operands), writes),
            "locality": 1 - remote / requested if requested else 1.0,
            "operands": operands,
            "capacity": fit(sum(each.touched_bytes for each in operands), self.machine),
        }
        return _Launch(fields, [each.exchange for each in studied if each.exchange])

    def _join(self, index: int, launch: _Launch) -> DispatchAnalysis:
        dispatch = self.trace.dispatches[index]
        return DispatchAnalysis(
            id=dispatch.id,
            kernel=dispatch.kernel,
            dropped_lanes=dict(dispatch.dropped_lanes),
            handoffs=self._handoffs(index, launch.exchanges),
            **launch.fields,
        )

    def _handoffs(self, index: int, exchanges: Sequence[Exchange]) -> tuple[Handoff, ...]:
        return tuple(
            describe_handoff(
                consumer,
                handoff,
                self.trace.dispatches[handoff.producer_dispatch],
                (self._partitions[handoff.producer_dispatch], self._partitions[index]),
            )
            for consumer, handoff in self._history.advance(exchanges)
        )
