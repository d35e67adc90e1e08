"""What works before, or without, torch and Triton."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

import numaloc
from numaloc.cli import cli


def test_neither_is_imported_until_a_capture_starts():
    code = (
        "import sys, numaloc, numaloc.cli.capture; numaloc.capture; "
        "print({'torch', 'triton'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(numaloc.NumalocError, match=r"\[capture\]"), numaloc.capture():
        pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["script.py", "-o", "run.nloc"], "before the script"),
        (["-o", "script.py", "run.nloc"], "end its name with .nloc"),
        (["-o", "absent/run.nloc", "script.py"], "there is no folder absent"),
        (["-o", "run.nloc", "absent.py"], "no such file"),
    ],
)
def test_wrong_paths_are_refused_before_the_script_runs(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text("print('ran')")
    result = CliRunner().invoke(cli, ["capture", *arguments])
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
