"""What following reuse distances adds to a simulation. Both are timed on one thread."""

import pytest

import numaloc
from bench.timing import race_seconds
from numaloc.cost.misses import EXACT_LOOKUPS, MissProfiler
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands


def test_miss_classes(benchmark, report_ratio):
    machine = numaloc.load_machine("mi300x")
    trace = with_operands(numaloc.workload("gemm", m=4096, n=4096, k=4096, tile_m=128, tile_n=128))
    plan, options = make_plan(trace, machine), SimulationOptions(ideal=False)

    def simulate(observer=None):
        return simulate_runs(trace, [Run(machine, plan, options, observer)], threads=1)[0][0]

    def class_misses(exact_lookups=EXACT_LOOKUPS):
        profiler = MissProfiler(trace, machine, exact_lookups)
        return profiler.misses(0, simulate(profiler.observer), "ABC")

    sampled, exact = class_misses(), class_misses(1 << 40)
    for level, truth in exact.items():
        for kind in ("compulsory", "capacity", "conflict"):
            expected = pytest.approx(getattr(truth, kind), abs=0.05 * truth.misses)
            assert getattr(sampled[level], kind) == expected

    seconds, plain_seconds = race_seconds(benchmark, class_misses, simulate)
    report_ratio(
        "a simulation with miss classes, in simulations",
        seconds / plain_seconds,
        target=1.25,
        at_most=True,
        ours=f"{seconds:.2f} s",
        peer=f"one timed run {plain_seconds:.2f} s",
    )
