"""Bytes and roofs against the closed forms of the classic trades, and fit against arithmetic."""

import json

import pytest

import numaloc
from numaloc.trace.model import Operand, Trace
from tests.programs import Access, dispatch_of

WORD_BYTES, KB, MB = 2, 1 << 10, 1 << 20
MI300X = numaloc.load_machine("mi300x")


def analysed(name, machine=MI300X, options=None, **parameters):
    trace = numaloc.workload(name, **parameters)
    return numaloc.analyze(trace, machine, **options or {"counts_only": True})


def words(result, level):
    moved = {}
    for dispatch in result.dispatches:
        for each in dispatch.roofline.operands:
            moved[each.name] = moved.get(each.name, 0) + each.levels[level].moved_bytes / WORD_BYTES
    return moved


def test_an_fp16_add_has_intensity_one_sixth_and_sits_under_the_memory_roof():
    n = 1 << 21
    # Flushed, the LLC keeps no written line from memory.
    machine = MI300X.with_fields({"llc.flushed": True})
    (dispatch,) = analysed("elementwise", machine, {"ideal": False}, n=n).dispatches
    roofline, seconds = dispatch.roofline, dispatch.simulation.seconds
    assert (roofline.flops, roofline.intensity) == (n, 1 / 6)
    for level in ("l1", "l2", "llc", "memory"):
        roof = roofline.levels[level]
        assert (roof.intensity, roof.read_amplification, roof.reuse) == (1 / 6, 1, 1)
        assert roof.bytes_per_second == 6 * n / seconds
    memory = roofline.levels["memory"]
    assert memory.roof_flops_per_second == pytest.approx(5.3e12 / 6)
    assert memory.ridge == pytest.approx(1307.4e12 / 5.3e12, rel=1e-3)
    assert roofline.flops_per_second == pytest.approx(memory.utilization * 5.3e12 / 6)
    assert memory.utilization < 1
    assert roofline.levels["link"].moved_bytes == pytest.approx(0.75 * 6 * n, rel=0.05)


@pytest.mark.parametrize("tile", [64, 128, 256])
def test_gemm_traffic_falls_with_the_tile(tile):
    n = 512
    result = analysed("gemm", m=n, n=n, k=n, tile_m=tile, tile_n=tile)
    assert words(result, "l1") == {"A": n**3 / tile, "B": n**3 / tile, "C": n * n}
    roofline = result.dispatches[0].roofline
    assert roofline.intensity == pytest.approx(n / 3)
    assert roofline.levels["l1"].intensity == pytest.approx(1 / (2 / tile + 1 / n))
    a = roofline.operands[0]
    assert a.reuse_available == a.levels["memory"].reuse == n / tile
    assert (a.levels["l1"].read_amplification, a.levels["memory"].read_amplification) == (
        n / tile,
        1,
    )


def test_the_roof_is_the_peak_past_the_ridge():
    roofline = analysed("gemm", m=1024, n=1024, k=1024).dispatches[0].roofline
    memory = roofline.levels["memory"]
    assert memory.intensity > memory.ridge
    assert memory.roof_flops_per_second == roofline.peak_flops_per_second


@pytest.mark.parametrize(("variant", "reads"), [("three-pass", 3), ("online", 2)])
def test_softmax_reads_rows_that_outgrow_the_l1_again_from_the_l2(variant, reads):
    result = analysed("softmax", rows=8, columns=32768, variant=variant)
    x = result.dispatches[0].roofline.operands[0]
    assert [x.levels[level].read_amplification for level in ("l2", "llc")] == [reads, 1]
    assert (x.levels["l2"].reuse, x.reuse_available) == (1, reads)


def test_flash_attention_moves_n_squared_d_squared_over_m_words():
    n, d, tile_m = 512, 64, 128
    sizes = {"seq_len": n, "heads": 1, "head_dim": d, "tile_m": tile_m}
    flash = words(analysed("attention", **sizes), "l1")
    assert sum(flash.values()) == 2 * n * d + 2 * n**2 * d**2 / (tile_m * d)
    plain = words(analysed("attention", **sizes, variant="plain"), "l1")
    assert plain == flash | {"S": 3 * n**2, "P": 2 * n**2}


