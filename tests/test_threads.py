"""Each path that shares C++ objects between threads, for `make sanitize-threads` to watch."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numaloc
from numaloc.sources.logs import omniprobe
from tests.sources.logs import nvidia_samples
from tests.sources.logs.omniprobe_samples import BASE, assert_same_trace, json_line, lanes, record

THREADS = 4


def layers():
    """Dispatches that repeat, on tensors that hand data on."""
    return numaloc.workload("elementwise", n="32K", fused=False)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_reading_a_log(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(omniprobe, "WINDOW_BYTES", 8192)
    records = (record(lanes(BASE + 256 * at), at % 7, dispatch_id=at // 100) for at in range(400))
    path = tmp_path / "run.log"
    path.write_bytes(pack("".join(json_line(each) + "\n" for each in records).encode()))
    options = {"dispatch": [0, 1, 3], "operands": [numaloc.Operand("x", BASE, 1 << 20)]}
    assert_same_trace(*(numaloc.load(path, threads=each, **options) for each in (1, THREADS)))


def test_reading_a_folder_of_kernels(tmp_path):
    names = [f"kernel-{launch}.traceg" for launch in range(1, 9)]
    for launch, name in enumerate(names, 1):
        text = nvidia_samples.one_warp(nvidia_samples.memory("LDG.E"), launch=launch)
        (tmp_path / name).write_text(text)
    (tmp_path / "kernelslist.g").write_text("\n".join(names) + "\n")
    assert_same_trace(*(numaloc.load(tmp_path, threads=each) for each in (THREADS, 1)))


def test_saving_and_loading(tmp_path, monkeypatch):
    monkeypatch.setattr("numaloc.trace.nloc._INLINE_BYTES", 0)
    numaloc.save(layers(), tmp_path / "run.nloc", threads=THREADS)
    assert_same_trace(numaloc.load(tmp_path / "run.nloc", threads=THREADS), layers())


def test_building_a_trace():
    builder = numaloc.TraceBuilder()

    def feed(x):
        builder.add(BASE + 4 * np.arange(640).reshape(10, 64), x=x, dispatch=x % 2)
        builder.build(threads=THREADS)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(feed, range(8)))
    assert [each.records for each in builder.build().dispatches] == [40, 40]


@pytest.mark.parametrize(
    ("call", "options"),
    [(numaloc.analyze, {"diagnose": True}), (numaloc.simulate, {}), (numaloc.advise, {})],
)
def test_calls_that_share_one_trace(call, options):
    for trace in layers(), numaloc.workload("gemm", m=512, n=1024, k=128):

        def run(threads, trace=trace):
            return call(trace, "mcm4", threads=threads, **options).to_dict()

        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(run, [THREADS, 2])) == [run(1)] * 2
