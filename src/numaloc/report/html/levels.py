"""Where the bytes go, level by level: bandwidth, the roofline, what binds, and why caches miss."""

from collections.abc import Iterator, Mapping

from numaloc.cost.diagnosis import Diagnosis
from numaloc.cost.findings import limit_label
from numaloc.cost.misses import LevelMisses
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.roofline import Roof, Roofline, level_label
from numaloc.cost.simulation.results import Simulation
from numaloc.report.figures import bandwidth
from numaloc.report.html.axes import linear_axis, log_axis, plain, share_axis
from numaloc.report.html.blocks import Block, Cell, Columns, Figure, Note, Section, Table
from numaloc.report.html.charts import NEUTRAL, Bar, Bars, Plot, Point, Series
from numaloc.report.html.values import bytes_cell, factor, share_cell
from numaloc.support.units import format_bytes

# The link has the colour of remote bytes everywhere.
_LEVEL_COLOURS = {"l1": 5, "l2": 0, "llc": 3, "memory": 2, "link": 1}
_TERA = 1e12
_MAX_CURVE_STEPS = 64


def level_sections(dispatch: DispatchAnalysis) -> Iterator[Block]:
    run, roofline = dispatch.simulation, dispatch.roofline
    if not (run and roofline):
        return
    blocks: list[Block] = [_level_table(roofline, run)]
    figures = [*_roofline(roofline), *_utilization(roofline)]
    if dispatch.diagnosis:
        figures.append(_limits(dispatch.diagnosis))
    if figures:
        blocks.append(Columns(figures))
    if not roofline.flops:
        blocks.append(Note("No FLOPs are known, so there is no roofline; --flops gives a log's."))
    yield Section("Bytes and roofs", blocks)
    if misses := {name: each for name, each in (dispatch.misses or {}).items() if each.misses}:
        yield Section("Cache misses", [Columns([_miss_classes(misses), _miss_curves(misses)])])


def _level_table(roofline: Roofline, run: Simulation) -> Table:
    headers: list[str | Cell] = [
        "Level",
        Cell(">Moved", "What it serves to the level above, in whole lines"),
        ">Hits",
        ">Simulated bandwidth",
        ">Peak",
        Cell(">FLOP/byte", "Arithmetic intensity: FLOPs per moved byte"),
        Cell(">Amplification", "Bytes read from it, over the distinct bytes read"),
        Cell(">Reuse", "Bytes that lanes request, per moved byte"),
    ]

    def cells(level: str, roof: Roof) -> list[str | Cell | None]:
        return [
            level_label(level),
            bytes_cell(roof.moved_bytes),
            share_cell(run.levels[level].hit_rate) if level in run.levels else None,
            bandwidth(roof.bytes_per_second),
            bandwidth(roof.peak_bytes_per_second),
            plain(roof.intensity) if roof.intensity else None,
            factor(roof.read_amplification),
            factor(roof.reuse),
        ]

    return Table(headers, [cells(*each) for each in roofline.levels.items()])


def _roofline(roofline: Roofline) -> Iterator[Figure]:
    """A level that moves nothing, or has no limit, has no roof to draw."""
    roofs = {
        level: (roof.intensity, roof.peak_bytes_per_second / _TERA)
        for level, roof in roofline.levels.items()
        if roof.intensity and roof.peak_bytes_per_second
    }
    if not (roofs and roofline.flops_per_second and roofline.peak_flops_per_second):
        return
    peak, achieved = roofline.peak_flops_per_second / _TERA, roofline.flops_per_second / _TERA
    intensities = [each for at, slope in roofs.values() for each in (at, peak / slope)]
    x = log_axis("Intensity (FLOP/byte)", [min(intensities) / 1.5, max(intensities) * 1.5])
    y = log_axis("TFLOP/s", [min(achieved, peak) / 2, max(achieved, peak) * 1.5])
    series = []
    places = [x.position(intensity) for intensity, _ in roofs.values()]
    for index, (level, (intensity, slope)) in enumerate(roofs.items()):
        # Levels often move the same bytes, so a marker grows to show behind those that cover it.
        covering = sum(abs(each - places[index]) < 0.01 for each in places[index + 1 :])
        name, colour, ridge = level_label(level), _LEVEL_COLOURS[level], peak / slope
        start = max(x.low, y.low / slope)
        tip = (
            f"{name}: {plain(intensity)} FLOP/byte\n{plain(achieved)} TFLOP/s, simulated\n"
            f"roof {plain(min(peak, intensity * slope))} TFLOP/s; ridge {plain(ridge)} FLOP/byte"
        )
        roof = [Point(start, start * slope), Point(ridge, peak)]
        series.append(
            Series(name, colour, roof, [Point(intensity, achieved, tip, 1 + 0.6 * covering)])
        )
    flat = [Point(peak / max(slope for _, slope in roofs.values()), peak), Point(x.high, peak)]
    series.append(Series(f"peak, {plain(peak)} TFLOP/s", NEUTRAL, flat))
    note = "Each level has a roof and a marker. The marker nearest to its own roof is the tightest."
    yield Figure("Roofline", note, Plot(x, y, series), simulated=True)


