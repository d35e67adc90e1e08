"""`fast` against the exact run, on chips that are cut down so that both are quick."""

import json
from functools import partial

import numpy as np
import pytest

import numaloc
from numaloc.trace.model import Trace
from tests.cost.simulation.harness import quarter_h100
from tests.programs import Access, dispatch_of

CHIP = numaloc.load_machine("mi355x").with_fields(
    {"cus_per_die": 4, "l2.size_bytes": "1 MB", "llc.size_bytes": "8 MB"}
    | {"memory.bytes_per_second": 1e12, "power.budget_watts": 175, "power.idle_watts": 25}
)
GEMM = {"m": 3072, "n": 4096, "k": 8192}


def run(trace, **options):
    return numaloc.simulate(trace, CHIP, ideal=False, **options).total


def both_ways(trace, chip):
    return (numaloc.simulate(trace, chip, ideal=False, fast=each).total for each in (False, True))


def assert_time_and_hits_agree(fast, exact):
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.03)
    for level, counts in exact.levels.items():
        assert fast.levels[level].hit_rate == pytest.approx(counts.hit_rate, abs=0.04)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("gemm", GEMM),
        ("gemm", GEMM | {"window": 2, "chunk": 4}),
        ("prefill", {"seq_len": 12288, "heads": 4, "kv_heads": 1, "causal": True}),
        # These heads outgrow the LLC. Sharers that formed no convoys would then miss everywhere.
        ("prefill", {"seq_len": 12288, "heads": 4, "kv_heads": 4, "causal": True}),
        ("paged-decode", {"batch": 8, "seq_len": 8192, "shuffle": True, "ragged": True}),
        ("elementwise", {"n": 1 << 27}),
    ],
)
def test_it_agrees_with_the_exact_run(name, parameters):
    trace = numaloc.workload(name, **parameters)
    exact, fast = run(trace), run(trace, fast=True)
    assert fast.sampled < (0.4 if name == "paged-decode" else 0.1)
    assert exact.sampled == 1
    assert_time_and_hits_agree(fast, exact)
    assert fast.requested_bytes == exact.requested_bytes
    assert fast.remote_bytes == sum(map(sum, fast.link_bytes))
    assert fast.memory.moved_bytes == pytest.approx(exact.memory.moved_bytes, rel=0.2)
    assert fast.rows.hit_rate == pytest.approx(exact.rows.hit_rate, abs=0.1)


def test_it_follows_workgroups_that_their_age_puts_out_of_step():
    trace = numaloc.workload("moe", batch=256, experts=2, top_k=2, n=2048, k=8192)
    fields = {"cus_per_die": 1, "dies": 2, "cu.max_workgroups": 4, "power": None}
    fields |= {"cu.lds_lanes_per_cycle": 4, "cu.lds_bytes_per_cycle": None}
    chip = CHIP.with_fields(fields | {"cu.age_bias": 0.6})
    exact, fast = both_ways(trace, chip)
    assert fast.sampled < 0.15
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.03)
    assert fast.levels["l2"].hit_rate == pytest.approx(exact.levels["l2"].hit_rate, abs=0.04)


@pytest.mark.parametrize(
    ("gemm", "most_sampled"),
    [
        ({"m": 12288, "n": 3072, "k": 6144, "tile_n": 256, "waves": 8}, 0.5),
        # Little more than half of its requests ever hit.
        ({"m": 3072, "n": 6656, "k": 4096, "tile_n": 128, "waves": 4}, 0.5),
        # Sharers that start together need no long wait.
        ({"m": 8192, "n": 8192, "k": 4096, "tile_n": 128, "waves": 4, "window": 4}, 0.06),
    ],
)
def test_it_waits_for_sharers_that_contention_drives_apart(gemm, most_sampled):
    trace = numaloc.workload("gemm", tile_m=128, stages=3, target="sm_90", **gemm)
    exact, fast = both_ways(trace, quarter_h100())
    assert fast.sampled < most_sampled
    assert fast.rough
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.04)
    assert fast.levels["l2"].hit_rate == pytest.approx(exact.levels["l2"].hit_rate, abs=0.03)


