"""Each rule of the memory system, switched on alone, against a closed form."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from numaloc import WorkloadBuilder, analyze
from numaloc.cost.simulation.periods import stand_ins
from numaloc.sources.workloads.registry import workload
from numaloc.trace.model import Operation, Trace
from tests.cost.simulation.harness import MB, machine_of, simulate, simulate_all
from tests.programs import Access, dispatch_of

KB = 1 << 10
READ, WRITE, ATOMIC = Operation
# The study's GPU, which has none of the rules, with 128 B lines and an L2 on each die.
PLAIN = {"line_bytes": 128, "memory.channel_interleave_bytes": 128, "l2.side": "requester"}
FREE = {"memory.bytes_per_second": math.inf, "link.bytes_per_second": math.inf}


def plain(fields=()):
    return machine_of("mcm4", PLAIN | dict(fields))


def passes(*steps, size_bytes=64 * KB, workgroups=1):
    """Each step is a method of the kernel with its keywords, over each workgroup's own part."""
    build = WorkloadBuilder("fp32")
    data = build.tensor("data", workgroups, size_bytes // 4)
    kernel = build.kernel("passes", workgroups)
    for method, keywords in steps:
        for at in kernel.loop(0, size_bytes // 4, 1024):
            getattr(kernel, method)(
                data[kernel.x, at + 4 * kernel.thread + kernel.items(4)], **keywords
            )
            kernel.wait(8)
    return build.finish()


LOAD, STORE = ("load", {}), ("store", {})


@pytest.mark.parametrize("counts_only", [True, False])
@pytest.mark.parametrize("name", ["mcm4", "h100"])
def test_sectors_are_fetched_once_each(name, counts_only):
    addresses = np.random.default_rng(3).integers(0, 4096, (200, 5)) * 4
    machine = machine_of(
        name, {"line_bytes": 128, "sector_bytes": 32, "memory.channel_interleave_bytes": 128}
    )
    result = simulate(
        dispatch_of(Access(0, tuple(each)) for each in addresses.tolist()),
        machine,
        counts_only=counts_only,
    )
    held, misses = set(), 0
    for sectors in (set(each) for each in (addresses // 32).tolist()):
        misses += len({sector // 4 for sector in sectors - held})
        held |= sectors
    assert (result.memory.read_bytes, result.levels["l1"].misses) == (32 * len(held), misses)
    assert result.levels["l1"].served_bytes == 32 * sum(len(set(each)) for each in addresses // 32)


def test_only_the_written_sectors_are_written_back():
    store = dispatch_of([Access(0, (0, 128 + 64, 128 + 96), operation=WRITE)])
    machine = plain({"sector_bytes": 32, "l2.cleaned": True})
    assert simulate(store, machine).memory.written_bytes == 3 * 32


PARTIAL = {"memory.bytes_per_second": 8.4e9, "memory.partial_line_cost": 1}


@pytest.mark.parametrize(
    ("fields", "bytes_per_cycle"),
    [
        ({"l2.bytes_per_cycle": 4}, 4),
        ({"l2.bytes_per_cycle": 4, "l2.least_request_bytes": 64}, 2),
        ({"memory.bytes_per_second": 8.4e9}, 4),
        # Only the line that opens a row pays, and a row has 16.
        (PARTIAL, 4 * 16 / (16 + 3)),
        (PARTIAL | {"memory.row_bytes": 128}, 1),
    ],
)
def test_a_lone_sector_may_cost_more_than_its_bytes(fields, bytes_per_cycle):
    trace = workload("cyclic-sweep", size_bytes=2 * MB, stride_bytes=128, passes=1)
    machine = plain(FREE | {"sector_bytes": 32, "dies": 1, "partitions": 1} | fields)
    assert MB / 2 / simulate(trace, machine).cycles == pytest.approx(bytes_per_cycle, rel=0.02)


@pytest.mark.parametrize(("share", "times_written"), [(0.5, 1), (0.25, 3)])
def test_lines_past_the_dirty_limit_are_written_back_and_kept(share, times_written):
    machine = plain({"l2.size_bytes": 128 * KB, "l2.dirty_share": share, "l2.cleaned": True})
    l2 = simulate(passes(STORE, STORE, STORE, LOAD), machine).levels["l2"]
    assert (l2.written_bytes, l2.fetched_bytes) == (times_written * 64 * KB, 0)


def test_a_cleaned_cache_charges_the_writer_and_serves_the_reader():
    writer, reader = passes(STORE).dispatches[0], replace(passes(LOAD).dispatches[0], id=2)
    machine = plain({"l2.cleaned": True, "memory.bytes_per_second": 2.1e9})
    first, second = simulate_all(Trace((writer, reader)), machine)
    assert first.cycles == pytest.approx(64 * KB, rel=0.07)  # at a byte a cycle
    assert (second.levels["l2"].hit_rate, second.memory.moved_bytes) == (1, 0)


@pytest.mark.parametrize(("steps", "hits"), [((STORE, LOAD, LOAD), 2), ((LOAD, STORE, LOAD), 2)])
def test_a_written_line_is_fetched_once_yet_counts_as_a_hit(steps, hits):
    l2 = simulate(passes(*steps), plain({"l2.fetches_written_lines": True})).levels["l2"]
    assert (l2.fetched_bytes, l2.hits) == (64 * KB, hits * 512)


@pytest.mark.parametrize("honoured", [True, False])
def test_cache_modifiers_act_where_the_machine_honours_them(honoured):
    def hits(level, *steps):
        machine = plain({"cache_modifiers": honoured, "l2.size_bytes": 32 * KB})
        return simulate(passes(*steps, size_bytes=16 * KB), machine).levels[level].hits

    past_l1 = ("load", {"cache_modifier": ".cg"})
    assert hits("l1", past_l1, past_l1) == (0 if honoured else 128)
    assert hits("l2", ("store", {"cache_modifier": ".wt"}), LOAD) == (0 if honoured else 128)
    # Each of the 16 sets keeps only the last of its streamed lines, until a load replaces it.
    assert hits("l2", ("store", {"cache_modifier": ".cs"}), LOAD) == (0 if honoured else 128)


def test_a_load_to_lds_may_pass_the_l1_by():
    trace = passes(*[("load", {"to_lds": True})] * 2, size_bytes=16 * KB)
    rates = (
        simulate(trace, plain({"l1.holds_lds_loads": holds})).levels["l1"].hit_rate
        for holds in (True, False)
    )
    assert tuple(rates) == (0.5, 0)


@pytest.mark.parametrize(("lds_bytes", "hit_rate"), [(0, 0.5), (16 * KB, 0.5), (24 * KB, 0)])
def test_the_lds_may_take_its_room_from_the_l1(lds_bytes, hit_rate):
    (dispatch,) = passes(LOAD, LOAD, size_bytes=16 * KB).dispatches
    needs = replace(dispatch.resources, lds_bytes=lds_bytes, max_workgroups_per_cu=1)
    trace, machine = Trace((replace(dispatch, resources=needs),)), plain({"l1.includes_lds": True})
    (found,) = analyze(trace, machine).dispatches
    assert found.simulation.levels["l1"].hit_rate == hit_rate
    assert found.misses["l1"].size_bytes == 32 * KB - lds_bytes
    assert (found.misses["l1"].capacity, found.misses["l1"].conflict) == (128 * (not hit_rate), 0)


@pytest.mark.parametrize(
    ("keywords", "fill_cycles", "cycles_each"),
    [({}, 0, 6), ({}, 5, 8), ({"to_lds": True}, 0, 3), ({"to_lds": True}, 5, 3)],
)
def test_a_line_takes_the_lds_to_be_filled_and_to_be_read(keywords, fill_cycles, cycles_each):
    one_cu = {"dies": 1, "partitions": 1, "cus_per_die": 1, "l1.holds_lds_loads": False}
    costs = {"cu.line_lds_cycles": 3, "cu.fill_lds_cycles": fill_cycles}
    result = simulate(passes(("load", keywords)), plain(one_cu | costs))
    assert result.busy_cycles["lds"] == pytest.approx(512 * cycles_each)


@pytest.mark.parametrize(("fill_cycles", "cycles_each"), [(2, 1 + 1), (12, 1 + 3)])
def test_a_lone_sector_takes_its_share_of_a_fill(fill_cycles, cycles_each):
    fields = {"dies": 1, "partitions": 1, "cus_per_die": 1, "sector_bytes": 32}
    costs = {"cu.line_lds_cycles": 1, "cu.fill_lds_cycles": fill_cycles}
    loads = dispatch_of(Access(0, (128 * line,)) for line in range(100))
    busy = simulate(loads, plain(fields | costs)).busy_cycles
    assert busy["lds"] == pytest.approx(100 * cycles_each)


@pytest.mark.parametrize(
    ("pages", "entries", "is_replayed"),
    [(16, 16, False), (20, 16, True), (12, 15, False), (16, 15, True)],
)
def test_lines_are_replayed_once_a_loop_spans_more_pages_than_the_tlb_holds(
    pages, entries, is_replayed
):
    build, steps = WorkloadBuilder("fp32"), 400
    data = build.tensor("data", pages // 4, 64, MB // 32)
    kernel = build.kernel("rows", 1, waves=1)
    for step in kernel.loop(0, steps):
        for band in range(pages // 4):
            kernel.load(data[band, kernel.lane, 32 * step])
        kernel.wait(pages // 2)
    tlb = {"tlb.enabled": True, "tlb.page_bytes": 2 * MB, "tlb.l1_entries": entries}
    tlb |= {"tlb.l2_latency_cycles": 0, "tlb.walk_cycles": 0, "l1.misses_in_flight": 1024}
    trace, lines = build.finish(), steps * 16 * pages
    free, replaying = (
        simulate(trace, plain(FREE | tlb | {"tlb.replay_cycles": each})) for each in (0, 5)
    )
    assert free.cycles < 2 * lines
    # The first few steps find the TLB empty.
    about = partial(pytest.approx, abs=4 * 5 * lines / steps)
    assert replaying.cycles == about(5 * lines if is_replayed else free.cycles)
    assert replaying.replay_cycles * plain(FREE).cus == about(5 * lines if is_replayed else 0)


@pytest.mark.parametrize(("cost", "charged_bytes"), [(0, 32), (0.5, 80), (1, 128)])
def test_a_row_that_is_opened_for_a_lone_sector_costs_energy(cost, charged_bytes):
    build, steps = WorkloadBuilder("fp16"), 2000
    data = build.tensor("data", steps, 256, 64)
    kernel = build.kernel("strided", 1, waves=4)
    for step in kernel.loop(0, steps):
        kernel.load(data[step, kernel.thread, 0])
        kernel.compute(matrix_flops=512_000)
    fields = {"dies": 1, "partitions": 1, "cus_per_die": 1, "sector_bytes": 32}
    fields |= {"memory.row_bytes": 128, "memory.partial_line_cost": cost}
    power = {"power.budget_watts": 4, "power.matrix_pj_per_flop": 1, "power.memory_pj_per_byte": 40}
    result = simulate(build.finish(), plain(FREE | fields | power))
    memory_watts = steps * 256 * charged_bytes * 40e-12 / result.seconds
    unthrottled_watts = 2048 * 2.1e9 * 1e-12
    speed = math.sqrt((4 - memory_watts) / unthrottled_watts)
    assert result.clock_hz == pytest.approx(speed * 2.1e9, rel=0.02)


@pytest.mark.parametrize("stride_bytes", [256 * KB, 512 * KB, MB])
def test_hashed_sets_hold_a_cacheful_of_evenly_spaced_pieces(stride_bytes):
    build, pieces = WorkloadBuilder("fp32"), 32 * MB // stride_bytes
    data = build.tensor("data", pieces, MB // pieces, pitch=stride_bytes // 4)
    kernel = build.kernel("twice", 1)
    for piece in 2 * list(range(pieces)):
        for at in kernel.loop(0, MB // pieces, 1024):
            kernel.load(data[piece, at + 4 * kernel.thread + kernel.items(4)])
    result = simulate(build.finish(), machine_of("mi355x"), counts_only=True)
    assert result.levels["l2"].hit_rate == 0.5  # 4 MB, as was measured with pieces 1 MB apart


@pytest.mark.parametrize("pitch_bytes", [KB << bits for bits in range(9)])
def test_hashed_sets_take_one_line_each_of_a_band_down_a_page(pitch_bytes):
    build, rows, width = WorkloadBuilder("fp32"), 2 * MB // pitch_bytes, pitch_bytes // 4 // 8
    data = build.tensor("data", rows, 8 * width)
    kernel = build.kernel("twice", 1)
    for at in 2 * list(range(0, rows * width, 1024)):
        element = at + 4 * kernel.thread + kernel.items(4)
        kernel.load(data[element // width, element % width])
    machine = plain({"l2.size_bytes": 256 * KB, "l2.ways": 1, "l2.hashed": True})
    assert simulate(build.finish(), machine, counts_only=True).levels["l2"].hit_rate == 0.5


@pytest.mark.parametrize("sets", [3, 1000, 12800])
def test_any_number_of_hashed_sets_holds_a_whole_pass_at_any_address(sets):
    first = ((1 << 47) // sets - 1) * sets
    reads = [Access(0, (128 * line,)) for line in range(first, first + sets)]
    fields = {"l2.size_bytes": 128 * sets, "l2.ways": 1, "l2.hashed": True}
    machine = plain(fields | {"l1.size_bytes": 128, "l1.ways": 1})
    result = simulate(dispatch_of(2 * reads), machine, counts_only=True)
    assert result.levels["l2"].hit_rate == 0.5


PORTS = {"fabric.die_bytes_per_second": 21e9, "fabric.dies_per_write_path": 2}


@pytest.mark.parametrize(
    ("step", "fields", "bytes_per_cycle"),
    [
        (LOAD, PORTS, 4 * 10),
        (STORE, PORTS | {"fabric.write_bytes_per_second": 21e9}, 2 * 10),
        (STORE, {"l2.bytes_per_cycle": 8, "l2.write_speed": 0.25}, 4 * 2),
        (LOAD, {"l2.bytes_per_cycle": 8, "l2.write_speed": 0.25}, 4 * 8),
        (STORE, {"memory.bytes_per_second": 42e9, "memory.write_speed": 0.5}, 10),
        (
            ("load", {"cache_modifier": ".cs"}),
            {
                "memory.bytes_per_second": 42e9,
                "memory.efficiency": 0.5,
                "memory.streaming_speed": 1.5,
            },
            15,
        ),
    ],
)
def test_a_stream_gets_the_bandwidth_of_its_kind(step, fields, bytes_per_cycle):
    machine = plain(FREE | {"l2.cleaned": True, "cache_modifiers": True} | fields)
    result = simulate(passes(step, size_bytes=256 * KB, workgroups=4), machine)
    assert MB / result.cycles == pytest.approx(bytes_per_cycle, rel=0.03)


@pytest.mark.parametrize(("stride_bytes", "segments"), [(4, 4), (16, 16), (256, 64)])
def test_atomics_cost_by_the_segments_that_they_touch(stride_bytes, segments):
    lanes = tuple(range(0, 64 * stride_bytes, stride_bytes))
    adds = dispatch_of(Access(w, lanes, operation=ATOMIC) for w in range(400))
    units = {"atomics.segment_bytes": 64, "atomics.segments_per_second": 21e6}
    result = simulate(adds, plain(FREE | units))
    assert result.cycles == pytest.approx(400 * segments * 100, rel=0.01)
    assert result.levels["l2"].hits == 0


def test_a_batch_waits_for_the_slowest_of_its_lines():
    def cycles(lines, spread_cycles):
        load = dispatch_of([Access(0, tuple(range(0, 128 * lines, 128)))])
        return simulate(load, plain(FREE | {"memory.spread_cycles": spread_cycles})).cycles

    assert (cycles(1, 100), cycles(9, 100)) == (cycles(1, 0), cycles(9, 0) + 80)


def test_latency_rises_with_the_square_of_the_load():
    fields = {"dies": 1, "partitions": 1, "l1.misses_in_flight": 64, "memory.loaded_cycles": 4000}
    fields |= {"memory.row_hit_cycles": 975, "memory.row_miss_cycles": 975}
    # By Little's law 8 KB in 1000 + 4000 x (1/4)^2 cycles is a quarter of this bandwidth.
    machine = plain(fields | {"memory.bytes_per_second": 4 * 8 * KB / 1250 * 2.1e9})
    result = simulate(passes(LOAD, size_bytes=2 * MB), machine)
    assert 2 * MB / result.cycles == pytest.approx(8 * KB / 1250, rel=0.06)


def test_other_loads_do_not_make_a_line_in_flight_arrive_early():
    """Two workgroups share a compute unit. One asks for a far line; the other asks again much
    later, and then computes. Meanwhile a second die fills its L1 70,000 times."""
    build = WorkloadBuilder("fp32")
    data = build.tensor("data", 1 << 20)
    kernel = build.kernel("late", 3, waves=1)
    far, one = 1024 + kernel.lane, kernel.lane < 1
    for at in kernel.loop(0, np.array([0, 70_000, 0])):
        kernel.load(data[1024 + at % 16 * 2048 + kernel.lane], one)
    kernel.exit(kernel.x == 1)
    kernel.load(data[far], one & (kernel.lane < np.array([1, 0, 0])))
    kernel.exit(kernel.x == 0)
    kernel.compute(vector=MB)
    kernel.load(data[far], one)
    kernel.wait()
    kernel.compute(vector=MB)
    fields = {"dies": 2, "partitions": 2, "cus_per_die": 1, "link.clock_hz": None}
    result = simulate(build.finish(), plain(fields | {"link.latency_cycles": 4 * MB}), ideal=False)
    assert result.cycles == pytest.approx(2 * 4 * MB + 4 * MB, rel=0.001)


def test_a_unified_l2_fetches_shared_lines_once():
    shared = dispatch_of(
        Access(w, tuple(range(at, at + 8 * KB, 128)))
        for w in range(4)
        for at in range(0, MB, 8 * KB)
    )
    result = simulate(shared, plain({"memory.bytes_per_second": 21e9}))
    assert result.slowdown == pytest.approx(1, abs=0.01)
    assert result.chiplet_cost == pytest.approx(4, rel=0.05)


def test_an_l2_at_the_home_is_unified_already():
    result = simulate(workload("gqa-decode", seq_len=64), machine_of("mcm4"))
    assert result.chiplet_cost == result.slowdown > 1


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ("aaaa", [0, 1, 1, 1]),
        ("abababa", [0, 1, 2, 3, 2, 3, 6]),
        ("abacabacabac", [0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7]),
        ("abaca", [0, 1, 2, 3, 4]),
    ],
)
def test_a_period_runs_twice(numbers, expected):
    assert stand_ins(list(map(ord, numbers))) == expected


def test_a_repeat_that_does_not_run_has_the_counts_that_it_would_have_had():
    pair = [passes(STORE).dispatches[0], passes(LOAD, size_bytes=128 * KB).dispatches[0]]
    machine = plain({"l2.size_bytes": 96 * KB, "l2.cleaned": True})
    repeated = simulate_all(Trace(tuple(pair * 4)), machine, counts_only=True)
    renamed = (replace(each, kernel=str(at)) for at, each in enumerate(pair * 4))
    assert repeated == simulate_all(Trace(tuple(renamed)), machine, counts_only=True)
    assert repeated[7] is repeated[3]
