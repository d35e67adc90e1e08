"""What work costs, the clock that a power budget allows, and jitter, against closed forms."""

import math
import statistics
from dataclasses import replace

import pytest

import numaloc
from numaloc import WorkloadBuilder
from numaloc.trace.model import Trace
from tests.cost.simulation.harness import machine_of, simulate, simulate_all

STEPS = 200
ONE_CU = {"dies": 1, "partitions": 1, "cus_per_die": 1, "cu.lds_lanes_per_cycle": 16}


def looping(dtype="fp16", waves=4, workgroups=1, steps=STEPS, **work):
    build = WorkloadBuilder(dtype)
    data = build.tensor("data", 1024)
    kernel = build.kernel("loop", workgroups, waves=waves, max_workgroups_per_cu=1)
    kernel.load(data[kernel.lane])
    for _ in kernel.loop(0, steps):
        kernel.compute(**work, barriers=1)
    return build.finish()


def cycles_per_step(fields, **kernel):
    return simulate(looping(**kernel), machine_of("mcm4", ONE_CU | fields)).cycles / STEPS


# A SIMD takes 1000 cycles for these FLOPs, and 400 for these instructions.
PRODUCT, VECTOR = {"matrix_flops": 512_000}, {"vector": 100}


@pytest.mark.parametrize(
    ("fields", "kernel", "cycles"),
    [
        ({}, PRODUCT | VECTOR | {"dtype": "fp32", "serial": False}, 1400),
        ({"matrix.fp32": 0.125}, PRODUCT | {"dtype": "fp32"}, 8000),
        ({"matrix.fp8": 2}, PRODUCT | {"dtype": "fp8"}, 500),
        ({"matrix.wave": 0.5}, PRODUCT | {"matrix_kind": "wave"}, 2000),
        ({"matrix.wave": 0.5}, PRODUCT, 1000),
        (
            {"cu.fma_flops_per_cycle": 256},
            PRODUCT | {"dtype": "fp32", "matrix_kind": "vector"},
            8000,
        ),
        ({"cu.transcendental_lanes_per_cycle": 4}, VECTOR | {"transcendental": 50}, 200 + 800),
        ({"cu.lds_bytes_per_cycle": 128}, {"lds": 10, "lds_bytes": 12_800}, 4 * 100),
        ({"cu.wave_issue_cycles": 10}, VECTOR, 1000),
        ({"cu.wave_issue_cycles": 10}, VECTOR | {"waves": 16}, 4 * 400),
        ({"cu.barrier_cycles": 50, "cu.lds_latency_cycles": 30}, {"lds": 10, "waves": 1}, 40 + 80),
        ({"cu.barrier_lds_cycles": 50}, {"lds": 100}, 4 * (400 + 50)),
        ({"cu.overlap": 1}, PRODUCT | VECTOR | {"serial": False}, 1000),
        ({"cu.overlap": 0.75}, PRODUCT | VECTOR | {"serial": False}, 1100),
        ({"cu.overlap": 1}, PRODUCT | VECTOR | {"serial": True}, 1400),
        ({}, PRODUCT | VECTOR | {"serial": True, "waves": 8}, 2000),
        ({"cu.serial_blocking": 1}, PRODUCT | VECTOR | {"serial": True, "waves": 8}, 2800),
        ({}, PRODUCT | {"matrix_kind": "async", "waves": 1}, 250),
        # The product runs on behind the barrier.
        (
            {"cu.overlap": 1, "cu.barrier_cycles": 300},
            PRODUCT | {"serial": False, "matrix_kind": "warpgroup"},
            1000,
        ),
    ],
)
def test_a_step_takes_what_its_work_and_the_rates_imply(fields, kernel, cycles):
    assert cycles_per_step(fields, **kernel) == pytest.approx(cycles, rel=0.01)


@pytest.mark.parametrize(
    ("machine", "dtype", "teraflops"),
    [
        ("mi300x", "fp32", 163.4),
        ("mi355x", "fp64", 78.6),
        ("h100", "tf32", 494.7),
        ("a100", "fp32", 19.5),
    ],
)
def test_a_gemm_stays_under_its_types_peak(machine, dtype, teraflops):
    shape = {"m": 2432, "n": 2048, "k": 1024, "tile_m": 128, "tile_n": 128, "tile_k": 32}
    trace = numaloc.workload("gemm", **shape, dtype=dtype, stages=3)
    roofline = numaloc.analyze(trace, machine, ideal=False).dispatches[0].roofline
    assert roofline.peak_flops_per_second == pytest.approx(teraflops * 1e12, rel=0.01)
    assert 0.3 < roofline.flops_per_second / roofline.peak_flops_per_second < 1