def test_jitter_in_long_loops_is_not_taken_for_a_lasting_pace():
    build, steps, rounds = numaloc.WorkloadBuilder("fp32"), 600, 24
    data = build.tensor("data", steps, 4096)
    kernel = build.kernel("sweep", 32 * rounds, max_workgroups_per_cu=1)
    for step in kernel.loop(0, steps):
        kernel.load(data[step, 16 * kernel.thread + kernel.items(16)])
        kernel.wait()
        kernel.compute(vector=100, barriers=1)
    exact, fast = both_ways(build.finish(), CHIP)
    assert fast.sampled < 0.01  # two whole rounds would be more
    assert fast.levels["l2"].hit_rate == pytest.approx(exact.levels["l2"].hit_rate, abs=0.03)


def test_second_halves_of_lines_are_not_taken_for_sharing_that_may_drift():
    trace = numaloc.workload("moe", routing="disjoint", batch=4, experts=32, n=2048)
    chip = numaloc.load_machine("mi300x").with_fields({"cus_per_die": 8, "l2.size_bytes": "1 MB"})
    fast = numaloc.simulate(trace, chip, ideal=False, fast=True).total
    assert fast.levels["l2"].hit_rate == pytest.approx(0.5, abs=0.03)
    assert fast.sampled < 0.08
    assert not fast.rough


@pytest.mark.parametrize(("heads", "terabytes", "convoys_last"), [(4, 0.1, True), (8, 0.2, False)])
def test_it_does_not_skip_while_convoys_set_the_time(heads, terabytes, convoys_last):
    fields = {"cus_per_die": 8, "l2.size_bytes": "2 MB"}
    fields |= {"memory.bytes_per_second": terabytes * 1e12}
    trace = numaloc.workload("prefill", seq_len=8192, heads=heads, causal=True)
    exact, fast = both_ways(trace, quarter_h100().with_fields(fields))
    assert fast.sampled > 0.9 if convoys_last else fast.sampled < 0.25
    assert not fast.rough
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.02)
    assert fast.levels["l2"].hit_rate == pytest.approx(exact.levels["l2"].hit_rate, abs=0.03)


@pytest.mark.parametrize(
    "command",
    [
        partial(numaloc.simulate, fast=True),
        partial(numaloc.analyze, fast=True),
        partial(numaloc.advise, fast=True),
        numaloc.model,
    ],
)
@pytest.mark.parametrize(("tokens", "heads", "is_rough"), [(8192, 8, True), (2048, 64, False)])
def test_it_warns_when_it_skipped_convoys(command, tokens, heads, is_rough):
    # With 64 heads, no two workgroups on a die share one.
    trace = numaloc.workload("prefill", seq_len=tokens, heads=heads, causal=True)
    result = command(trace, CHIP)
    assert ('"rough": true' in json.dumps(result.to_dict())) is is_rough
    assert any("only roughly" in each for each in result.warnings) is is_rough


@pytest.mark.parametrize(
    ("shape", "tolerance"),
    [
        ({"batch": 32, "seq_len": 4096, "kv_heads": 8, "ragged": True}, 0.02),
        ({"batch": 16, "seq_len": 8192, "kv_heads": 8}, 0.04),
    ],
)
def test_heads_of_one_group_stay_in_step_through_a_skip(shape, tolerance):
    trace = numaloc.workload("paged-decode", heads=32, shuffle=True, **shape)
    exact, fast = both_ways(trace, quarter_h100())
    assert fast.sampled < 0.2
    assert fast.rough
    assert fast.cycles == pytest.approx(exact.cycles, rel=tolerance)
    assert fast.levels["l2"].hit_rate == pytest.approx(exact.levels["l2"].hit_rate, abs=0.03)


