"""Racing and unwritten bytes against plain sets, and which of them raise an alarm."""

from collections import defaultdict
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import numaloc
from numaloc._core.trace import Program
from numaloc.trace.instructions import Known
from numaloc.trace.model import Operand, Operation
from tests.programs import Access, dispatch_of

BASE, TILE = 1 << 30, 256


def tile(workgroup, index, operation=Operation.WRITE, line=7):
    lanes = tuple(range(BASE + index * TILE, BASE + (index + 1) * TILE, 4))
    return Access(workgroup, lanes, operation=operation, line=line)


def with_facts(dispatch, **by_field):
    """Each field's value by line."""
    columns = dispatch.program.columns
    sites = columns["sites"].copy()
    for name, by_line in by_field.items():
        for line, value in by_line.items():
            sites[name][sites["line"] == line] = value
    return replace(dispatch, program=Program(dispatch.grid, columns | {"sites": sites}))


def analysis(accesses, tiles, same=Known.UNKNOWN, **options):
    operands = (Operand("y", BASE, tiles * TILE),) if tiles else ()
    dispatch = with_facts(dispatch_of(accesses, operands=operands), same_value={7: same})
    return numaloc.analyze(numaloc.Trace((dispatch,)), simulate=False, **options)


@given(
    st.lists(
        st.builds(
            Access,
            workgroup=st.integers(0, 8),
            addresses=st.lists(st.integers(BASE, BASE + 500), min_size=1, max_size=9).map(tuple),
            width_bytes=st.sampled_from([1, 4, 8]),
            operation=st.sampled_from(Operation),
            wave=st.integers(0, 1),
            line=st.integers(1, 2),
        ),
        min_size=1,
        max_size=20,
    ),
    st.sampled_from([0, 64]),
)
def test_the_bytes_are_those_of_plain_sets(accesses, gap_bytes):
    storers, dies, written = defaultdict(set), defaultdict(set), set()
    for each in accesses:
        for byte in (lane + at for lane in each.addresses for at in range(each.width_bytes)):
            dies[byte].add(each.workgroup % 8)
            if each.operation != Operation.READ:
                written.add(byte)
            if each.operation == Operation.WRITE:
                storers[byte].add(each.workgroup)
    y = analysis(accesses, 2, gap_bytes=gap_bytes).dispatches[0].operand("y")
    assert y.stores.racing_bytes == sum(len(each) > 1 for each in storers.values())
    assert y.stores.unwritten_bytes == (2 * TILE - len(written) if written else 0)
    assert y.dies_per_byte == pytest.approx(sum(map(len, dies.values())) / len(dies))


FLOOR_SPLIT = [tile(pid, pid % 8 * 2 + pid // 8) for pid in range(20)]
HALVED = [tile(pid, pid // 2) for pid in range(20)]
SCALAR = [Access(pid, (BASE,), operation=Operation.WRITE, line=7) for pid in range(64)]
SLOTS = [Access(pid, (BASE + (1 << 20) + 4 * pid,)) for pid in range(20)]
ELSEWHERE = [tile(pid, 1000 + pid, line=9) for pid in range(20)]


@pytest.mark.parametrize(
    ("accesses", "tiles", "same", "fault"),
    [
        (FLOOR_SPLIT, 20, Known.UNKNOWN, "tiling"),
        (FLOOR_SPLIT, 20, Known.YES, "tiling"),
        (FLOOR_SPLIT, 0, Known.UNKNOWN, "race"),  # a log, which does not show the missing end
        (HALVED, 20, Known.UNKNOWN, "tiling"),
        (HALVED, 20, Known.YES, "tiling"),  # an axis of the grid is ignored
        (HALVED + SLOTS, 20, Known.UNKNOWN, None),  # a small cache, and its slots
        (HALVED, 30, Known.UNKNOWN, None),
        (HALVED, 10, Known.UNKNOWN, "race"),  # split-K with a store in place of an atomic
        (HALVED, 10, Known.NO, "race"),
        (HALVED, 10, Known.YES, None),
        (HALVED + ELSEWHERE, 10, Known.UNKNOWN, None),  # statistics beside the main output
        (HALVED, 500, Known.UNKNOWN, None),  # a KV cache, appended to by each head of a group
        ([tile(pid, pid) for pid in range(12)], 20, Known.UNKNOWN, None),
        (SCALAR, 1, Known.UNKNOWN, None),
        (SCALAR, 1, Known.NO, "race"),
        ([tile(pid, 0, Operation.ATOMIC) for pid in range(4)], 4, Known.UNKNOWN, None),
    ],
)
def test_only_what_looks_wrong_raises_an_alarm(accesses, tiles, same, fault):
    result = analysis(accesses, tiles, same)
    assert result.dispatches[0].operands[0].stores.fault == fault
    assert bool(result.warnings) == bool(result.failures("racing_bytes>0")) == bool(fault)
    assert bool(result.failures("unwritten_bytes>0")) == (fault == "tiling")


def test_the_report_names_the_line_and_both_sizes():
    text = " ".join(str(analysis(FLOOR_SPLIT, 20)).split())
    assert "1 KB of y are plainly stored by two or more workgroups" in text
    assert "(such as workgroups 1 and 16, at line 7), and 1 KB by none" in text


def test_a_named_tensor_is_gated_on_its_plain_counts():
    result = analysis(HALVED, 500)
    assert result.failures("y.racing_bytes>2KB")
    assert result.failures("y.unwritten_bytes>0")
    with pytest.raises(numaloc.InputError, match="cannot check"):
        analysis(HALVED, 0).failures("line 7.unwritten_bytes>0")


def test_the_gaps_between_padded_rows_are_not_unwritten():
    padded = Operand("y", BASE, 7 * TILE, shape=(4, 64), strides=(128, 1))
    dispatch = dispatch_of([tile(row, 2 * row) for row in range(3)], operands=(padded,))
    (found,) = numaloc.analyze(numaloc.Trace((dispatch,)), simulate=False).dispatches
    assert found.operand("y").stores.unwritten_bytes == TILE
