"""What would make an operand local, under a balanced schedule."""

from dataclasses import dataclass
from typing import Literal

from numaloc.sharing.footprints import Sharing
from numaloc.sharing.locality import Locality
from numaloc.sharing.subgroups import Subgroups
from numaloc.support.records import Record
from numaloc.support.units import format_bytes

_ALREADY_LOCAL = 0.99
_LOCAL_ENOUGH = 0.9

Action = Literal["none", "pin", "co-schedule", "replicate", "reduce"]


@dataclass(frozen=True)
class Remedy(Record):
    """`summary` fits a table's cell, and `explanation` completes a sentence.

    Where the machine's pages defeat pinning, `pages_defeat_pinning` is set and `page_bytes` is the
    largest interleave size at which 90% would be local, if there is one.
    """

    action: Action
    summary: str
    explanation: str
    pages_defeat_pinning: bool = False
    page_bytes: int | None = None


def choose_remedy(sharing: Sharing, subgroups: Subgroups, locality: Locality) -> Remedy:
    if locality.baseline >= _ALREADY_LOCAL:
        return Remedy("none", "already local", "none, as the bytes are already local")
    shared_bytes = sharing.touched_bytes - sharing.histogram.get(1, 0)
    split_bytes = subgroups.split_fraction * shared_bytes
    if locality.page_ceiling >= _LOCAL_ENOUGH or split_bytes <= 0.01 * sharing.touched_bytes:
        return _pin(locality, co_located=shared_bytes > 0 and subgroups.split_fraction == 0)
    if sharing.kind == "global" or subgroups.oversized_fraction > subgroups.split_fraction / 2:
        return _copy(sharing, locality)
    along = f" (along {' and '.join(subgroups.axes)})" if subgroups.axes else ""
    return Remedy(
        "co-schedule",
        "co-schedule, pin",
        f"run the workgroups that share a slice{along} on one partition, and pin the slice there; "
        f"most slices are now requested from {max(subgroups.partitions_spanned, 2)} partitions",
    )


def _pin(locality: Locality, co_located: bool) -> Remedy:
    how = "pin each page to the partition that uses it"
    if co_located:
        how += " (the schedule already keeps its sharers together)"
    reach = f"{locality.page_ceiling:.0%} local"
    if locality.page_ceiling >= _LOCAL_ENOUGH:
        return Remedy("pin", "pin", f"{how}, which makes the bytes {reach}")
    enough = [size for size, local in locality.page_ceilings.items() if local >= _LOCAL_ENOUGH]
    page_bytes = max(enough, default=None)
    finer = f"interleave at {format_bytes(page_bytes)} or " if page_bytes else ""
    return Remedy(
        "pin",
        f"pin at {format_bytes(page_bytes)}" if page_bytes else "lay out anew, pin",
        f"{how}; but the pages mix several partitions' bytes and stop that at {reach}, so "
        f"{finer}store each workgroup's bytes together",
        pages_defeat_pinning=True,
        page_bytes=page_bytes,
    )


def _copy(sharing: Sharing, locality: Locality) -> Remedy:
    cost = format_bytes(locality.replication_bytes)
    if sharing.writes.unique_bytes:
        return Remedy(
            "reduce",
            "copy, then reduce",
            f"let each partition write its own copy ({cost} more) and combine them afterwards; "
            "the sharers are too many to co-schedule",
        )
    return Remedy(
        "replicate",
        f"replicate (+{cost})",
        f"keep a copy in each partition ({cost} more); the sharers are too many to co-schedule",
    )
