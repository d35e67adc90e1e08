"""Ops as NumPy rows, for the sources that write a program themselves."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from numaloc._core.trace import NO_TABLE, OP


class OpKind(IntEnum):
    """Mirrors csrc/trace/program.hpp."""

    ACCESS = 0
    COMPUTE = 1
    WAIT = 2
    BARRIER = 3
    LOOP = 4
    END_LOOP = 5


def blank_ops(shape: int | tuple[int, ...]) -> NDArray[np.void]:
    """Rows for `ProgramBuilder.append`, to be filled in."""
    ops = np.zeros(shape, OP)
    ops["table"] = NO_TABLE
    return ops
