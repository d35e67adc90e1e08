import json

import pytest

import numaloc
from tests.cli.test_commands import LOG, run
from tests.programs import accesses_of
from tests.sources.logs.nvidia_samples import GLOBAL, memory, one_warp


def analysis(*arguments):
    return json.loads(run("analyze", *arguments, "--machine", "mcm4", "--json").stdout)


def lanes(source):
    """What Omniprobe's form keeps of each record."""
    (dispatch,) = numaloc.load(source).dispatches
    return sorted((a.workgroup, a.wave, a.operation, a.addresses) for a in accesses_of(dispatch))


def test_a_nloc_file_gives_the_same_analysis_as_its_source(tmp_path):
    out = tmp_path / "mes tracés.nloc"
    source = "workload:mla-decode", "--set", "batch=1", "--set", "seq_len=128"
    result = run("convert", *source, out)
    assert (result.stdout.startswith(f"Wrote {out}: 2 dispatches, "), result.stderr) == (True, "")
    assert analysis(out) == analysis(*source)


def test_a_log_comes_back_from_both_formats(tmp_path):
    run("convert", LOG, tmp_path / "run.nloc")
    run("convert", tmp_path / "run.nloc", tmp_path / "run.jsonl")
    assert analysis(tmp_path / "run.jsonl") == analysis(tmp_path / "run.nloc") == analysis(LOG)


def test_an_nvidia_trace_keeps_its_lanes_in_omniprobes_form(tmp_path):
    source, out = tmp_path / "kernel-1.traceg", tmp_path / "run.jsonl"
    text = one_warp(memory("LDG.E.64", [GLOBAL, GLOBAL + 8]), memory("RED.E.ADD"), threads=1024)
    source.write_text(text.replace("warp = 0", "warp = 31"))
    result = run("convert", source, out, "--json")
    summary = json.loads(result.stdout)
    (warning,) = summary.pop("warnings")
    assert "access widths" in warning
    assert result.stderr == f"warning: {warning}\n"
    counts = {"dispatches": 1, "records": 2, "size_bytes": out.stat().st_size}
    assert summary == {"schema": 1, "path": str(out), **counts}
    assert lanes(out) == lanes(source)


def test_the_selection_and_the_sources_warnings_are_stored(tmp_path):
    source, out = tmp_path / "kernels.traceg", tmp_path / "run.nloc"
    source.write_text(one_warp(memory("STG")) + one_warp(memory("STG"), "torn", launch=2))
    assert "1 damaged record" in run("convert", source, out, "--dispatch", 2).stderr
    trace = numaloc.load(out)
    assert [dispatch.id for dispatch in trace.dispatches] == [2]
    assert "1 damaged record" in trace.warnings[0]


@pytest.mark.parametrize(
    ("out", "message"), [("run.csv", "end its name with .nloc"), ("no/run.nloc", "cannot write")]
)
def test_a_wrong_output_name_is_refused(tmp_path, out, message):
    source = "workload:elementwise", "--set", "n=4096"
    assert message in run("convert", *source, tmp_path / out, exit_code=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_source_is_never_overwritten(tmp_path):
    source, alias = tmp_path / "run.jsonl", tmp_path / "latest.jsonl"
    source.write_text(text := one_warp(memory("STG")))
    alias.symlink_to(source)
    assert "is the source itself" in run("convert", source, alias, exit_code=2).stderr
    assert source.read_text() == text


def test_an_export_that_cannot_be_made_is_refused(tmp_path):
    missing = run("analyze", "unread", "--export", f"operands={tmp_path}/no/t.csv", exit_code=2)
    assert "there is no folder" in missing.stderr
    export = "--export", f"counters={tmp_path}/t.csv"
    assert "--no-simulate" in run("analyze", LOG, "--no-simulate", *export, exit_code=2).stderr
    assert list(tmp_path.iterdir()) == []
