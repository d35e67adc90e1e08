import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

import numaloc
from numaloc.api.sweeps.checkpoint import Checkpoint
from numaloc.cli import cli
from tests.sources.logs.nvidia_samples import memory, one_warp

ADD = "workload:elementwise"
SIZES = {"n": [8192, 16384]}
OWN = """
import numaloc

def read(size=64):
    if size == 13:
        raise RuntimeError("=unlucky")
    build = numaloc.WorkloadBuilder()
    x = build.tensor("x", size * {scale}, 64)
    kernel = build.kernel("read", size * {scale}, waves=1)
    kernel.load(x[kernel.x, kernel.lane])
    return build.finish()
"""


def run(*arguments):
    return CliRunner().invoke(cli, ["sweep", *map(str, arguments)])


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN.format(scale=1))
    return "workload:own.py:read"


def test_each_row_is_that_points_simulation():
    result = numaloc.sweep(
        ADD,
        ["mcm4", "mi300x"],
        parameters={"n": ["8K", 16384]},
        fields={"l2.size_bytes": ["1MB", 2 << 20]},
        schedules=["default", "contiguous"],
        placements=["default", "interleave + y=pin"],
    )
    assert len({repr(row) for row in result.rows}) == 32
    for row in result.rows[::3]:
        alone = numaloc.simulate(
            numaloc.workload("elementwise", **row.parameters),
            numaloc.load_machine(row.machine).with_fields(row.fields),
            schedule=None if row.schedule == "default" else row.schedule,
            placement=None if row.placement == "default" else row.placement.split("+"),
        ).total
        ours = row.metrics
        assert (ours.cycles, ours.slowdown) == (alone.cycles, alone.slowdown)
        assert (ours.remote_bytes, ours.workgroups) == (alone.remote_bytes, alone.workgroups)
    table = result.table("points")
    assert table["n"].tolist() == [8192] * 16 + [16384] * 16
    assert table["l2.size_bytes"].tolist() == ([1 << 20] * 4 + [2 << 20] * 4) * 4


def test_with_no_machine_each_source_runs_on_the_preset_of_its_target(tmp_path):
    (tmp_path / "a").write_text(one_warp(memory("LDG.E")))
    grid = {"parameters": {"n": 64}, "fields": {"l2.size_bytes": "1MB"}}
    for resumed in (0, 2):
        result = numaloc.sweep([tmp_path / "a", ADD], checkpoint=tmp_path / "points", **grid)
        assert [row.machine for row in result.rows] == ["a100-80gb", "mi300x"]
        assert (result.resumed, result.rows[0].fields) == (resumed, {"l2.size_bytes": 1 << 20})
    assert "compiled for sm_80" in numaloc.sweep(tmp_path / "a", "mi300x").warnings[0]


def test_the_table_is_the_same_for_any_thread_count():
    tables = [numaloc.sweep(ADD, parameters=SIZES, threads=each).to_dict() for each in (1, 3)]
    assert tables[0] == tables[1]


def test_a_parameter_varies_only_in_the_sources_that_have_it(tmp_path):
    numaloc.save(numaloc.workload("elementwise", n=4096), tmp_path / "a.nloc")
    sources = [tmp_path / "a.nloc", "workload:cyclic-sweep"]
    table = numaloc.sweep(sources, parameters={"workgroups": [1, 3], "size_bytes": 64}).table(
        "points"
    )
    assert table["workload.workgroups"].tolist() == [None, 1, 3]
    assert table["workgroups"].tolist() == [2, 1, 3]


def test_a_failed_point_is_a_row_with_its_error(own):
    result = numaloc.sweep(
        [own, "missing.jsonl"], parameters={"size": [2, 13]}, fields={"l2.ways": [16, 0]}
    )
    good, bad_machine, bad_workload, _, missing, _ = result.rows
    assert (good.metrics.line_requests, good.error) == (2, None)
    assert "l2.ways" in bad_machine.error
    assert "own.py, line 6: RuntimeError: =unlucky" in bad_workload.error
    assert "missing.jsonl" in missing.error
    assert bad_machine.metrics is bad_workload.metrics is missing.metrics is None
    assert result.warnings == ("5 of 6 points failed; their rows say why",)
    assert "=unlucky" in str(result)


def test_one_wrong_value_spoils_only_its_own_points():
    grid = {"parameters": {"n": [64, -1]}, "schedules": ["default", "contigous"]}
    rows = numaloc.sweep(ADD, ["mcm4", "mcm5"], **grid).rows
    assert [row.error is None for row in rows] == [True] + [False] * 7
    for index, cause in ((1, "'contiguous'"), (2, "'mcm4'"), (4, "whole number")):
        assert cause in rows[index].error


