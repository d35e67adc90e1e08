"""A user's `remap(pid, num_workgroups)`, as a kernel would call it on the hardware's ids.

A third parameter with no default is given the machine's die count.
"""

import numpy as np
from numpy.typing import NDArray

from numaloc.errors import InputError
from numaloc.policies.dealing import remapped
from numaloc.policies.one_to_one import find_counterexample
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.policies.user_function import UserFunction


def user_schedule(remap: UserFunction, surveyed: DispatchSurvey) -> Schedule:
    remap = remap.with_dies(surveyed.machine.dies, only_if_required=True)
    remap.require("f(pid, num_workgroups)")

    def work_ids(num_workgroups: int) -> NDArray[np.int64]:
        ids = remap.over(range(num_workgroups), num_workgroups)
        if fault := find_counterexample(ids):
            raise InputError(
                f"{remap.name} is not one-to-one: {fault}; "
                "`numaloc check-remap` tests it over a range of grid sizes"
            )
        return ids

    return remapped(remap.name, surveyed.dispatch, surveyed.machine, work_ids)
