"""The commands of the main job, as a user runs them."""

import csv
import json
import os
import pty
import select
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import numaloc
from numaloc.cli import cli

EXAMPLES = Path(__file__).parents[2] / "examples"
LOG = EXAMPLES / "gqa-decode.jsonl.zst"
EXAMPLE = LOG, "--operands", EXAMPLES / "gqa-decode.operands.json", "--machine", "mcm4"
NUMALOC = sys.executable, "-m", "numaloc"
HOSTILE_NAME = "=cmd()[bold]\x1b[2J:smile:"


def run(*arguments, exit_code=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_analyze_fits_a_screen_and_gives_a_verdict():
    lines = run("analyze", *EXAMPLE).stdout.splitlines()
    assert len(lines) <= 36
    assert max(map(len, lines)) <= 100
    (keys,) = [line for line in lines if line.startswith("K_Buffer")]
    assert "512 KB" in keys  # 2 sequences x 256 tokens x 4 heads x 256 B
    assert "partial, 4 on y" in keys
    assert "Simulated, not measured" in "".join(lines)


def test_json_is_the_apis_result():
    trace = numaloc.load(LOG, operands=EXAMPLE[2])
    assert (
        json.loads(run("analyze", *EXAMPLE, "--json").stdout)
        == numaloc.analyze(trace, "mcm4").to_dict()
    )


@pytest.mark.parametrize(
    ("flags", "missing"),
    [
        ((), set()),
        (("--no-ideal",), {"ideal_cycles", "slowdown"}),
        (("--counts-only",), {"cycles", "ideal_cycles", "slowdown"}),
    ],
)
def test_simulate_sums_its_dispatches(flags, missing):
    source = "workload:mla-decode", "--set", "seq_len=64", "--machine", "mcm4"
    result = json.loads(run("simulate", *source, "--json", *flags).stdout)
    first, second = (each["simulation"] for each in result["dispatches"])
    total = result["total"]
    assert {key for key in ("cycles", "ideal_cycles", "slowdown") if total[key] is None} == missing
    assert total["line_requests"] == first["line_requests"] + second["line_requests"]
    assert set(total["levels"]) == {"l1", "l2"}
    assert "All 2 dispatches" in run("simulate", *source, *flags).stdout


def test_simulate_says_when_power_lowers_the_clock():
    product = "workload:gemm", "--set", "m=4096", "--set", "n=4096", "--set", "k=8192"
    assert "from 2.40 GHz" in run("simulate", *product, "--machine", "mi355x", "--no-ideal").stdout
    assert "power budget" not in run("simulate", LOG, "--machine", "mi355x", "--no-ideal").stdout


def test_list_and_inspect():
    (listed,) = json.loads(run("list", LOG, "--json").stdout)["dispatches"]
    assert (listed["grid"], listed["records"]) == ([2, 16, 1], 6304)
    assert "2 x 16 x 1" in run("list", LOG).stdout
    assert "1,4,0  1,6,0  1,7,0" in run("inspect", *EXAMPLE, "--workgroup", "1,5,0").stdout


def test_the_gate_sets_the_exit_code_and_still_prints_the_result():
    run("analyze", *EXAMPLE, "--no-simulate", "--fail-if", "locality<10%")
    failed = run("analyze", *EXAMPLE, "--json", "--fail-if", "locality<50%", exit_code=1)
    assert json.loads(failed.stdout)["schema"] == 1
    assert "dispatch 1 (_fwd_kernel_stage1) meets locality<50%" in failed.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("analyze", "missing.jsonl"), "missing.jsonl"),
        (("analyze", LOG, "--machine", "mi300"), "Did you mean 'mi300x'"),
        (("analyze", LOG, "--machine", "MI300"), "Did you mean 'mi300x'"),
        (("analyze", "gemm", "--set", "m=64"), "is written workload:gemm"),
        (("analyze", LOG, "--export", "operands"), "TABLE=FILE"),
        (("advise", LOG, "--replicate-budget", "5"), "could mean 5% or 500%"),
        (("advise", LOG, "--save-plan", "--json"), "where the name of a file to write should"),
        (("analyze", LOG, "--html", "--json"), "the name of a file to write"),
        (("simulate", LOG, "--plan", "binding"), "binding: No such file"),
        (("study", "--memory-limit", "1MB"), "more than --memory-limit 1 MB"),
        (("analyze", LOG, "--dispatch", "9"), "no dispatch with id 9"),
        (("analyze", LOG, "--set", "batch=2"), "--set is for workloads"),
        (("analyze", "workload:gemm", "--set", "m"), "KEY=VALUE"),
        (("analyze", LOG, "--export", "operands=out.xls"), ".csv"),
        (("analyze", LOG, "--memory-limit", "1MB"), "more than --memory-limit 1 MB"),
        (("inspect", LOG, "--workgroup", "2,0,0"), "no record of workgroup 2,0,0"),
        (("inspect", LOG, "--workgroup", "first"), "X,Y,Z"),
        (("analyse", LOG), "Did you mean 'analyze'"),
    ],
)
def test_bad_usage_gets_one_message(arguments, message):
    result = run(*arguments, exit_code=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["analyze", "simulate"])
