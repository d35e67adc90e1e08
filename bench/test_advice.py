"""What `advise` costs, and what it finds at full size. Times are taken on one thread."""

from dataclasses import replace

import pytest

import numaloc
from bench.compare_policies import PUBLISHED
from bench.timing import race_seconds
from numaloc.advice.results import remote_removed
from numaloc.policies.relocation import Draw
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.cases import STUDY_CASES, STUDY_MACHINE
from numaloc.sources.workloads.registry import BUILT_IN

BASES = 16
# Short loops, where the default size would take minutes over so many addresses.
SHORTER = {
    **{f"{kind}-decode": {"seq_len": 64} for kind in ("mha", "gqa", "paged", "mla")},
    "projection": {"k": 512},
    "prefill": {"seq_len": 256},
    "moe": {"k": 512, "n": 512},
    "gemm": {"k": 256},
    "attention": {"seq_len": 512},
    "softmax": {"columns": 4096},
    "elementwise": {"n": 1 << 21},
    "pointer-chase": {"size_bytes": 1 << 16},
    "cyclic-sweep": {"size_bytes": 1 << 19},
}


@pytest.mark.parametrize("case", STUDY_CASES, ids=lambda case: case.name)
def test_advise(case, benchmark, report_ratio):
    trace = case.trace()

    def advise():
        return numaloc.advise(trace, STUDY_MACHINE, threads=1)

    def simulate_once():
        return numaloc.simulate(trace, STUDY_MACHINE, ideal=False, threads=1)

    advice = advise()
    total, finer = advice.total, advice.dispatches[0].full.finer_pages
    assert total.baseline.cycles == simulate_once().total.cycles
    assert max(total.remap.cycles, total.full.cycles) <= total.baseline.cycles * 1.02
    assert (finer is not None) == (case.name == "prefill")
    assert remote_removed(total.baseline, finer.simulation if finer else total.full) >= 0.9

    seconds, one_run_seconds = race_seconds(benchmark, advise, simulate_once, rounds=3)
    report_ratio(
        f"advise on {case.name}, in simulations",
        seconds / one_run_seconds,
        target=30,
        at_most=True,
        ours=f"{seconds:.2f} s, {advice.simulated_runs} runs",
        peer=f"one timed run {one_run_seconds:.2f} s",
    )


def small_launches(count, tensors):
    """Two small kernels in turn, on one of `tensors` sets of tensors after another."""
    machine = numaloc.load_machine("mi300x")
    kinds = (
        numaloc.workload("elementwise", n=8192),
        numaloc.workload("softmax", rows=16, columns=512),
    )
    traces = [with_operands(each) for each in kinds]
    distinct = [Draw.of(traces[at % 2], machine, at).trace.dispatches[0] for at in range(tensors)]
    return numaloc.Trace(tuple(replace(distinct[at % tensors], id=at) for at in range(count)))


@pytest.mark.parametrize("tensors", [2, 10_000])
def test_many_small_launches(tensors, benchmark, report_ratio):
    trace = small_launches(10_000, tensors)
    seconds, analysis_seconds = race_seconds(
        benchmark,
        lambda: numaloc.advise(trace, threads=1),
        lambda: numaloc.analyze(trace, threads=1),
        rounds=1,
    )
    report_ratio(
        f"advise on 10,000 launches, {tensors:,} of them distinct, over analyze",
        seconds / analysis_seconds,
        target=3,
        at_most=True,
        ours=f"{seconds:.2f} s",
        peer=f"analyze {analysis_seconds:.2f} s",
    )


@pytest.mark.parametrize(("name", "shape", "machine", "published"), PUBLISHED, ids=str)
def test_it_matches_the_published_order(name, shape, machine, published):
    trace = numaloc.workload(name, **shape)
    (advice,) = numaloc.advise(trace, machine).dispatches
    rival = numaloc.simulate(trace, machine, schedule=published, ideal=False).total
    after = advice.remap.simulation
    assert after.cycles <= rival.cycles * (1 + after.noise)
    before = advice.baseline.simulation
    assert after.cycles < before.cycles * (1 - before.noise)
    # Attention of this length is bound by compute, and costs next to nothing in any order.
    assert after.chiplet_cost < max(before.chiplet_cost, 1.02)


@pytest.mark.parametrize("machine", ["mi300x", "mcm4"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_no_verdict_depends_on_the_base_addresses(name, machine):
    trace = with_operands(numaloc.workload(name, **SHORTER.get(name, {})))
    model = numaloc.load_machine(machine)
    verdicts, first = set(), numaloc.analyze(trace, model)
    for seed in range(BASES):
        moved = Draw.of(trace, model, 100 + seed).trace
        verdicts.add(
            tuple(
                (each.remap.python, each.remap.saves, each.full.helps, *descriptions(each))
                for each in numaloc.advise(moved, model).dispatches
            )
        )
        assert "about as long" in numaloc.compare(first, moved, model).verdict[0]
    assert len(verdicts) == 1


def descriptions(advice):
    return sorted(each.description for each in advice.changes)


@pytest.mark.parametrize("waves", [4, 8])
@pytest.mark.parametrize("shape", [(4096, 4096), (4864, 4096), (4864, 4160), (4864, 8192)], ids=str)
def test_it_promises_little_where_an_mi300x_was_measured_to_gain_little(shape, waves):
    """ROCm's Gluon tutorial: the group size moves these GEMMs by under 2%, and a pad by 1 to 5%."""
    sizes = dict(zip("nk", shape, strict=True), m=4096, tile_m=256, tile_n=256)
    (advice,) = numaloc.advise(numaloc.workload("gemm", **sizes, waves=waves), "mi300x").dispatches
    assert max(each.speedup for each in (advice.remap, *advice.changes)) <= 1.05
