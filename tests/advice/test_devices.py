"""SPX against CPX: the same work on the whole chip."""

import pytest

import numaloc


def both_modes(name, **shape):
    trace = numaloc.workload(name, **shape)
    return numaloc.compare(*(numaloc.analyze(trace, each) for each in ("mi300x", "mi300x-cpx")))


def test_a_stream_is_split_and_has_the_same_memory_in_both_modes():
    result = both_modes("elementwise", n=1 << 24)
    assert (result.a.devices, result.b.devices) == (1, 8)
    assert result.total.seconds.ratio == pytest.approx(1, abs=0.25)
    assert result.total.levels["l1"].moved_bytes.ratio == 1
    (division,) = result.divisions
    assert not any(each.copied_bytes or each.combined_bytes for each in division.operands)


def test_a_product_copies_its_smaller_factor_to_every_device():
    result = both_modes("gemm", m=384, n=256 * 16, k=512)
    copied = {each.name: each.copied_bytes for each in result.divisions[0].operands}
    assert copied == {"A": 7 * 384 * 512 * 2, "B": 0, "C": 0}
    assert "split B, C and copy A (2.62 MB more)" in " ".join(result.verdict)


def test_a_second_stage_follows_its_producers():
    first, second = both_modes("mla-decode", batch=8, seq_len=128, heads=32).divisions
    assert not any(each.exchanged_bytes for each in (*first.operands, *second.operands))


def test_fewer_workgroups_than_devices():
    assert both_modes("softmax", rows=3, columns=4096).total.levels["l1"].moved_bytes.ratio == 1


def test_two_devices_are_compared_as_they_are():
    trace = numaloc.workload("elementwise", n=1 << 16)
    assert numaloc.compare(trace, trace, "mi300x-cpx").divisions == ()