def test_a_sweep_resumes_after_a_line_cut_short(tmp_path):
    path = tmp_path / "points.jsonl"
    whole = numaloc.sweep(ADD, parameters=SIZES, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-20])
    for resumed in (1, 2):
        again = numaloc.sweep(ADD, parameters=SIZES, checkpoint=path)
        assert (again.resumed, again.rows) == (resumed, whole.rows)
        assert again.assumptions == whole.assumptions


def test_a_point_runs_again_when_anything_that_it_depends_on_changes(own):
    Path("machine.toml").write_text('extends = "mcm4"\n')
    Path("routing.txt").write_text("0 1\n")
    Path("order.py").write_text("def remap(pid, num_workgroups):\n    return pid\n")
    numaloc.save(numaloc.workload("elementwise", n=4096), "a.nloc")

    def resumed(**changes):
        parameters = {"routing": "routing.txt", "n": 64, "k": 32}
        sources = [own, "workload:moe", "a.nloc"]
        result = numaloc.sweep(
            sources, "machine.toml", parameters=parameters, checkpoint="points", **changes
        )
        assert not any(row.error for row in result.rows)
        return result.resumed

    assert (resumed(), resumed()) == (0, 3)
    Path("own.py").write_text(OWN.format(scale=2))
    assert resumed() == 2
    Path("routing.txt").write_text("0 2\n")
    assert resumed() == 2
    numaloc.save(numaloc.workload("elementwise", n=8192), "a.nloc")
    assert resumed() == 2
    Path("machine.toml").write_text('extends = "mi300x"\n')
    assert resumed() == resumed(counts_only=True) == resumed(dispatch=1) == 0
    assert (resumed(schedules="order.py:remap"), resumed(schedules="order.py:remap")) == (0, 3)
    Path("order.py").write_text("def remap(pid, n):\n    return n - 1 - pid\n")
    assert resumed(schedules="order.py:remap") == 0


TABLED = """
from pathlib import Path
import numaloc

def read(table{annotation}):
    return numaloc.workload("elementwise", n=int(Path(table).read_text()))
"""