def test_what_was_inferred_from_a_log_is_said(command):
    notes = " ".join(json.loads(run(command, LOG, "--json").stdout)["assumptions"])
    assert "Operands named by source line are inferred" in notes
    assert "Access widths are inferred" in notes


def test_json_can_name_a_file_whose_name_is_not_utf8(tmp_path):
    log = tmp_path / os.fsdecode(b"caf\xe9.zst")
    log.write_bytes(LOG.read_bytes())
    result = json.loads(run("compare", log, LOG, "--counts-only", "--json").stdout)
    assert result["a"]["label"].endswith(r"caf\udce9.zst")


@pytest.fixture
def hostile_trace(tmp_path):
    trace = numaloc.load(LOG, operands=EXAMPLE[2])
    renamed = replace(trace.dispatches[0], kernel=HOSTILE_NAME)
    numaloc.save(replace(trace, dispatches=(renamed,)), tmp_path / "hostile.nloc")
    return tmp_path / "hostile.nloc"


@pytest.mark.parametrize("command", ["analyze", "list", "inspect", "simulate"])
def test_a_kernel_name_stays_text_in_the_terminal(command, hostile_trace):
    assert r"=cmd()[bold]\x1b[2J:smile:" in run(command, hostile_trace).stdout


def test_exported_tables(hostile_trace, tmp_path):
    names = "operands", "counters", "chunks"
    run("analyze", hostile_trace, *(f"--export={name}={tmp_path / name}.csv" for name in names))
    run("inspect", hostile_trace, f"--export=overlaps={tmp_path}/overlaps.csv")
    operands, counters, chunks, overlaps = (
        list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        for name in (*names, "overlaps")
    )
    assert operands[0]["kernel"] == counters[0]["kernel"] == r"'=cmd()[bold]\x1b[2J:smile:"
    assert (operands[1]["operand"], operands[1]["read_bytes"]) == ("K_Buffer", "524288")
    keys = [row for row in chunks if (row["workgroup"], row["operand"]) == ("0", "K_Buffer")]
    assert sum(int(row["end"]) - int(row["start"]) for row in keys) == 256 * 256
    assert [row["workgroup"] for row in overlaps if int(row["read_bytes"]) > 4096] == [
        "2",
        "4",
        "6",
    ]


@pytest.mark.extras
@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_arrow_and_parquet_hold_the_same_columns(suffix, tmp_path):
    import pyarrow.dataset

    table = numaloc.analyze(LOG, counts_only=True).table("counters")
    table.save(tmp_path / f"table{suffix}")
    stored = pyarrow.dataset.dataset(tmp_path / f"table{suffix}", format=suffix[1:]).to_table()
    assert stored.to_pydict() == {name: column.tolist() for name, column in table.items()}


def test_memory_limit_stops_growing_work():
    source = "workload:prefill", "--set", "seq_len=16384", "--set", "causal=true"
    command = *NUMALOC, "analyze", *source, "--memory-limit", "200MB"
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: this needs more than --memory-limit 200 MB")


def test_long_work_shows_progress_on_a_terminal_and_stops_on_ctrl_c():
    screen, terminal = pty.openpty()
    # Hours of simulation, were it left to finish.
    source = "workload:gemm", "--set", "m=32768", "--set", "n=32768", "--set", "k=1048576"
    with subprocess.Popen(
        [*NUMALOC, "simulate", *source],
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        try:
            shown, deadline = b"", time.monotonic() + 60
            while b"simulating" not in shown.lower():
                assert select.select([screen], [], [], 60)[0], shown
                assert time.monotonic() < deadline, shown
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
            assert b"error: interrupted" in os.read(screen, 65536)
        finally:
            process.kill()
            os.close(screen)
