"""`tune` and `capture --config best`, on configurations whose order is known beforehand."""

import json
import textwrap

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl
from click.testing import CliRunner

import numaloc
from numaloc import InputError
from numaloc.advice.configs import timing
from numaloc.cli import cli
from numaloc.sources.triton.tuning import as_source, plain
from tests.advice.configs import kernels
from tests.advice.configs.kernels import blocks, by_block, by_tile, matrices, tiles, vectors
from tests.cost.simulation.harness import quarter_h100

N = 1 << 20
# A stride of 32 floats uses one element of each line.
SCALES = [*blocks(1024, STRIDE=32), *blocks(8192, 1024, STRIDE=1)]
SCRIPT = """
import sys, triton
from tests.advice.configs.kernels import *
kernel = triton.autotune([*blocks(1024, STRIDE=32), *blocks(8192, 1024, STRIDE=1)], ["n"])(scale)
print("the script's own output")
for n in map(int, sys.argv[1:]):
    kernel[by_block(n)](**vectors(n))
"""


def scaling(configs=SCALES, n=N, **options):
    kernel = triton.autotune(configs, ["n"], **options)(kernels.scale)
    return lambda: kernel[by_block(n)](**vectors(n))


def multiplying(configs, *shape):
    kernel = triton.autotune(configs, ["M", "N", "K"])(kernels.product)
    return lambda: kernel[by_tile](**matrices(*shape))


def ranked(run, **options):
    (launch,) = numaloc.tune(run, **options).launches
    return launch.configs


def command(tmp_path, script, options=(), arguments=()):
    (path := tmp_path / "script.py").write_text(textwrap.dedent(script))
    return CliRunner().invoke(cli, ["tune", *options, str(path), *map(str, arguments)])


