"""Holds the simulator against published measurements of real chips: `make validate`.

Name some of `latency`, `streaming`, `gemm` and `attention` to run only those. It exits with 1 if a
figure that has a tolerance is outside it. docs/simulator.md gives the sources.
"""

import resource
import sys

import numpy as np

from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.machines import load_machine
from numaloc.policies.plan import Placement, Plan
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.registry import workload

TIMED = SimulationOptions(ideal=False)
COUNTED = SimulationOptions(counts_only=True)

# In nanoseconds, averaged over partitions.
AMD_LATENCIES = {"l2": 81, "llc": 218, "memory": 342}
# In cycles: L1, then near hit, far hit, near miss and far miss. B200's are 19.6 and 150 ns.
NVIDIA_LATENCIES = {
    "h100": (40.7, 258, 414, 555, 744),
    "a100": (37.9, 208, 357, 475, 623),
    "b200": (38.5, 295),
}
# Size, window, chunk, the L2 and LLC hit rates in percent, and the tolerance in points.
GEMM_ROWS = (
    (14592, 0, 0, 36, 76, 8),
    (14592, 8, 64, 78, 55, 8),
    (14592, 8, 541, 79, 7, 8),
    (9216, 0, 0, 55, 95, None),
)
ATTENTION_BANDS = {"swizzled-head-first": "90-96", "naive-head-first": "40-60", "block-first": "1"}


def simulate(trace, machine, *options, plan=None):
    trace = with_operands(trace)
    plan = plan or make_plan(trace, machine)
    return [each[0] for each in simulate_runs(trace, [Run(machine, plan, o) for o in options])]


def chase_cycles(machine, size_bytes, warm=True, home=None):
    """The time of one load in a chain over `size_bytes`, all of it on `home` if that is given."""

    def cycles(passes):
        trace = workload("pointer-chase", size_bytes=size_bytes, passes=passes, shuffle=True)
        plan = make_plan(trace, machine)
        if home is not None:
            [chain] = trace.dispatches[0].operands
            pages = np.arange(chain.base >> 12, (chain.end >> 12) + 1, dtype=np.uint64)
            placement = Placement.interleaved(machine.partitions, 4096)
            homes = np.full(len(pages), home, np.uint8)
            plan = Plan(plan.schedules, placement.with_pages(pages, homes, 4096))
        return simulate(trace, machine, TIMED, plan=plan)[0].cycles

    cold = cycles(1)
    return (cycles(2) - cold if warm else cold - machine.launch_cycles) / (size_bytes // 128)


def latency():
    mi300x = load_machine("mi300x")
    for level, size_bytes in (("l2", 1 << 20), ("llc", 16 << 20), ("memory", 64 << 20)):
        cycles = chase_cycles(mi300x, size_bytes, warm=level != "memory")
        given = AMD_LATENCIES[level]
        yield f"mi300x {level} latency, ns", cycles / mi300x.clock_hz * 1e9, given, 0.1 * given
    for name, published in NVIDIA_LATENCIES.items():
        machine = load_machine(name)
        # A far line is copied into the near part, so a far hit shows only without copies.
        no_copies = machine.with_fields({"l2.side": "home"})
        probes = {
            "L1": (machine, 16 << 10, True, 0),
            "near hit": (machine, 2 << 20, True, 0),
            "far hit": (no_copies, 2 << 20, True, 1),
            "near miss": (machine, 16 << 20, False, 0),
            "far miss": (machine, 16 << 20, False, 1),
        }
        for (label, probe), given in zip(probes.items(), published, strict=False):
            yield f"{name} {label}, cycles", chase_cycles(*probe), given, 0.1 * given


def streaming():
    machine = load_machine("mi300x")
    trace = with_operands(workload("elementwise", n=1 << 27, tile=8192))
    plans = make_plan(trace, machine), make_plan(trace, machine, placement="first-touch")
    interleaved, local = (
        run.requested_bytes / run.seconds / 1e9
        for [run] in simulate_runs(trace, [Run(machine, plan, TIMED) for plan in plans])
    )
    yield "mi300x streaming, GB/s", interleaved, 4017, 0.15 * 4017
    yield "mi300x streaming, all local, GB/s", local, 4210, 0.15 * 4210
    yield "mi300x streaming, gain from all local, %", 100 * (local / interleaved - 1), 4.8, 10.2


def gemm():
    machine = load_machine("mi355x")
    for size, window, chunk, l2, llc, tolerance in GEMM_ROWS:
        trace = workload("gemm", m=size, n=size, k=size, window=window, chunk=chunk)
        runs = simulate(trace, machine, TIMED, COUNTED)
        for mode, run in zip(("timed", "counts only"), runs, strict=True):
            for level, given in (("l2", l2), ("llc", llc)):
                label = (
                    f"mi355x GEMM {size}, window {window}, chunk {chunk}, {mode}, {level} hits, %"
                )
                yield label, 100 * run.levels[level].hit_rate, given, tolerance
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes *= 1 if sys.platform == "darwin" else 1024
    yield "peak resident memory, MB", peak_bytes / 2**20, "under 1024", None


def attention():
    machine = load_machine("mi300x")
    shape = {"heads": 128, "seq_len": "128K", "tile_n": 64, "kv_layout": "head-major"}
    first = SimulationOptions(ideal=False, first=2 * machine.cus)
    for order, band in ATTENTION_BANDS.items():
        [run] = simulate(workload("prefill", order=order, **shape), machine, first)
        yield (
            f"mi300x FlashAttention, {order}, L2 hits, %",
            100 * run.levels["l2"].hit_rate,
            band,
            None,
        )


def main(names):
    checks = {check.__name__: check for check in (latency, streaming, gemm, attention)}
    missed = False
    print(f"{'':70} {'simulated':>10} {'measured':>10}")
    for name in names or checks:
        for label, simulated, measured, tolerance in checks[name]():
            verdict = ""
            if tolerance is not None:
                verdict = "ok" if abs(simulated - measured) <= tolerance else "MISSED"
            missed |= verdict == "MISSED"
            print(f"{label:70} {simulated:10.1f} {measured:>10} {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
