"""`fast` beside the exact run, in CPU time, on dispatches whose exact run takes seconds."""

import random
import statistics
import time
from typing import NamedTuple

import pytest

from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.run import simulate_trace
from numaloc.machines import load_machine
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.registry import workload
from validation.kernels.captured import captured

CUBE = {"m": 14592, "n": 14592, "k": 14592}
TRITON = {"tile_m": 128, "tile_n": 128, "waves": 4, "stages": 3, "window": 8}
RAGGED = {"batch": 128, "seq_len": 8192, "shuffle": True, "ragged": True}
SEED = 9  # no rule was chosen on its shapes
# The machine, the workload, its parameters, and the speed-up that is aimed for.
CASES = {
    "GEMM, row-major": ("mi355x", "gemm", CUBE, 30),
    "GEMM, best order": ("mi355x", "gemm", CUBE | {"window": 8, "chunk": 64}, 30),
    "GEMM on h100": ("h100", "gemm", TRITON | {"m": 12288, "n": 8192, "k": 8192}, 10),
    "causal attention": ("mi300x", "prefill", {"seq_len": 16384, "causal": True}, 10),
    "paged decode": ("mi300x", "paged-decode", RAGGED, 10),
    "MoE": ("mi300x", "moe", {"routing": "disjoint", "batch": 16, "experts": 128, "n": 4096}, 10),
}


class Outcome(NamedTuple):
    exact_seconds: float
    seconds: float
    sampled: float
    time_error: float
    hit_rate_error: float
    rough: bool


def both_ways(preset, trace):
    machine, trace = load_machine(preset), with_operands(trace)
    plan = make_plan(trace, machine)

    def run(fast):
        began = time.process_time()
        options = SimulationOptions(ideal=False, fast=fast)
        (result,) = simulate_trace(trace, machine, plan, options, threads=1)
        return result, time.process_time() - began

    # A shared machine's speed drifts, so the short run is timed on both sides of the long one.
    before, (exact, exact_seconds), (fast, after) = run(True)[1], run(False), run(True)
    seconds = (before + after) / 2
    error = fast.cycles / exact.cycles - 1
    rates = max(abs(fast.levels[at].hit_rate - each.hit_rate) for at, each in exact.levels.items())
    return Outcome(exact_seconds, seconds, fast.sampled, error, rates, fast.rough)


@pytest.mark.parametrize("case", CASES)
def test_fast(case, report_ratio):
    preset, name, parameters, target = CASES[case]
    exact_seconds, seconds, sampled, error, rates, _ = both_ways(
        preset, workload(name, **parameters)
    )
    report_ratio(
        f"--fast, {case}",
        exact_seconds / seconds,
        target=target,
        ours=f"{seconds:.2f} s, {sampled:.1%} run; off {error:+.1%}, {100 * rates:.1f} points",
        peer=f"exact {exact_seconds:.1f} s",
    )
    assert abs(error) < 0.05
    assert rates < 0.05


def random_gemm(preset, draw):
    return gemm(preset, draw, {axis: 256 * draw.randrange(28, 64) for axis in "mnk"})


def random_shallow_gemm(preset, draw):
    """Many tokens through a layer: short loops and many rounds."""
    n, k = 1024 * draw.randrange(4, 29), draw.choice([512, 1024, 2048, 4096])
    return gemm(preset, draw, {"m": 10**12 // (n * k * 256) * 256, "n": n, "k": k})


def gemm(preset, draw, sizes):
    parameters = sizes | {"window": draw.choice([0, 0, 4, 8])}
    if (target := load_machine(preset).target).startswith("sm_"):
        wide = draw.choice([{}, {"tile_n": 256, "waves": 8}, {"waves": 8, "stages": 4}])
        parameters = TRITON | wide | parameters | {"target": target}
    return workload("gemm", **parameters)


def random_attention(_, draw):
    heads = draw.choice([8, 16, 32])
    seq_len = 1024 * draw.randrange(12, 28)
    shape = {"heads": heads, "kv_heads": heads // draw.choice([1, 1, 4]), "seq_len": seq_len}
    return workload("prefill", batch=32 // heads, causal=True, **shape)


def random_triton_attention(preset, draw):
    """With the heads fastest, which is the bad order, and several workgroups on a compute unit."""
    tokens, heads = draw.choice([(8192, 64), (12288, 40), (16384, 32), (20480, 20), (24576, 16)])
    tile_m, tile_n, warps = draw.choice([(64, 32, 4), (64, 64, 4), (128, 32, 4), (128, 64, 8)])
    stages = 2 if preset.startswith("mi") else draw.choice([2, 3])
    shape = {"tokens": tokens, "heads": heads, "kv_heads": heads // draw.choice([1, 1, 4])}
    tile = {"tile_m": tile_m, "tile_n": tile_n, "warps": warps, "stages": stages}
    return captured("causal", preset, dtype="bf16", **shape, head_dim=128, fastest="heads", **tile)


def random_decode(_, draw):
    batch, seq_len = draw.choice([(64, 16384), (96, 8192), (128, 8192), (192, 4096), (256, 4096)])
    heads = {"heads": 32, "kv_heads": draw.choice([32, 8, 8, 4])}
    pages = {"page_size": draw.choice([16, 32, 64]), "shuffle": True, "seed": draw.randrange(100)}
    ragged = draw.random() < 0.7
    return workload("paged-decode", batch=batch, seq_len=seq_len, ragged=ragged, **heads, **pages)


def random_moe(_, draw):
    routing = {"routing": "random", "batch": draw.choice([32, 64, 256, 1024])}
    sizes = {"experts": draw.choice([128, 160, 256]), "n": draw.choice([3072, 4096])}
    return workload(
        "moe", k=draw.choice([5120, 7168]), seed=draw.randrange(100), **routing, **sizes
    )


@pytest.mark.parametrize(
    ("label", "random_trace", "each_preset"),
    [
        ("GEMMs", random_gemm, 6),
        ("shallow GEMMs", random_shallow_gemm, 4),
        ("causal attentions", random_attention, 4),
        ("Triton attentions", random_triton_attention, 6),
        ("paged decodes", random_decode, 4),
        ("MoEs", random_moe, 3),
    ],
)
def test_fast_on_random_shapes(label, random_trace, each_preset, report_ratio):
    draw, presets = random.Random(SEED), ["h100", "a100-80gb", "mi355x", "mi300x"] * each_preset
    outcomes = [both_ways(each, random_trace(each, draw)) for each in presets]
    speedups = [each.exact_seconds / each.seconds for each in outcomes]
    errors = [abs(each.time_error) for each in outcomes]
    points = [100 * each.hit_rate_error for each in outcomes]
    whole = sum(each.sampled > 0.9 for each in outcomes)
    unflagged = [100 * each.hit_rate_error for each in outcomes if not each.rough]
    report_ratio(
        f"--fast, median of {len(outcomes)} random {label}",
        statistics.median(speedups),
        target=10,
        ours=f"{min(speedups):.0f}x to {max(speedups):.0f}x, {whole} run whole; "
        f"off {statistics.fmean(errors):.1%}, at worst {max(errors):.1%}; "
        f"{statistics.fmean(points):.1f} points, at worst {max(points):.1f}, "
        f"or {max(unflagged):.1f} in the {len(unflagged)} that are not called rough",
        peer=f"exact {statistics.median(each.exact_seconds for each in outcomes):.1f} s",
    )
    assert statistics.fmean(errors) < 0.03
    assert statistics.fmean(points) < 3
