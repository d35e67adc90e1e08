"""The validation's kernels against the definitions of the measured ones."""

import numpy as np
import pytest

from numaloc.sources.workloads.builtin.tiling import Tiling
from numaloc.trace.model import Operation
from tests.programs import accesses_of
from validation.kernels import streams
from validation.kernels.attention import flash_attention
from validation.kernels.gemm import grouped_gemm
from validation.rows import MIB

TILING = Tiling(16, 16, 16, waves=1, stages=3)


def offsets(trace, name, operation, dispatch=0):
    """By workgroup, where in a tensor each of its instructions starts."""
    chosen = trace.dispatches[dispatch]
    (tensor,) = (each for each in chosen.operands if each.name == name)
    found = {}
    for access in accesses_of(chosen):
        if access.operation == operation and tensor.base <= access.addresses[0] < tensor.end:
            found.setdefault(access.workgroup, []).append(access.addresses[0] - tensor.base)
    return found


def by_die(number, count):
    return number % 8 * (count // 8) + min(number % 8, count % 8) + number // 8


@pytest.mark.parametrize(
    ("remap", "workgroups", "overlapped"),
    [(None, None, False), ("tiles", None, False), ("tiles", 16, True), ("workgroups", 16, False)],
)
def test_tiles_go_in_the_published_order(remap, workgroups, overlapped):
    rows, columns, group = 7, 5, 3
    trace = grouped_gemm(
        (16 * rows, 16 * columns, 64),
        TILING,
        dtype="bf16",
        group_m=group,
        remap=remap,
        workgroups=workgroups,
        overlapped=overlapped,
    )
    count = rows * columns
    stored, loaded = offsets(trace, "C", Operation.WRITE), offsets(trace, "A", Operation.READ)
    for workgroup in range(workgroups or count):
        first = by_die(workgroup, workgroups) if remap == "workgroups" else workgroup
        corners = []
        for tile in range(first, count, workgroups or count):
            tile = by_die(tile, count) if remap == "tiles" else tile
            top, within = group * (tile // (group * columns)), tile % (group * columns)
            height = min(rows - top, group)
            corners.append((top + within % height, within // height))
        assert stored[workgroup] == [32 * (16 * row * columns + at) for row, at in corners]
        assert loaded[workgroup] == [
            2 * (16 * row * 64 + depth) for row, _ in corners for depth in range(0, 64, 16)
        ]


def test_a_moved_operand_lies_at_its_offset():
    trace = grouped_gemm((16, 16, 64), TILING, dtype="bf16", group_m=1, moved=("B", 72))
    bases = {each.name: each.base for each in trace.dispatches[0].operands}
    assert bases["B"] % (256 * MIB) == 72 * MIB


def test_a_packed_stream_fills_die_0_first():
    trace = streams.stream("read", 40, 1, 1, 2, packed=True)
    assert np.bincount(trace.dispatches[0].workgroup_ids.astype(int) % 8).tolist() == [32, 8]


@pytest.mark.parametrize(("grid", "blocks"), [(False, [3, 4, 5]), (True, [1, 5, 9])])
def test_a_stream_takes_its_own_blocks(grid, blocks):
    trace = streams.stream("copy", 4, 1, 1, 3, grid=grid)
    for name, operation in (("source", Operation.READ), ("target", Operation.WRITE)):
        assert offsets(trace, name, operation)[1] == [1024 * each for each in blocks]


@pytest.mark.parametrize(
    ("dtype", "lanes", "segments"),
    [
        ("fp32", "4B_per_lane_contiguous", 4),
        ("fp32", "4B_per_lane_16B_apart", 16),
        ("bf16", "4B_per_lane_contiguous", 4),
        ("bf16", "4B_per_lane_over_16_rows", 16),
    ],
)
def test_an_atomic_instruction_spans_its_segments(dtype, lanes, segments):
    (dispatch,) = streams.one_tile("atomic_add", dtype, lanes, 1, 4).dispatches
    accesses = list(accesses_of(dispatch))
    assert {len({at // 64 for at in each.addresses}) for each in accesses} == {segments}
    words = {at for each in accesses for at in each.addresses}
    assert 4 * len(words) == dispatch.operands[0].size_bytes


def test_the_second_pass_reads_what_the_first_wrote():
    trace = streams.split_k("two_pass", 2, 3, 8, 4, 1, 2)
    written = offsets(trace, "partials", Operation.WRITE).values()
    read = offsets(trace, "partials", Operation.READ, dispatch=1).values()
    expected = list(range(0, 2 * 3 * 4096, 1024))
    assert [sorted(np.concatenate(list(each))) for each in (written, read)] == [expected] * 2


@pytest.mark.parametrize(("order", "head", "block"), [("head_fastest", 1, 2), ("qblock", 2, 1)])
def test_attention_orders(order, head, block):
    trace = flash_attention(64, 4, 32, 16, 16, 1, order)
    assert offsets(trace, "O", Operation.WRITE)[9] == [2 * 32 * (16 * block * 4 + head)]
    assert offsets(trace, "K", Operation.READ)[9] == [
        64 * (4 * at + head) for at in (0, 16, 32, 48)
    ]
