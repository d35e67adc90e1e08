"""Prints the tables of docs/fixing.md: `python -m bench.compare_policies [--published]`.

Needs the `partition` extra. `--published` adds the published orders, which take minutes.
"""

import sys

import numaloc
from numaloc.advice.results import remote_removed, speedup
from numaloc.sources.workloads.cases import STUDY_CASES, STUDY_MACHINE
from numaloc.support.units import format_bytes, format_seconds

# PAVER places no data, so it is given first touch, without which no schedule cuts remote bytes.
RIVALS = {
    "first touch": {"placement": "first-touch"},
    "PAVER-style": {"schedule": "graph-partition", "placement": "first-touch"},
    "LADM-style": {"placement": "binding"},
    "CLAP-style": {"placement": "page-groups"},
}

# (workload, its parameters, machine, the best published order)
PUBLISHED = [
    ("gemm", {"m": 14592, "n": 14592, "k": 14592}, "mi355x", "windowed:window=8,chunk=64"),
    ("prefill", {"seq_len": 4096, "order": "naive-head-first"}, "mi300x", "head-first"),
]


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))


def outcome(before, after):
    removed = remote_removed(before, after)
    return f"{int(removed * 1000) / 10:g}%, {speedup(before, after):.2f}x"


def compare_full():
    print_header("kernel", "remote", *RIVALS, "`full`", "its copies")
    for case in STUDY_CASES:
        trace = case.trace()
        advice = numaloc.advise(trace, STUDY_MACHINE)
        rows = [(case.name, advice)]
        if finer := advice.dispatches[0].full.finer_pages:
            at_size = numaloc.advise(trace, STUDY_MACHINE, page_bytes=finer.page_bytes)
            rows.append((f"{case.name}, {format_bytes(finer.page_bytes)} pages", at_size))
        for name, found in rows:
            before = found.total.baseline
            machine = numaloc.load_machine(STUDY_MACHINE).with_fields(
                {"interleave_bytes": found.page_bytes}
            )
            rivals = (
                numaloc.simulate(trace, machine, ideal=False, **policy).total
                for policy in RIVALS.values()
            )
            outcomes = [outcome(before, after) for after in (*rivals, found.total.full)]
            copies = format_bytes(found.replicated_bytes)
            print_row(name, format_bytes(before.remote_bytes), *outcomes, copies)


def compare_remaps():
    print_header("kernel", "order", "L2 hits", "LLC hits", "simulated time", "chiplet cost")
    for name, parameters, machine, schedule in PUBLISHED:
        trace = numaloc.workload(name, **parameters)
        (advice,) = numaloc.advise(trace, machine).dispatches
        runs = {
            "as launched": advice.baseline.simulation,
            f"`{schedule}`": numaloc.simulate(trace, machine, schedule=schedule).total,
            f"`remap`: {advice.remap.description}": advice.remap.simulation,
        }
        for order, run in runs.items():
            hits = (f"{run.levels[level].hit_rate:.1%}" for level in ("l2", "llc"))
            print_row(
                f"{name} on `{machine}`",
                order,
                *hits,
                format_seconds(run.seconds),
                f"{run.chiplet_cost:.3f}",
            )


if __name__ == "__main__":
    compare_full()
    if "--published" in sys.argv:
        print()
        compare_remaps()
