"""Scripts as people write them, through the command and through Python."""

import copy
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

from click.testing import CliRunner
from triton.testing import do_bench

import numaloc
from numaloc import InputError
from numaloc.cli import cli
from numaloc.sources.targets import TARGETS
from numaloc.sources.triton.internals.driver import stand_in_driver
from tests.sources.triton import kernels
from tests.sources.triton.helpers import floats, traced

EXAMPLES = Path(__file__).parents[3] / "examples"
PREAMBLE = """\
import sys, torch
from tests.sources.triton import kernels
x, out = torch.ones(40, device="cuda"), torch.zeros(40).cuda()
"""
LAUNCH = "kernels.add[(1,)](x, x, out, 40, BLOCK=1024)\n"


@pytest.fixture
def capture_script(tmp_path):
    def run(text, *options):
        (tmp_path / "script.py").write_text(PREAMBLE + text)
        paths = [str(tmp_path / name) for name in ("run.nloc", "script.py")]
        return CliRunner().invoke(cli, ["capture", *options, "-o", *paths, "--flag", "7"])

    return run


def add(x, out=None):
    kernels.add[(1,)](x, x, x if out is None else out, 40, BLOCK=1024)


def test_the_command_in_a_fresh_process(tmp_path):
    command = [
        "capture",
        "--json",
        "-o",
        tmp_path / "run.nloc",
        EXAMPLES / "matmul.py",
        "256",
        "384",
        "512",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "numaloc", *command],
        capture_output=True,
        text=True,
        env=os.environ | {"TRITON_INTERPRET": "1"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["dispatches"][0]["grid"] == [6, 1, 1]
    (dispatch,) = numaloc.analyze(tmp_path / "run.nloc").dispatches
    assert [each.reads.sharing_histogram for each in dispatch.operands] == [
        {3: 256 * 512 * 2},
        {2: 384 * 512 * 2},
        {},
    ]


def test_a_script_saved_on_windows_under_any_name(tmp_path, monkeypatch):
    text = (EXAMPLES / "matmul.py").read_text()
    (tmp_path / "plain.py").write_text(text)
    (tmp_path / "größe (2); a.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    columns = []
    # The second run finds the first one's kernel in Triton's cache, and the third compiles it.
    for name, cache in (("plain.py", "a"), ("größe (2); a.py", "a"), ("größe (2); a.py", "b")):
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / cache))
        paths = [str(tmp_path / "run.nloc"), str(tmp_path / name)]
        assert CliRunner().invoke(cli, ["capture", "-o", *paths, "99", "70", "258"]).exit_code == 0
        (dispatch,) = numaloc.load(paths[0]).dispatches
        assert dispatch.source_file == paths[1]
        columns.append({key: each.tolist() for key, each in dispatch.program.columns.items()})
    assert columns[0] == columns[1] == columns[2]


def test_a_script_gets_its_arguments_and_may_exit(capture_script, tmp_path):
    result = capture_script(LAUNCH + "print(sys.argv[1:], __name__)\nsys.exit(0)\n")
    assert result.exit_code == 0
    assert "['--flag', '7'] __main__" in result.stdout
    (operand, _) = numaloc.load(tmp_path / "run.nloc").dispatches[0].operands
    assert (operand.name, operand.aliases) == ("x", ("y",))


def test_a_failed_check_of_uncomputed_outputs_keeps_the_trace(capture_script):
    result = capture_script(LAUNCH + "assert out.sum() == 80\n")
    assert result.exit_code == 0
    assert "script.py:5: the script reads `out`" in result.stderr
    assert "later launches are missing" in result.stderr
    result = capture_script(LAUNCH + "assert out.sum() == 80\n", "--interpret")
    assert (result.exit_code, "computed" in result.stderr) == (0, False)


