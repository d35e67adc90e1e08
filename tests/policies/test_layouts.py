"""Moved and relaid tensors, lane by lane against their indices."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import numaloc
from numaloc.cli import cli
from numaloc.policies.layouts import parse_layouts, with_layouts
from numaloc.policies.registry import make_plan
from numaloc.policies.relocation import Draw
from numaloc.sharing.operands import with_operands
from numaloc.trace.model import Operand, Trace
from tests.policies.samples import BASE, scattered_surveys
from tests.programs import Access, accesses_of, dispatch_of

SHAPE = (5, 3, 8)
X = Operand("X", BASE, 480, shape=SHAPE, strides=(24, 8, 1))
Y = Operand("Y", BASE + 480, 4096)
MACHINE = numaloc.load_machine("mcm4")


def by_operand(trace):
    """Every record, with each lane as its operand's name and its offset there."""

    def place(dispatch, lane):
        return next((o.name, lane - o.base) for o in dispatch.operands if o.base <= lane < o.end)

    return [
        access._replace(addresses=[place(dispatch, lane) for lane in access.addresses])
        for dispatch in trace.dispatches
        for access in accesses_of(dispatch)
    ]


@given(
    st.lists(st.tuples(*(st.integers(0, top) for top in (2, 60, 9, 6, 12)), st.integers(1, 9))),
    st.sampled_from([(0, 1, 2), (1, 0, 2)]),
    st.sampled_from([0, 4, 64]),
)
def test_each_lane_goes_to_its_elements_new_place(loops, order, pad_bytes):
    accesses = [
        Access(workgroup, tuple(BASE + 4 * (first + step * t + stride * i) for i in range(lanes)))
        for workgroup, first, stride, lanes, step, trips in [(0, 0, 1, 1, 0, 1), *loops]
        for t in range(trips)
        if lanes
    ]
    before = with_operands(Trace((dispatch_of(accesses, operands=(X, Y)),)))
    spec = [f"X=pad:{pad_bytes}", f"X=order:{order[0]},{order[1]}"]
    stored = np.empty((SHAPE[order[0]], SHAPE[order[1]], 8 + pad_bytes // 4), np.int32)
    strides = stored.transpose(np.argsort(order)).strides

    def moved(name, offset):
        return name, np.dot(
            np.unravel_index(offset // 4, SHAPE), strides
        ) if name == "X" else offset

    expected = [a._replace(addresses=[moved(*x) for x in a.addresses]) for a in by_operand(before)]
    assert by_operand(with_layouts(before, parse_layouts(spec))) == expected


def test_a_predicted_order_is_the_workload_with_that_layout():
    def keys(layout, **given):
        trace = with_operands(numaloc.workload("gqa-decode", seq_len=40, batch=2, **given))
        return by_operand(with_layouts(trace, parse_layouts(layout)))

    order = "order:0,2,1,3"
    assert keys({"K": order, "V": order}) == keys(None, kv_layout="head-major")


def test_a_tensor_changes_under_its_other_names_too():
    first = dispatch_of([Access(0, (BASE + 100,))], operands=(X,))
    turned = replace(X, name="turned", shape=SHAPE[::-1], strides=X.strides[::-1])
    trace = Trace((first, replace(first, id=2, operands=(turned,))))
    one, other = numaloc.analyze(trace, layout="X=pad:64", simulate=False).dispatches
    assert (one.operands[0].strides, other.operands[0].strides) == ((72, 24, 1), (1, 24, 72))
    assert one.operands[0].start == other.operands[0].start


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("K=pad", "write it like B=pad:256"),
        ("KK=pad:64", "Did you mean 'K'"),
        ("K=pad:3", "elements of 2 B"),
        ("K=pad:2GB", "at most 1 GB"),
        ("K=order:0,1", "name each of 0 to 3 once"),
        ("K=order:0,1,3,2", "must stay last"),
    ],
)
def test_a_bad_layout_exits_2_with_its_cause(layout, message):
    source = ["workload:mha-decode", "--set", "seq_len=16"]
    result = CliRunner().invoke(cli, ["simulate", *source, "--layout", layout])
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())


def test_a_log_has_no_shapes():
    with pytest.raises(numaloc.InputError, match="does not hold its shape"):
        numaloc.simulate(Trace((dispatch_of([Access(0, (BASE,))]),)), layout="line 1=pad:64")


@given(scattered_surveys(), st.integers(0, 9))
def test_a_draw_moves_whole_pages_and_forgets_where_they_were(survey, seed):
    drawn = Draw.of(survey.trace, MACHINE, seed)
    assert by_operand(drawn.trace) == by_operand(survey.trace)
    assert all((each.new_start - each.start) % 4096 == 0 for each in drawn.moves)
    again = Draw.of(Draw.of(survey.trace, MACHINE, seed + 1).trace, MACHINE, seed)
    for one, other in zip(drawn.trace.dispatches, again.trace.dispatches, strict=True):
        assert list(accesses_of(one)) == list(accesses_of(other))


def test_pinned_pages_keep_their_homes_in_a_draw():
    trace = with_operands(numaloc.workload("projection", k=256))
    plan, drawn = make_plan(trace, MACHINE, placement="pin"), Draw.of(trace, MACHINE, 1)
    before, after = (
        numaloc.analyze(each, MACHINE, schedule=its, placement=its, simulate=False).dispatches[0]
        for each, its in ((trace, plan), (drawn.trace, drawn.plan(plan)))
    )
    assert after.locality == before.locality > 0.5
