"""`fast` once it follows only a sample of the lines, against closed forms."""

import pytest

import numaloc
from tests.cost.simulation.test_fast import CHIP, run

LINE_BYTES = 128
STEP_WORDS = 4096
WORKGROUPS = 32


def sweep(build, data, steps, passes=1):
    """Each workgroup reads its own row of `data`, too slowly for memory to matter."""
    kernel = build.kernel("sweep", WORKGROUPS, max_workgroups_per_cu=1)
    for _ in range(passes):
        for step in kernel.loop(0, steps):
            kernel.load(data[kernel.x, step, 16 * kernel.thread + kernel.items(16)])
            kernel.wait()
            kernel.compute(vector=500, barriers=1)


def with_llc(size):
    return CHIP.with_fields({"llc.size_bytes": size})


def fast_dispatches(build, chip):
    result = numaloc.simulate(build.finish(), chip, ideal=False, fast=True)
    return [each.simulation for each in result.dispatches]


@pytest.mark.parametrize("interleave_bytes", [4096, 256])
def test_lines_from_before_the_sample_stay_in_every_partitions_llc(interleave_bytes):
    build = numaloc.WorkloadBuilder("fp32")
    early, data = (build.tensor(name, WORKGROUPS, 100, STEP_WORDS) for name in ("early", "data"))
    sweep(build, early, 4)
    sweep(build, data, 100)
    sweep(build, early, 4)
    first, long, again = fast_dispatches(
        build, with_llc("64 MB").with_fields({"interleave_bytes": interleave_bytes})
    )
    assert (first.sampled, again.sampled) == (1, 1)
    assert long.sampled < 0.5
    assert first.memory.read_bytes == WORKGROUPS * 4 * STEP_WORDS * 4
    assert again.memory.read_bytes == 0


def test_a_short_dispatch_finds_only_what_the_sampled_one_left():
    build = numaloc.WorkloadBuilder("fp32")
    data = build.tensor("data", WORKGROUPS, 200, STEP_WORDS)
    sweep(build, data, 200)
    kernel = build.kernel("ends", WORKGROUPS)
    for step in (0, 160):  # 100 MB and 20 MB before the end, and the LLC holds 32
        kernel.load(data[kernel.x, step, 16 * kernel.thread + kernel.items(16)])
    long, short = fast_dispatches(build, with_llc("16 MB"))
    assert long.sampled < 0.25
    assert short.sampled == 1
    assert short.memory.read_bytes == WORKGROUPS * STEP_WORDS * 4


@pytest.mark.parametrize("pitch_lines", [8, 64, 72, 144, 233, 256, 8 * 34])
def test_a_band_of_columns_is_read_once_at_any_pitch(pitch_lines):
    build, rows, steps = numaloc.WorkloadBuilder("fp32"), 128, 400
    words = LINE_BYTES // 4
    data = build.tensor("data", WORKGROUPS // 8, steps * rows, pitch_lines * words)
    kernel = build.kernel("band", WORKGROUPS, max_workgroups_per_cu=1)
    row, word = kernel.tile(rows, words)
    for first in kernel.loop(0, steps * rows, rows):
        kernel.load(data[kernel.x // 8, first + row, word])
        kernel.wait()
        kernel.compute(vector=500, barriers=1)
    fast = run(build.finish(), fast=True)
    assert fast.sampled < 0.1
    # Each of the eight dies fetches every line, and memory gives it to the first.
    assert fast.levels["l2"].hit_rate == 0
    assert fast.levels["llc"].hit_rate == pytest.approx(7 / 8, abs=0.02)


def test_tiles_too_small_for_a_sample_are_still_counted():
    build, steps = numaloc.WorkloadBuilder("fp32"), 400
    data = build.tensor("data", WORKGROUPS, steps, STEP_WORDS)
    scales = build.tensor("scales", WORKGROUPS, steps, LINE_BYTES // 4)
    kernel = build.kernel("scaled", WORKGROUPS, max_workgroups_per_cu=1)
    for step in kernel.loop(0, steps):
        kernel.load(scales[kernel.x, step, kernel.thread], kernel.thread < LINE_BYTES // 4)
        kernel.load(data[kernel.x, step, 16 * kernel.thread + kernel.items(16)])
        kernel.wait()
        kernel.compute(vector=500, barriers=1)
    fast = run(build.finish(), fast=True)
    assert fast.sampled < 0.1
    (small,) = (each for each in fast.operands if each.name == "scales")
    assert small.levels["llc"].misses == pytest.approx(WORKGROUPS * steps, rel=0.05)


def test_small_atomics_are_written_back_once():
    build, steps, words = numaloc.WorkloadBuilder("fp32"), 2000, LINE_BYTES // 4
    data = build.tensor("data", WORKGROUPS, steps, STEP_WORDS)
    sums = build.tensor("sums", WORKGROUPS, steps, words)
    kernel = build.kernel("sum", WORKGROUPS, max_workgroups_per_cu=1)
    for step in kernel.loop(0, steps):
        kernel.load(data[kernel.x, step, 16 * kernel.thread + kernel.items(16)])
        kernel.wait()
        kernel.compute(vector=500, barriers=1)
        kernel.atomic_add(sums[kernel.x, step, kernel.thread], kernel.thread < words)
    fast = run(build.finish(), fast=True)
    assert fast.sampled < 0.1
    assert fast.memory.written_bytes == pytest.approx(WORKGROUPS * steps * LINE_BYTES, rel=0.15)


def test_analyze_finds_the_size_that_would_hold_a_cycle():
    build, steps = numaloc.WorkloadBuilder("fp32"), 24
    sweep(build, build.tensor("data", WORKGROUPS, steps, STEP_WORDS), steps, passes=16)
    (dispatch,) = numaloc.analyze(build.finish(), CHIP, fast=True).dispatches
    assert dispatch.simulation.sampled < 0.2
    cycle_bytes = WORKGROUPS * steps * STEP_WORDS * 4
    assert dispatch.misses["llc"].enough_bytes == pytest.approx(cycle_bytes / 2, rel=0.15)
