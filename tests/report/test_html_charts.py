"""The maps' numbers against sets of bytes, and the axes against what makes one readable."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numaloc._core import Progress
from numaloc.report.charts.axes import linear_axis, log_axis, slowdown_axis
from numaloc.report.charts.binning import Bins, bin_dispatch
from numaloc.report.charts.partitions import traffic_figure
from numaloc.sharing.maps import ChunkRule
from numaloc.support.units import format_bytes
from numaloc.trace.model import Operand, Operation
from tests.programs import Access, dispatch_of
from tests.report.pages import BASE

ACCESSES = st.lists(
    st.builds(
        Access,
        workgroup=st.integers(0, 20),
        addresses=st.lists(st.integers(BASE + 3, BASE + 400), min_size=1, max_size=6).map(tuple),
        width_bytes=st.sampled_from([1, 4, 16]),
        operation=st.sampled_from(Operation),
        wave=st.just(0),
        line=st.just(1),
    ),
    min_size=1,
    max_size=30,
)


@given(ACCESSES, st.integers(1, 4), st.integers(1, 9), st.integers(1, 40))
def test_maps_count_the_bytes_of_each_bin(accesses, groups, max_bins, max_columns):
    dispatch = dispatch_of(accesses, operands=(Operand("x", BASE + 3, 500),))
    ids = dispatch.workgroup_ids.tolist()
    bins = Bins.cut(np.array([each % groups for each in ids], np.uint32), max_bins)
    touched = [set() for _ in range(len(bins))]
    for access in accesses:
        for address in access.addresses:
            offset = address - (BASE + 3)
            at = bins.of_workgroup[ids.index(access.workgroup)]
            touched[at] |= set(range(offset, offset + access.width_bytes))

    binned = bin_dispatch(dispatch, [bins], ["x"], max_columns, ChunkRule(), Progress())
    operand = binned.operands["x"]
    assert binned.shared[0].tolist() == [[len(a & b) for b in touched] for a in touched]
    columns = [set(range(*each)) for each in pairwise(operand.edges)]
    assert len(columns) <= max_columns
    assert set.union(*touched) <= set.union(*columns)
    assert operand.touched[0].tolist() == [[len(a & b) for b in columns] for a in touched]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=200), st.integers(1, 40))
def test_a_bin_holds_neighbours_of_one_group(groups, limit):
    bins = Bins.cut(np.array(groups, np.uint32), limit)
    assert len(bins) <= max(limit, len(set(groups)))
    assert bins.order.tolist() == sorted(range(len(groups)), key=groups.__getitem__)
    for at, (start, end) in enumerate(pairwise(bins.starts)):
        assert {(bins.of_workgroup[w], groups[w]) for w in bins.order[start:end]} == {
            (at, bins.groups[at])
        }


@given(st.lists(st.floats(1e-9, 1e15), min_size=1, max_size=4))
def test_axes_hold_their_values_with_few_distinct_labels(values):
    sizes = [round(each) for each in values]
    slowdowns = [0.9 + each % 5 for each in values]
    for axis, held in [
        (linear_axis("", values), values),
        (linear_axis("", sizes, format_bytes, 2), sizes),
        (log_axis("", values), values),
        (slowdown_axis(slowdowns), slowdowns),
    ]:
        assert all(-1e-6 <= axis.position(each) <= 1 + 1e-6 for each in held)
        labels = [tick.text for tick in axis.ticks]
        assert 2 <= len(set(labels)) == len(labels) <= 7


def test_ticks_are_round():
    assert [tick.text for tick in linear_axis("", [730]).ticks] == ["0", "200", "400", "600", "800"]
    ticks = linear_axis("", [3 << 20], format_bytes, 2).ticks
    assert [tick.text for tick in ticks] == ["0 B", "1 MB", "2 MB", "3 MB"]
    assert log_axis("", [2, 900]).position(10) == pytest.approx(1 / 3)


def test_arrows_point_from_the_sender_and_are_as_thick_as_their_bytes():
    links = traffic_figure("", [[0, 4096], [2048, 0]], [1, 1]).body
    rightwards, leftwards = links.arrows
    assert links.nodes[0].x < links.nodes[1].x
    assert (rightwards.degrees, abs(leftwards.degrees)) == (0, 180)
    assert rightwards.tip == "From partition 0 to 1\n4 KB (4,096 bytes)"
    assert rightwards.width == 2 * leftwards.width
