"""Times, against what the machine's fields imply."""

import math
from dataclasses import replace

import numpy as np
import pytest

from numaloc import WorkloadBuilder
from numaloc.errors import InputError
from numaloc.policies.plan import Placement
from numaloc.sources.workloads.registry import workload
from numaloc.trace.model import Operation, Resources
from tests.cost.simulation.harness import MB, machine_of, simulate
from tests.programs import Access, dispatch_of

LINK = {"link.latency_cycles": 32, "link.clock_hz": 2.1e9}


def all_on(home, trace):
    [operand] = trace.dispatches[0].operands
    pages = np.arange(operand.base >> 12, (operand.end >> 12) + 1, dtype=np.uint64)
    return Placement.interleaved(4, 4096).with_pages(pages, np.full(len(pages), home), 4096)


@pytest.mark.parametrize(
    ("name", "size_bytes", "home", "cycles"),
    [
        ("mcm4", 4096, 0, 9),
        ("mcm4", MB, 0, 9 + 16),
        ("mcm4", MB, 1, 9 + 16 + 2 * 32),
        ("mi300x", MB, 1, 120 + 50),
        ("mi300x", 8 * MB, 0, 120 + 50 + 228),
        ("mi300x", 8 * MB, 3, 120 + 50 + 228 + 2 * 32),
    ],
)
def test_a_dependent_chain_takes_the_configured_latency(name, size_bytes, home, cycles):
    traces = [workload("pointer-chase", size_bytes=size_bytes, passes=n) for n in (1, 2)]
    cold, both = (simulate(t, machine_of(name, LINK), all_on(home, t), ideal=False) for t in traces)
    assert both.cycles - cold.cycles == cycles * size_bytes // 128


@pytest.mark.parametrize(("stride", "row_cycles", "hits"), [(0, 18, 1), (1 << 20, 95, 0)])
def test_a_row_hit_is_faster_than_a_row_miss(stride, row_cycles, hits):
    machine = machine_of("mcm4", {"memory.channel_interleave_bytes": 2048})
    # A wave waits when it returns to a site.
    loads = [Access(0, (0,)), Access(0, (0,), line=2), Access(0, (64 + stride,))]
    result = simulate(dispatch_of(loads), machine)
    assert result.cycles == 2 * (9 + 16) + 95 + row_cycles
    assert (result.rows.hits, result.rows.misses) == (hits, 2 - hits)


def test_an_ideal_link_takes_one_cycle():
    result = simulate(dispatch_of([Access(0, (4096,))]), machine_of("mcm4", LINK))
    assert (result.cycles, result.ideal_cycles) == (120 + 2 * 32, 120 + 1)


FAST = {"memory.bytes_per_second": math.inf, "link.bytes_per_second": math.inf}
BARE = {"link.request_header_bytes": 0, "link.reply_header_bytes": 0, "link.flit_bytes": 1}
SLOW_LINK = {"link.bytes_per_second": 21e9, "link.scope": "partition"}
# Each workgroup of the stream below reads 17 pages, of which the first and every fourth are local.
REMOTE = 12 / 17


@pytest.mark.parametrize(
    ("fields", "bytes_per_cycle"),
    [
        ({"memory.bytes_per_second": 210e9}, 100),
        ({"memory.bytes_per_second": 210e9, "memory.efficiency": 0.5}, 50),
        ({"l2.bytes_per_cycle": 32}, 4 * 32),
        ({"l1.bytes_per_cycle": 0.5}, 128 * 0.5),
        # A link carries 10 bytes a cycle.
        (SLOW_LINK | BARE, 4 * 10 / REMOTE),
        (SLOW_LINK | BARE | {"link.scope": "pair"}, 12 * 10 / REMOTE),
        (SLOW_LINK | BARE | {"link.scope": "total"}, 10 / REMOTE),
        (SLOW_LINK | {"link.flit_bytes": 1}, 4 * 10 / REMOTE * 64 / 80),
        (SLOW_LINK | {"link.flit_bytes": 64}, 4 * 10 / REMOTE / 3),
        # Little's law.
        (
            {
                "l1.misses_in_flight": 8,
                "memory.row_hit_cycles": 9975,
                "memory.row_miss_cycles": 9975,
            },
            128 * 8 * 64 / 10_000,
        ),
    ],
)
def test_a_saturating_stream_gets_the_configured_bandwidth(fields, bytes_per_cycle):
    # An odd number of pages each, so that the workgroups do not all start on one partition.
    trace = workload("cyclic-sweep", size_bytes=68 << 10, passes=1, workgroups=128)
    result = simulate(trace, machine_of("mcm4", FAST | fields), ideal=False)
    assert 8.5 * MB / result.cycles == pytest.approx(bytes_per_cycle, rel=0.03)