@pytest.mark.parametrize(
    ("annotation", "parameters"),
    [
        (": str", {"table": "my-table"}),
        (": Path", {"table": "my-table"}),
        (": Path", {"table": Path("my-table")}),
        (" = 'my-table'", {}),
    ],
)
def test_an_edited_file_is_noticed_whatever_its_name(own, annotation, parameters):
    Path("own.py").write_text(TABLED.format(annotation=annotation))
    for size, resumed in ((2048, 0), (2048, 1), (4096, 0)):
        Path("my-table").write_text(str(size))
        result = numaloc.sweep(own, parameters=parameters, checkpoint="points", counts_only=True)
        assert (result.resumed, result.rows[0].metrics.workgroups) == (resumed, size // 2048)


def test_a_routing_is_a_file_unless_it_is_one_of_the_words(own):
    parameters = {"routing": ["my-routing", "shared"], "n": 64, "k": 32, "batch": 1}
    for text, resumed in (("0 1", 0), ("0 1", 2), ("0 1\n2 3", 1)):
        Path("my-routing").write_text(text)
        Path("shared").write_text(text)
        result = numaloc.sweep("workload:moe", parameters=parameters, checkpoint="points")
        assert (result.resumed, result.warnings) == (resumed, ())


def test_files_that_are_read_through_another_name_are_noticed(own, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("kernelslist.g").write_text("kernel-1.traceg\n")
    for scale, resumed in ((1, 0), (1, 2), (2, 0)):
        Path("kernel-1.traceg").write_text(one_warp(*[memory("LDG.E")] * scale))
        Path("own.py").write_text(OWN.format(scale=scale))
        result = numaloc.sweep(["kernelslist.g", "workload:~/own.py:read"], checkpoint="points")
        assert (result.resumed, result.warnings) == (resumed, ())


def test_machines_of_one_name_are_told_apart(own):
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "gpu.toml").write_text('extends = "mcm4"')
    mcm4 = numaloc.load_machine("mcm4")
    machines = ["a/gpu.toml", "b/gpu.toml", "h100", mcm4, mcm4.with_fields({"l2.ways": 8})]
    names = numaloc.sweep(own, machines, counts_only=True).table("points")["machine"].tolist()
    assert names == ["a/gpu.toml", "b/gpu.toml", "h100", "mcm4 #1", "mcm4 #2"]


def test_a_fast_sweep_says_what_share_it_simulated():
    found = numaloc.sweep("workload:elementwise", parameters={"n": [1 << 12, 1 << 28]}, fast=True)
    short, long = found.table("points")["sampled"].tolist()
    assert (short, long < 0.5) == (1, True)


def test_a_fast_sweep_says_which_points_are_rough():
    chip = numaloc.load_machine("mi355x").with_fields({"cus_per_die": 4, "l2.size_bytes": "1 MB"})
    # With 64 heads, no two workgroups on a die share one.
    shapes = {"seq_len": [8192], "heads": [8, 64], "causal": [True]}
    found = numaloc.sweep("workload:prefill", [chip], parameters=shapes, fast=True, ideal=False)
    assert found.table("points")["rough"].tolist() == [True, False]
    assert str(found).split().count("rough") == 1


def test_a_table_of_the_machine_can_be_switched_off(own):
    rows = json.loads(run(own, "--field", "llc=false,True", "--json").stdout)["rows"]
    found = [(row["fields"]["llc"], row["metrics"]["llc_hit_rate"] is not None) for row in rows]
    assert found == [(False, False), (True, True)]


@pytest.mark.parametrize(
    ("values", "warns"),
    [("64,128", False), ("8,192,384", False), ("16, 384", False), ("100,200", True)],
)
def test_a_comma_that_may_separate_thousands(own, values, warns):
    result = run(own, "--set", f"size={values}", "--counts-only", "--json")
    assert len(json.loads(result.stdout)["rows"]) == len(values.split(","))
    assert ("read as two values" in result.stderr) == warns


def test_a_version_1_checkpoint_stays_readable(tmp_path):
    path = shutil.copy(Path(__file__).parent / "data" / "points-v1.jsonl", tmp_path)
    ((key, saved),) = Checkpoint(path).finished.items()
    assert key == "0123456789abcdef0123456789abcdef"
    assert (saved.metrics.cycles, saved.metrics.slowdown) == (1500, 1.5)
    assert (saved.metrics.llc_hit_rate, saved.warnings) == (None, ("A warning.",))
    assert saved.metrics.sampled is saved.metrics.rough is None


@pytest.mark.parametrize(
    ("text", "message"),
    [("my notes", "not a sweep's checkpoint"), ('{"kind":"numaloc sweep points","format":2}', "2")],
)
def test_another_file_is_never_used_as_a_checkpoint(tmp_path, text, message):
    path = tmp_path / "notes"
    path.write_text(text)
    with pytest.raises(numaloc.InputError, match=message):
        numaloc.sweep(ADD, checkpoint=path)
    assert path.read_text() == text


def test_ctrl_c_stops_a_running_point_and_keeps_the_finished_ones(tmp_path):
    path = tmp_path / "points.jsonl"
    arguments = ["workload:gemm", "--set", "m=192", "--set", "n=256", "--checkpoint", path]
    command = [
        sys.executable,
        "-c",
        "from numaloc.__main__ import main; main()",
        "sweep",
        *arguments,
    ]
    with subprocess.Popen([*command, "--set", "k=64,1G"], stderr=subprocess.PIPE) as process:
        try:
            while process.poll() is None and (
                not path.exists() or b'"key"' not in path.read_bytes()
            ):
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
    assert json.loads(run(*arguments, "--set", "k=64,128", "--json").stdout)["resumed"] == 1


def test_the_command_writes_a_csv_and_resumes_from_beside_it(own):
    arguments = [own, "--set", "size=2, 13", "--set", "size=4", "-o", "out.csv", "--counts-only"]
    assert run(*arguments).exit_code == 0
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [(row["size"], row["line_requests"], row["cycles"]) for row in rows] == [
        ("2", "2", ""),
        ("13", "", ""),
        ("4", "4", ""),
    ]
    assert "2 of them came from the checkpoint" in run(*arguments).stdout


@pytest.mark.extras
def test_the_command_writes_parquet(own):
    import pyarrow.parquet

    assert run(own, "--set", "size=2,13", "-o", "out.parquet").exit_code == 0
    assert pyarrow.parquet.read_table("out.parquet")["line_requests"].to_pylist() == [2, None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([ADD, "--set", "opz=1,2"], "Did you mean 'ops'"),
        ([ADD, "--set", "n=x"], "n must be a whole number"),
        ([ADD, "--set", "n="], "no value for n"),
        ([ADD, "--set", "n=1,024"], "rather than 1,024"),
        ([ADD, "--set", "n=16,384"], "16384 rather than 16,384"),
        ([ADD, "--set", "n=8,192,14,336"], "8192 rather than 8,192"),
        ([ADD, "--field", "l2.size_byte=1MB"], "Did you mean 'l2.size_bytes'"),
        ([ADD, "--machine", "mcm5"], "Did you mean 'mcm4'"),
        ([ADD, "--schedule", "contigous"], "Did you mean 'contiguous'"),
        ([ADD, "-o", "out.xlsx"], ".csv"),
        (["a.jsonl", "--set", "n=1"], "no source is workload"),
        (["-"], "cannot read a pipe"),
        ([ADD, *(f"--set={key}={'1,' * 50}" for key in ("n", "ops", "tile"))], "125,000 points"),
    ],
)
def test_a_mistake_that_spoils_every_point_is_an_error(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