def test_heads_that_share_nothing_are_not_rough():
    trace = numaloc.workload("paged-decode", batch=8, seq_len=8192, shuffle=True)
    fast = run(trace, fast=True)
    assert fast.sampled < 0.4
    assert not fast.rough


def test_small_tiles_still_miss_in_the_llc():
    # With 12 sequences, the four heads of a group run on two dies, and each fetches a line once.
    trace = numaloc.workload("paged-decode", batch=12, seq_len=8192, kv_heads=8, shuffle=True)
    fields = {"cus_per_die": 4, "l2.size_bytes": "512 KB", "llc.size_bytes": "8 MB"}
    fields |= {"memory.bytes_per_second": 0.6e12, "power": None}
    chip = numaloc.load_machine("mi300x").with_fields(fields)
    fast = numaloc.simulate(trace, chip, ideal=False, fast=True).total
    assert fast.sampled < 0.2
    assert fast.levels["llc"].hit_rate == pytest.approx(1 / 2, abs=0.02)


def test_tiles_are_found_in_the_other_half_of_an_l2():
    trace = numaloc.workload("prefill", seq_len=8192, heads=4, kv_heads=1, causal=True)
    exact, fast = both_ways(trace, quarter_h100().with_fields({"l2.size_bytes": "3 MB"}))
    assert fast.sampled < 0.3
    assert fast.levels["l2"].hit_rate == pytest.approx(exact.levels["l2"].hit_rate, abs=0.015)


@pytest.mark.parametrize(("l2_size", "is_rough"), [("1 MB", True), ("8 MB", False)])
def test_attention_in_groups_is_rough_if_its_keys_outgrow_the_l2(l2_size, is_rough):
    trace = numaloc.workload("prefill", seq_len=8192, heads=8, kv_heads=1, causal=True)
    chip = quarter_h100().with_fields({"l2.size_bytes": l2_size, "cus_per_die": 8})
    fast = numaloc.simulate(trace, chip, ideal=False, fast=True).total
    assert fast.sampled < 0.5
    assert fast.rough is is_rough


def test_an_operand_that_just_fits_stays_in_the_llc():
    fields = {"cus_per_die": 8, "l2.size_bytes": "512 KB", "llc.size_bytes": "64 MB"}
    trace = numaloc.workload("gemm", m=3072, n=8192, k=4096)
    exact, fast = both_ways(trace, CHIP.with_fields(fields))
    assert fast.sampled < 0.08
    assert fast.rough  # so little then holds its sharers together
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.03)
    assert fast.levels["llc"].hit_rate == pytest.approx(exact.levels["llc"].hit_rate, abs=0.03)


def test_the_pace_at_a_turnover_does_not_stand_for_a_round():
    trace = numaloc.workload("moe", routing="random", batch=16, experts=28, n=3072, k=5120)
    chip = CHIP.with_fields({"memory.bytes_per_second": 0.7e12, "power": None})
    exact, fast = both_ways(trace, chip)
    assert fast.sampled < 0.08
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.02)


def test_it_skips_where_the_clock_swings_with_each_round():
    tile = {"tile_m": 128, "tile_n": 256, "waves": 8, "stages": 3, "target": "sm_90"}
    trace = numaloc.workload("gemm", m=16384, n=10240, k=1024, **tile)
    exact, fast = both_ways(trace, numaloc.load_machine("h100"))
    assert fast.sampled < 0.3
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.03)


def test_a_tail_that_empties_slowly_does_count_for_its_skips():
    trace = numaloc.workload("paged-decode", batch=16, seq_len=8192, page_size=64, ragged=True)
    exact, fast = both_ways(trace, CHIP)
    assert fast.sampled < 0.4
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.015)


