"""The simulator on one thread, beside pycachesim's two untimed levels on the same lines."""

import numpy as np
import pytest
from cachesim import Cache, CacheSimulator, MainMemory

from bench.timing import race_seconds
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.run import simulate_trace
from numaloc.machines import load_machine
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.registry import workload

MODES = {
    "timed": SimulationOptions(ideal=False),
    "counts only": SimulationOptions(counts_only=True),
}
# The weights of `moe`: each workgroup reads 64 bytes from each of 64 rows in an iteration.
WORKGROUPS, ROWS, ROW_BYTES, STEP_BYTES = 1024, 64, 14336, 64
PEER_ITERATIONS = 32


def simulator(trace, machine, mode):
    trace = with_operands(trace)
    plan = make_plan(trace, machine)
    return lambda: simulate_trace(trace, machine, plan, MODES[mode], threads=1)[0]


def pycachesim(machine):
    """pycachesim with the machine's L1 and L2, on the first iterations over the weights."""
    rows = np.arange(WORKGROUPS * ROWS) * ROW_BYTES
    addresses = (np.arange(PEER_ITERATIONS)[:, None] * STEP_BYTES + rows).ravel().tolist()

    def level(name, cache, **below):
        sets = cache.size_bytes // machine.line_bytes // cache.ways
        return Cache(name, sets, cache.ways, machine.line_bytes, "LRU", **below)

    memory, l2 = MainMemory(), level("L2", machine.l2)
    memory.load_to(l2)
    memory.store_from(l2)
    peer = CacheSimulator(level("L1", machine.l1, store_to=l2, load_from=l2), memory)
    return lambda: peer.load(addresses, length=1)


@pytest.mark.parametrize("name", ["mcm4", "mi300x"])
@pytest.mark.parametrize(("mode", "target"), [("timed", 2), ("counts only", 6)])
def test_speed(name, mode, target, benchmark, report_ratio):
    machine = load_machine(name)
    run = simulator(workload("moe", routing="disjoint"), machine, mode)
    result = run()
    [weights] = [operand for operand in result.operands if operand.name == "W"]
    assert weights.line_requests == WORKGROUPS * ROWS * ROW_BYTES // STEP_BYTES
    assert weights.memory.read_bytes >= WORKGROUPS * ROWS * ROW_BYTES
    seconds, peer_seconds = race_seconds(benchmark, run, pycachesim(machine), rounds=9)
    ours = result.line_requests / seconds
    peer = WORKGROUPS * ROWS * PEER_ITERATIONS / peer_seconds
    report_ratio(
        f"simulator, {mode}, {name}",
        ours / peer,
        target=target,
        ours=f"{ours / 1e6:.0f} M requests/s",
        peer=f"pycachesim {peer / 1e6:.1f} M/s",
    )


def test_scaling_to_a_million_workgroups(benchmark, report_ratio):
    machine, tile = load_machine("mi300x"), 256
    small, large = (
        simulator(workload("elementwise", n=workgroups * tile, tile=tile), machine, "timed")
        for workgroups in (100_000, 1_000_000)
    )
    assert large().requested_bytes == 3 * 2 * 1_000_000 * tile
    seconds, small_seconds = race_seconds(benchmark, large, small, rounds=3)
    report_ratio(
        "simulator, time for 10x the workgroups",
        seconds / small_seconds,
        target=12,
        at_most=True,
        ours=f"1,000,000 in {seconds:.2f} s",
        peer=f"100,000 in {small_seconds:.2f} s",
    )
