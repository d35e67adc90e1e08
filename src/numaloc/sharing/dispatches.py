"""Sharing, locality and remedies for every dispatch of a trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import footprint
from numaloc._core.placement import Placement
from numaloc.machines import Machine
from numaloc.sharing.footprints import add_footprints
from numaloc.sharing.handoffs import Exchange, Handoff, WriteHistory, describe_handoff
from numaloc.sharing.maps import ChunkRule
from numaloc.sharing.operand_analysis import LABEL, OperandAnalyser, Scheduled, Studied
from numaloc.sharing.results import DispatchSharing, SiteWidth
from numaloc.support.progress import run_all
from numaloc.trace.model import Operation, Trace
from numaloc.trace.repeats import originals

# Maps are held until their batch is done, so a batch bounds the memory. It spans several large
# dispatches all the same, since one operand is often most of each and would leave cores idle.
_BATCH_RECORDS = 1 << 21
# Likewise for the maps that wait for a later repeat of their dispatch.
_KEPT_RECORDS = 1 << 19


class _Common(NamedTuple):
    """What the repeats of a dispatch have in common."""

    fields: dict[str, Any]
    exchanges: list[Exchange]


@dataclass
class SharingAnalyser:
    """`trace` must have its operands. `dies[dispatch][workgroup]` is where each one runs."""

    trace: Trace
    machine: Machine
    placement: Placement
    dies: Sequence[NDArray[np.uint32]]
    rule: ChunkRule
    threads: int | None

    def __post_init__(self) -> None:
        several = len(self.trace.dispatches) > 1
        self._operands = OperandAnalyser(
            self.machine, self.placement, self.rule, several, self.threads
        )
        self._history = WriteHistory()

    def run(self) -> Iterator[DispatchSharing]:
        """Repeats with the same schedule are studied once."""
        keys = originals(self.trace.dispatches, (each.tobytes() for each in self.dies))
        last_use = {key: index for index, key in enumerate(keys)}
        known: dict[int, _Common] = {}
        for batch in self._batches():
            new = {keys[index]: index for index in batch if keys[index] not in known}
            known.update(zip(new, self._study_all(list(new.values())), strict=True))
            parts = [(index, known[keys[index]]) for index in batch]
            # On one thread, because hand-offs depend on the order of dispatches.
            yield from run_all(lambda part, _: self._join(*part), parts, label=LABEL, threads=1)
            needed = [key for key in known if last_use[key] >= batch.stop]
            records = accumulate(self.trace.dispatches[key].records for key in needed)
            known = {key: known[key] for key in needed if next(records) <= _KEPT_RECORDS}

    def _batches(self) -> Iterator[range]:
        first = records = 0
        for index, dispatch in enumerate(self.trace.dispatches, 1):
            records += dispatch.records
            if records >= _BATCH_RECORDS or index == len(self.trace.dispatches):
                yield range(first, index)
                first, records = index, 0

    def _study_all(self, indices: Sequence[int]) -> list[_Common]:
        scheduled = [Scheduled(self.trace.dispatches[at], self.dies[at]) for at in indices]
        return list(map(self._sum_up, indices, self._operands.run(scheduled)))

    def _sum_up(self, index: int, studied: Sequence[Studied]) -> _Common:
        dispatch = self.trace.dispatches[index]
        operands = tuple(each.analysis for each in studied)
        reads, writes = footprint.joint_footprints([each.pattern.extents for each in studied])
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
        }
        return _Common(fields, [each.exchange for each in studied if each.exchange])

    def _join(self, index: int, common: _Common) -> DispatchSharing:
        dispatch = self.trace.dispatches[index]
        return DispatchSharing(
            id=dispatch.id,
            kernel=dispatch.kernel,
            target=dispatch.target,
            origin=dispatch.origin,
            dropped_lanes=dict(dispatch.dropped_lanes),
            handoffs=self._handoffs(index, common.exchanges),
            **common.fields,
        )

    def _handoffs(self, index: int, exchanges: Sequence[Exchange]) -> tuple[Handoff, ...]:
        width = self.machine.dies_per_partition
        return tuple(
            describe_handoff(
                consumer,
                handoff,
                self.trace.dispatches[handoff.producer_dispatch],
                (self.dies[handoff.producer_dispatch] // width, self.dies[index] // width),
            )
            for consumer, handoff in self._history.advance(exchanges)
        )
