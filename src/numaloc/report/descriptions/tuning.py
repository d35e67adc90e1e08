"""`numaloc tune`: for each launch the winner, to paste, and the ranking."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from numaloc.advice.configs.results import RankedConfig, RankedLaunch
from numaloc.report.blocks import (
    Block,
    Code,
    Column,
    OnPage,
    Report,
    Section,
    Table,
    Text,
    Tile,
    Verdict,
)
from numaloc.report.charts.shapes import Figure, bars
from numaloc.report.values import (
    Cell,
    bandwidth,
    count,
    duration,
    flop_rate,
    number,
    percent,
    size,
    times,
)
from numaloc.support.units import plural

_MAX_BARS = 40
_SHORT_NAMES = {"num_warps": "warps", "num_stages": "stages"}


def describe_tuning(
    launches: Sequence[RankedLaunch], source: str, machine: str, target: str
) -> Report:
    facts = [f"{plural(len(launches), 'autotuned launch')} on {machine} ({target})"]
    sections = [Section(each.kernel, list(_launch(each)), _tuned_for(each)) for each in launches]
    return Report("tune", PurePath(source).name, facts, sections)


def _assignments(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _tuned_for(launch: RankedLaunch) -> str:
    return ", ".join(
        filter(None, [_assignments(launch.key), *dict.fromkeys(launch.dtypes.values())])
    )


def _launch(launch: RankedLaunch) -> Iterator[Block]:
    configs = launch.configs
    names = list(dict.fromkeys(name for each in configs for name in each.values))
    varying = [name for name in names if len({repr(each.values.get(name)) for each in configs}) > 1]
    labels = {
        each.position: Cell(
            "/".join(str(each.values.get(name, "-")) for name in varying or names),
            _assignments(each.values),
        )
        for each in configs
    }
    legend = "/".join(_SHORT_NAMES.get(name, name) for name in varying or names)
    timed = [each for each in configs if each.seconds is not None]
    if launch.best is None:
        yield Text("No configuration could be timed.")
    else:
        yield _verdict(launch, timed)
        yield Code({"Triton": launch.best}, "Triton")
        yield OnPage(lambda: [_chart(timed, labels, legend)])
    yield Text(f"A configuration is {legend}, and # is its position in the script's list.")
    if timed:
        yield _table(timed, labels, launch.multiplies_matrices)
    if rough := [f"#{each.position}" for each in timed[:_MAX_BARS] if each.rough]:
        yield Text(
            f"Rough: {', '.join(rough)}. Workgroups that share data may fall out of step in what "
            "was skipped, so --exact may find a longer time and fewer L2 hits."
        )
    for each in configs[len(timed) :]:
        yield Text(f"#{each.position} {labels[each.position]}: {each.reason}")


def _rate(config: RankedConfig, multiplies_matrices: bool) -> Cell:
    if multiplies_matrices:
        return flop_rate(config.flops_per_second or 0)
    return bandwidth(config.bytes_per_second or 0)


def _verdict(launch: RankedLaunch, timed: Sequence[RankedConfig]) -> Verdict:
    best, seconds = timed[0], timed[0].seconds or 0
    rate = _rate(best, launch.multiplies_matrices)
    sentence = (
        f"#{best.position} is the fastest of {plural(len(launch.configs), 'configuration')}, at "
        f"a simulated {duration(seconds)} ({rate})."
    )
    tiles = [Tile("Best time", duration(seconds), simulated=True), Tile("Rate", rate, "", True)]
    if len(timed) > 1:
        slowest = times((timed[-1].seconds or 0) / seconds)
        sentence += f" The slowest takes {slowest} as long."
        tiles.append(Tile("Slowest", slowest, "the best time", simulated=True))
    return Verdict([sentence], tiles)


def _chart(timed: Sequence[RankedConfig], labels: Mapping[int, Cell], legend: str) -> Figure:
    shown = timed[:_MAX_BARS]
    rows = {f"#{each.position} {labels[each.position]}": [each.seconds] for each in shown}
    note = f"By {legend}; shorter is better."
    if len(shown) < len(timed):
        note += f" These are the fastest {len(shown)} of {len(timed):,}."
    return Figure("Ranking", note, bars("Time", duration, rows), simulated=True)


def _table(
    timed: Sequence[RankedConfig], labels: Mapping[int, Cell], multiplies_matrices: bool
) -> Table:
    def of(field: str) -> list[object]:
        return [getattr(each, field) for each in timed]

    rates = [
        each.flops_per_second if multiplies_matrices else each.bytes_per_second for each in timed
    ]
    unit, scale = ("TFLOP/s", 1e12) if multiplies_matrices else ("GB/s", 1e9)
    return Table(
        [
            Column("#", of("position"), count),
            Column("configuration", [labels[each.position] for each in timed]),
            Column("time", of("seconds"), duration),
            Column(unit, [(each or 0) / scale for each in rates], number),
            Column("workgroups", of("workgroups"), count, page_only=True),
            Column("occupancy", of("occupancy"), percent, "Of a CU's wave slots"),
            Column("registers", of("registers_per_lane"), count, "For each lane", True),
            Column("LDS", of("lds_bytes"), size, page_only=True),
            Column("spills", of("spill_bytes_per_lane"), size, "For each lane"),
            Column("L2 hits", of("l2_hit_rate"), percent),
            Column("why it loses", [each.reason or "" for each in timed]),
        ],
        "slower configuration",
        terminal_rows=_MAX_BARS,
    )
