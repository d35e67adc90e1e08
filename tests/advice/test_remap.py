"""The remap, told nothing but the trace. bench/compare_policies.py has the published sizes."""

from dataclasses import replace

import numpy as np
import pytest

import numaloc
from tests.policies.samples import BASE
from tests.programs import Access, dispatch_of

# With an L2 this small, short loops lose reuse between rounds just as the real sizes do.
SMALL_L2 = {"l2.size_bytes": "128 KB"}
GEMM = {"m": 48 * 30, "n": 64 * 29, "k": 256, "tile_m": 48, "tile_n": 64}
ATTENTION = {"seq_len": 1024, "heads": 16, "head_dim": 32, "tile_m": 32}


def machine(name, **fields):
    return numaloc.load_machine(name).with_fields(SMALL_L2 | fields)


def function_of(source):
    names = {}
    exec(source, names)
    return names["remap"]


def hit_rate(simulation):
    return simulation.levels["l2"].hit_rate


@pytest.mark.parametrize(
    ("name", "shape", "gpu", "published", "counts_only"),
    [
        ("gemm", GEMM, machine("mi355x"), "windowed:window=8,chunk=64", False),
        ("gemm", GEMM, machine("mi355x"), "windowed:window=8,chunk=64", True),
        ("gemm", GEMM, machine("mi355x", dispatch_chunk=2, dispatch_offset=4), "windowed", True),
        ("gemm", GEMM, machine("mi300x", dies=12), "windowed:chunk=38", True),
        (
            "prefill",
            ATTENTION | {"order": "naive-head-first"},
            machine("mi300x"),
            "head-first",
            False,
        ),
        (
            "prefill",
            ATTENTION | {"heads": 12, "head_dim": 64},
            machine("mi300x", **{"l2.size_bytes": "512 KB"}),
            "head-first",
            True,
        ),
    ],
)
def test_it_matches_the_published_order_and_its_code_gives_the_prediction(
    name, shape, gpu, published, counts_only
):
    trace = numaloc.workload(name, **shape)
    (advice,) = numaloc.advise(trace, gpu, counts_only=counts_only).dispatches
    before, after = advice.baseline.simulation, advice.remap.simulation
    rival = numaloc.simulate(trace, gpu, schedule=published, counts_only=counts_only).total
    assert hit_rate(rival) > hit_rate(before) + 0.04
    assert hit_rate(after) >= hit_rate(rival) - 0.02
    assert counts_only or after.cycles <= before.cycles
    pasted = function_of(advice.remap.python)
    assert numaloc.simulate(trace, gpu, schedule=pasted, counts_only=counts_only).total == after


def test_a_gemm_that_already_groups_its_tiles_gets_the_die_chunks_that_it_lacks():
    gpu, options = machine("mi355x"), {"counts_only": True}
    (advice,) = numaloc.advise(
        numaloc.workload("gemm", **GEMM, window=8), gpu, **options
    ).dispatches
    both = numaloc.simulate(numaloc.workload("gemm", **GEMM, window=8, chunk=64), gpu, **options)
    assert hit_rate(advice.remap.simulation) >= hit_rate(both.total) - 0.02


def test_where_nothing_helps_it_says_so_and_is_the_identity():
    result = numaloc.advise(numaloc.workload("elementwise", n=1 << 18), "mi300x")
    (advice,) = result.dispatches
    assert not advice.remap.helps
    assert advice.remap.simulation == advice.baseline.simulation
    assert [function_of(advice.remap.python)(pid, 9) for pid in range(9)] == list(range(9))
    assert "No remap that was tried helps" in str(result)


def test_each_dispatch_gets_a_remap_of_its_own():
    kernels = numaloc.workload("elementwise", n=1 << 18), numaloc.workload("gemm", **GEMM)
    trace = numaloc.Trace(
        tuple(replace(each.dispatches[0], id=at) for at, each in enumerate(kernels))
    )
    advice = numaloc.advise(trace, machine("mi355x"), counts_only=True)
    assert [each.remap.helps for each in advice.dispatches] == [False, True]


def test_a_log_of_part_of_a_grid_is_not_packed_onto_one_die():
    accesses = [Access(each, tuple(range(BASE, BASE + 4096, 64))) for each in range(16)]
    trace = numaloc.Trace((dispatch_of(accesses, grid=(1024, 1, 1)),))
    (advice,) = numaloc.advise(trace, "mi300x").dispatches
    assert not advice.remap.helps
    assert np.ptp(advice.full.workgroups_per_die) == 0


def test_a_cut_trace_is_not_crowded_onto_some_dies(corpus):
    (advice,) = numaloc.advise(corpus / "accelsim/v3-truncated-sm70").dispatches
    assert min(advice.full.workgroups_per_die) > 0
