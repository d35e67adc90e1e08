"""Classes, remedies and verdicts on kernels whose answers follow from their construction."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

import numaloc
from numaloc.trace.model import Operand, Operation, Trace
from tests.programs import Access, dispatch_of

BASE = 1 << 40


def slices(slice_of, size_bytes=4096, workgroups=16, operation=Operation.READ, **fields):
    """Workgroup w touches all of slice `slice_of(w)`."""
    records = [
        Access(w, tuple(range(start, start + min(size_bytes, 1024), 16)), 16, operation)
        for w in range(workgroups)
        for start in range(
            BASE + slice_of(w) * size_bytes, BASE + (slice_of(w) + 1) * size_bytes, 1024
        )
    ]
    return dispatch_of(records, **{"operands": (Operand("x", BASE, 1 << 20),)} | fields)


def analysed(*dispatches, **options):
    return numaloc.analyze(Trace(dispatches), "mcm4", **options)


@pytest.mark.parametrize(
    ("dispatch", "sharing", "baseline", "page_ceiling", "remedy"),
    [
        (slices(lambda w: w), "private", 1, 1, "none"),
        (slices(lambda w: w + 1), "private", 0, 1, "pin"),
        (slices(lambda w: 0), "global", 0.25, 0.25, "replicate"),
        (slices(lambda w: 0, operation=Operation.ATOMIC), "global", 0.25, 0.25, "reduce"),
        (slices(lambda w: w // 4), "partial", 0.25, 0.25, "co-schedule"),
        (slices(lambda w: w % 4 + 1), "partial", 0, 1, "pin"),
        (slices(lambda w: w // 8), "partial", 0.25, 0.25, "replicate"),
        (slices(lambda w: 1, workgroups=1), "private", 0, 1, "pin"),
    ],
)
def test_class_locality_and_remedy(dispatch, sharing, baseline, page_ceiling, remedy):
    (operand,) = analysed(dispatch, simulate=False).dispatches[0].operands
    assert (operand.sharing, operand.remedy.action) == (sharing, remedy)
    assert (operand.locality.baseline, operand.locality.page_ceiling) == (baseline, page_ceiling)
    assert operand.locality.ceiling == (0.25 if sharing == "global" else 1)
    assert operand.locality.replication_bytes == 3 * operand.touched_bytes


def test_pages_that_defeat_pinning_name_the_size_that_would_not():
    (dispatch,) = analysed(slices(lambda w: w, size_bytes=512), simulate=False).dispatches
    assert dispatch.operand("x").locality.page_ceilings[1024] == 0.5
    assert dispatch.operand("x").remedy.page_bytes == 512
    assert "interleave at 512 B" in dispatch.verdict[1]


def test_subgroups_have_their_axis_and_span():
    (dispatch,) = analysed(slices(lambda w: w % 2, grid=(2, 8, 1)), simulate=False).dispatches
    subgroups = dispatch.operand("x").subgroups
    assert (subgroups.axes, subgroups.partitions_spanned) == ("y", 2)
    assert subgroups.members == (tuple(range(0, 16, 2)), tuple(range(1, 16, 2)))


def test_moe_activations_are_replicated_though_most_workgroups_never_read_them():
    trace = numaloc.workload("moe", routing="shared", n=256, k=768)
    activations = numaloc.analyze(trace, "mcm4", simulate=False).dispatches[0].operand("A")
    assert (activations.sharing, activations.remedy.action) == ("partial", "replicate")


def test_a_consumer_knows_whether_its_producers_share_its_partition():
    producer = slices(lambda w: w, operation=Operation.WRITE)
    consumers = slices(lambda w: w // 2, id=2), slices(lambda w: w, id=3)
    _, halves, same = analysed(producer, *consumers, simulate=False).dispatches
    assert (halves.handoffs[0].fan_out, halves.handoffs[0].size_bytes) == ((2, 2), 8 * 4096)
    assert halves.handoffs[0].same_partition == sum(w % 4 == w // 2 % 4 for w in range(16)) / 16
    assert same.handoffs[0].same_partition == 1


def test_identical_launches_are_summarised_in_text_and_listed_in_json():
    launch = slices(lambda w: w // 4)
    result = analysed(*(replace(launch, id=id) for id in range(200)), simulate=False)
    assert len(result.to_dict()["dispatches"]) == 200
    assert "200 launches like this one" in str(result)
    assert len(str(result).splitlines()) < 24


@pytest.mark.parametrize("call", [numaloc.analyze, numaloc.simulate])
def test_a_long_trace_shows_its_costliest_launch_though_it_comes_last(call):
    light = [slices(lambda w: w, 64, 1, id=id, kernel=f"light{id}") for id in range(20)]
    heavy = slices(lambda w: w, 1 << 16, id=20, kernel="heavy")
    text = str(call(Trace((*light, heavy)), "mcm4"))
    shown = [line for line in text.splitlines() if line.startswith("Dispatch ")]
    assert (len(shown), shown[-1]) == (12, "Dispatch 20: heavy  on mcm4")
    assert "9 other launches" in text or "9 not shown" in text


def test_refetching_is_not_judged_from_a_sample_of_the_workgroups():
    trace = Trace((slices(lambda w: 0),))
    assert "8.0 times over" in " ".join(numaloc.analyze(trace).dispatches[0].verdict)
    assert "times over" not in " ".join(numaloc.analyze(trace, first=2).dispatches[0].verdict)


def test_a_gate_knows_an_operand_by_its_aliases():
    operands = (Operand("x", BASE, 1 << 20, aliases=("view",)),)
    result = analysed(slices(lambda w: w // 4, operands=operands))
    assert result.failures("view.locality<50%")
    assert result.failures("view.remote_bytes>=48KB")


def test_results_are_immutable_and_the_same_from_any_thread():
    trace = numaloc.workload("mla-decode", seq_len=128, batch=2)
    expected = numaloc.analyze(trace, "mcm4", threads=1)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: numaloc.analyze(trace, "mcm4", threads=n), range(1, 5)))
    assert all(each.to_dict() == expected.to_dict() for each in results)
    with pytest.raises(FrozenInstanceError):
        expected.dispatches[0].operands[0].sharing = "global"


def test_a_million_workgroups_with_a_global_operand_and_a_sliding_window():
    workgroups, window = 1 << 20, 1 << 16
    index = np.arange(workgroups)
    ranges = numaloc.kernels.sharers(index, index + window, index)
    assert ranges.sharers.max() == window
    assert int(((ranges.ends - ranges.starts) * ranges.sharers).sum()) == workgroups * window
    everyone = numaloc.kernels.sharers(0 * index, 0 * index + 64, index)
    assert np.transpose(everyone).tolist() == [[0, 64, workgroups]]


def test_inspect_gives_strides_chunks_and_overlaps():
    (view,) = numaloc.inspect(Trace((slices(lambda w: w // 4, grid=(4, 4, 1)),)), (1, 2)).dispatches
    assert (view.linear_id, view.read_bytes, view.written_bytes) == (9, 4096, 0)
    assert [(each.stride_bytes, each.segments, each.lanes) for each in view.strides] == [
        (16, 4, 256)
    ]
    assert view.waves[0].intra_lane_stride_bytes == 1024
    assert [(each.operand, each.start - BASE, each.end - BASE) for each in view.chunks] == [
        ("x", 8192, 12288)
    ]
    assert [(each.workgroup, each.read_bytes) for each in view.overlaps] == [
        ((x, 2, 0), 4096) for x in (0, 2, 3)
    ]


@pytest.mark.parametrize(
    ("condition", "fails"),
    [
        ("locality<50%", True),
        ("locality < 0.25", False),
        ("x.locality<=.25", True),
        ("remote_bytes>=48KB", True),  # 12 of 16 workgroups fetch a 4 KB page from afar
        ("remote_bytes>49152", False),
        ("L2 hit rate>70%", True),  # three of a page's four readers hit
        ("x.l2_hit_rate>0.75", False),
        ("slowdown>1x", True),
    ],
)
def test_gate(condition, fails):
    assert bool(analysed(slices(lambda w: w // 4)).failures(condition)) == fails


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("slowdown", "in quotes"),
        ("slowdwn>1", "Did you mean 'slowdown'"),
        ("locality<50", "write 50%"),
        ("slowdown>1,3", "not a value"),
        ("slowdown>1.3", "no dispatch has that figure"),
        ("y.locality<1", "no dispatch has that figure"),
    ],
)
def test_a_gate_that_cannot_be_checked_is_an_error(condition, message):
    with pytest.raises(numaloc.InputError, match=message):
        analysed(slices(lambda w: w), simulate=False).failures(condition)


def test_a_bare_number_is_the_workgroup_at_that_x():
    trace = Trace((slices(lambda w: w // 4, grid=(4, 4, 1)),))
    assert [view.linear_id for view in numaloc.inspect(trace, 3).dispatches] == [3]
