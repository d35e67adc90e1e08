"""Runs the manual: each page's `console` and `python` blocks, in order, in one scratch folder.

A block with `title="NAME"` is saved as that file instead. `sh` and `text` blocks are not run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import numaloc

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEED_EXTRAS = {"walkthrough.md", "capture.md", "models.md", "tuning.md"}
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def commands(block):
    """(command, the output shown under it) for each `$ ` line."""
    steps = re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]
    return [step.partition("\n")[::2] for step in steps]


def check_shown_output(shown, printed):
    """All that a page shows must be printed, in order; `...` stands for anything."""
    pieces = (re.escape(" ".join(piece.split())) for piece in shown.split("..."))
    assert re.search(".*".join(pieces), " ".join(printed.split())), f"it now prints:\n{printed}"


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.extras] * (page.name in NEED_EXTRAS))
        for page in PAGES
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "__main__"}
    for language, title, block in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(block)
        elif language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif language == "console":
            for command, shown in commands(block):
                done = subprocess.run(command, shell=True, capture_output=True, text=True)
                assert done.returncode == ("# exits 1" in command), f"{command}\n{done.stderr}"
                check_shown_output(shown, done.stderr + done.stdout + done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_public_name_is_documented():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in numaloc.__all__ if not re.search(rf"`{name}\b", page)] == []