def test_sparse_lines_amplify_reads():
    (dispatch,) = analysed("cyclic-sweep", size_bytes=MB, stride_bytes=128, passes=1).dispatches
    assert dispatch.roofline.line_use == 16 / 128
    assert dispatch.roofline.levels["memory"].read_amplification == 128 / 16
    assert any("buffer use 12% of each 128 B line" in each for each in dispatch.verdict)


def test_a_log_has_flops_only_if_given():
    trace = Trace((dispatch_of([Access(0, tuple(range(1 << 40, (1 << 40) + 256, 4)))]),))
    unknown = numaloc.analyze(trace).dispatches[0].roofline
    assert (unknown.flops, unknown.levels["l1"].roof_flops_per_second) == (None, None)
    assert numaloc.analyze(trace, flops=512).dispatches[0].roofline.levels["l1"].intensity == 2


def test_the_first_workgroups_have_their_share_of_the_flops_and_no_known_footprint():
    (dispatch,) = analysed("elementwise", options={"first": 16}, n=1 << 18).dispatches
    assert dispatch.roofline.flops == 16 * 2048
    assert dispatch.roofline.levels["l1"].intensity == 1 / 6
    assert dispatch.roofline.levels["l1"].read_amplification is None


def test_an_unlimited_rate_leaves_the_json_finite():
    machine = MI300X.with_fields(
        {"link.bytes_per_second": "inf", "cu.matrix_flops_per_cycle": "inf"}
    )
    result = analysed("elementwise", machine, {"diagnose": True}, n=4096)
    json.dumps(result.to_dict(), allow_nan=False)
    assert result.dispatches[0].roofline.levels["link"].ridge is None
    assert "unlimited peak" in str(result)


def with_tiers(memory_bytes):
    return MI300X.with_fields(
        {"memory.size_bytes": memory_bytes, "host.size_bytes": 2 * MB}
        | {"nvme.size_bytes": MB, "nvme.bytes_per_second": 8e9}
    )


@pytest.mark.parametrize(
    ("memory_mb", "spilled_mb", "unplaced_mb"),
    [(6, [], 0), (5, [1], 0), (3, [2, 1], 0), (1, [2, 1], 2)],
)
def test_a_working_set_spills_to_the_host_and_then_to_nvme(memory_mb, spilled_mb, unplaced_mb):
    result = analysed("elementwise", with_tiers(memory_mb * MB), {"simulate": False}, n=MB)
    (dispatch,) = result.dispatches
    capacity = dispatch.capacity
    assert (capacity.working_set_bytes, capacity.fits) == (6 * MB, not spilled_mb)
    assert [(each.tier, each.size_bytes, each.seconds) for each in capacity.spills] == [
        (tier, size * MB, size * MB / rate)
        for tier, size, rate in zip(("host", "nvme"), spilled_mb, (64e9, 8e9), strict=False)
    ]
    assert capacity.unplaced_bytes == unplaced_mb * MB
    assert any("does not fit" in each for each in dispatch.verdict) == bool(spilled_mb)


def test_dispatches_that_each_fit_may_not_fit_together():
    machine = with_tiers(6 * MB)
    result = analysed("elementwise", machine, {"simulate": False}, n=MB, ops=2, fused=False)
    assert all(each.capacity.fits for each in result.dispatches)
    assert result.capacity.working_set_bytes == 5 * 2 * MB  # three inputs, their first sum, and y
    assert "all dispatches, 10 MB, does not fit" in str(result)


def test_untouched_bytes_are_no_part_of_the_working_set():
    operands = (Operand("cache", 1 << 40, 1 << 39),)
    trace = Trace((dispatch_of([Access(0, (1 << 40,))], operands=operands),))
    assert numaloc.analyze(trace, simulate=False).capacity.working_set_bytes == 4
