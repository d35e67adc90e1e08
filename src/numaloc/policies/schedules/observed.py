"""Each workgroup runs where the tracer saw it run: an Omniprobe log's `xcc_id`.

A log's times are too coarse to order workgroups, so each die starts its own by ascending id.
"""

import numpy as np

from numaloc._core.trace import UNKNOWN_DIE
from numaloc.errors import InputError
from numaloc.policies.plan import Schedule
from numaloc.policies.survey import DispatchSurvey


def observed(surveyed: DispatchSurvey) -> Schedule:
    dispatch, machine = surveyed.dispatch, surveyed.machine
    streams = dispatch.program.columns["streams"]
    seen = streams[streams["observed_die"] != UNKNOWN_DIE]
    width, height, _ = dispatch.grid
    ids = seen["x"] + width * (seen["y"] + height * seen["z"].astype(np.uint64))
    seen_ids, first_stream = np.unique(ids, return_index=True)
    if len(seen_ids) < dispatch.workgroups:
        raise InputError(
            f"dispatch {dispatch.id} does not say where its workgroups ran; "
            "the observed schedule needs an Omniprobe log with xcc_id"
        )
    dies = seen["observed_die"][first_stream]
    if dies.max(initial=0) >= machine.dies:
        raise InputError(
            f"dispatch {dispatch.id} ran on die {dies.max()}, but {machine.name} has only "
            f"dies 0 to {machine.dies - 1}; name the machine that it ran on"
        )
    return Schedule("observed", dies, np.arange(len(dies), dtype=np.uint32))
