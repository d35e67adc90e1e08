"""`numaloc advise`: before and after, the remap's code, and the full plan."""

from collections.abc import Iterator, Mapping, Sequence

from numaloc.advice.notes import full_notes, remap_note
from numaloc.advice.results import (
    Baseline,
    DispatchAdvice,
    FullAdvice,
    Totals,
    remote_removed,
    speedup,
)
from numaloc.cost.simulation.results import Simulation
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
from numaloc.report.descriptions.simulation import hit_rate_columns, run_cost
from numaloc.report.dispatches import report_by_kind, shape_facts
from numaloc.report.values import duration, size, times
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
        yield Verdict([], _tiles(before, advice.remap.simulation, advice.full.simulation))
        yield _table(runs)
        yield Section("Remap", list(_remap(advice, language)), "what the kernel can do today")
        full = Verdict(list(full_notes(advice, page_bytes, footprint_bytes)))
        yield Section("Full", [full], "what needs runtime or hardware support")
        yield OnPage(lambda: [_before_and_after(runs)])
        if before.remote_bytes:
            yield OnPage(lambda: [_traffic(advice, machine.dies_per_partition)])

    def overview() -> Iterator[Block]:
        helped = sum(each.remap.helps for each in dispatches)
        summary = f"A remap helps {helped:,} of the {plural(len(dispatches), 'dispatch')}."
        runs = {"baseline": total.baseline, "remap": total.remap, "full": total.full}
        yield Verdict([summary], _tiles(*runs.values()))
        yield _table(runs)
        yield OnPage(lambda: [_before_and_after(runs)])

    return report_by_kind(
        "advise",
        trace,
        machine,
        [run_cost(each.baseline.simulation) for each in dispatches],
        blocks=blocks,
        overview=overview,
        facts=lambda at: shape_facts(trace.dispatches[at]),
        variant=lambda at: dispatches[at].remap.python,
    )


def _runs(advice: DispatchAdvice) -> Runs:
    full = advice.full
    runs = {"baseline": advice.baseline.simulation, "remap": advice.remap.simulation}
    runs |= {f"{tier.name} tier alone": tier.simulation for tier in full.tiers}
    runs["full, both tiers" if full.tiers else "full"] = full.simulation
    if finer := full.finer_pages:
        runs[f"full, {size(finer.page_bytes)} pages"] = finer.simulation
    return runs


def _tiles(before: Simulation, remap: Simulation, full: Simulation) -> list[Tile]:
    tiles = []
    if before.seconds is not None:
        slowdown = f"slowdown {times(before.slowdown)}" if before.slowdown else ""
        tiles.append(Tile("Baseline", duration(before.seconds), slowdown, True))
    for name, run in (("Remap", remap), ("Full plan", full)):
        if (gain := speedup(before, run)) and run.seconds:
            tiles.append(Tile(name, times(gain), f"as fast, at {duration(run.seconds)}", True))
        else:
            tiles.append(Tile(name, size(run.remote_bytes), "remote", True))
    if (removed := remote_removed(before, full)) is not None:
        change = f"{size(before.remote_bytes)} to {size(full.remote_bytes)}"
        tiles.append(Tile("Remote cut", f"{removed:.1%}", change, True))
    return tiles


def _table(runs: Runs) -> Table:
    rows = list(runs.values())
    return Table(
        [
            Column("run", list(runs)),
            *hit_rate_columns(rows),
            Column("memory", [each.memory.moved_bytes for each in rows], size),
            Column("remote", [each.remote_bytes for each in rows], size),
            Column("simulated time", [each.seconds for each in rows], duration),
            Column("speedup", [speedup(rows[0], each) for each in rows], times),
        ]
    )


def _remap(advice: DispatchAdvice, language: str) -> Iterator[Block]:
    yield Verdict([remap_note(advice)])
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
