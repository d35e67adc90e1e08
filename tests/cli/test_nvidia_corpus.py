"""Every public NVIDIA trace, through the two main commands."""

import json

import pytest

from tests.cli.test_commands import run


@pytest.fixture
def traces(corpus):
    expected = json.loads((corpus / "accelsim/expected.json").read_text())
    return {corpus / "accelsim" / name: figures for name, figures in expected.items()}


@pytest.mark.parametrize("machine", ["mcm4", "mi300x"])
def test_analyze_reports_the_expected_footprints(traces, machine):
    for path, expected in traces.items():
        result = json.loads(run("analyze", path, "--machine", machine, "--json").stdout)
        (dispatch,) = result["dispatches"]
        assert dispatch["workgroups"] == expected["workgroups_with_global_access"]
        for direction, past in ("reads", "read"), ("writes", "written"):
            footprint = dispatch[direction]
            shared_bytes = footprint["unique_bytes"] - footprint["sharing_histogram"].get("1", 0)
            assert footprint["unique_bytes"] == expected[f"unique_bytes_{past}"]
            assert shared_bytes == expected[f"bytes_{past}_by_2plus_workgroups"]
        assert dispatch["simulation"]["line_requests"] >= dispatch["records"]
        about_the_file = [each for each in result["warnings"] if "was compiled for" not in each]
        assert bool(about_the_file) == expected["truncated_last_line"]


def test_advice_is_never_slower_than_the_baseline(traces):
    for path in traces:
        (advice,) = json.loads(run("advise", path, "--json").stdout)["dispatches"]
        cycles = {
            plan: advice[plan]["simulation"]["cycles"] for plan in ("baseline", "remap", "full")
        }
        assert 0 < max(cycles["remap"], cycles["full"]) <= cycles["baseline"], path
