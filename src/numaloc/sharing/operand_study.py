"""All that `analyze` asks of an operand's map, in one call to C++.

Most maps are small, and a pass over one is shorter than the wait to get the GIL back after it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import footprint
from numaloc._core.placement import Placement
from numaloc.sharing.footprints import Sharing, describe_sharing
from numaloc.sharing.maps import AccessMap, LocalBytes
from numaloc.sharing.subgroups import Subgroups, describe_subgroups

_MAX_LISTED_SUBGROUPS = 256
_MAX_LISTED_WORKGROUPS = 4096
# How far past an even share of the work one partition may go before the schedule counts as skewed.
_BALANCE_SLACK = 1.1


class OperandStudy(NamedTuple):
    """`subgroup_table` has each set of two or more sharers, heaviest first (see subgroups.hpp)."""

    sharing: Sharing
    subgroups: Subgroups
    subgroup_table: NDArray[np.void]
    local_bytes: LocalBytes


def study_operand(
    exact: AccessMap,
    chunked: AccessMap,
    work: NDArray[np.uint64],
    partition_of_workgroup: NDArray[np.uint32],
    placement: Placement,
) -> OperandStudy:
    """Sharing is that of `chunked`, and locality that of `exact`. They may be one map."""
    limits = _BALANCE_SLACK, _MAX_LISTED_SUBGROUPS, _MAX_LISTED_WORKGROUPS
    scheduled = exact.dispatch.program, work, partition_of_workgroup, placement
    counts, table, totals, members, local = footprint.study_operand(
        exact.native, chunked.native, *scheduled, *limits, exact.progress
    )
    return OperandStudy(
        describe_sharing(counts, exact.dispatch.workgroups),
        describe_subgroups(table, totals, members),
        table,
        LocalBytes.from_native(*local),
    )
