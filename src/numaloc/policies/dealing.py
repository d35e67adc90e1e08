"""How the hardware deals ids to dies, and the schedule that a remap of those ids amounts to."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from numaloc.errors import LimitError
from numaloc.machines import Machine
from numaloc.policies.plan import Schedule
from numaloc.trace.model import Dispatch
from numaloc.trace.remaps import Remap

MAX_REMAPPED_WORKGROUPS = 1 << 24


def deal(pids: NDArray[np.integer], dies: int, chunk: int, offset: int) -> NDArray[np.uint32]:
    """The die of each hardware id."""
    return np.asarray((pids // chunk + offset) % dies, np.uint32)


def grid_size(dispatch: Dispatch) -> int:
    """Workgroups launched. Those with no record take hardware ids too."""
    return math.prod(dispatch.grid)


def remapped(
    name: str,
    dispatch: Dispatch,
    machine: Machine,
    work_ids: Callable[[int], NDArray[np.int64]],
) -> Schedule:
    """`work_ids(num_workgroups)[pid]` is the linear id whose work hardware id `pid` does."""
    num_ids = grid_size(dispatch)
    if num_ids > MAX_REMAPPED_WORKGROUPS:
        raise LimitError(
            f"dispatch {dispatch.id} launches {num_ids:,} workgroups, and the {name} schedule "
            f"handles {MAX_REMAPPED_WORKGROUPS:,}; trace a smaller launch"
        )
    workgroup_of_id = np.full(num_ids, -1, np.int32)
    workgroup_of_id[dispatch.workgroup_ids] = np.arange(dispatch.workgroups)
    workgroup_of_pid = workgroup_of_id[work_ids(num_ids)]
    pids = np.flatnonzero(workgroup_of_pid >= 0)
    order = workgroup_of_pid[pids].astype(np.uint32)
    dies = np.empty_like(order)
    dies[order] = deal(pids, machine.dies, machine.dispatch_chunk, machine.dispatch_offset)
    return Schedule(name, dies, order)


def closed_form_schedule(name: str, dispatch: Dispatch, machine: Machine, remap: Remap) -> Schedule:
    return remapped(
        name, dispatch, machine, lambda size: remap.apply(np.arange(size), size, machine.dies)
    )
