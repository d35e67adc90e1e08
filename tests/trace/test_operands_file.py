"""Which of the given operands each dispatch carries."""

import pytest

import numaloc
from numaloc import InputError, Operand, Trace
from numaloc.api.inputs import as_trace
from tests.programs import Access, dispatch_of

BASE = 0x7F00_0000_0000
PAGE = 4096


def pages(*numbers):
    return [Operand(f"t{number}", BASE + number * PAGE, PAGE) for number in numbers]


def reading(*numbers, **fields):
    return dispatch_of([Access(0, (BASE + number * PAGE,)) for number in numbers], **fields)


def names(trace):
    return [[operand.name for operand in each.operands] for each in trace.dispatches]


def test_a_dispatch_carries_the_operands_that_it_touches_in_the_given_order():
    trace = Trace((reading(0, 2), reading(1), reading(7)))
    named = as_trace(trace, operands=pages(3, 2, 1, 0))
    assert names(named) == [["t2", "t0"], ["t1"], []]
    assert named.warnings == ()


def test_a_given_operand_replaces_only_the_known_ones_that_it_overlaps():
    known = (
        Operand("below", BASE, PAGE),
        Operand("across", BASE + PAGE, 2 * PAGE),
        Operand("above", BASE + 3 * PAGE, PAGE),
    )
    trace = Trace((reading(0, 2, 3, operands=known),))
    assert names(as_trace(trace, operands=pages(9, 2))) == [["t2", "below", "above"]]
    assert names(as_trace(trace, operands=pages(2, 1))) == [["t2", "below", "above"]]


def test_a_given_type_and_shape_reach_the_json():
    tensor = Operand("x", BASE, PAGE, dtype="bf16", shape=(16, 128), strides=(128, 1))
    result = numaloc.analyze(as_trace(Trace((reading(0),)), operands=[tensor]), simulate=False)
    (operand,) = result.to_dict()["dispatches"][0]["operands"]
    assert [operand[key] for key in ("dtype", "shape", "strides")] == ["bf16", [16, 128], [128, 1]]


def test_strides_must_match_the_shape():
    with pytest.raises(InputError, match="a stride for each axis"):
        as_trace(Trace(()), operands=[Operand("x", BASE, PAGE, shape=(4, 4), strides=(1,))])