def test_the_command_ranks_each_key_once(tmp_path):
    page = tmp_path / "tune.html"
    done = command(tmp_path, SCRIPT, ["--json", "--html", str(page)], [N, N // 2, N])
    assert done.exit_code == 0, done.output
    result = json.loads(done.stdout)
    assert (result["schema"], result["machine"], result["warnings"]) == (1, "mi300x", [])
    assert [(each["kernel"], each["key"]) for each in result["launches"]] == [
        ("scale", {"n": N}),
        ("scale", {"n": N // 2}),
    ]
    best, strided, broken = result["launches"][0]["configs"]
    assert best["values"] == {"BLOCK": 1024, "STRIDE": 1, "num_warps": 4, "num_stages": 3}
    assert (best["position"], best["reason"], best["workgroups"]) == (2, None, N // 1024)
    assert 4 * N <= best["bytes_per_second"] * best["seconds"] <= 8.01 * N
    assert strided["seconds"] > 2 * best["seconds"]
    assert broken["seconds"] is None
    assert broken["reason"] == "fails a static_assert: BLOCK is too large"
    assert eval(result["launches"][0]["best"]) == SCALES[2]
    assert page.read_text().count('class="bars"') == 2


def test_an_exact_time_is_that_of_capturing_and_simulating():
    times = {each.position: each.seconds for each in ranked(scaling(), exact=True)}
    for position in (0, 2):
        with numaloc.capture(config=position) as recording:
            scaling()()
        assert times[position] == pytest.approx(numaloc.simulate(recording.trace).total.seconds)


def test_close_calls_run_whole_and_the_rest_are_sampled(monkeypatch):
    machine = numaloc.load_machine("mi300x").with_fields({"cus_per_die": 2})
    run = multiplying(tiles((128, 128, 32, 4, 2), (32, 32, 32, 2, 2)), 2048, 2048, 4096)
    monkeypatch.setattr(timing, "_EXACT_RECORDS", 0)
    best, far = ranked(run, machine=machine)
    assert far.seconds > 1.1 * best.seconds
    assert far.sampled < best.sampled == 1
    monkeypatch.setattr(timing, "_CONFIRMED_RECORDS", 0)
    assert ranked(run, machine=machine)[0].sampled < 1


def test_only_close_calls_wait_for_drift(monkeypatch):
    machine = quarter_h100()
    run = multiplying(tiles((128, 128, 64, 4, 3), (64, 64, 64, 4, 3)), 6144, 6656, 4096)
    whole = {each.position: each for each in ranked(run, machine=machine, exact=True)}
    monkeypatch.setattr(timing, "_CONFIRMED_RECORDS", 0)
    tuning = numaloc.tune(run, machine=machine)
    best, far = tuning.launches[0].configs
    assert best.seconds == pytest.approx(whole[best.position].seconds, rel=0.04)
    assert best.l2_hit_rate == pytest.approx(whole[best.position].l2_hit_rate, abs=0.03)
    assert far.sampled < best.sampled / 2
    assert far.seconds == pytest.approx(whole[far.position].seconds, rel=0.1)
    assert far.rough
    assert not whole[far.position].rough
    assert f"Rough: #{best.position}, #{far.position}." in str(tuning)


def test_reasons_name_idle_cus_and_the_lds():
    configs = tiles((256, 256, 64, 8, 3), (128, 128, 32, 4, 2), (32, 32, 32, 2, 2))
    small, large, unfit = ranked(multiplying(configs, 512, 512, 512))
    assert (small.position, small.workgroups) == (2, 256)
    assert f"idles {1 - 16 / 304:.0%} of the CUs" in large.reason
    assert small.flops_per_second * small.seconds == pytest.approx(2 * 512**3)
    assert unfit.reason == "needs 128 KB of shared memory (LDS), of 64 KB"


def test_shallow_tiles_of_a_deep_product_miss_the_tlb():
    machine = numaloc.load_machine("a100-80gb").with_fields({"cus_per_die": 2})
    run = multiplying(tiles((128, 128, 32, 4, 4), (128, 128, 64, 4, 3)), 512, 256, 98304)
    deep, shallow = ranked(run, machine=machine)
    assert deep.position == 1
    assert "misses the TLB" in shallow.reason


def test_padding_earns_no_flops():
    configs = tiles((128, 128, 32, 4, 2), (32, 32, 32, 2, 2))
    for each in ranked(multiplying(configs, 32, 32768, 128)):
        assert each.flops_per_second * each.seconds == pytest.approx(2 * 32 * 32768 * 128)


@pytest.mark.parametrize(
    ("shape", "max_steps"), [((8192, 4096, 128), 1 << 12), ((2048, 1024, 16384), 1 << 13)]
)
def test_a_part_of_a_vast_launch_gives_the_time_of_the_whole(shape, max_steps, monkeypatch):
    machine = numaloc.load_machine("mi300x").with_fields({"cus_per_die": 2})
    run = multiplying(tiles((64, 64, 32, 4, 2)), *shape)
    (whole,) = ranked(run, machine=machine, exact=True)
    monkeypatch.setattr(timing, "_MAX_STEPS", max_steps)
    (part,) = ranked(run, machine=machine)
    assert whole.sampled == 1
    assert part.sampled < 0.3
    assert part.seconds == pytest.approx(whole.seconds, rel=0.1)
    assert part.flops_per_second * part.seconds == pytest.approx(2 * shape[0] * shape[1] * shape[2])


def test_long_affine_loops_are_traced_whole(monkeypatch):
    monkeypatch.setattr(timing, "_MAX_STEPS", 1 << 13)
    (only,) = ranked(multiplying(tiles((64, 64, 32, 4, 2)), 512, 512, 32768))
    assert only.sampled == 1


def test_ranking_leaves_the_scripts_values_alone():
    def run():
        counts = torch.zeros(1024, dtype=torch.int32, device="cuda")
        triton.autotune(blocks(128, 256, 512), [])(kernels.count)[by_block(1024)](counts)
        assert counts.tolist() == [1] * 1024

    assert len(ranked(run)) == 3


def test_the_scripts_own_pruning_is_obeyed_but_not_guesses_at_speed():
    own = {"early_config_prune": lambda configs, arguments, **keywords: configs[:2]}
    rows = ranked(scaling(prune_configs_by=own))
    assert [each.position for each in rows] == [0, 1, 2]
    assert rows[2].reason == "the script's own pruning drops it"
    for guess in (
        {"early_config_prune": numaloc.prune(kernels.scale, keep=1)},
        {"perf_model": lambda **given: 1, "top_k": 1},
    ):
        rows = ranked(scaling(prune_configs_by=guess))
        assert [each.position for each in rows if each.seconds] == [2, 0]


def test_heuristics_and_hooks_are_applied():
    hooked = []
    configs = [triton.Config({"BLOCK": size}, pre_hook=hooked.append) for size in (1024, 512)]
    strides = triton.heuristics({"STRIDE": lambda given: 32 if given["BLOCK"] == 1024 else 1})
    kernel = triton.autotune(configs, ["n"])(strides(kernels.scale))
    rows = ranked(lambda: kernel[by_block(N)](*vectors(N).values()))
    assert [each.values["BLOCK"] for each in rows] == [512, 1024]
    assert {each["BLOCK"] for each in hooked} == {512, 1024}


def test_the_machine_decides_the_target_and_the_cus():
    seen = []

    def run():
        seen.append(torch.cuda.get_device_properties(0).multi_processor_count)
        scaling(SCALES[2:])()

    assert numaloc.tune(run, machine="mi300x-cpx").target == "gfx942"
    assert numaloc.tune(run, target="sm_90").machine == "h100"
    assert seen == [38, 132]
    with pytest.raises(InputError, match="h100 is a sm_90, so it cannot run code for gfx942"):
        numaloc.tune(run, machine="h100", target="gfx942")


def test_a_script_that_fails_keeps_its_rankings(tmp_path):
    done = command(tmp_path, SCRIPT + "raise OSError('no licence')", arguments=[N])
    assert done.exit_code == 2
    assert 'triton.Config({"BLOCK": 1024, "STRIDE": 1}, num_warps=4, num_stages=3)' in done.stdout
    assert "only the launches before" in done.stderr
    assert "no licence" in done.stderr


def test_nothing_to_rank_is_explained():
    with pytest.raises(InputError, match="launched no Triton kernel"):
        numaloc.tune(lambda: None)
    with pytest.raises(InputError, match=r"launched scale, but nothing with @triton\.autotune"):
        numaloc.tune(lambda: kernels.scale[1,](**vectors(1024), BLOCK=1024, STRIDE=1))
    with pytest.raises(InputError, match="matches 'gemm'; it has scale"):
        numaloc.tune(scaling(), kernel="gemm")
    with pytest.raises(InputError, match="no such file"):
        numaloc.tune("absent.py")


def test_when_none_compiles_each_has_its_reason(tmp_path):
    script = SCRIPT.replace("*blocks(1024, STRIDE=32), *blocks(8192, 1024,", "*blocks(8192, 1000,")
    done = command(tmp_path, script, arguments=[N])
    assert done.exit_code == 2
    assert "#1 1000: does not compile: arange's range must be a power of 2" in done.stdout
    assert "none of scale's configurations can run on mi300x" in done.stderr


@pytest.mark.parametrize(
    ("config", "taken", "words"),
    [
        ((), 0, "--config best takes"),
        ("best", 2, "which simulates fastest"),
        ("scale:best", 2, "which simulates fastest"),
        (["best", "STRIDE=32"], 0, "as asked"),
    ],
)
def test_capture_takes_the_best(config, taken, words):
    with numaloc.capture(config=config) as recording:
        scaling()()
    (dispatch,) = recording.trace.dispatches
    (warning,) = (each for each in recording.trace.warnings if "not autotuned" in each)
    assert f"configuration {taken} of" in warning
    assert words in warning
    lines = numaloc.simulate(recording.trace, counts_only=True).total.line_requests
    assert lines == 2 * N // 32 * SCALES[taken].kwargs["STRIDE"]
    assert dispatch.workgroups == N // 1024


def test_a_kernel_that_is_given_other_configurations_is_chosen_for_again():
    kernel = triton.autotune(SCALES, ["n"])(kernels.scale)
    with numaloc.capture() as recording:
        for configs in (SCALES, blocks(512, 1024, STRIDE=1), SCALES[2:]):
            kernel.configs = configs
            kernel[by_block(N)](**vectors(N))
    assert [N // each.workgroups for each in recording.trace.dispatches] == [1024, 512, 1024]


def test_unusual_values_are_json_and_source():
    values = {"TYPE": tl.float16, "MODE": 'a "b"', "SHAPE": (2, 3), "SCALE": 0.5, "ON": True}
    config = triton.Config(values, num_warps=8, num_stages=2, maxnreg=128)
    assert eval(as_source(config)) == config
    assert (
        json.dumps(plain((tl.float16, float("inf"), kernels.scale))) == '["fp16", "inf", "scale"]'
    )
