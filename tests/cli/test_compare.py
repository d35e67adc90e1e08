"""Two runs side by side, through the API and as a user types it."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

import numaloc
from numaloc.cli import cli
from numaloc.trace.model import Trace

N = 1 << 16
ADD = "workload:elementwise", "--set", f"n={N}"


def run(*arguments, exit_code=0, **options):
    arguments = ["compare", *map(str, arguments)]
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result


def as_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def launches(*kernels):
    (add,) = numaloc.workload("elementwise", n=512).dispatches
    return Trace(tuple(replace(add, id=at, kernel=name) for at, name in enumerate(kernels, 1)))


def test_fusion_spares_the_intermediate_sums():
    result = as_json(*ADD, "--set", "ops=4", "--set-a", "fused=false")
    total = result["total"]
    assert total["launches"] == {"a": 4, "b": 1, "ratio": 0.25}
    assert total["levels"]["l2"]["moved_bytes"] == {"a": 24 * N, "b": 12 * N, "ratio": 0.5}
    assert total["levels"]["l2"]["intensity"] == {"a": 1 / 6, "b": 1 / 3, "ratio": 2}
    assert total["operands"]["sum1"]["l2"] == {"a": 4 * N, "b": None, "ratio": None}
    assert [(each["ids_a"], each["ids_b"]) for each in result["pairs"]] == [([1, 2, 3, 4], [1])]
    assert "faster than A" in result["verdict"][0]
    assert result["a"] == {"label": "workload:elementwise, fused=false", "machine": "mi300x"}


def test_the_scores_account_for_what_flash_attention_saves():
    plain, flash = (
        numaloc.workload("attention", seq_len=256, heads=1, variant=variant)
        for variant in ("plain", "flash")
    )
    result = numaloc.compare(plain, flash)
    moved = result.total.levels["l1"].moved_bytes
    assert moved.a - moved.b == 5 * 256**2 * 2
    assert "S and P account for 100%" in result.verdict[1]
    (pair,) = result.pairs
    assert (pair.kernel_a, pair.kernel_b) == (
        "scores + softmax + weighted_values",
        "flash_attention",
    )


@pytest.mark.parametrize(
    ("a", "b", "pairs"),
    [
        ("xyx", "yxx", [((1,), (2,)), ((3,), (3,)), ((2,), (1,))]),
        ("xx", "x", [((1, 2), (1,))]),
        ("xpq", "rsx", [((1,), (3,)), ((2,), (1,)), ((3,), (2,))]),
        ("xpq", "xr", [((1,), (1,)), ((2, 3), (2,))]),
        ("pq", "rr", [((1, 2), (1, 2))]),
        ("xp", "x", [((1,), (1,)), ((2,), ())]),
        ("", "x", [((), (1,))]),
        ("", "", []),
    ],
)
def test_dispatches_pair_by_name_and_then_by_order(a, b, pairs):
    result = numaloc.compare(launches(*a), launches(*b))
    assert [(each.ids_a, each.ids_b) for each in result.pairs] == pairs
    assert "launches" in str(result)


def test_a_run_equals_itself(tmp_path):
    path = tmp_path / "add.nloc"
    numaloc.save(numaloc.workload("elementwise", n=N), path)
    result = as_json(path, path)
    assert result == numaloc.compare(path, path, labels=(str(path), str(path))).to_dict()
    assert {each["moved_bytes"]["ratio"] for each in result["total"]["levels"].values()} == {1}
    assert result["verdict"][1] == "They move about the same bytes at every level."


def test_one_source_on_two_machines():
    result = as_json(*ADD, "--machine-b", "mcm4")
    assert result["total"]["levels"]["llc"]["moved_bytes"] == {"a": 6 * N, "b": None, "ratio": None}
    assert [each[:2] for each in result["assumptions"] if "Simulated" in each] == ["A:", "B:"]


def test_one_source_under_two_placements_from_standard_input(tmp_path):
    path = tmp_path / "add.nloc"
    numaloc.save(numaloc.workload("elementwise", n=N), path)
    text = run("-", "--placement-b", "pin", "--counts-only", input=path.read_bytes()).stdout
    assert "B: -, placement pin" in text
    assert "most at the link: B moves 0 B there" in text
    assert "simulated time" not in text


def test_a_side_takes_a_saved_plan(tmp_path):
    trace = numaloc.workload("elementwise", n=N)
    advice = numaloc.advise(trace, "mcm4")
    advice.save_plan(tmp_path / "plan.json")
    result = as_json(*ADD, "--machine", "mcm4", "--plan-b", tmp_path / "plan.json")
    link = result["total"]["levels"]["link"]["moved_bytes"]
    assert link["b"] == advice.dispatches[0].full.simulation.remote_bytes


def test_two_dispatches_of_one_trace():
    settings = "--set", "ops=2", "--set", "fused=false", "--dispatch-a", 1, "--dispatch-b", 2
    (pair,) = as_json(*ADD, *settings)["pairs"]
    assert (pair["ids_a"], pair["ids_b"]) == ([1], [2])


def test_kernel_names_stay_text():
    text = str(numaloc.compare(launches("[bold]\x1b[2J", "x"), launches("x")))
    assert "[bold]\\x1b[2J" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (ADD, "needs a second source"),
        ((*ADD, "--machine-b", "h1000"), "h100"),
        ((*ADD, "--set-b", "n"), "KEY=VALUE"),
        (("workload:softmax", "missing.nloc"), "missing.nloc"),
        (("-", "--dispatch-a", 0), "standard input"),
    ],
)
def test_bad_usage_gets_one_message(arguments, message):
    assert message in run(*arguments, exit_code=2).stderr


def test_an_analysis_must_have_simulated():
    trace = launches("x")
    with pytest.raises(numaloc.InputError, match="simulate"):
        numaloc.compare(numaloc.analyze(trace, simulate=False), trace)


def test_machine_files_of_one_name_are_told_apart(tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        (tmp_path / side / "gpu.toml").write_text('extends = "mcm4"')
    machines = [f"--machine-{side}={tmp_path / side / 'gpu.toml'}" for side in "ab"]
    assert "b/gpu.toml" in run("workload:elementwise", "--set=n=64", *machines, "--json").stdout
