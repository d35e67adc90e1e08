"""An operand that takes over another's map gets the answers that it would get alone."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import numaloc
from numaloc._core import Progress
from numaloc.machines import load_machine
from numaloc.policies.plan import Placement
from numaloc.sharing.maps import ChunkRule, ExactMapper
from numaloc.sharing.operand_analysis import OperandAnalyser, Scheduled
from numaloc.trace.model import Operand, Operation, Trace
from tests.programs import Access, dispatch_of
from tests.sharing.test_maps import BASE, GRID, accesses

PAGE_BYTES = 4096
TABLE = (0, 9, 90, 3, 5, 700, 31, 64)


def launch(records, shift=0, id=1, grid=GRID, size_bytes=2048, first_byte=0):
    moved = [
        each._replace(addresses=tuple(at + shift for at in each.addresses)) for each in records
    ]
    operand = Operand("x", BASE + shift + first_byte, size_bytes)
    return dispatch_of(moved, grid, id=id, operands=(operand,))


def loop(steps=TABLE, lanes=(0, 4, 8), workgroups=range(6), apart_bytes=8, **fields):
    return [
        Access(w, tuple(BASE + apart_bytes * (w % 3) + step + at for at in lanes), **fields)
        for w in workgroups
        for step in steps
    ]


def fingerprint(dispatch):
    (found,) = ExactMapper(dispatch, Progress()).fingerprints(Progress())
    return found


def analysed(*dispatches):
    return numaloc.analyze(Trace(dispatches), "mcm4", simulate=False).dispatches


def assert_as_alone(*dispatches):
    for together, dispatch in zip(analysed(*dispatches), dispatches, strict=True):
        (alone,) = analysed(dispatch)
        # The verdict speaks of hand-offs too.
        assert replace(together, handoffs=(), verdict=alone.verdict) == alone


@given(accesses(), st.lists(st.integers(-3 * PAGE_BYTES, 3 * PAGE_BYTES), min_size=1, max_size=3))
def test_moved_operands(records, shifts):
    launches = [launch(records, shift, id) for id, shift in enumerate([0, *shifts])]
    assert len(set(map(fingerprint, launches))) == 1
    assert_as_alone(*launches)


@pytest.mark.parametrize("shifts", [(-BASE, 1 << 56), (1 << 56, -BASE)])
def test_operands_at_both_ends_of_the_address_space(shifts):
    assert_as_alone(*(launch(loop(), shift, id) for id, shift in enumerate(shifts)))


def test_the_order_of_a_logs_records_does_not_hide_a_likeness():
    records = loop(workgroups=[0], line=1) + loop(lanes=(0, 64), workgroups=[1], line=2)
    swapped = records[len(TABLE) :] + records[: len(TABLE)]
    assert fingerprint(launch(records)) == fingerprint(launch(swapped))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (launch(loop()), launch(loop(width_bytes=2))),
        (launch(loop()), launch(loop(operation=Operation.WRITE))),
        (launch(loop()), launch(loop(lanes=(0, 4, 8, 12)))),
        (launch(loop()), launch(loop(lanes=(0, 5, 10)))),
        (launch(loop()), launch(loop(steps=(*TABLE[:-1], 65)))),
        (launch(loop(range(0, 800, 100))), launch(loop(range(0, 720, 90)))),
        (launch(loop(range(0, 800, 100))), launch(loop(range(0, 700, 100)))),
        (launch(loop()), launch(loop(apart_bytes=16))),
        (launch(loop()), launch(loop(workgroups=(0, 1, 2, 3, 4, 8)))),
        (launch(loop()), launch(loop(), grid=(3, 2, 2))),
        (launch(loop()), launch(loop(), size_bytes=704)),
        (launch(loop()), launch(loop(), first_byte=2)),
    ],
)
def test_operands_that_are_nearly_alike(one, other):
    assert fingerprint(one) != fingerprint(other)
    assert_as_alone(one, replace(other, id=2))


def test_a_likeness_holds_under_one_schedule_only():
    dispatch = launch(loop(apart_bytes=900), size_bytes=PAGE_BYTES)
    pairs_apart, pairs_together = np.array([[0, 0, 0, 1, 1, 1], [0, 1, 2, 0, 1, 2]], np.uint32)
    machine = load_machine("mcm4")
    placement = Placement.interleaved(machine.partitions, PAGE_BYTES).native()
    found = OperandAnalyser(machine, placement, ChunkRule(), with_handoffs=True, threads=1).run(
        [Scheduled(dispatch, pairs_apart), Scheduled(dispatch, pairs_together)]
    )
    assert [each.analysis.subgroups.partitions_spanned for (each,) in found] == [2, 1]


def test_a_moved_consumer_reads_from_the_moved_producer():
    def layer(number):
        return [
            launch(loop((0,), operation=operation), number << 20, 2 * number + at)
            for at, operation in enumerate((Operation.WRITE, Operation.READ))
        ]

    found = analysed(*layer(0), *layer(1), *layer(2))
    # Three lanes of 4 bytes, from 0, 8 and 16.
    assert [[(h.producer_id, h.size_bytes) for h in each.handoffs] for each in found] == [
        [], [(0, 28)], [], [(2, 28)], [], [(4, 28)]
    ]  # fmt: skip
