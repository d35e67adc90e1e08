"""Producers and consumers: whose writes in an earlier dispatch each workgroup reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from numaloc._core import footprint
from numaloc.sharing.maps import AccessMap
from numaloc.support.records import Record
from numaloc.trace.model import Dispatch


@dataclass(frozen=True)
class Handoff(Record):
    """Bytes of `operand` that the dispatch `producer_id` wrote last and this one reads.

    `fan_in` is the least and the most producers that a consumer reads from, and `fan_out` the
    reverse. `same_partition` is the share of bytes whose producer and consumer share a partition.
    These three are None for an irregular exchange among many millions of pairs.
    """

    operand: str
    producer_id: int
    producer_kernel: str
    size_bytes: int
    fan_in: tuple[int, int] | None = None
    fan_out: tuple[int, int] | None = None
    same_partition: float | None = None


HandedOver = tuple[AccessMap, footprint.Handoff]


class Exchange:
    """An operand's side of the hand-offs, which any thread can prepare."""

    def __init__(self, access: AccessMap) -> None:
        self.access = access
        self.native = footprint.Exchange(access.native, access.progress)


class WriteHistory:
    """Give it a trace's dispatches in order."""

    def __init__(self) -> None:
        self._native = footprint.WriteHistory()
        self._dispatches = 0

    def advance(self, operands: Sequence[Exchange]) -> list[HandedOver]:
        """What each operand of the next dispatch reads from earlier ones.

        `producer_dispatch` is an index in the trace, and `workgroup_pairs(limit)` gives the
        `producer`, `consumer` and `size_bytes` of each pair of workgroups.
        """
        found = [
            (each.access, handoff)
            for each in operands
            for handoff in self._native.handoffs(each.native, each.access.progress)
        ]
        for each in operands:
            self._native.record_writes(each.native, self._dispatches)
        self._dispatches += 1
        return found


def describe_handoff(
    consumer: AccessMap,
    handoff: footprint.Handoff,
    producer: Dispatch,
    partitions: tuple[NDArray[np.uint32], NDArray[np.uint32]],
) -> Handoff:
    """`partitions` are those of the producer's and of the consumer's workgroups."""
    known = consumer.operand.name, producer.id, producer.kernel, handoff.size_bytes
    summary = handoff.summarise(*partitions)
    if summary is None:
        return Handoff(*known)
    (least_in, most_in), (least_out, most_out), same_partition = summary
    return Handoff(*known, (least_in, most_in), (least_out, most_out), same_partition)
