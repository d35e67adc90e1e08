"""Folding makes a program smaller, and never changes what executes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from numaloc._core.trace import NO_TABLE, ProgramBuilder
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind, blank_ops
from tests.programs import executed_ops

OPERATIONS = [Operation.READ, Operation.READ, Operation.WRITE, Operation.ATOMIC]
WAIT, BARRIER = (OpKind.WAIT, 0, 0), (OpKind.BARRIER, 0, 0)


def access(site, address=0):
    return OpKind.ACCESS, site, address


def program_of(*streams, **options):
    builder = ProgramBuilder()
    for operation in OPERATIONS:
        builder.add_site(operation, 4)
    builder.add_tiles([[[[0]]]], [[[[True]]]])
    for x, steps in enumerate(streams):
        ops = blank_ops((1, len(steps)))
        ops["kind"], ops["site"], ops["address"] = np.array(steps).T
        builder.append([(x, 0, 0)], 0, 1, ops)
    return builder.finish(**options).columns


def executed(columns):
    steps = []
    for op, trip in executed_ops(columns["ops"]):
        address = int(op["address"]) + trip * int(op["step_bytes"])
        if op["table"] != NO_TABLE:
            address += int(columns["tables"][op["table"] + trip])
        steps.append((op["kind"], op["site"], address))
    return steps


@st.composite
def unrolled_loops(draw):
    steps = [access(0)]
    for _ in range(draw(st.integers(1, 3))):
        body = draw(st.lists(st.sampled_from([0, 1, 2, 3, WAIT, BARRIER]), min_size=1, max_size=5))
        stride, scatter = draw(st.sampled_from([0, 64, -64])), draw(st.sampled_from([1, 7]))
        for trip in range(draw(st.integers(1, 9))):
            address = 4096 + trip * stride + trip**2 % scatter * 8
            steps += [each if each in (WAIT, BARRIER) else access(each, address) for each in body]
    return steps


@given(unrolled_loops(), st.booleans())
def test_folding_does_not_change_what_executes(steps, assume_waits):
    folded = executed(program_of(steps, assume_waits=assume_waits))
    assert folded == executed(program_of(steps, assume_waits=assume_waits, fold_loops=False))
    assert assume_waits or folded == steps


def test_a_strided_loop_takes_the_same_room_for_any_number_of_trips():
    steps = [step for trip in range(1000) for step in (access(0, 64 * trip), access(1), WAIT)]
    columns = program_of(steps)
    assert (len(columns["ops"]), len(columns["tables"])) == (5, 0)


def test_workgroups_that_walk_the_same_pages_share_a_table():
    pages = [7, 2, 9, 4, 0]
    streams = [
        [step for page in pages for step in (access(0, 4096 * page + 64 * x), WAIT)]
        for x in range(3)
    ]
    assert len(program_of(*streams)["tables"]) == len(pages)


def test_a_wave_is_assumed_to_wait_before_a_store_and_before_it_returns_to_a_site():
    a, b, store = access(0), access(1), access(2)
    steps = executed(program_of([a, a, b, a, b, store, store, a], assume_waits=True))
    assert steps == [a, a, b, WAIT, a, b, WAIT, store, store, a]
