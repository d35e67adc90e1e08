"""No output may cost the user a file, or end short without a word."""

import os
import resource
import signal
import subprocess
import sys

import pytest

import numaloc
from tests.cli.test_commands import EXAMPLES, LOG, NUMALOC, run

ADVISE = "advise", "workload:gemm", "--set", "m=512", "--set", "n=512", "--set", "k=64"


@pytest.mark.parametrize("option", ["--save-plan", "--save-remap"])
@pytest.mark.parametrize("layout", ["{kernel}", "{remap}{kernel}", "{kernel}{remap}"])
def test_advice_is_not_saved_over_a_kernel(option, layout, tmp_path):
    remap = numaloc.advise(LOG, counts_only=True).dispatches[0].remap.triton
    text = layout.format(remap=remap, kernel=(EXAMPLES / "matmul.py").read_text())
    (kernel := tmp_path / "kernel.py").write_text(text)
    assert "would be lost" in run(*ADVISE, option, kernel, exit_code=2).stderr
    assert kernel.read_text() == text


@pytest.mark.parametrize("source", [ADVISE, ("advise", LOG)])
def test_advice_replaces_earlier_advice(source, tmp_path):
    files = "--save-plan", tmp_path / "plan", "--save-remap", tmp_path / "remap"
    for language in ("triton", "hip", "python", "hip"):
        run(*source, "--counts-only", "--code", language, *files)
    assert "inline unsigned remap" in (tmp_path / "remap").read_text()


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_cut_short_is_an_error(unbuffered, tmp_path):
    with (tmp_path / "out.json").open("wb") as out:
        done = subprocess.run(
            [*NUMALOC, "analyze", LOG, "--no-simulate", "--json"],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
        )
    assert done.returncode == 2
    assert done.stderr == b"error: cannot write to standard output: File too large\n"


def test_a_warning_that_cannot_be_written_does_not_cost_the_result(tmp_path):
    (stale := tmp_path / "operands.json").write_text('[{"name": "Q", "base": 0, "size_bytes": 8}]')
    command = *NUMALOC, "analyze", LOG, "--no-simulate", "--operands", stale
    heard = subprocess.run(command, capture_output=True, check=True)
    assert b"touches none of the given operands" in heard.stderr
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        assert subprocess.check_output(command, stderr=full) == heard.stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_killed_write_leaves_the_old_file_and_no_other(number, tmp_path):
    (out := tmp_path / "out").write_text("old")
    script = (
        "import os, signal, sys\n"
        "from numaloc.support.files import write_atomically\n"
        f"signal.signal({number:d}, signal.SIG_DFL)\n"
        "with write_atomically(sys.argv[1]) as stream:\n"
        f"    os.kill(os.getpid(), {number:d})\n"
    )
    assert subprocess.run([sys.executable, "-c", script, out]).returncode == -number
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")
