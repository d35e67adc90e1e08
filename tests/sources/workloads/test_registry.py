import json

import pytest
from click.testing import CliRunner

from numaloc.cli import cli
from numaloc.errors import InputError, LimitError
from numaloc.sources.workloads.registry import BUILT_IN, workload

OWN = """
from numaloc.sources.workloads.builder import WorkloadBuilder

def copy(rows, shift=-1, scale=1.0, label="x"):
    build = WorkloadBuilder()
    x = build.tensor(label, rows, 256)
    kernel = build.kernel("copy", rows, flops=int(scale * 10))
    kernel.load(x[kernel.x + shift, kernel.thread])
    return build.finish()

def broken():
    return 1 / 0

def forgetful():
    pass

def unusual(kind=complex):
    pass

def annotated(rows: "Size" = 1):
    pass
"""


@pytest.fixture
def own(tmp_path):
    path = tmp_path / "my kernels.py"
    path.write_text(OWN)
    return path


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_knows_its_tensors_and_its_timing(name):
    trace = workload(f"workload:{name}")
    assert trace.source == f"workload:{name}"
    for dispatch in trace.dispatches:
        assert dispatch.flops is not None
        assert dispatch.resources.waves > 0
        assert not dispatch.timing_assumed
        assert all(2**32 <= each.base < each.end < 2**47 for each in dispatch.operands)


@pytest.mark.parametrize("text", ["2048", " 2_048 ", "2K", "2 kb", "2.048e3", 2048.0])
def test_sizes_may_be_text(text):
    assert workload("prefill", **{"seq-len": text}, causal="No").dispatches[0].grid == (1, 32, 16)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("gqa_decode", {}, "Did you mean 'gqa-decode'"),
        ("gqa-decode", {"seqlen": 1}, "Did you mean 'seq_len'"),
        ("gqa-decode", {"name": 1}, "unknown gqa-decode parameter"),
        ("gqa-decode", {"heads": 12}, "multiple of kv_heads"),
        ("gqa-decode", {"batch": 0}, "batch must be a whole number from 1"),
        ("gqa-decode", {"batch": "1.5"}, "whole number"),
        ("gqa-decode", {"batch": "1,024"}, "whole number"),
        ("gqa-decode", {"batch": "inf"}, "whole number"),
        ("gqa-decode", {"batch": True}, "whole number"),
        ("gqa-decode", {"batch": 10**30}, "whole number"),
        ("gemm", {"window": -1}, "from 0"),
        ("prefill", {"causal": "maybe"}, "true or false"),
        ("prefill", {"order": "head-first"}, "Did you mean 'naive-head-first'"),
        ("moe", {"routing": "disjiont"}, "Did you mean 'disjoint'"),
        ("moe", {"routing": "missing.csv"}, "cannot read missing.csv"),
    ],
)
def test_wrong_names_and_values_are_explained(name, parameters, message):
    with pytest.raises(InputError, match=message):
        workload(name, **parameters)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("gemm", {"m": "1M", "n": "1M", "k": 64, "tile_m": 16, "tile_n": 16}),
        ("gemm", {"tile_m": "1M"}),
        ("gemm", {"k": "1T"}),
        ("prefill", {"seq_len": "1G"}),
        ("paged-decode", {"batch": "1T"}),
        ("moe", {"batch": "1G"}),
        ("pointer-chase", {"passes": "1G"}),
    ],
)
def test_sizes_past_the_limits_are_refused(name, parameters):
    with pytest.raises(LimitError):
        workload(name, **parameters)


def test_a_users_own_workload_takes_text_for_its_parameters(own):
    (dispatch,) = workload(f"{own}:copy", rows="5", shift="-2", scale="0.5", label="7").dispatches
    assert dispatch.workgroup_ids.tolist() == [2, 3, 4]
    assert (dispatch.flops, dispatch.operands[0].name) == (5, "7")
    assert dispatch.source_file == str(own)
    assert dispatch.program.columns["sites"]["line"].tolist() == [8]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (":copy", "--set rows=VALUE"),
        (":broken", "line 12: ZeroDivisionError"),
        (":forgetful", "must return a Trace"),
        (":cpoy", "Did you mean 'copy'"),
        ("", "FILE.py:FUNCTION"),
    ],
)
def test_a_users_mistakes_are_explained(own, function, message):
    with pytest.raises(InputError, match=message):
        workload(f"{own}{function}")


def test_a_syntax_error_names_its_line(own):
    own.write_text("x = 1\ndef f(:\n")
    with pytest.raises(InputError, match="line 2: SyntaxError"):
        workload(f"{own}:f")


def test_the_command_lists_parameters(own):
    def listed(*arguments):
        return CliRunner().invoke(cli, ["workloads", *arguments]).stdout

    assert all(f"{name}  " in listed() for name in BUILT_IN)
    assert "token-major, head-major" in listed("gqa-decode")
    (entry,) = json.loads(listed(f"{own}:copy", "--json"))["workloads"]
    assert [(each["name"], each["type"], each["default"]) for each in entry["parameters"]] == [
        ("rows", "int", None),
        ("shift", "int", -1),
        ("scale", "float", 1.0),
        ("label", "str", "x"),
    ]


def test_any_default_can_be_listed(own):
    result = CliRunner().invoke(cli, ["workloads", f"{own}:unusual", "--json"])
    (parameter,) = json.loads(result.stdout)["workloads"][0]["parameters"]
    assert (parameter["type"], parameter["default"]) == ("any", "<class 'complex'>")


def test_an_annotation_that_names_nothing_gets_a_message(own):
    with pytest.raises(InputError, match="'Size' is not defined"):
        workload(f"{own}:annotated")


def test_a_workload_without_parameters_says_so(own):
    with pytest.raises(InputError, match="There are none"):
        workload(f"{own}:forgetful", rows=1)
