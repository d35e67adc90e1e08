"""Reading Omniprobe logs, against parsers that only parse them."""

import json
import os
import subprocess
import sys

import duckdb
import orjson
import pytest
import simdjson
from click.testing import CliRunner

import numaloc
from bench.big_log import KINDS, REPLICAS_IN_2_GB, reference_kernels, summary, write_log
from bench.timing import race_seconds
from numaloc.cli import cli
from numaloc.support.units import format_bytes

# The peak of a child that is forked from a large process starts at that process's size, so a small
# one stands between.
PEAK_KB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture(scope="module")
def kernels():
    return reference_kernels()


@pytest.fixture(autouse=True)
def on_two_cores():
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("needs Linux, to keep to two cores")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    yield
    os.sched_setaffinity(0, cores)


def rate(path, seconds):
    return f"{format_bytes(path.stat().st_size / seconds)}/s"


def parse_lines(path, parse):
    count = 0
    with path.open("rb", buffering=1 << 20) as lines:
        for line in lines:
            parse(line)
            count += 1
    return count


def duckdb_parse(path):
    query = """select count(*), max(list_max(addresses)) from read_json(?, format='nd',
        columns={addresses: 'UBIGINT[]', block_idx_x: 'INTEGER', op_type: 'VARCHAR'})"""
    with duckdb.connect(config={"threads": 2}) as connection:
        return connection.execute(query, [str(path)]).fetchone()[0]


PEERS = {
    "orjson": lambda path: parse_lines(path, orjson.loads),
    # It builds no Python objects until they are asked for, and none is.
    "pysimdjson": lambda path: parse_lines(path, simdjson.Parser().parse),
    "DuckDB": duckdb_parse,
}


def records_in(totals):
    return sum(records for records, _, _ in totals.values())


def loaded_records(path):
    return sum(dispatch.records for dispatch in numaloc.load(path).dispatches)


@pytest.mark.parametrize("name", PEERS)
def test_load_against_parsers(benchmark, report_ratio, kernels, log, name):
    records = records_in(write_log(log, kernels, 4))
    assert loaded_records(log) == PEERS[name](log) == records
    seconds, peer_seconds = race_seconds(
        benchmark, lambda: numaloc.load(log), lambda: PEERS[name](log), rounds=3
    )
    report_ratio(
        f"load a log, against {name}",
        peer_seconds / seconds,
        ours=rate(log, seconds),
        peer=f"{name} {rate(log, peer_seconds)}",
    )


@pytest.mark.parametrize("replicas_are", KINDS)
def test_the_whole_analysis_against_orjson(benchmark, report_ratio, kernels, log, replicas_are):
    totals = write_log(log, kernels, REPLICAS_IN_2_GB, replicas_are)
    arguments = ["analyze", "--no-simulate", str(log)]
    command = [sys.executable, "-m", "numaloc", *arguments]
    answer = json.loads(subprocess.check_output([*command, "--json"]))
    assert {dispatch["id"]: summary(dispatch) for dispatch in answer["dispatches"]} == totals

    peak_bytes = 1024 * int(subprocess.check_output([sys.executable, "-c", PEAK_KB, *command]))

    # Both run in this process, after their imports, so neither pays for its start-up.
    def analyze():
        assert CliRunner().invoke(cli, arguments).exit_code == 0

    def parse():
        assert PEERS["orjson"](log) == records_in(totals)

    analyze()
    seconds, peer_seconds = race_seconds(benchmark, analyze, parse)
    report_ratio(
        f"analyze 2 GB of replicated {replicas_are}",
        peer_seconds / seconds,
        target=10,
        ours=f"{seconds:.2f} s",
        peer=f"orjson {peer_seconds:.2f} s",
    )
    report_ratio(
        f"peak memory for 2 GB of replicated {replicas_are}",
        peak_bytes / log.stat().st_size,
        target=0.15,
        at_most=True,
        ours=format_bytes(peak_bytes),
        peer=f"the file {format_bytes(log.stat().st_size)}",
    )


def test_ten_times_the_log(benchmark, report_ratio, kernels, log):
    small = log.with_name("small.jsonl")
    records = records_in(write_log(small, kernels, 1, "workgroups"))
    write_log(log, kernels, 10, "workgroups")
    assert loaded_records(log) == 10 * records
    seconds, small_seconds = race_seconds(
        benchmark, lambda: numaloc.load(log), lambda: numaloc.load(small)
    )
    small.unlink()
    report_ratio(
        "load ten times the log",
        seconds / small_seconds,
        target=12,
        at_most=True,
        ours=f"{seconds * 1e3:.0f} ms",
        peer=f"a tenth {small_seconds * 1e3:.0f} ms",
    )
