"""The full plan, on the study's kernels with short loops; bench/ has them at full size."""

from dataclasses import replace

import numpy as np
import pytest

import numaloc
from numaloc.advice import co_schedule
from numaloc.advice.candidates import PARTITIONED, candidates
from numaloc.trace.remaps import Remap
from tests.policies.samples import BASE, PAGE, survey_of_accesses
from tests.programs import Access, dispatch_of

SHAPES = [
    ("projection", {"k": 512}),
    ("projection", {"k": 512, "n": 5000, "batch": 16}),
    ("mha-decode", {"seq_len": 16}),
    ("mha-decode", {"seq_len": 16, "batch": 2}),
    ("mha-decode", {"seq_len": 8, "batch": 6, "heads": 32}),
    ("gqa-decode", {"seq_len": 16}),
    ("gqa-decode", {"seq_len": 16, "batch": 12, "heads": 16, "kv_heads": 2}),
    ("paged-decode", {"seq_len": 128, "shuffle": True, "stage2": True}),
    ("mla-decode", {"seq_len": 256, "heads": 64}),
    ("mla-decode", {"seq_len": 128, "heads": 32, "batch": 8, "splits": 2, "shuffle": True}),
    ("moe", {"k": 1024, "n": 512}),
    ("moe", {"k": 1024, "n": 256, "routing": "disjoint"}),
    ("moe", {"k": 1024, "n": 256, "routing": "random", "batch": 3}),
]
RIVALS = [{"placement": name} for name in ("first-touch", "binding", "page-groups")]


def check_plan(advice, removed=0.9):
    before, after = advice.total.baseline, advice.total.full
    assert after.remote_bytes <= (1 - removed) * before.remote_bytes
    assert after.cycles <= before.cycles * (1 + max(before.noise, advice.total.remap.noise))
    assert after.line_requests == before.line_requests
    assert advice.replicated_bytes <= 0.05 * advice.footprint_bytes
    for each in advice.dispatches:
        assert np.ptp(each.full.workgroups_per_die) <= 1


@pytest.mark.parametrize(("name", "shape"), SHAPES, ids=str)
def test_it_removes_nine_tenths_and_loses_to_no_rival(name, shape):
    trace = numaloc.workload(name, **shape)
    advice = numaloc.advise(trace, "mcm4")
    check_plan(advice)
    for policy in RIVALS:
        rival = numaloc.simulate(trace, "mcm4", ideal=False, **policy).total
        assert advice.total.full.remote_bytes <= rival.remote_bytes


@pytest.mark.parametrize("name", ["projection", "mha", "moe_shared"])
def test_it_does_as_well_from_a_log_with_no_operands(name, corpus):
    check_plan(numaloc.advise(corpus / f"kernels/{name}.jsonl.zst", "mcm4"))


def test_prefill_is_told_the_page_size_and_the_layout_that_would_do():
    shape = {"seq_len": 256, "tile_m": 64}
    trace = numaloc.workload("prefill", **shape)
    advice = numaloc.advise(trace, "mcm4")
    full = advice.dispatches[0].full
    # 32 heads of 256 B on 4 partitions: 8 heads are 2 KB.
    assert full.remote_removed < 0.9
    assert full.finer_pages.page_bytes == 2048
    assert full.finer_pages.remote_removed >= 0.9
    mixed = {each.operand: (each.groups, each.run_bytes) for each in full.finer_pages.operands}
    assert mixed == dict.fromkeys("QKVO", (16, 256))
    assert "--page-size 2KB" in " ".join(str(advice).split())
    check_plan(numaloc.advise(trace, "mcm4", page_bytes="2KB"))


def test_the_named_page_size_delivers_even_if_the_remap_alone_is_faster():
    # With translation, a die that reads a quarter of every page walks them all.
    machine = numaloc.load_machine("mcm4").with_fields({"tlb.enabled": True})
    trace = numaloc.workload("prefill", seq_len=256, tile_m=64)
    advice = numaloc.advise(trace, machine, page_bytes="2KB")
    assert advice.total.full.cycles > advice.total.remap.cycles
    check_plan(advice)


def test_runs_are_a_head_long_where_a_page_holds_several_tokens():
    trace = numaloc.workload("gqa-decode", seq_len=16, batch=1)
    (advice,) = numaloc.advise(trace, "mcm4", counts_only=True).dispatches
    mixed = {e.operand: (e.groups, e.run_bytes) for e in advice.full.finer_pages.operands}
    assert mixed["K"] == mixed["V"] == (8, 256)


@pytest.mark.parametrize("batch", [3, 5, 7, 11])
def test_sequences_that_do_not_divide_among_the_dies_are_parted_as_little_as_can_be(batch):
    # All heads of a sequence share its pages. Each die holds whole sequences and a part of one.
    spare = batch % 4
    parted_share = spare * (1 - spare / 4) / batch
    trace = numaloc.workload("gqa-decode", seq_len=16, batch=batch)
    total = numaloc.advise(trace, "mcm4", counts_only=True, replicate_budget=0).total
    left = total.full.remote_bytes / total.baseline.remote_bytes
    assert left <= parted_share / (3 / 4) + 0.02


