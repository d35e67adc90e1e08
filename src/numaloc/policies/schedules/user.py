"""A user's `remap(pid, num_workgroups)`, as a kernel would call it on the hardware's ids.

A third parameter with no default is given the machine's die count.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from numaloc.errors import InputError
from numaloc.policies.dealing import remapped
from numaloc.policies.one_to_one import cover
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.policies.user_function import UserFunction


def user_schedule(remap: UserFunction, surveyed: DispatchSurvey) -> Schedule:
    third = (each for each in remap.parameters[2:3] if each.default is each.empty)
    arguments = {each.name: surveyed.machine.dies for each in third}
    remap.require("f(pid, num_workgroups)", arguments)
    grid, warnings = surveyed.dispatch.grid, []

    def work_ids(size: int) -> NDArray[np.int64]:
        found = cover(remap, size, arguments)
        if fault := found.fault:
            if found.in_python is None:
                raise InputError(
                    f"{remap.name} is not one-to-one: {fault}; "
                    "`numaloc check-remap` tests it over a range of grid sizes"
                )
            found = found.in_python
            warnings.append(
                f"{remap.name} was simulated with Python's integers. With a kernel's, which have "
                f"32 bits and divide toward zero, it is not one-to-one: {fault}"
            )
        is_grid = found.extents == grid[: len(found.extents)]
        if len(found.extents) > 1 and not is_grid:
            warnings.append(
                f"{remap.name} returns several numbers, which were taken as row-major coordinates "
                "of the kernel's linear id"
            )
        order: Literal["C", "F"] = "F" if is_grid else "C"
        return np.asarray(np.ravel_multi_index(tuple(found.results.T), found.extents, order=order))

    schedule = remapped(remap.name, surveyed.dispatch, surveyed.machine, work_ids)
    return replace(schedule, warnings=tuple(warnings))
