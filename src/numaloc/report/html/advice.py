"""`numaloc advise`: before and after, the remap's code, and the full plan."""

from collections.abc import Iterator, Sequence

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
from numaloc.report.html.axes import linear_axis
from numaloc.report.html.blocks import (
    Block,
    Cell,
    Code,
    Columns,
    Figure,
    Note,
    Page,
    Panels,
    Section,
    Switch,
    Table,
    Tile,
    Verdict,
)
from numaloc.report.html.charts import Bar, Bars
from numaloc.report.html.folds import costliest_kinds, launch_folds
from numaloc.report.html.partitions import heaviest_link, traffic_figure
from numaloc.report.html.values import (
    bytes_cell,
    duration,
    exact_bytes,
    factor,
    grid_text,
    on_machine,
    share_cell,
    source_name,
)
from numaloc.report.runs import NamedRun, advice_cost, advice_likeness, advice_runs, total_runs
from numaloc.support.units import format_bytes, plural
from numaloc.trace.model import Trace

_LANGUAGES = {"Triton": "triton", "HIP": "hip", "Python": "python"}


def advice_page(
    dispatches: Sequence[DispatchAdvice],
    total: Totals,
    trace: Trace,
    machine: Machine,
    page_bytes: int,
    footprint_bytes: int,
) -> Page:
    def evidence(advice: DispatchAdvice) -> Iterator[Block]:
        runs = advice.baseline.simulation, advice.remap.simulation, advice.full.simulation
        full = list(full_notes(advice, page_bytes, footprint_bytes))
        topics = [
            ("Remap: what the kernel can do today", [remap_note(advice)]),
            ("Full plan: what needs runtime or hardware support", full),
        ]
        yield Verdict(_tiles(*runs), [], topics)
        yield _before_and_after(list(advice_runs(advice)))
        if advice.remap.helps:
            yield _code(advice)
        if advice.baseline.simulation.remote_bytes:
            yield _traffic(advice, machine.dies_per_partition)

    source = source_name(trace)
    if len(dispatches) == 1:
        (only,) = dispatches
        facts = [on_machine(machine), grid_text(only.grid), f"dispatch {only.id} of {source}"]
        return Page("advise", only.kernel, facts, list(evidence(only)))
    helped = sum(each.remap.helps for each in dispatches)
    summary = f"A remap helps {helped:,} of the {plural(len(dispatches), 'dispatch')}."
    kinds = costliest_kinds(dispatches, advice_likeness, advice_cost)
    blocks = [
        Verdict(_tiles(total.baseline, total.remap, total.full), [summary]),
        _before_and_after(total_runs(total)),
        *launch_folds(kinds, len(dispatches), evidence, lambda each: grid_text(each.grid)),
    ]
    facts = [on_machine(machine), plural(len(dispatches), "dispatch")]
    return Page("advise", source, facts, blocks)


def _tiles(before: Simulation, remap: Simulation, full: Simulation) -> list[Tile]:
    tiles = []
    if before.seconds is not None:
        slowdown = f"slowdown {factor(before.slowdown)}" if before.slowdown else ""
        tiles.append(Tile("Baseline", duration(before.seconds), slowdown, True))
    for name, run in (("Remap", remap), ("Full plan", full)):
        if (gain := speedup(before, run)) and run.seconds:
            tiles.append(Tile(name, factor(gain), f"as fast, at {duration(run.seconds)}", True))
        else:
            tiles.append(Tile(name, format_bytes(run.remote_bytes), "remote", True))
    if (removed := remote_removed(before, full)) is not None:
        change = f"{format_bytes(before.remote_bytes)} to {format_bytes(full.remote_bytes)}"
        tiles.append(Tile("Remote cut", f"{removed:.1%}", change, True))
    return tiles


def _before_and_after(runs: Sequence[NamedRun]) -> Section:
    before = runs[0][1]
    timed = [
        (name, [Bar(run.seconds, duration(run.seconds), f"{name}\n{run.cycles:,} cycles")])
        for name, run in runs
        if run.seconds is not None
    ]
    remote = [
        (name, [Bar(size, format_bytes(size), f"{name}\n{exact_bytes(size)}")])
        for name, size in ((name, run.remote_bytes) for name, run in runs)
    ]
    figures = []
    if timed:
        axis = linear_axis("Simulated time", (bar.value for _, (bar,) in timed), duration)
        figures.append(Figure("Time", "Shorter is better.", Bars(axis, [("", 0)], timed), True))
    axis = linear_axis("Remote bytes", (run.remote_bytes for _, run in runs), format_bytes, 2)
    note = "Cache lines that cross between partitions."
    figures.append(Figure("Remote bytes", note, Bars(axis, [("", 1)], remote), True))

    def cells(name: str, run: Simulation) -> Iterator[str | Cell | None]:
        yield name
        yield from (share_cell(level.hit_rate) for level in run.levels.values())
        yield from (bytes_cell(run.memory.moved_bytes), bytes_cell(run.remote_bytes))
        if run.seconds is not None:
            yield Cell(duration(run.seconds), f"{run.cycles:,} cycles")
            yield factor(speedup(before, run))

    headers = ["Run", *(f">{level.upper()} hits" for level in before.levels), ">Memory", ">Remote"]
    headers += [">Simulated time", ">Speed-up"] * bool(timed)
    table = Table(headers, [list(cells(*each)) for each in runs])
    return Section("Before and after", [Columns(figures), table])


def _code(advice: DispatchAdvice) -> Section:
    panels: Panels = {
        (index,): Code(getattr(advice.remap, field))
        for index, field in enumerate(_LANGUAGES.values())
    }
    note = Note("It maps the id that the hardware hands out to the one whose work to do.")
    return Section("The remap", [Switch({"Language": list(_LANGUAGES)}, panels), note])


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