def test_stores_are_held_back_by_their_write_backs():
    stores = (
        Access(w, tuple(range(at, at + 8192, 128)), operation=Operation.WRITE)
        for w in range(8)
        for at in range(w * MB, (w + 1) * MB, 8192)
    )
    fields = {"llc": None, "l2.size_bytes": 2048, "l2.flushed": False, "memory.efficiency": 1}
    machine = machine_of("mi300x", fields | {"memory.bytes_per_second": 21e9})
    assert 8 * MB / simulate(dispatch_of(stores), machine).cycles == pytest.approx(10, rel=0.05)


def test_a_backlog_on_the_links_does_not_delay_a_local_chain():
    local = [Access(0, (page * 16384,), line=site) for page in range(500) for site in (1, 2)]
    # These read partition 0 too, through a link that is busy for most of that time.
    flood = [Access(w, tuple(range(w << 30, (w << 30) + 4096, 64))) for w in (1, 2, 3)]
    machine = machine_of("mcm4", FAST | BARE | SLOW_LINK | {"link.bytes_per_second": 1e9})
    alone, beside = (simulate(dispatch_of(each), machine) for each in (local, local + flood))
    assert simulate(dispatch_of(flood), machine).cycles > alone.cycles / 4
    assert beside.cycles == pytest.approx(alone.cycles, rel=0.005)


def test_a_request_for_a_line_in_flight_is_a_hit_that_waits():
    machine = machine_of("mcm4", {"workgroup_start_cycles": 0})
    result = simulate(dispatch_of([Access(0, (0,)), Access(4, (0,))]), machine)
    assert (result.levels["l2"].hits, result.memory.read_bytes) == (1, 64)
    assert result.stall_cycles["data"] == 2 * (9 + 16 + 95)


@pytest.mark.parametrize(("with_data", "extra"), [(False, 2 * 32), (True, 0)])
def test_a_page_walk_adds_its_time_and_may_be_remote(with_data, extra):
    machine = machine_of("mcm4", LINK | {"tlb.enabled": True})
    placement = replace(Placement.interleaved(4, 4096), page_tables_with_data=with_data)
    result = simulate(dispatch_of([Access(0, (2 * MB,))]), machine, placement)
    assert result.cycles == 120 + 10 + 210 + extra
    assert result.tlbs["l2"].misses == 1


@pytest.mark.parametrize(
    ("pooled", "placed", "loops"), [(False, False, 8), (True, False, 4), (True, True, 8)]
)
def test_a_pooled_chip_gives_a_workgroup_to_the_die_that_has_room(pooled, placed, loops):
    build = WorkloadBuilder("fp16")
    data = build.tensor("data", 1024)
    kernel = build.kernel("uneven", 16, max_workgroups_per_cu=1)
    kernel.load(data[kernel.lane])
    for _ in kernel.loop(0, 1000 * (kernel.x % 2)):
        kernel.compute(matrix_flops=512_000)  # 1000 cycles
    fields = {"dies": 2, "partitions": 2, "cus_per_die": 1, "dispatch_pooled": pooled}
    placement = Placement.interleaved(2, 4096)
    if placed:
        placement = placement.with_pages(np.array([1], np.uint64), [0], 4096)
    result = simulate(build.finish(), machine_of("mcm4", fields), placement, ideal=False)
    assert result.cycles == pytest.approx(loops * 1e6, rel=0.01)


