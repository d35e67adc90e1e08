"""`prune`: what it keeps, what it estimates, and that it never breaks a program."""

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import numaloc
from numaloc.machines.default import machine_like
from numaloc.sources.targets import TARGETS
from numaloc.sources.triton.candidates import Outliner, compiled_candidate, rehearsing
from numaloc.sources.triton.internals.autotuned import AutotunedLaunch
from tests.advice.configs import kernels
from tests.advice.configs.kernels import blocks, by_block, by_tile, matrices, tiles, vectors

N = 1 << 20
SCALES = [*blocks(1024, 512, STRIDE=32), *blocks(8192, 1024, 512, STRIDE=1)]
TILES = tiles((32, 32, 32, 2, 2), (128, 128, 32, 4, 2), (256, 256, 64, 8, 3))


def pruned_scales(pruner, device="cpu"):
    return pruner(SCALES, vectors(N, device), grid=by_block(N), warmup=False)


def pruned_tiles(configs, *shape, machine="mi300x", keep=1):
    pruner = numaloc.prune(kernels.product, machine, keep)
    return pruner(configs, matrices(*shape, device="meta"), grid=by_tile)


def test_it_keeps_the_coalesced_and_compiles_none_to_the_end(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kept = pruned_scales(numaloc.prune(kernels.scale, "h100", keep=2))
    assert sorted(map(SCALES.index, kept)) == [3, 4]
    assert not list(tmp_path.rglob("*.ptx"))


@pytest.mark.parametrize(("size", "best"), [(256, 0), (8192, 1), (1 << 17, 1)])
def test_the_tile_follows_the_size_and_must_fit(size, best):
    assert pruned_tiles(TILES, size, min(size, 8192), size) == [TILES[best]]


def test_one_that_is_estimated_to_fit_is_checked(monkeypatch):
    monkeypatch.setattr("numaloc.sources.triton.candidates.Candidate.lds_bytes", 1024)
    assert pruned_tiles(TILES, 8192, 8192, 8192, keep=2) == [TILES[1], TILES[0]]


def test_inside_the_autotuner_of_a_capture_it_takes_the_devices_machine(monkeypatch):
    asked = []

    def noting(*device):
        asked.append(device)
        return machine_like(*device)

    monkeypatch.setattr("numaloc.machines.default.machine_like", noting)
    pruning = {"early_config_prune": numaloc.prune(lambda: kernel, keep=1)}
    kernel = triton.autotune(SCALES, ["n"], pruning)(kernels.scale)
    with numaloc.capture(target="gfx950") as recording:
        for _ in range(2):
            kernel[by_block(N)](*vectors(N).values())
    assert asked == [("gfx950", 256, "AMD Instinct MI355X", 288 << 30)]
    assert len(recording.trace.dispatches) == 2
    assert any("STRIDE=1," in each for each in recording.trace.warnings)


def test_it_writes_nothing():
    counts = torch.zeros(1024, dtype=torch.int32)
    pruner = numaloc.prune(kernels.count, "mi300x", keep=1)
    assert len(pruner(blocks(128, 256), {"counts": counts}, grid=by_block(1024))) == 1
    assert not counts.any()


@pytest.mark.parametrize(
    ("pruner", "words"),
    [
        (numaloc.prune(kernels.scale, "mi301x", 2), "unknown machine 'mi301x'"),
        (numaloc.prune(lambda: len, "h100", 2), "is not a kernel that Triton compiles"),
        (numaloc.prune(None, "h100", 2), "is not a kernel that Triton compiles"),
        (numaloc.prune(kernels.product, "h100", 2), "TypeError"),
        pytest.param(
            numaloc.prune(kernels.scale, keep=2),
            "no GPU to take the machine from",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_when_it_cannot_judge_it_keeps_all_and_warns(pruner, words):
    with pytest.warns(RuntimeWarning, match=f"keeps all 5 configurations: .*{words}"):
        assert pruned_scales(pruner) == SCALES


def test_workgroups_that_share_a_queue_are_not_judged():
    given = {"tickets": torch.zeros(1, dtype=torch.int32), "y": torch.empty(1024)}
    configs = blocks(128, 256)
    with pytest.warns(RuntimeWarning, match="depend on each other"):
        assert numaloc.prune(kernels.queue, "h100", 1)(configs, given, grid=(4,)) == configs


def test_one_that_cannot_be_judged_is_kept_as_well():
    clustered = triton.Config(TILES[1].kwargs, num_ctas=2)
    with pytest.warns(RuntimeWarning, match="1 of product's 3 configurations could not be judged"):
        kept = pruned_tiles([clustered, *TILES[:2]], 4096, 4096, 4096, machine="h100")
    assert kept == [TILES[1], clustered]


def test_few_configurations_cost_nothing_and_keep_must_be_positive():
    assert pruned_scales(numaloc.prune(None)) == SCALES
    with pytest.raises(numaloc.InputError, match="from 1 up"):
        numaloc.prune(kernels.scale, keep=0)


def test_a_device_gets_the_nearest_preset_and_its_own_cus():
    assert machine_like("gfx942", 304).name == "mi300x"
    assert machine_like("gfx942", 38).name == "mi300x-cpx"
    assert machine_like("sm_90", 114).cus == 114
    with pytest.raises(numaloc.InputError, match="no preset has the architecture sm_89"):
        machine_like("sm_89", 128)


@pytest.mark.parametrize(
    ("target", "cus", "product", "gibibytes", "preset"),
    [
        ("sm_90", 132, "NVIDIA H100 80GB HBM3", 79.2, "h100"),
        ("sm_90", 132, "NVIDIA H800", 79.2, "h100"),
        ("sm_90", 132, "NVIDIA H200", 139.8, "h200"),
        ("sm_90", 132, "NVIDIA GH200 480GB", 94.5, "gh200"),
        ("sm_90", 132, "NVIDIA GH200 144G HBM3e", 142.5, "gh200"),
        ("sm_80", 108, "NVIDIA A100-SXM4-40GB", 39.5, "a100"),
        ("sm_80", 108, "NVIDIA A100-SXM4-80GB", 79.3, "a100-80gb"),
        ("gfx942", 304, "AMD Instinct MI325X", 256, "mi325x"),
        ("gfx942", 304, "AMD Radeon Graphics", 256, "mi325x"),
        ("gfx942", 38, "AMD Instinct MI300X", 24, "mi300x-cpx"),
        ("gfx950", 256, "AMD Instinct MI350X", 288, "mi350x"),
        ("gfx950", 256, "AMD Radeon Graphics", 288, "mi355x"),
    ],
)
def test_chips_with_as_many_cus_are_told_apart(target, cus, product, gibibytes, preset):
    assert machine_like(target, cus, product, int(gibibytes * 2**30)).name == preset


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "sm_80", "sm_90"])
def test_estimates_are_near_what_the_compiler_makes(target):
    (config,) = tiles((128, 128, 32, 4, 2 if target == "gfx942" else 3))
    launch = AutotunedLaunch(
        kernels.product, [config], matrices(256, 256, 256, "meta"), {"grid": by_tile}
    )
    with rehearsing(TARGETS[target]) as device:
        outline = Outliner(launch, TARGETS[target], device)
        estimated = outline(config)
        real = compiled_candidate(estimated.variant, estimated.variant.compile(), device)
        assert outline.compiler.lds_bytes(estimated.variant) == real.lds_bytes
    assert estimated.lds_bytes == pytest.approx(real.lds_bytes, rel=0.05)
    registers = [each.code.resources.registers_per_lane for each in (estimated, real)]
    assert registers[0] == pytest.approx(registers[1], rel=0.35)
    issues = [next(iter(each.code.issues.values())) for each in (estimated, real)]
    assert len({(each.prefetch.depth, each.to_lds, each.bytes_per_lane) for each in issues}) == 1


def test_loops_that_are_cut_short_still_give_their_length():
    given = vectors(1 << 16, "meta") | {"rounds": 12}
    del given["n"]
    launch = AutotunedLaunch(kernels.triangle, blocks(64), given, {"grid": (100,)})
    with rehearsing(TARGETS["gfx942"]) as device:
        candidate = Outliner(launch, TARGETS["gfx942"], device)(launch.configs[0])
        cut = candidate.rehearse(max_iterations=2).iterations
        assert (cut.ran, cut.whole) == (4 * (1 + 2 * 99), 12 * 100 * 101 / 2)
        assert candidate.spread(20).mean() == pytest.approx(49.5, rel=0.05)
