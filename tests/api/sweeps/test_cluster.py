"""Against a real `dask scheduler` and two worker processes, all on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
import zstandard
from click.testing import CliRunner

import numaloc
from numaloc.cli import cli

pytestmark = pytest.mark.extras

EXAMPLE = Path(__file__).parents[3] / "examples" / "gqa-decode.jsonl.zst"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# The worker that first meets n = 5 leaves its process id and hangs, for the test to kill it.
HANGS_ONCE = """
import os, pathlib, time
import numaloc

def add(n=1):
    marker = pathlib.Path(__file__).with_name("hanging")
    if n == 5 and "TEST_WORKER" in os.environ and not marker.exists():
        marker.with_name("pid").write_text(str(os.getpid()))
        marker.with_name("pid").rename(marker)
        time.sleep(600)
    if n == 7:
        raise ValueError("seven")
    return numaloc.workload("elementwise", n=n * 4096)
"""


class Cluster(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    workers: dict[int, subprocess.Popen]


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def cluster(tmp_path_factory):
    from distributed import Client

    home = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def start(*arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
                cwd=home,
                env=os.environ | {"TEST_WORKER": "1", "DASK_TEMPORARY_DIRECTORY": str(home)},
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        file = home / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--no-nanny", "--nthreads", "1") for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield Cluster(address, scheduler, {each.pid: each for each in workers})


@pytest.fixture
def sweep_until_it_hangs(cluster, tmp_path, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(HANGS_ONCE)

    def sweep(**arguments):
        grid = {"parameters": {"n": range(1, 9)}, "schedules": ["default", "contiguous"]}
        return numaloc.sweep("workload:own.py:add", **grid, **arguments)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(sweep, scheduler=cluster.address, checkpoint="points")
        wait_until(lambda: running.done() or Path("hanging").exists())
        wait_until(lambda: running.done() or '"key"' in Path("points").read_text())
        yield sweep, running
        cluster.scheduler.kill()


def test_the_table_is_the_same_when_a_worker_is_killed_midway(cluster, sweep_until_it_hangs):
    sweep, running = sweep_until_it_hangs
    assert not running.done()
    cluster.workers[int(Path("hanging").read_text())].kill()
    result = running.result(120)
    assert result.to_dict() == sweep().to_dict()
    assert [row.parameters["n"] for row in result.rows if row.error] == [7, 7]
    assert sweep(checkpoint="points").resumed == 14


def test_losing_the_scheduler_is_an_error_that_keeps_the_finished_points(
    cluster, sweep_until_it_hangs
):
    sweep, running = sweep_until_it_hangs
    cluster.scheduler.kill()
    with pytest.raises(numaloc.NumalocError, match="lost the Dask scheduler"):
        running.result(120)
    assert sweep(checkpoint="points").resumed > 0


def test_analysis_is_the_same_when_the_workers_read_the_trace(cluster, tmp_path):
    with zstandard.open(EXAMPLE) as stream:
        lines = stream.read().splitlines(keepends=True)
    lines[len(lines) // 2] = lines[0][:300] + b"\n"
    (tmp_path / "one.jsonl").write_bytes(b"".join(lines))
    (tmp_path / "many").mkdir()
    (tmp_path / "many" / "notes.txt").write_text("Two runs.\n")
    for number in range(2):
        (tmp_path / "many" / f"{number}.jsonl").write_bytes(b"".join(lines[number::2]))

    def analyze(source, *more):
        result = CliRunner().invoke(cli, ["analyze", str(source), "--no-simulate", "--json", *more])
        return result.exit_code, result.stdout, result.stderr

    for source in (tmp_path / "one.jsonl", tmp_path / "many", EXAMPLE):
        here = analyze(source)
        assert here[0] == 0
        assert analyze(source, "--scheduler", cluster.address) == here
    for arguments in ([tmp_path / "one.jsonl", "--strict"], [tmp_path / "missing.jsonl"]):
        here = analyze(*arguments)
        assert here[0] == 2
        assert analyze(*arguments, "--scheduler", cluster.address) == here


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "http://127.0.0.1:{}", "tcp://127.0.0.1"])
def test_a_wrong_address_is_one_message(form):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = form.format(deaf.getsockname()[1])
        script = "from numaloc.__main__ import main; main()"
        command = [sys.executable, "-c", script, "sweep", "workload:gemm", "--scheduler", address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert done.stderr.startswith("error: cannot reach a Dask scheduler")
    assert done.stderr.count("\n") == 1
