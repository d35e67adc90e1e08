"""An operand's locality under a plan, and the most that pinning or replication could reach."""

from collections.abc import Mapping
from dataclasses import dataclass

from numaloc.machines import Machine
from numaloc.sharing.footprints import Sharing
from numaloc.sharing.maps import LocalBytes
from numaloc.support.records import Record

_INTERLEAVE_SIZES_BYTES = tuple(256 << doublings for doublings in range(14))


@dataclass(frozen=True)
class Locality(Record):
    """Fractions of `requested_bytes`, in which each record counts its distinct bytes once.

    `baseline` is under the given schedule and placement. `ceiling` is the nominal value for the
    operand's class. `page_ceiling` keeps the schedule and moves each page to the partition that
    requests most of it; `page_ceilings` gives the same by page size in bytes. A copy in every
    partition reaches 1, and takes `replication_bytes` more memory.
    """

    baseline: float
    ceiling: float
    page_ceiling: float
    page_ceilings: Mapping[int, float]
    requested_bytes: int
    remote_requested_bytes: int
    replication_bytes: int


def describe_locality(local_bytes: LocalBytes, sharing: Sharing, machine: Machine) -> Locality:
    requested, local, pinned = local_bytes
    # The sweep's smallest page is 64 B; a finer interleave can only do better than that.
    page_bytes = max(machine.interleave_bytes, min(pinned))
    return Locality(
        baseline=local / requested,
        ceiling=1 / machine.partitions if sharing.kind == "global" else 1.0,
        page_ceiling=pinned[page_bytes] / requested,
        page_ceilings={size: pinned[size] / requested for size in _INTERLEAVE_SIZES_BYTES},
        requested_bytes=requested,
        remote_requested_bytes=requested - local,
        replication_bytes=(machine.partitions - 1) * sharing.touched_bytes,
    )
