"""An autotuned launch's configurations, from fastest to slowest."""

from collections.abc import Mapping
from dataclasses import dataclass

from numaloc.support.records import Record


@dataclass(frozen=True)
class RankedConfig(Record):
    """`position` is its index in the script's list, and `reason` says why it loses.

    The rates divide the least work that any configuration does, so that waste earns nothing.
    `occupancy` is the share of a CU's wave slots that it can fill, and `sampled` the share of the
    launch that was simulated. It is `rough` if workgroups that share data may fall out of step in
    the rest. One that cannot run has only a reason.
    """

    values: Mapping[str, object]
    position: int
    seconds: float | None = None
    reason: str | None = None
    flops_per_second: float | None = None
    bytes_per_second: float | None = None
    workgroups: int | None = None
    workgroups_per_cu: int | None = None
    occupancy: float | None = None
    registers_per_lane: int | None = None
    lds_bytes: int | None = None
    spill_bytes_per_lane: int | None = None
    l2_hit_rate: float | None = None
    sampled: float | None = None
    rough: bool | None = None


@dataclass(frozen=True)
class RankedLaunch(Record):
    """Triton tunes once for each `key` and `dtypes`. `best` is the first of `configs` as Python
    source, or None if none can run."""

    kernel: str
    key: Mapping[str, object]
    dtypes: Mapping[str, str]
    multiplies_matrices: bool
    best: str | None
    configs: tuple[RankedConfig, ...]