@pytest.mark.parametrize(
    ("ending", "status", "cause"),
    [
        ("import json; json.loads('')", 2, r"line 6: JSONDecodeError.*raised at \S+decoder.py"),
        ("print(out); open('/absent')", 2, r"line 6: FileNotFoundError[^-]*$"),
        ("import signal; signal.raise_signal(signal.SIGINT)", 130, "it was interrupted"),
        ("import signal; signal.raise_signal(signal.SIGTERM)", 130, "it was interrupted"),
        ("kernels.gather_rows[(1,)](x, out.int(), x, WIDTH=64)", 2, "an address depends on"),
    ],
)
def test_a_script_that_dies_keeps_its_launches(capture_script, tmp_path, ending, status, cause):
    assert capture_script(LAUNCH + LAUNCH + ending).exit_code == status
    trace = numaloc.load(tmp_path / "run.nloc")
    assert len(trace.dispatches) == 2
    (warning,) = (each for each in trace.warnings if "only the launches before" in each)
    assert re.search(cause, warning)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 / 0", (), "script.py, line 4: ZeroDivisionError"),
        ("assert x.sum() == 0", (), "line 4: AssertionError"),
        ("if", (), "line 4: SyntaxError"),
        ("", (), "launched no Triton kernel"),
        (LAUNCH, ("--kernel", "mul"), "It launched add"),
        (LAUNCH, ("--kernel", "("), "not a regular expression"),
        (LAUNCH, ("--target", "gfx943"), "Did you mean"),
        (LAUNCH, ("--config", "big"), "does not choose an autotune configuration"),
    ],
)
def test_a_failure_is_one_message_and_loses_nothing(
    capture_script, tmp_path, text, options, message
):
    (tmp_path / "run.nloc").write_text("earlier")
    result = capture_script(text, *options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert (tmp_path / "run.nloc").read_text() == "earlier"


@pytest.mark.parametrize(("target", "units"), [("gfx942", 304), ("sm_90", 132)])
def test_device_queries(target, units):
    with numaloc.capture(target=target):
        driver = triton.runtime.driver.active
        assert torch.cuda.is_available()
        assert torch.cuda.get_device_properties(0).multi_processor_count == units
        assert driver.utils.get_device_properties(0)["multiprocessor_count"] == units
        assert (torch.version.hip is None) == (driver.get_current_target().backend == "cuda")
        assert floats(2).device == driver.get_active_torch_device()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.device(0):
            end.record()
        assert math.isnan(start.elapsed_time(end))


def test_ways_to_the_gpu_and_back(tmp_path):
    torch.save(torch.ones(4), tmp_path / "inputs.pt")
    with numaloc.capture():
        host = torch.ones(4)
        loaded = torch.load(tmp_path / "inputs.pt", map_location="cuda")
        accelerated = torch.ones(4, device=torch.accelerator.current_accelerator())
        with torch.device("cuda"):
            by_default = torch.ones(4)
        seeded = torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(1))
        moved = [host.cuda(), host.to("cuda:0"), host.to(device=0), host.pin_memory().to(seeded)]
        layer = torch.nn.Linear(4, 4).to("cuda")
        derived = [seeded.new_zeros(2), (seeded * 2)[1:], copy.deepcopy(seeded)]
        for each in [*moved, *derived, by_default, loaded, accelerated, layer.weight]:
            assert each.is_cuda
            assert each.cuda() is each
            assert not each.cpu().is_cuda
        assert len({each.data_ptr() for each in [host, *moved]}) == 5
        assert not host.is_cuda
        assert isinstance(torch.default_generator, torch.Generator)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_a_training_step_under_autocast(dtype):
    with numaloc.capture():
        layer, expected = torch.nn.Linear(4, 4).cuda(), dtype or torch.float16
        with torch.autocast("cuda", dtype):
            out = layer(floats(4))
            assert out.dtype == torch.get_autocast_dtype("cuda") == expected
            assert torch.is_autocast_enabled()
        assert not torch.is_autocast_enabled()
        out.sum().backward()
        torch.optim.Adam(layer.parameters()).step()
        assert torch.compile(lambda x: x + 1, fullgraph=True)(floats(4)).is_cuda


def test_launches_in_backward_in_a_custom_operator_and_of_a_compiled_kernel():
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            add(floats(40))
            return gradient * 2

    @torch.library.custom_op("numaloc_tests::add", mutates_args=(), device_types="cuda")
    def operator(x: torch.Tensor) -> torch.Tensor:
        add(x, out := torch.empty(40, device="cuda"))
        return out

    def run():
        Twice.apply(floats(40).requires_grad_()).sum().backward()
        x = floats(40)
        assert operator(x).is_cuda
        compiled = kernels.add.warmup(x, x, x, 40, BLOCK=1024, grid=(1,))
        compiled._init_handles()
        assert compiled.n_regs > 0
        compiled[(1, 1, 1)](x, x, x, 40, 1024)

    assert [each.id for each in traced(run)[0].dispatches] == [1, 2, 3]