def _utilization(roofline: Roofline) -> Iterator[Figure]:
    def row(name: str, share: float, tip: str) -> tuple[str, list[Bar]]:
        return name, [Bar(min(share, 1), f"{share:.0%}", f"{name}: {share:.2%} of its peak\n{tip}")]

    rows = [
        row(
            level_label(level),
            roof.utilization,
            f"{bandwidth(roof.bytes_per_second)} of {bandwidth(roof.peak_bytes_per_second)}",
        )
        for level, roof in roofline.levels.items()
        if roof.utilization is not None
    ]
    if (achieved := roofline.flops_per_second) and (peak := roofline.peak_flops_per_second):
        tip = f"{plain(achieved / _TERA)} of {plain(peak / _TERA)} TFLOP/s"
        rows.insert(0, row("compute", achieved / peak, tip))
    if rows:
        bars = Bars(share_axis("Share of the peak rate"), [("", 0)], rows)
        note = "Averaged over the whole device and the whole run."
        yield Figure("How busy each level is", note, bars, simulated=True)


def _limits(diagnosis: Diagnosis) -> Figure:
    rows = [
        (
            limit_label(each.kind, each.level),
            [
                Bar(
                    max(each.speedup - 1, 0),
                    factor(each.speedup),
                    f"{each.speedup:.4f} times as fast\n{each.lifted}",
                )
            ],
        )
        for each in diagnosis.limits
    ]
    axis = linear_axis(
        "Speed-up", [0.1, *(bar.value for _, (bar,) in rows)], lambda gain: factor(1 + gain)
    )
    note = "The speed-up from simulating again with that one limit lifted."
    return Figure("What binds", note, Bars(axis, [("", 0)], rows), simulated=True)


def _miss_classes(levels: Mapping[str, LevelMisses]) -> Figure:
    series = [("Compulsory", NEUTRAL), ("Capacity", 0), ("Conflict", 4)]

    def bars(name: str, level: LevelMisses) -> list[Bar]:
        counts = level.compulsory, level.capacity, level.conflict
        return [
            Bar(
                count / level.misses,
                f"{count / level.misses:.0%}",
                f"{level_label(name)}, {kind.lower()}\n{count:,} of {level.misses:,} misses",
            )
            for (kind, _), count in zip(series, counts, strict=True)
        ]

    rows = [(level_label(name), bars(name, level)) for name, level in levels.items()]
    note = "A first touch; too little room; or too many lines for one set."
    body = Bars(share_axis("Share of the level's misses"), series, rows)
    return Figure("Why each cache misses", note, body, simulated=True)


def _miss_curves(levels: Mapping[str, LevelMisses]) -> Figure:
    sizes = [level.size_bytes for level in levels.values()]
    steps = [size for level in levels.values() for size in level.curve.sizes_bytes]
    smallest = max(min(steps, default=0), min(sizes) / 16)
    x = log_axis("Size of one cache", [smallest, *sizes, 2 * max(sizes + steps)], format_bytes, 4)
    series = []
    for name, level in levels.items():
        curve, label = level.curve, level_label(name)
        corners = [size for size in curve.sizes_bytes if size > x.low]
        corners = corners[:: -(len(corners) // _MAX_CURVE_STEPS + 1)][::-1]
        line = [Point(x.low, curve.at(int(x.low)))]
        for size in [*corners, int(x.high)]:
            line += Point(size, line[-1].y), Point(size, curve.at(size))
        now = curve.at(level.size_bytes)
        tip = (
            f"{label} of {format_bytes(level.size_bytes)}\nmisses {now:.2%} of its lookups\n"
            f"{format_bytes(level.enough_bytes)} would be enough"
        )
        series.append(
            Series(label, _LEVEL_COLOURS[name], line, [Point(level.size_bytes, now, tip)])
        )
    note = "For a fully associative LRU cache. Markers are at the machine's own sizes."
    plot = Plot(x, share_axis("Miss ratio"), series)
    return Figure("How much cache would be enough", note, plot, simulated=True)
