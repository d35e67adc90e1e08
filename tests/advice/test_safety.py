"""No advice may hang a kernel or change its result. These are traces as a log gives them."""

from dataclasses import replace

import numpy as np
import pytest

import numaloc
from numaloc.trace.model import Operand, Operation
from tests.advice.test_remap import function_of
from tests.programs import Access, dispatch_of

BASE, OUT, BLOCK = 1 << 30, 1 << 32, 16 << 10
READ, WRITE, ATOMIC = Operation
GRID = 64
OPERANDS = (Operand("x", BASE, 1 << 24), Operand("out", OUT, 1 << 20))


def dispatch_with(ending, **fields):
    """Eight neighbours share a block, so a remap cuts the traffic eightfold."""
    accesses = []
    for pid in range(GRID):
        starts = range(BASE + pid // 8 * BLOCK, BASE + (pid // 8 + 1) * BLOCK, 1024)
        accesses += [Access(pid, tuple(range(at, at + 1024, 16)), 16) for at in starts]
        for line, (operation, words) in enumerate(ending(pid), 2):
            lanes = tuple(OUT + 4 * word for word in words)
            accesses += [Access(pid, lanes, 4, operation, line=line)] if lanes else []
    return dispatch_of(accesses, operands=OPERANDS, **fields)


def advice_for(ending):
    return numaloc.advise(numaloc.Trace((dispatch_with(ending),)), "mi300x")


def row(index):
    return range(64 * index, 64 * index + 64)


def before(pid):
    return [pid - 1] if pid else []


@pytest.mark.parametrize(
    "ending",
    [
        lambda pid: [(WRITE, row(pid))],
        lambda pid: [(READ, row(pid)), (WRITE, row(pid))],
        lambda pid: [(ATOMIC, row(pid // 4))],
        lambda pid: [(ATOMIC, [0])],
        lambda pid: [(WRITE, row(pid + 1)), (WRITE, [0])],
    ],
)
def test_a_log_with_no_communication_gets_its_remap_and_a_caution(ending):
    result = advice_for(ending)
    remap = result.dispatches[0].remap
    assert (remap.helps, remap.withheld) == (True, None)
    assert "does not show whether the kernel waits" in remap.caution
    assert any("cannot show that a workgroup waits" in each for each in result.assumptions)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (
            lambda pid: [(READ, before(pid)), (WRITE, [pid])],
            "workgroup 1 reads bytes of out (line 2) that workgroup 0 writes",
        ),
        (lambda pid: [(ATOMIC, [0]), (READ, [0])], "reads bytes of out (line 3)"),
        (lambda pid: [(ATOMIC, before(pid)), (ATOMIC, [pid])], "share a flag or a counter in out"),
        (lambda pid: [(READ, row(pid % 8)), (WRITE, row(pid % 8))], "change its result"),
        (
            lambda pid: [(WRITE, row(pid) if pid < 8 else []), (ATOMIC, row(pid % 8))],
            "plainly stores bytes of out (line 2)",
        ),
    ],
)
def test_communication_withholds_every_other_order(ending, message):
    result = advice_for(ending)
    (advice,) = result.dispatches
    assert message in advice.remap.withheld
    assert not advice.remap.helps
    assert [function_of(advice.remap.python)(pid, GRID) for pid in range(GRID)] == [*range(GRID)]
    assert advice.full.schedule == "round-robin"
    assert "The remap is withheld" in str(result)


@pytest.mark.parametrize("tile", [lambda pid: pid % 8, lambda pid: pid % 16])
def test_atomics_of_unknown_scope_that_share_a_die_go_on_sharing_one(tile):
    result = advice_for(lambda pid: [(ATOMIC, row(tile(pid)))])
    remap = result.dispatches[0].remap
    assert remap.helps or "could part them" in remap.withheld
    function = function_of(remap.python)
    placed = {(tile(function(pid, GRID)), pid % 8) for pid in range(GRID)}
    (planned,) = result._plan[0].schedules
    tiles = len({tile(pid) for pid in range(GRID)})
    assert len(placed) == len(set(zip(tile(np.arange(GRID)), planned.dies, strict=True))) == tiles


def test_one_dispatch_that_communicates_withholds_the_remap_of_its_whole_kernel():
    def plain(pid):
        return [(WRITE, row(pid))]

    dispatches = (
        dispatch_with(plain),
        dispatch_with(lambda pid: [(READ, before(pid)), (WRITE, [pid])], id=2),
        dispatch_with(plain, id=3, kernel="another"),
    )
    first, second, third = (e.remap for e in numaloc.advise(numaloc.Trace(dispatches)).dispatches)
    assert first.withheld == f"in dispatch 2 of this kernel, {second.withheld}"
    assert (first.helps, third.withheld) == (False, None)


def test_a_librarys_kernel_is_not_told_to_change():
    (own,) = numaloc.workload("gemm", m=384, n=512, k=4096).dispatches
    (advice,) = numaloc.advise(numaloc.Trace((replace(own, origin="modelled"),))).dispatches
    assert "a library's kernel" in advice.remap.withheld
    assert {each.kind for each in advice.changes} <= {"pad", "order"}
