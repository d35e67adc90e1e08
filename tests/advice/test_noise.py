"""No verdict may depend on the pages that the allocator chose. bench/ tries every workload."""

from dataclasses import replace

import pytest

import numaloc
from numaloc.cost.noise import Gain
from numaloc.policies.relocation import Draw
from numaloc.sharing.operands import with_operands

CASES = [
    ("gemm", {"m": 1536, "n": 2048, "k": 256}, "mi300x"),
    ("gqa-decode", {"seq_len": 32}, "mcm4"),
    ("softmax", {"rows": 64, "columns": 8192}, "h100"),
]


def moved(trace, machine, seed):
    return Draw.of(with_operands(trace), numaloc.load_machine(machine), 100 + seed).trace


def verdicts(advice):
    return [
        (
            each.remap.python,
            each.remap.saves,
            [change.description for change in each.changes],
            each.full.helps,
        )
        for each in advice.dispatches
    ]


@pytest.mark.parametrize(("name", "shape", "machine"), CASES, ids=str)
def test_no_advice_flips_and_no_kernel_beats_itself(name, shape, machine):
    trace = numaloc.workload(name, **shape)
    first, *others = (moved(trace, machine, seed) for seed in range(3))
    expected = verdicts(numaloc.advise(first, machine))
    for other in others:
        assert verdicts(numaloc.advise(other, machine)) == expected
        assert "about as long" in numaloc.compare(first, other, machine).verdict[0]


def test_a_lucky_alignment_is_no_speedup():
    # Workgroup i reads page i, which is on its own partition only if the first page is on 0.
    trace = with_operands(numaloc.workload("elementwise", n=1 << 21))
    result = numaloc.compare(moved(trace, "mcm4", 0), trace, "mcm4")
    assert result.total.seconds.ratio < 0.9
    assert "does not last when the tensors move" in result.verdict[0]
    assert result.noise is not None


def test_a_gain_counts_only_beyond_the_spread():
    assert Gain.of([100, 101, 102], [90, 91, 92]).is_faster(0.01)
    noisy = Gain.of([100, 106, 103], [99, 98, 100])
    assert noisy.noise == pytest.approx(0.06)
    assert not noisy.is_faster(0.01)
    assert not Gain.of([100] * 3, [100.5] * 3).is_slower(0.01)


def test_less_traffic_in_the_same_time_is_offered_as_that():
    # With slow matrix units the order cannot matter to the time.
    machine = numaloc.load_machine("mi300x").with_fields({"cu.matrix_flops_per_cycle": 16})
    result = numaloc.advise(numaloc.workload("gemm", m=3072, n=4096, k=512), machine)
    remap = result.dispatches[0].remap
    assert (remap.helps, remap.saves) == (True, "traffic")
    assert remap.speedup == pytest.approx(1, abs=0.01)
    assert remap.simulation.noise < 0.01
    assert "gains no time that can be told from chance" in " ".join(str(result).split())


def test_repeats_are_searched_once():
    (small,) = numaloc.workload("gqa-decode", seq_len=8, batch=2).dispatches
    few, many = (
        numaloc.advise(numaloc.Trace(tuple(replace(small, id=at) for at in range(count))))
        for count in (4, 400)
    )
    assert many.simulated_runs == few.simulated_runs
    assert [each.id for each in many.dispatches] == list(range(400))
    assert len({id(each.full) for each in many.dispatches}) < 10
    assert many.total.baseline.line_requests == 100 * few.total.baseline.line_requests


def test_small_dispatches_past_the_limit_follow_their_like_or_are_left(monkeypatch):
    monkeypatch.setattr("numaloc.advice.sample.MAX_SMALL", 1)
    layer = numaloc.workload("gqa-decode", seq_len=8, batch=1)
    parts = [moved(layer, "mi300x", seed).dispatches[0] for seed in range(3)]
    parts += numaloc.workload("elementwise", n=4096).dispatches
    result = numaloc.advise(numaloc.Trace(tuple(replace(p, id=at) for at, p in enumerate(parts))))
    assert [each.remap.searched for each in result.dispatches] == [True] * 3 + [False]
    assert len({each.remap.python for each in result.dispatches[:3]}) == 1
    assert any("1 were not searched" in each for each in result.assumptions)
