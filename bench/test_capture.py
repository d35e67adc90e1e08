"""Capture against Triton's stock interpreter, in CPU time up to the finished Trace."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import numaloc
from bench.capture_cases import CASES, SAMPLED_WORKGROUPS
from numaloc.sources.triton.repeats import Repeat
from tests.sources.triton.helpers import sharing_by_name

KB = 1024
# The largest operand, and what each workgroup reads of it: tokens or columns x depth x 2 bytes.
EXPECTED = {
    "MHA decode": ("K_Buffer", 256 * KB),
    "GQA decode": ("K_Buffer", 256 * KB),
    "MLA decode": ("K_Buffer", 288 * KB),
    "MoE": ("W", 896 * KB),
}


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


@pytest.mark.parametrize("case", CASES)
def test_capture_against_the_interpreter(case, report_ratio, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Repeat, "replay", lambda repeat: None)  # each timed launch is evaluated
    with numaloc.capture() as recording:
        launch = CASES[case](device="cuda")
        first = cpu_seconds(launch)
        name, size_bytes = EXPECTED[case]
        reads = sharing_by_name(recording.trace)[0][name].reads
        assert reads.per_wg_min == reads.per_wg_max == size_bytes
        ours = min(cpu_seconds(lambda: (launch(), recording.trace)) for _ in range(3))

    printed = subprocess.check_output(
        [sys.executable, "-m", "bench.capture_cases", case],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"TRITON_INTERPRET": "1"},
    )
    theirs = float(printed)
    report_ratio(
        f"capture, {case}",
        theirs / ours,
        target=100,
        ours=f"{ours:.3f} s, after {first - ours:.1f} s to compile",
        peer=f"interpreter {theirs:.0f} s, scaled from {SAMPLED_WORKGROUPS} workgroups a launch",
    )
