"""Checks that the sdist holds all that a build reads, and runs the main job from a wheel."""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
BUILD_INPUTS = "pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE", "csrc", "src"
EXAMPLE = "gqa-decode.jsonl.zst"
# The example's 16 query heads share 4 key-value heads.
SHARERS_OF_K = 4


def run(*command: object, cwd: Path) -> str:
    arguments = [str(each) for each in command]
    return subprocess.run(arguments, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_wheel(wheel: Path, folder: Path) -> None:
    venv.create(folder, with_pip=True)
    run(folder / "bin/pip", "install", "--quiet", "--no-compile", wheel, cwd=folder)
    shutil.copy(CHECKOUT / "examples" / EXAMPLE, folder)
    command = folder / "bin/numaloc", "analyze", EXAMPLE, "--json", "--html", "report.html"
    (dispatch,) = json.loads(run(*command, cwd=folder))["dispatches"]
    largest = max(dispatch["operands"], key=lambda operand: operand["reads"]["unique_bytes"])
    assert largest["subgroup_size"] == SHARERS_OF_K, largest
    assert dispatch["simulation"]["slowdown"] > 0
    assert dispatch["kernel"] in (folder / "report.html").read_text()
    (package,) = folder.glob("lib/python*/site-packages/numaloc")
    for name in ("py.typed", "_core/__init__.pyi"):
        assert (package / name).is_file(), name


def check_sdist(sdist: Path) -> None:
    """Files that equal the checkout's build as those do, so the core is not compiled again."""
    with tarfile.open(sdist) as archive:
        packed = {
            member.name.partition("/")[2]: archive.extractfile(member).read()
            for member in archive
            if member.isfile()
        }
    for name in run("git", "ls-files", *BUILD_INPUTS, cwd=CHECKOUT).splitlines():
        assert packed.get(name) == (CHECKOUT / name).read_bytes(), f"the sdist lacks {name}"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build = sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, CHECKOUT
        run(*build, "--sdist", "--wheel", "--config-setting=build-dir=build/release", cwd=folder)
        (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
        check_sdist(sdist)
        check_wheel(wheel, folder / "environment")


if __name__ == "__main__":
    main()
