"""Captures, and their traces as plain sets of elements."""

from collections import defaultdict

import numpy as np
import torch

import numaloc
from numaloc.sharing.maps import map_operands
from numaloc.sharing.operands import with_operands
from numaloc.trace.model import Operation
from tests.programs import accesses_of


def floats(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def halves(*shape):
    return floats(*shape, dtype=torch.float16)


def ints(values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def traced(run, **options):
    """The trace of `run()`, and what it returned."""
    torch.manual_seed(0)
    with numaloc.capture(**options) as recording:
        returned = run()
    return recording.trace, returned


def cautions(trace):
    """Its warnings, but for the count of torch operators."""
    return [each for each in trace.warnings if "not traced, with" not in each]


def touched(dispatch, name, operation=Operation.READ, element_bytes=4):
    """By workgroup, the elements of a tensor that it accesses."""
    (operand,) = (each for each in dispatch.operands if each.name == name)
    elements = defaultdict(set)
    for access in accesses_of(dispatch):
        if access.operation == operation and operand.base <= access.addresses[0] < operand.end:
            offsets = np.add.outer(access.addresses, range(access.width_bytes)) - operand.base
            elements[access.workgroup] |= set((offsets // element_bytes).ravel().tolist())
    return dict(elements)


def sharing_by_name(trace):
    """For each dispatch, each operand's footprints and sharers."""
    return [
        {each.operand.name: each.sharing() for each in map_operands(dispatch)}
        for dispatch in with_operands(trace).dispatches
    ]