def test_no_schedule_keeps_neighbours_on_one_die_of_a_pooled_chip():
    build = WorkloadBuilder("fp32")
    data = build.tensor("data", 1024, 1024)
    kernel = build.kernel("pairs", 2048)
    # Workgroups two apart share a page, and would share a die if the dies took turns.
    kernel.load(data[kernel.x // 4 * 2 + kernel.x % 2, 4 * kernel.thread + kernel.items(4)])
    trace = build.finish()
    pinned, pooled = (
        simulate(trace, machine_of("h100", {"dispatch_pooled": each}), counts_only=True)
        for each in (False, True)
    )
    assert pinned.remote_bytes == pytest.approx(4 * MB / 2, rel=0.1)
    assert pooled.remote_bytes == pytest.approx(4 * MB * 3 / 4, rel=0.1)


@pytest.mark.parametrize(("resident", "rounds"), [(1, 4), (2, 2), (4, 1)])
def test_occupancy_sets_how_many_workgroups_overlap(resident, rounds):
    dispatch = dispatch_of(
        (Access(w, (w * MB,)) for w in range(4)),
        resources=Resources(max_workgroups_per_cu=resident),
    )
    machine = machine_of("mcm4", {"dies": 1, "partitions": 1, "cus_per_die": 1})
    assert simulate(dispatch, machine).cycles == pytest.approx(120 * rounds, abs=15)


@pytest.mark.parametrize("options", [{"cycles_per_access": 50_000}, {"flops": 512 * 100_000}])
def test_assumed_compute_is_added_to_a_log(options):
    machine = machine_of("mi300x")
    dispatch = dispatch_of([Access(0, (0,)), Access(0, (128,))])
    added = simulate(dispatch, machine, **options).cycles - simulate(dispatch, machine).cycles
    assert added == 100_000


@pytest.mark.parametrize("waves", [(0,), (3,), (1, 2), (0, 3), (0, 1, 3), (0, 1, 2, 3)])
@pytest.mark.parametrize("barriers", [0, 1])
def test_waves_in_lock_step_send_each_of_their_records_once(waves, barriers):
    build, steps, items = WorkloadBuilder("fp32"), 5, 12
    data = build.tensor("data", 6, steps, 256 * items)
    kernel = build.kernel("some waves", 6, waves=4)
    is_loading = [int(wave in waves) for wave in range(4)]
    for step in kernel.loop(0, steps):
        tile = data[kernel.x, step, items * kernel.thread + kernel.items(items)]
        kernel.load(tile, kernel.wave.look_up(is_loading) > 0)
        kernel.wait()
        kernel.compute(vector=7, barriers=barriers)
    result = simulate(build.finish(), machine_of("mcm4"), ideal=False)
    assert (
        result.requested_bytes == result.memory.read_bytes == 6 * steps * len(waves) * 256 * items
    )


def test_a_gemm_with_slow_matrix_units_runs_at_their_peak():
    machine = machine_of("mi300x", {"cus_per_die": 1, "cu.matrix_flops_per_cycle": 16})
    result = simulate(workload("gemm", m=768, n=1024, k=256), machine)
    assert result.seconds == pytest.approx(
        2 * 768 * 1024 * 256 / machine.peak_flops_per_second, rel=0.03
    )


def test_one_partition_has_no_slowdown():
    result = simulate(workload("gqa-decode", seq_len=64), machine_of("mi300x-cpx"))
    assert (result.slowdown, result.remote_bytes) == (1, 0)


def test_a_run_repeats_exactly_on_any_number_of_threads():
    trace, machine = workload("moe", n=256, k=256), machine_of("mi300x")
    assert simulate(trace, machine, threads=1) == simulate(trace, machine, threads=2)


def test_a_run_past_the_clocks_range_is_refused():
    with pytest.raises(InputError, match="simulated cycles"):
        simulate(dispatch_of([Access(0, (0,))]), machine_of("mcm4"), flops=1e18)


def test_a_wave_does_not_wait_for_the_loads_of_its_neighbours():
    def cycles(first_loads):
        build = WorkloadBuilder("fp32")
        data, kernel = build.tensor("data", 2, 50, 256), build.kernel("turns", 1, waves=4)
        for step in kernel.loop(0, 50):
            for turn in (0, 1):
                loads = kernel.wave.look_up(first_loads) == turn
                kernel.load(data[turn, step, kernel.thread], loads)
                kernel.wait()
            kernel.barrier()
        return simulate(build.finish(), machine_of("mi300x"), ideal=False).cycles

    # Each wave loads once in an iteration, whichever of the two accesses is its own.
    assert cycles([0, 1, 0, 1]) == pytest.approx(cycles([0, 0, 0, 0]), rel=0.15)