def test_the_pace_of_a_tail_does_not_count_for_the_skip_before_it():
    fields = {"cus_per_die": 16, "l2.size_bytes": "4 MB", "power": None}
    fields |= {"cu.simd_register_bytes": "256 KB", "cu.age_bias": 0}
    trace = numaloc.workload("prefill", seq_len=12288, heads=4, kv_heads=1, causal=True)
    exact, fast = both_ways(trace, numaloc.load_machine("a100").with_fields(fields))
    assert fast.sampled < 0.2
    assert fast.cycles == pytest.approx(exact.cycles, rel=0.015)


@pytest.mark.parametrize("order", [{}, {"window": 2, "chunk": 4}])
def test_a_products_output_reaches_memory_once(order):
    trace = numaloc.workload("gemm", m=6144, n=6144, k=8192, **order)
    # Each round reads more than the LLC holds, so only the last one's 32 tiles stay there.
    written_bytes = 2 * (6144 * 6144 - 32 * 192 * 256)
    assert run(trace, fast=True).memory.written_bytes == pytest.approx(written_bytes, rel=0.02)


def test_an_earlier_dispatchs_dirty_lines_are_written_back_once():
    build, workgroups = numaloc.WorkloadBuilder("fp32"), 32 * 24
    data, out = build.tensor("data", workgroups, 200, 1024), build.tensor("out", workgroups, 4096)
    kernel = build.kernel("zero", workgroups)
    kernel.store(out[kernel.x, 16 * kernel.thread + kernel.items(16)])
    kernel = build.kernel("sum", workgroups, max_workgroups_per_cu=1)
    for step in kernel.loop(0, 200):
        kernel.load(data[kernel.x // 2, step, 4 * kernel.thread + kernel.items(4)])
        kernel.wait()
        kernel.compute(vector=100, barriers=1)
    kernel.store(out[kernel.x, 16 * kernel.thread + kernel.items(16)])
    written_bytes = run(build.finish(), fast=True).memory.written_bytes
    assert written_bytes == pytest.approx(2 * 4 * workgroups * 4096, rel=0.1)


@pytest.mark.parametrize("spread", [1, 200])
def test_tiles_that_overlap_do_not_empty_a_cache_that_holds_them(spread):
    build = numaloc.WorkloadBuilder("fp32")
    data = build.tensor("data", 400, 4160)
    for _ in range(2):
        kernel = build.kernel("shifted", 256, max_workgroups_per_cu=1)
        for step in kernel.loop(0, 400 - kernel.x * 37 % spread):
            kernel.load(data[step, 16 * kernel.thread + kernel.items(16) + kernel.x % 16 * 4])
            kernel.wait()
            kernel.compute(vector=300, barriers=1)
    _, again = numaloc.simulate(build.finish(), CHIP, ideal=False, fast=True).dispatches
    llc = again.simulation.levels["llc"]
    assert llc.hit_rate == pytest.approx(1, abs=0.03)
    assert llc.hits + llc.misses == pytest.approx(again.simulation.levels["l2"].misses, rel=1e-3)


def test_an_l2_at_the_datas_home_does_not_change_what_is_remote():
    trace = numaloc.workload("prefill", seq_len=12288, heads=4, kv_heads=4, causal=True)
    chip = CHIP.with_fields({"l2.side": "home", "l2.size_bytes": "4 MB"})
    fast = numaloc.simulate(trace, chip, ideal=False, fast=True).total
    assert fast.remote_bytes == pytest.approx(fast.levels["l2"].served_bytes / 2, rel=0.01)


def test_it_sees_a_last_round_that_is_unlike_the_others():
    build, rounds, steps = numaloc.WorkloadBuilder("fp32"), 12, 400
    data = build.tensor("data", 32 * rounds, steps, 4096)
    kernel = build.kernel("sweep", 32 * rounds, max_workgroups_per_cu=1)
    # The four workgroups on a die share their rows, but for those of the last round.
    ids = np.arange(32 * rounds)
    row = np.where(ids < 32 * (rounds - 1), ids // 32 * 32 + ids % 8, ids)[kernel.x]
    for step in kernel.loop(0, steps):
        kernel.load(data[row, step, 16 * kernel.thread + kernel.items(16)])
        kernel.wait()
        kernel.compute(vector=500, barriers=1)
    fast = run(build.finish(), fast=True)
    assert fast.sampled < 0.04
    assert fast.levels["l2"].hit_rate == pytest.approx(0.75 * (rounds - 1) / rounds, abs=0.015)


@pytest.mark.parametrize(
    ("size_bytes", "hit_rate"), [(12 << 20, 31 / 32), (20 << 20, 0), (24 << 20, 0), (32 << 20, 0)]
)
def test_a_sample_of_the_lines_has_the_llcs_hits_and_write_backs(size_bytes, hit_rate):
    build = numaloc.WorkloadBuilder("fp32")
    data = build.tensor("data", 32, size_bytes // 128)
    kernel = build.kernel("overwrite", 32, max_workgroups_per_cu=1)
    for _ in range(32):
        for at in kernel.loop(0, size_bytes // 128, 1024):
            kernel.store(data[kernel.x, at + 4 * kernel.thread + kernel.items(4)])
    chip = CHIP.with_fields({"l2.size_bytes": "256 KB"})
    fast = numaloc.simulate(build.finish(), chip, ideal=False, fast=True).total
    assert fast.sampled < 0.25
    assert fast.levels["llc"].hit_rate == pytest.approx(hit_rate, abs=0.02)
    written = 0 if hit_rate else 32 * size_bytes - (16 << 20)
    assert fast.memory.written_bytes == pytest.approx(written, rel=0.02)


def test_a_hot_line_still_hits_after_lines_were_sampled():
    build = numaloc.WorkloadBuilder("fp32")
    data, counters = build.tensor("data", 32, 1 << 22), build.tensor("counters", 8, 32)
    kernel = build.kernel("stream", 32, max_workgroups_per_cu=1)
    for at in kernel.loop(0, 1 << 22, 1024):
        kernel.store(data[kernel.x, at + 4 * kernel.thread + kernel.items(4)])
    kernel = build.kernel("count", 1024, waves=1)
    kernel.atomic_add(counters[kernel.x % 8, kernel.lane % 32])
    long, short = numaloc.simulate(build.finish(), CHIP, ideal=False, fast=True).dispatches
    assert long.simulation.sampled < 0.25
    assert short.simulation.memory.read_bytes <= 8 * 128


def test_its_work_grows_far_more_slowly_than_the_dispatch():
    small, large = (
        run(numaloc.workload("gemm", **GEMM | {"k": k}), fast=True) for k in (8192, 1 << 17)
    )
    assert large.sampled * large.requested_bytes < 4 * small.sampled * small.requested_bytes


@pytest.mark.parametrize(
    "trace",
    [numaloc.workload("gemm", m=768, n=1024, k=512), Trace((dispatch_of([Access(0, (0,))]),))],
)
def test_with_no_steady_state_it_runs_everything(trace):
    assert run(trace, fast=True) == run(trace)


def test_counts_only_keeps_its_counts_and_drops_its_times():
    trace = numaloc.workload("gemm", **GEMM)
    timed, counted = run(trace, fast=True), run(trace, fast=True, counts_only=True)
    assert (counted.cycles, counted.levels, counted.sampled) == (None, timed.levels, timed.sampled)


def test_analyze_says_what_share_it_simulated():
    result = numaloc.analyze(numaloc.workload("gemm", **GEMM), CHIP, fast=True)
    (dispatch,) = result.dispatches
    assert 0 < result.to_dict()["dispatches"][0]["simulation"]["sampled"] < 0.4
    assert dispatch.misses["l2"].misses == dispatch.simulation.levels["l2"].misses
    assert dispatch.misses["llc"].enough_bytes > CHIP.llc.size_bytes
    assert any("skipped" in each for each in result.assumptions)
