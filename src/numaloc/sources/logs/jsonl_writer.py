"""A trace in Omniprobe's JSON form, which holds less than a trace does."""

import re
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from numaloc._core import Progress
from numaloc._core.storage import lane_address_range, write_omniprobe_json
from numaloc._core.trace import UNKNOWN_DIE
from numaloc.errors import InputError
from numaloc.support.progress import run_all
from numaloc.trace.model import Dispatch, Operation, Trace

_GLOBAL_WINDOW = range(1 << 32, 1 << 47)
_MAX_BLOCK_INDEX = 0xFFFF
_MAX_WAVES = 16
# Omniprobe does not escape names, so these would break the line for one reader or another.
_UNSAFE_IN_NAME = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')


def write_jsonl(trace: Trace, stream: BinaryIO) -> tuple[str, ...]:
    """Write one line per record, and return what the form could not hold.

    A trace whose footprints would come back wrong is refused before anything is written.
    """
    for dispatch in trace.dispatches:
        _refuse_what_would_be_misread(dispatch)

    def write(dispatch: Dispatch, progress: Progress) -> None:
        name = _UNSAFE_IN_NAME.sub("_", dispatch.kernel).encode()
        write_omniprobe_json(dispatch.program, name, dispatch.id, stream.write, progress)

    total = sum(dispatch.records for dispatch in trace.dispatches)
    run_all(write, trace.dispatches, label="Writing", total=total, threads=1)
    losses = [loss for loss, applies in _LOSSES.items() if any(map(applies, trace.dispatches))]
    if not losses:
        return ()
    return (f"Omniprobe's form does not hold {'; '.join(losses)}. A .nloc file keeps everything",)


def _refuse_what_would_be_misread(dispatch: Dispatch) -> None:
    if dispatch.records == 0:
        return
    outside = [at for at in lane_address_range(dispatch.program) if at not in _GLOBAL_WINDOW]
    if outside:
        reason = f"it touches {outside[0]:#x}, and only 2^32 to 2^47 counts as global memory there"
    elif max(_extents(dispatch)) > _MAX_BLOCK_INDEX + 1:
        reason = f"its grid is {dispatch.grid}, and workgroup indices there end at 65,535"
    elif not 0 <= dispatch.id < 1 << 64:
        reason = "its id does not fit in 64 bits"
    else:
        return
    raise InputError(
        f"dispatch {dispatch.id} cannot be written in Omniprobe's form: {reason}; save it as .nloc"
    )


def _extents(dispatch: Dispatch) -> tuple[int, ...]:
    """The grid that a reader will infer."""
    streams = dispatch.program.columns["streams"]
    return tuple(int(streams[axis].max(initial=0)) + 1 for axis in "xyz")


def _column(dispatch: Dispatch, table: str, field: str) -> np.ndarray:
    return dispatch.program.columns[table][field]


_LOSSES: dict[str, Callable[[Dispatch], object]] = {
    "access widths (readers infer them from the lanes' strides)": lambda each: (
        not _column(each, "sites", "width_inferred").all()
    ),
    'atomics (written as "readwrite", which Omniprobe defines but never logs)': lambda each: (
        Operation.ATOMIC in _column(each, "sites", "operation")
    ),
    "wave numbers over 15 (written as they are)": lambda each: np.any(
        _column(each, "streams", "first_wave") + _column(each, "streams", "num_waves") > _MAX_WAVES
    ),
    "an unknown die (written as xcc_id 0)": lambda each: (
        UNKNOWN_DIE in _column(each, "streams", "observed_die")
    ),
    "operand names and bounds": lambda each: each.operands,
    "waits, compute and occupancy": lambda each: not each.timing_assumed,
    "the grid's size beyond the last record": lambda each: _extents(each) != each.grid,
    "dispatches with no record": lambda each: each.records == 0,
    'quotes, backslashes and control characters in names (written as "_")': lambda each: (
        _UNSAFE_IN_NAME.search(each.kernel)
    ),
}
