"""Subgroups: the distinct sets of two or more workgroups that share bytes of an operand."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from numaloc.support.records import Record


@dataclass(frozen=True)
class Subgroups(Record):
    """`members`, `size_bytes` and `partitions` list the heaviest of the `count` subgroups.

    `members` holds linear ids, and `partitions` how many each spans under the schedule. `axes`
    are those of the grid along which the subgroups of most bytes lie. Of all shared bytes,
    `split_fraction` have sharers in several partitions, and `oversized_fraction` have, besides,
    more working sharers than one partition of a balanced schedule can run.
    """

    count: int = 0
    axes: str = ""
    partitions_spanned: int = 1
    split_fraction: float = 0.0
    oversized_fraction: float = 0.0
    members: tuple[tuple[int, ...], ...] = ()
    size_bytes: tuple[int, ...] = ()
    partitions: tuple[int, ...] = ()


def describe_subgroups(
    table: NDArray[np.void],
    totals: tuple[int, int, int, int, int],
    members: tuple[tuple[int, ...], ...],
) -> Subgroups:
    if len(table) == 0:
        return Subgroups()
    shared_bytes, split_bytes, oversized_bytes, axes, spanned = totals
    listed = table[: len(members)]
    return Subgroups(
        count=len(table),
        axes="".join(name for bit, name in enumerate("xyz") if axes >> bit & 1),
        partitions_spanned=spanned,
        split_fraction=split_bytes / shared_bytes,
        oversized_fraction=oversized_bytes / shared_bytes,
        members=members,
        size_bytes=tuple(listed["size_bytes"].tolist()),
        partitions=tuple(listed["partitions"].tolist()),
    )
