"""Kernels that Inductor and Helion write."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import numaloc
from tests.sources.triton.helpers import cautions, halves, sharing_by_name, traced


def test_a_file_that_inductor_saved_for_another_gpu(tmp_path):
    """In a process of its own, where Inductor is first imported during the capture."""
    script = Path(__file__).parent / "data" / "inductor_output.txt"
    command = ["-m", "numaloc", "capture", "--compute", ".", "-o", tmp_path / "run.nloc", script]
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    trace = numaloc.load(tmp_path / "run.nloc")
    relu, total = sharing_by_name(trace)[:2]
    assert relu["in_out_ptr0"].writes.unique_bytes == total["in_ptr0"].reads.unique_bytes == 48000
    assert (total["out_ptr0"].writes.unique_bytes, trace.dispatches[0].target) == (16, "gfx942")
    assert all("was not autotuned" in each for each in cautions(trace))  # its own check was real


def test_tune_ranks_the_configurations_that_inductor_proposes():
    script = Path(__file__).parent / "data" / "inductor_output.txt"
    command = [sys.executable, "-m", "numaloc", "tune", "--json", "--compute", ".", script]
    launches = json.loads(subprocess.check_output(command))["launches"]
    assert len(launches) >= 2
    assert all(config["seconds"] for each in launches for config in each["configs"])


@pytest.mark.skipif(not importlib.util.find_spec("helion"), reason="Helion is not installed")
@pytest.mark.parametrize("blocks", [(), (16,), (16, 32)])
def test_a_helion_kernel_with_any_number_of_configurations(blocks):
    def run():
        import helion

        from tests.sources.triton.helion_kernels import row_sums

        configs = [helion.Config(block_sizes=[each]) for each in blocks]
        helion.kernel(row_sums, configs=configs)(halves(64, 130))

    trace, _ = traced(run)
    (shared,) = sharing_by_name(trace)
    assert (shared["x"].reads.unique_bytes, shared["out"].writes.unique_bytes) == (64 * 256, 128)
    assert not blocks or trace.dispatches[0].workgroups == 4
    assert len(cautions(trace)) == (len(blocks) != 1)


@pytest.mark.parametrize(
    ("package", "version", "message"),
    [
        (torch, "2.6.0+rocm6.2", "needs torch 2.9 or later, and this is 2.6"),
        (triton, "3.5.1", "tested with Triton 3.6 to 3.9, and this is 3.5"),
        (triton, "3.10.0+git12ab", "this is 3.10.* set NUMALOC_UNTESTED_TRITON=1"),
    ],
)
def test_a_release_out_of_range_is_refused(monkeypatch, package, version, message):
    monkeypatch.setattr(package, "__version__", version)
    with pytest.raises(numaloc.NumalocError, match=message):
        traced(lambda: None)