def test_workgroups_that_exit_at_once_start_after_those_that_work():
    accesses = [
        Access(each, (BASE + each // 4 * PAGE + 64 * line,))
        for each in range(32)
        for line in range(64 if each % 2 else 1)
    ]
    (surveyed,) = survey_of_accesses(accesses).dispatches
    makers = candidates(surveyed, surveyed.page_graph(PAGE), np.zeros((32, 4)), Remap(), 1.1)
    del makers[PARTITIONED]
    for make in makers.values():
        schedule = make()
        for die in range(4):
            works = (schedule.order[schedule.dies[schedule.order] == die] % 2).tolist()
            assert works == sorted(works, reverse=True)


def test_prefill_in_the_named_layout_needs_no_smaller_pages():
    trace = numaloc.workload("prefill", seq_len=256, tile_m=64, kv_layout="head-major")
    check_plan(numaloc.advise(trace, "mcm4"))


def test_a_consumer_runs_beside_its_producers():
    advice = numaloc.advise(numaloc.workload("mla-decode", seq_len=128, heads=32, batch=12), "mcm4")
    assert advice.dispatches[1].full.remote_removed > 0.95


def test_moe_shows_each_tier_alone_and_both_together():
    (advice,) = numaloc.advise(numaloc.workload("moe", k=1024, n=512), "mcm4").dispatches
    static, dynamic = advice.full.tiers
    assert static.operands == ("W",)
    assert {"A", "C"} <= set(dynamic.operands)

    def remote(simulation):
        return {each.name: each.remote_bytes for each in simulation.operands}

    assert remote(static.simulation)["W"] == 0 < remote(static.simulation)["A"]
    assert remote(dynamic.simulation)["A"] == 0 < remote(dynamic.simulation)["W"]
    assert remote(advice.full.simulation)["W"] == remote(advice.full.simulation)["A"] == 0
    assert max(advice.full.records_per_die) < 1.05 * min(advice.full.records_per_die)


def test_one_plan_for_the_weights_serves_batches_of_any_routing():
    batches = [
        numaloc.workload("moe", k=1024, n=256, routing="random", seed=seed, top_k=2, experts=8)
        for seed in range(4)
    ]
    dispatches = (replace(each.dispatches[0], id=at) for at, each in enumerate(batches))
    advice = numaloc.advise(numaloc.Trace(tuple(dispatches)), "mcm4")
    check_plan(advice)
    for each in advice.dispatches:
        assert max(each.full.records_per_die) <= 1.1 * np.mean(each.full.records_per_die)


@pytest.mark.parametrize(("budget", "copied_pages"), [(0, 0), ("1%", 1), (0.05, 2)])
def test_the_budget_caps_the_copies(budget, copied_pages):
    # W is 2 MB and A is two pages, each of which costs three more.
    trace = numaloc.workload("projection", n=1024, k=1024)
    advice = numaloc.advise(trace, "mcm4", replicate_budget=budget)
    assert advice.replicated_bytes == advice.dispatches[0].full.replicated_bytes
    assert advice.replicated_bytes == copied_pages * 3 * PAGE


def hidden_communities():
    """Four groups of 32 workgroups with shuffled ids; a page is read by a few of one group."""
    random = np.random.default_rng(1)
    groups = random.permutation(128).reshape(4, 32)
    strays = [random.choice(128, 2, replace=False) for _ in range(20)]
    readers = [random.choice(groups[page % 4], 3, replace=False) for page in range(800)] + strays
    lines = np.arange(0, PAGE, 64)
    accesses = [
        Access(int(workgroup), tuple(BASE + page * PAGE + lines))
        for page, sharers in enumerate(readers)
        for workgroup in sharers
    ]
    return numaloc.Trace((dispatch_of(accesses),))


@pytest.mark.extras
def test_irregular_sharing_is_partitioned():
    check_plan(numaloc.advise(hidden_communities(), "mcm4", replicate_budget=0))


def test_irregular_sharing_gets_a_plan_without_the_extra(monkeypatch):
    monkeypatch.setattr(co_schedule, "has_partitioner", lambda: False)
    check_plan(numaloc.advise(hidden_communities(), "mcm4"), removed=0.3)


def test_a_saved_plan_simulates_to_the_same_result(tmp_path):
    trace, path = (
        numaloc.workload("mla-decode", seq_len=128, heads=32, batch=3),
        tmp_path / "p.json",
    )
    advice = numaloc.advise(trace, "mi300x")
    advice.save_plan(path)
    again = numaloc.simulate(trace, "mi300x", schedule=path, placement=path)
    assert again.total == advice.total.full != advice.total.baseline


def test_repeated_launches_each_get_the_plan_of_the_first():
    (dispatch,) = numaloc.workload("gqa-decode", seq_len=8).dispatches
    advice = numaloc.advise(
        numaloc.Trace(tuple(replace(dispatch, id=at) for at in range(5))), "mcm4"
    )
    check_plan(advice)
    assert len({each.full.simulation.remote_bytes for each in advice.dispatches}) == 1


def test_a_plan_that_loses_time_is_passed_over_and_reported():
    # Interleaved, a lone workgroup draws on every partition's slow memory; pinned, on one.
    build = numaloc.WorkloadBuilder()
    data, kernel = build.tensor("data", 1 << 18), build.kernel("stream", 1, waves=4)
    row, column = kernel.tile(64, 512)
    for start in kernel.loop(0, 1 << 18, 1 << 15):
        kernel.load(data[start + 512 * row + column])
    fields = {"memory.bytes_per_second": 1e10, "link.latency_cycles": 1}
    machine = numaloc.load_machine("mcm4").with_fields(fields)
    advice = numaloc.advise(build.finish(), machine)
    full = advice.dispatches[0].full
    assert full.simulation == advice.total.baseline
    assert full.slower_plan.remote_bytes == 0
    assert full.slower_plan.cycles > 2 * full.simulation.cycles
    assert full.finer_pages is None
    assert not full.helps
    assert "hardware" not in str(advice)


def test_smaller_pages_are_named_only_for_the_dispatches_that_they_help():
    advice = numaloc.advise(numaloc.workload("mla-decode", seq_len=512, batch=2), "mcm4")
    named = [each.full for each in advice.dispatches if each.full.finer_pages]
    assert named
    assert all(each.finer_pages.remote_removed > each.remote_removed for each in named)
