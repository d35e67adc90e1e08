"""Edits that can be made today, each on a machine where its gain follows from the hardware."""

from collections import Counter
from dataclasses import replace

import pytest

import numaloc
from numaloc.advice.splitting import split
from numaloc.sharing.operands import with_operands
from numaloc.trace.model import Operation
from tests.programs import accesses_of


def column_sums(rows=32, columns=2048, passes=16, workgroups=304):
    """Each workgroup reads one line of each of its rows, again and again."""
    build = numaloc.WorkloadBuilder()
    x = build.tensor("x", workgroups * rows, columns)
    kernel = build.kernel("column_sums", workgroups, waves=4)
    row, column = kernel.tile(rows, 64)
    for _ in kernel.loop(0, passes):
        kernel.load(x[kernel.x * rows + row, column])
        kernel.wait()
    return build.finish()


def test_rows_that_crowd_one_set_are_padded():
    # A direct-mapped L1 of 256 lines holds 8 rows that are 4 KB apart, and all 32 once padded.
    machine = numaloc.load_machine("mi300x").with_fields({"l1.ways": 1})
    trace = column_sums()
    result = numaloc.advise(trace, machine)
    (advice,) = result.dispatches
    (layout,) = advice.layouts
    assert (layout.operand, advice.changes[0].kind) == ("x", "pad")
    assert layout.simulation.levels["l1"].hit_rate == pytest.approx(15 / 16)
    assert advice.baseline.simulation.levels["l1"].hit_rate < 0.5
    assert layout.simulation == numaloc.simulate(trace, machine, layout=f"x={layout.layout}").total
    assert f"--layout x={layout.layout}" in " ".join(str(result).split())


def test_rows_that_are_spread_already_are_left_alone():
    (advice,) = numaloc.advise(column_sums(columns=2048 + 64), "mi300x").dispatches
    assert advice.layouts == ()


def test_heads_are_moved_outermost_where_they_would_use_few_channels():
    # One head's 256 B of each 8 KB token all lie in one of four partitions' channels.
    trace = numaloc.workload("mha-decode", seq_len=256, batch=1, heads=32)
    machine = numaloc.load_machine("mcm4").with_fields({"tlb.enabled": True})
    orders = [
        each.layout
        for each in numaloc.advise(trace, machine).dispatches[0].layouts
        if each.layout.startswith("order")
    ]
    assert set(orders) == {"order:0,2,1,3"}


def lanes(dispatches, operation):
    accesses = (each for dispatch in dispatches for each in accesses_of(dispatch))
    return Counter(lane for a in accesses if a.operation == operation for lane in a.addresses)


@pytest.mark.parametrize("parts", [2, 3])
def test_a_split_reads_the_same_bytes_and_each_partial_result_once(parts):
    shape = {"m": 64, "n": 32, "k": 64 * 24, "tile_m": 32, "tile_n": 32}
    (whole,) = with_operands(numaloc.workload("gemm", **shape)).dispatches
    cut, combining = split(whole, parts)
    assert cut.workgroups == parts * whole.workgroups
    before, after = (lanes([each], Operation.READ) for each in (whole, cut))
    # Loads that fill the pipeline before the loop are repeated by each part.
    assert after.keys() == before.keys()
    assert before.total() <= after.total() <= 1.25 * before.total()
    assert lanes([cut], Operation.WRITE) == lanes([combining], Operation.READ)
    assert lanes([cut], Operation.WRITE).total() == parts * lanes([whole], Operation.WRITE).total()
    assert lanes([combining], Operation.WRITE) == lanes([whole], Operation.WRITE)


def test_a_dispatch_with_no_loop_cannot_be_split():
    (whole,) = with_operands(numaloc.workload("elementwise", n=8192)).dispatches
    assert split(whole, 2) is None


def test_every_repeat_of_a_kernel_gets_its_edits():
    (whole,) = numaloc.workload("gemm", m=384, n=512, k=8192).dispatches
    trace = numaloc.Trace(tuple(replace(whole, id=at) for at in range(3)))
    for each in numaloc.advise(trace, "mi300x").dispatches:
        assert each.changes[0].kind == "more workgroups"
