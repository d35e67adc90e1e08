"""`numaloc advise`: before and after, the remap's code, and the full plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from numaloc.advice.notes import change_notes, full_notes, remap_notes
from numaloc.advice.results import (
    Baseline,
    DispatchAdvice,
    FullAdvice,
    Totals,
    remote_removed,
    speedup,
)
from numaloc.cost.simulation.results import Simulation
from numaloc.cost.verdict import has_private_l2s
from numaloc.machines import Machine
from numaloc.report.blocks import (
    Block,
    Code,
    Column,
    Note,
    OnPage,
    Report,
    Section,
    Table,
    Tile,
    Verdict,
)
from numaloc.report.charts.partitions import heaviest_link, traffic_figure
from numaloc.report.charts.shapes import Columns, Figure, bars
from numaloc.report.descriptions.simulation import hit_rate_columns, run_cost, speed
from numaloc.report.dispatches import report_by_kind, shape_facts
from numaloc.report.values import duration, number, size, times
from numaloc.support.units import plural
from numaloc.trace.model import Trace

_LANGUAGES = {"triton": "Triton", "hip": "HIP", "python": "Python"}

# By name, with the baseline first.
Runs = Mapping[str, Simulation]


def describe_advice(
    dispatches: Sequence[DispatchAdvice],
    total: Totals,
    trace: Trace,
    machine: Machine,
    page_bytes: int,
    footprint_bytes: int,
    language: str,
) -> Report:
    def blocks(kind: Sequence[int]) -> Iterator[Block]:
        advice = dispatches[kind[0]]
        before, runs = advice.baseline.simulation, _runs(advice)
        yield Verdict([], _tiles(before, advice.remap.simulation, _worthwhile(advice)))
        dispatch = trace.dispatches[kind[0]]
        flops = dispatch.flops if before.workgroups == dispatch.workgroups else None
        yield _table(runs, flops, machine)
        if advice.changes:
            edits = Verdict(list(change_notes(advice)))
            yield Section("Edits", [edits], "what the kernel can do today, each by itself")
        yield Section("Remap", list(_remap(advice, language)), "what the kernel can do today")
        if advice.full.helps:
            full = Verdict(list(full_notes(advice, page_bytes, footprint_bytes)))
            yield Section("Full", [full], "what needs new runtime or hardware support")
        yield OnPage(lambda: [_before_and_after(runs)])
        if before.remote_bytes and advice.full.helps:
            yield OnPage(lambda: [_traffic(advice, machine.dies_per_partition)])

    def overview() -> Iterator[Block]:
        helped = sum(each.remap.helps for each in dispatches)
        summary = [f"A remap helps {helped:,} of the {plural(len(dispatches), 'dispatch')}."]
        if withheld := sum(bool(each.remap.withheld) for each in dispatches):
            summary.append(
                f"It is withheld from {withheld:,}, whose order is unsafe to change or unknown."
            )
        full = total.full if any(each.full.helps for each in dispatches) else None
        runs = {"baseline": total.baseline, "remap": total.remap} | ({"full": full} if full else {})
        yield Verdict(summary, _tiles(total.baseline, total.remap, full))
        yield _table(runs, None, machine)
        yield OnPage(lambda: [_before_and_after(runs)])

    return report_by_kind(
        "advise",
        trace,
        machine,
        [run_cost(each.baseline.simulation) for each in dispatches],
        blocks=blocks,
        overview=overview,
        facts=lambda at: shape_facts(trace.dispatches[at]),
        variant=lambda at: (dispatches[at].remap.python, bool(dispatches[at].remap.withheld)),
    )


def _runs(advice: DispatchAdvice) -> Runs:
    full = advice.full
    runs = {"baseline": advice.baseline.simulation, "remap": advice.remap.simulation}
    if not full.helps:
        return runs
    runs |= {f"{tier.name} tier alone": tier.simulation for tier in full.tiers}
    runs["full, both tiers" if full.tiers else "full"] = full.simulation
    if finer := full.finer_pages:
        runs[f"full, {size(finer.page_bytes)} pages"] = finer.simulation
    return runs


def _worthwhile(advice: DispatchAdvice) -> Simulation | None:
    return advice.full.simulation if advice.full.helps else None


def _tiles(before: Simulation, remap: Simulation, full: Simulation | None) -> list[Tile]:
    tiles = []
    if before.seconds is not None:
        slowdown = f"slowdown {times(before.slowdown)}" if before.slowdown else ""
        tiles.append(Tile("Baseline", duration(before.seconds), slowdown, True))
    for name, run in (("Remap", remap), ("Full plan", full)):
        if run is None:
            continue
        if (gain := speedup(before, run)) and run.seconds:
            tiles.append(Tile(name, times(gain), f"as fast, at {duration(run.seconds)}", True))
        else:
            tiles.append(Tile(name, size(run.remote_bytes), "remote", True))
    if full and (removed := remote_removed(before, full)) is not None:
        change = f"{size(before.remote_bytes)} to {size(full.remote_bytes)}"
        tiles.append(Tile("Remote cut", f"{removed:.1%}", change, True))
    return tiles


def _table(runs: Runs, flops: float | None, machine: Machine) -> Table:
    rows = list(runs.values())
    hits = hit_rate_columns(rows)
    costs = [each.chiplet_cost if has_private_l2s(machine) else None for each in rows]
    return Table(
        [
            Column("run", list(runs)),
            *(replace(each, page_only=each is hits[0]) for each in hits),
            Column("memory", [each.memory.moved_bytes for each in rows], size),
            Column("remote", [each.remote_bytes for each in rows], size),
            Column("simulated time", [each.seconds for each in rows], duration),
            Column("speed", [speed(flops, each) for each in rows], number),
            Column("chiplet cost", costs, times),
            Column("speedup", [speedup(rows[0], each) for each in rows], times),
        ]
    )


def _remap(advice: DispatchAdvice, language: str) -> Iterator[Block]:
    yield Verdict(list(remap_notes(advice)))
    if advice.remap.helps:
        versions = {name: getattr(advice.remap, field) for field, name in _LANGUAGES.items()}
        yield Code(versions, _LANGUAGES[language])
        # Not in a terminal, where it would be copied with the code.
        note = Note("It maps the id that the hardware hands out to the one whose work to do.")
        yield OnPage(lambda: [note])


def _before_and_after(runs: Runs) -> Section:
    figures = []
    if runs["baseline"].seconds is not None:
        body = bars("Simulated time", duration, {name: [run.seconds] for name, run in runs.items()})
        figures.append(Figure("Time", "Shorter is better.", body, True))
    remote = {name: [run.remote_bytes] for name, run in runs.items()}
    body = bars("Remote bytes", size, remote, {"": 1})
    figures.append(Figure("Remote bytes", "Cache lines that cross between partitions.", body, True))
    return Section("Before and after", [Columns(figures)])


def _traffic(advice: DispatchAdvice, dies_per_partition: int) -> Section:
    plans: dict[str, Baseline | FullAdvice] = {
        "Baseline": advice.baseline,
        "Full plan": advice.full,
    }
    scale = max(heaviest_link(each.simulation.link_bytes) for each in plans.values())
    figures = []
    for title, plan in plans.items():
        per_die = plan.workgroups_per_die
        firsts = range(0, len(per_die), dies_per_partition)
        counts = [sum(per_die[die : die + dies_per_partition]) for die in firsts]
        figures.append(traffic_figure(title, plan.simulation.link_bytes, counts, scale))
    return Section("Traffic between partitions", [Columns(figures)])