@pytest.mark.parametrize("share", [0.36, 0.81, 2])
def test_the_clock_goes_with_the_root_of_the_power_that_is_left(share):
    unthrottled_watts = 2048 * 2.1e9 * 1e-12
    power = {"power.matrix_pj_per_flop": 1, "power.idle_watts": 5}
    machine = machine_of(
        "mcm4", ONE_CU | power | {"power.budget_watts": 5 + share * unthrottled_watts}
    )
    result = simulate(looping(**PRODUCT, steps=1000), machine)
    speed = min(math.sqrt(share), 1)
    assert result.clock_hz == pytest.approx(speed * 2.1e9, rel=0.01)
    assert result.cycles == pytest.approx(1e6 / speed, rel=0.01)
    assert result.busy_cycles["matrix"] == pytest.approx(result.cycles, rel=0.001)


def test_a_rested_chip_spends_its_burst_once():
    unthrottled_watts = 2048 * 2.1e9 * 1e-12
    joules = 4 * 1000 * 512_000 * 1e-12  # of one dispatch
    power = {"power.matrix_pj_per_flop": 1, "power.budget_watts": 0.36 * unthrottled_watts}
    machine = machine_of("mcm4", ONE_CU | power | {"power.burst_joules": 1.36 * joules})

    def speeds(dispatches):
        trace = Trace(tuple(replace(each, id=at) for at, each in enumerate(dispatches)))
        return [each.clock_hz / 2.1e9 for each in simulate_all(trace, machine)]

    different = [looping(**PRODUCT, steps=steps).dispatches[0] for steps in (1000, 1001, 1002)]
    assert speeds(different) == pytest.approx([1, math.sqrt(0.36 / 0.64), 0.6], rel=0.01)
    # The first of a long series stand for the rest, which find no rest.
    assert speeds(different[:1] * 5) == pytest.approx([0.6] * 5, rel=0.01)


def test_older_workgroups_end_first_and_the_unit_stays_busy():
    build = WorkloadBuilder("fp16")
    data = build.tensor("data", 2, 64)
    kernel = build.kernel("loop", 2, waves=4)
    for _ in kernel.loop(0, STEPS):
        kernel.compute(**PRODUCT, barriers=1)
    kernel.load(data[kernel.x, kernel.lane])
    trace = build.finish()
    fair, biased = (
        simulate(trace, machine_of("mcm4", ONE_CU | {"cu.age_bias": bias}), ideal=False)
        for bias in (0, 0.5)
    )
    assert fair.cycles == pytest.approx(2 * 1000 * STEPS, rel=0.01)
    assert biased.cycles == pytest.approx(fair.cycles, rel=0.01)
    # Taking turns, each wave waits for as long as it works. The one that is left alone does not.
    assert fair.stall_cycles["execution"] == pytest.approx(8 * 1000 * STEPS, rel=0.01)
    assert biased.stall_cycles["execution"] < 0.85 * fair.stall_cycles["execution"]


def test_traffic_takes_power_from_the_clock():
    trace = numaloc.workload("gemm", m=768, n=1024, k=2048)
    fields = {"cus_per_die": 2, "power.budget_watts": 40, "power.matrix_pj_per_flop": 1}
    free = simulate(trace, machine_of("mi300x", fields), ideal=False)
    costly = simulate(
        trace, machine_of("mi300x", fields | {"power.fabric_pj_per_byte": 50}), ideal=False
    )
    watts = costly.levels["l2"].fetched_bytes * 50e-12 / costly.seconds
    assert costly.clock_hz / free.clock_hz == pytest.approx(math.sqrt(1 - watts / 40), rel=0.06)
    assert watts > 8


def test_jitter_has_its_size_and_repeats_with_its_seed():
    machine, trace = machine_of("mcm4", ONE_CU | {"loop_jitter": 0.02}), looping(**PRODUCT)
    times = [simulate(trace, machine, seed=seed, ideal=False).cycles for seed in (*range(200), 0)]
    assert times[-1] == times[0]
    assert statistics.fmean(times) == pytest.approx(1000 * STEPS, rel=0.005)
    assert statistics.stdev(times) == pytest.approx(0.02 * 1000 * STEPS, rel=0.15)