def test_addresses_follow_storage_and_not_the_hosts_memory():
    def run():
        kept = floats(80)
        for _ in range(3):
            add(kept[40:], floats(40))

    bases = [[o.base for o in each.operands] for each in traced(run)[0].dispatches]
    assert len({kept for kept, _ in bases}) == 1
    assert len({fresh for _, fresh in bases}) == 1  # each is freed before the next is made
    assert bases == [[o.base for o in each.operands] for each in traced(run)[0].dispatches]


@pytest.mark.parametrize(
    ("config", "workgroups"), [((), 4), (1, 2), ("BLOCK=2048", 1), (["0", "add:2"], 1)]
)
def test_autotune_takes_one_configuration_and_says_which(config, workgroups):
    configs = [triton.Config({"BLOCK": size}) for size in (512, 1024, 2048)]
    tuned = triton.autotune(configs, key=["n"])(kernels.add)

    def run():
        x = floats(2048)
        tuned[lambda meta: (2048 // meta["BLOCK"],)](x, x, x, 2048)

    trace, _ = traced(run, config=config)
    assert [each.workgroups for each in trace.dispatches] == [workgroups]
    assert f"BLOCK={2048 // workgroups}," in trace.warnings[0]
    assert tuned.cache == {}
    with pytest.raises(InputError, match="2: BLOCK=2048"):
        traced(run, config="BLOCK=7")


def test_a_benchmark_runs_once_and_reports_no_time():
    trace, times = traced(lambda: do_bench(lambda: add(floats(40)), quantiles=[0.5, 0.2, 0.8]))
    assert len(trace.dispatches) == 1
    assert list(map(math.isnan, times)) == [True] * 3


def test_a_report_runs_each_point_once_and_saves_nothing(tmp_path):
    sweep = triton.testing.Benchmark(["size"], [40, 80], "way", ["a", "b"], ["A", "B"], "plot", {})

    @triton.testing.perf_report(sweep)
    def report(size, way):
        return do_bench(lambda: add(floats(size)))

    trace, _ = traced(lambda: report.run(show_plots=True, save_path=str(tmp_path)))
    assert [each.operands[0].size_bytes for each in trace.dispatches] == [160, 160, 320, 320]
    assert list(tmp_path.iterdir()) == []


def test_triton_and_torch_are_left_as_found():
    def state():
        owners = [
            torch,
            torch.cuda,
            torch.version,
            torch.testing,
            triton.language,
            triton.language.tensor,
        ]
        owners += [triton.runtime.driver, triton.JITFunction, triton.compiler.CompiledKernel]
        public = [{k: v for k, v in vars(each).items() if k[:2] != "__"} for each in owners]
        caches = dict(kernels.add.device_caches)
        return public, caches, set(vars(kernels)), do_bench.__code__, dict(os.environ)

    def fail():
        torch.set_default_device("cuda")
        add(torch.ones(40))
        raise KeyError

    traced(lambda: add(floats(40)))  # lazy imports add names
    before = state()
    for interpret in (False, True):
        with pytest.raises(KeyError):
            traced(fail, interpret=interpret)
        assert state() == before
    assert torch.ones(1).device.type == "cpu"


def test_kernels_also_run_where_a_gpu_is_present(monkeypatch):
    """The GPU is a stand-in for an H100, whose launcher notes its grid."""
    ran = []

    def load(kernel):
        kernel._run = lambda *arguments: ran.append((kernel.metadata.target.arch, arguments[:3]))

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(triton.runtime.driver, "_active", stand_in_driver(TARGETS["sm_90"]))
    monkeypatch.setattr(triton.compiler.CompiledKernel, "_init_handles", load)
    own = triton.jit(kernels.add.fn)
    x = torch.ones(40)
    trace, _ = traced(lambda: own[(1,)](x, x, x, 40, BLOCK=1024))
    assert ran == [(90, (1, 1, 1))]
    assert trace.dispatches[0].resources.lanes_per_wave == 64
