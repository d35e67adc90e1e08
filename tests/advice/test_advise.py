"""The command and its JSON, on every kind of trace and machine."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import numaloc
from numaloc._core.trace import ProgramBuilder
from numaloc.cli import cli
from numaloc.machines import preset_names
from tests.policies.samples import BASE, scattered_surveys
from tests.programs import Access, dispatch_of

MHA = ["workload:mha-decode", "--set", "seq_len=16", "--machine", "mcm4"]
# Its heads are dealt over all dies, so a remap helps.
PREFILL = ["workload:prefill", "--set", "seq_len=256", "--set", "order=naive-head-first"]


def run(*arguments):
    return CliRunner().invoke(cli, [str(each) for each in arguments])


def check_never_worse(advice):
    total = advice.total
    noise = max(total.baseline.noise, total.remap.noise, 0.01)
    assert total.remap.cycles <= total.baseline.cycles * (1 + noise)
    assert total.full.cycles <= max(total.baseline.cycles, total.remap.cycles) * (1 + noise)
    assert advice.replicated_bytes <= advice.replicate_budget * advice.footprint_bytes
    for each in advice.dispatches:
        assert sum(each.full.workgroups_per_die) == each.baseline.simulation.workgroups
    assert "Remap" in str(advice)


def test_the_json_has_the_promised_fields():
    found = json.loads(run("advise", *MHA, "--json").stdout)
    (dispatch,) = found["dispatches"]
    assert (found["schema"], dispatch["id"]) == (1, 1)
    assert dispatch["remap"].keys() >= {"simulation", "python", "triton", "hip"}
    assert dispatch["full"]["workgroups_per_die"] == [32] * 4
    assert dispatch["full"]["replicated_bytes"] == found["replicated_bytes"]
    for part in ("baseline", "remap", "full"):
        simulation = dispatch[part]["simulation"]
        assert simulation["slowdown"] == simulation["cycles"] / simulation["ideal_cycles"]
    simulated = json.loads(run("simulate", *MHA, "--json").stdout)["total"]
    assert dispatch["baseline"]["simulation"] | {"noise": None} == simulated
    assert 0 <= dispatch["baseline"]["simulation"]["noise"] < 0.1
    assert (dispatch["remap"]["withheld"], dispatch["remap"]["caution"]) == (None, None)


def test_the_saved_remap_and_plan_reproduce_their_figures(tmp_path):
    remap, plan = tmp_path / "remap.py", tmp_path / "plan.json"
    saving = ["--code", "python", "--save-remap", remap, "--save-plan", plan]
    (advice,) = json.loads(run("advise", *PREFILL, *saving, "--json").stdout)["dispatches"]
    assert advice["remap"]["helps"]
    for part, policy in (("remap", ["--schedule", f"{remap}:remap"]), ("full", ["--plan", plan])):
        again = json.loads(run("simulate", *PREFILL, *policy, "--json").stdout)["total"]
        assert again == advice[part]["simulation"] | {"noise": None}
    assert run("check-remap", f"{remap}:remap", "--workgroups", "1-200").exit_code == 0


@pytest.mark.parametrize("language", ["triton", "hip", "python"])
def test_the_report_shows_the_code_as_it_must_be_pasted(language):
    code = json.loads(run("advise", *PREFILL, "--json").stdout)["dispatches"][0]["remap"][language]
    assert code in run("advise", *PREFILL, "--code", language).stdout


@settings(max_examples=10)
@given(scattered_surveys(), st.sampled_from(["mcm4", "a100"]), st.sampled_from([0, 0.05, 500]))
def test_no_advice_loses_time(survey, machine, budget):
    check_never_worse(numaloc.advise(survey.trace, machine, replicate_budget=budget))


@pytest.mark.parametrize("machine", preset_names())
def test_every_preset(machine):
    check_never_worse(numaloc.advise(numaloc.workload("gemm", m=1000, n=1000, k=64), machine))


def test_an_nvidia_trace_of_several_dispatches(corpus):
    check_never_worse(numaloc.advise(corpus / "accelsim/v3-bfs-run-sm80", "a100"))


@pytest.mark.parametrize("dies", [1, 4])
def test_one_partition_has_nothing_to_pin(dies):
    machine = numaloc.load_machine("mi300x").with_fields({"dies": dies, "partitions": 1})
    advice = numaloc.advise(numaloc.workload("gemm", m=1000, n=1000, k=64), machine)
    check_never_worse(advice)
    assert (advice.total.full, advice.replicated_bytes) == (advice.total.remap, 0)
    assert "hardware" not in str(advice)


def test_a_trace_with_no_dispatch():
    assert numaloc.advise(numaloc.Trace(())).dispatches == ()


def test_counts_only_and_first():
    trace = numaloc.workload("gqa-decode", seq_len=16, batch=8)
    (advice,) = numaloc.advise(trace, "mcm4", counts_only=True, first=128).dispatches
    full = advice.full
    assert (full.simulation.cycles, full.gap_closed, full.simulation.workgroups) == (
        None,
        None,
        128,
    )
    assert full.remote_removed > 0.9


def test_the_result_does_not_depend_on_the_thread_count():
    trace = numaloc.workload("mla-decode", seq_len=64, heads=32, batch=3)
    assert numaloc.advise(trace, "mcm4", threads=1) == numaloc.advise(trace, "mcm4", threads=3)


def test_a_kernels_name_reaches_neither_the_code_nor_the_terminal():
    name = '"""\nimport os  # \x1b[31m*/'
    advice = numaloc.advise(numaloc.Trace((dispatch_of([Access(0, (BASE,))], kernel=name),)))
    remap = advice.dispatches[0].remap
    assert "import os" not in remap.python + remap.triton + remap.hip
    assert "\x1b" not in str(advice)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--replicate-budget", "-1"], "the replication budget: '-1' is not a share"),
        (["--replicate-budget", "64MB"], "like 0.05 or 5%"),
        (["--page-size", "3KB"], "power of two from 256B to 2MB"),
        (["--first", "0"], "first must be 1 or more"),
        (["--save-plan", "missing/plan.json"], "cannot write missing/plan.json"),
    ],
)
def test_a_bad_option_exits_2_with_its_cause(option, message):
    result = run("advise", *MHA, *option)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_lane_across_two_tensors_and_a_dispatch_with_no_record():
    operands = numaloc.Operand("low", BASE, 6), numaloc.Operand("high", BASE + 6, 64)
    across = dispatch_of([Access(pid, (BASE + 4,)) for pid in range(9)], operands=operands)
    idle = numaloc.Dispatch(2, "idle", ProgramBuilder().finish((4, 1, 1)))
    trace = numaloc.Trace((across, idle))
    check_never_worse(numaloc.advise(trace, "mcm4"))
    assert numaloc.compare(trace, numaloc.analyze(trace, "mi300x-cpx")).divisions
