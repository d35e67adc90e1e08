"""Chooses mcm4's unpublished settings once, for all kernels: `python -m bench.calibrate`.

Every combination of the plausible values is tried on the four cases whose slowdowns the study
gives, and is dropped at its first miss of over 20%. Of those left, the choice has the least squared
log error, to which a broken ordering adds its shortfall. It takes some ten minutes of CPU time.
"""

import functools
import itertools
import math

from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.results import total
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.machines import load_machine
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.cases import STUDY_CASES, STUDY_MACHINE, STUDY_ORDERINGS

PLAUSIBLE = {
    # The study's "32 cycles" on MGvm's 1 GHz network, or on the GPU's clock.
    "link.clock_hz": (1e9, 2.1e9),
    # Its 768 GB/s for each partition, as in MGvm, or for each pair of them.
    "link.scope": ("partition", "pair"),
    # Exact bytes, or MGvm's whole flits.
    "link.flit_bytes": (1, 64),
    # MI300's matrix units, a half or a quarter of that, or the vector ALUs as in stock MGPUSim.
    "cu.matrix_flops_per_cycle": (2048, 1024, 512, 128),
    # 128 B a cycle at 8 or 16 B a lane, or about the 14 cycles an instruction of MGPUSim's LDS.
    "cu.lds_lanes_per_cycle": (16, 8, 4),
    # The stall of MGPUSim's MI300A model, or none, as in its default one.
    "cu.sparse_line_cycles": (3, 0),
    # 1 TB/s for each controller as in MGPUSim, or 64 GB/s as in MGvm.
    "memory.bytes_per_second": (32e12, 2.048e12),
    "tlb.enabled": (False, True),
}
TOLERANCE = 0.2
CASES = {case.name: case for case in STUDY_CASES}
GIVEN = {case.name: case.slowdown for case in STUDY_CASES if case.slowdown}


@functools.cache
def prepared(name):
    trace = with_operands(CASES[name].trace())
    return trace, make_plan(trace, load_machine(STUDY_MACHINE))


@functools.cache
def machine_of(setting, ideal=False):
    # Ideal links ignore the link's fields, so many settings share an ideal run.
    fields = zip(PLAUSIBLE, setting, strict=True)
    kept = {key: value for key, value in fields if not (ideal and key.startswith("link."))}
    return load_machine(STUDY_MACHINE).with_fields(kept)


def slowdowns(name, settings):
    trace, plan = prepared(name)
    jobs = list({(machine_of(each, ideal), ideal) for each in settings for ideal in (False, True)})
    options = SimulationOptions(ideal=False)
    runs = [Run(machine, plan, options, ideal_links=ideal) for machine, ideal in jobs]
    results = zip(jobs, simulate_runs(trace, runs), strict=True)
    cycles = {job: total(result).cycles for job, result in results}
    return {
        each: cycles[machine_of(each), False] / cycles[machine_of(each, True), True]
        for each in settings
    }


def fitting_settings():
    """{setting: {case: slowdown}} for the settings that are within the tolerance on all four."""
    rows = {setting: {} for setting in itertools.product(*PLAUSIBLE.values())}
    # The quickest case goes first, since it has the most settings to run.
    for name in sorted(GIVEN, key=lambda name: prepared(name)[0].dispatches[0].records):
        found = slowdowns(name, rows)
        rows = {
            setting: row | {name: found[setting]}
            for setting, row in rows.items()
            if abs(found[setting] / GIVEN[name] - 1) <= TOLERANCE
        }
        print(f"{name}: {span(found.values())} over {len(found)} settings; {len(rows)} fit")
    for name in CASES.keys() - GIVEN:
        for setting, slowdown in slowdowns(name, rows).items():
            rows[setting][name] = slowdown
    return rows


def neighbours(setting):
    """The settings that differ from this one in a single value."""
    return [
        (*setting[:at], value, *setting[at + 1 :])
        for at, values in enumerate(PLAUSIBLE.values())
        for value in values
        if value != setting[at]
    ]


def error(row):
    ratios = [row[name] / GIVEN[name] for name in GIVEN]
    ratios += [min(row[higher] / row[lower], 1) for higher, lower in STUDY_ORDERINGS]
    return math.hypot(*map(math.log, ratios))


def orderings_broken(row):
    return sum(row[higher] <= row[lower] for higher, lower in STUDY_ORDERINGS)


def span(values):
    return f"{min(values):.2f} to {max(values):.2f}"


def main():
    rows = fitting_settings()
    ranked = sorted(rows, key=lambda each: error(rows[each]))
    print("\n", *PLAUSIBLE, "|", *CASES, "| orderings broken, error")
    for setting in ranked:
        row = rows[setting]
        figures = (f"{row[name]:.2f}" for name in CASES)
        print(*setting, "|", *figures, "|", orderings_broken(row), f"{error(row):.3f}", flush=True)

    chosen = ranked[0]
    print("\nchosen:", dict(zip(PLAUSIBLE, chosen, strict=True)))
    for name in CASES:
        slowdown = rows[chosen][name]
        miss = f" ({slowdown / GIVEN[name] - 1:+.0%})" if name in GIVEN else ""
        fitting = span([row[name] for row in rows.values()])
        nearby = span([slowdown, *slowdowns(name, neighbours(chosen)).values()])
        print(f"{name}: {slowdown:.2f}{miss}; {fitting} where all fit; {nearby} one value away")
    preset = load_machine(STUDY_MACHINE)
    if machine_of(chosen) != preset.with_fields({"name": preset.name}):
        raise SystemExit(f"{STUDY_MACHINE}.toml does not hold the chosen settings")


if __name__ == "__main__":
    main()
