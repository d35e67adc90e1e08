"""What `advise` costs, in simulations of the same trace. Both are timed on one thread."""

import pytest

import numaloc
from bench.timing import race_seconds
from numaloc.advice.results import remote_removed
from numaloc.sources.workloads.cases import STUDY_CASES, STUDY_MACHINE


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
    assert max(total.remap.cycles, total.full.cycles) <= total.baseline.cycles
    assert (finer is not None) == (case.name == "prefill")
    assert remote_removed(total.baseline, finer.simulation if finer else total.full) >= 0.9

    seconds, one_run_seconds = race_seconds(benchmark, advise, simulate_once, rounds=3)
    report_ratio(
        f"advise on {case.name}, in simulations",
        seconds / one_run_seconds,
        target=15,
        at_most=True,
        ours=f"{seconds:.2f} s, {advice.simulated_runs} runs",
        peer=f"one timed run {one_run_seconds:.2f} s",
    )
