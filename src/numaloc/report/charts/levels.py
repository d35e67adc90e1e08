"""Level by level: the roofline, how busy each is, what binds, and why caches miss."""

from collections.abc import Iterator, Mapping

from numaloc.cost.diagnosis import Diagnosis
from numaloc.cost.findings import limit_label
from numaloc.cost.misses import LevelMisses
from numaloc.cost.roofline import Roofline, level_label, ratio
from numaloc.report.charts.axes import linear_axis, log_axis, plain, share_axis
from numaloc.report.charts.shapes import NEUTRAL, Bar, Bars, Figure, Plot, Point, Series, bars
from numaloc.report.values import percent, times
from numaloc.support.units import format_bytes

# The link has the colour of remote bytes everywhere.
_LEVEL_COLOURS = {"l1": 5, "l2": 0, "llc": 3, "memory": 2, "link": 1}
_TERA = 1e12
_MAX_CURVE_STEPS = 64


def roof_figures(roofline: Roofline) -> list[Figure]:
    return [*_roofline(roofline), *_utilization(roofline)]


def miss_figures(misses: Mapping[str, LevelMisses]) -> list[Figure]:
    levels = {name: each for name, each in misses.items() if each.misses}
    return [_miss_classes(levels), _miss_curves(levels)] if levels else []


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
    shares = {"compute": ratio(roofline.flops_per_second or None, roofline.peak_flops_per_second)}
    shares |= {level_label(level): roof.utilization for level, roof in roofline.levels.items()}
    if rows := {name: [share] for name, share in shares.items() if share is not None}:
        note = "Averaged over the whole device and the whole run."
        body = bars("Share of the peak rate", percent, rows)
        yield Figure("How busy each level is", note, body, simulated=True)


def limits_figure(diagnosis: Diagnosis) -> Figure:
    rows = []
    for each in diagnosis.limits:
        tip = f"{each.speedup:.4f} times as fast\n{each.lifted}"
        bar = Bar(max(each.speedup - 1, 0), times(each.speedup).text, tip)
        rows.append((limit_label(each.kind, each.level), [bar]))
    gains = [0.1, *(bar.value for _, (bar,) in rows)]
    axis = linear_axis("Speed-up", gains, lambda gain: times(1 + gain))
    note = "The longest bar is the limit whose removal gains most."
    return Figure("What binds", note, Bars(axis, [("", 0)], rows), simulated=True)


def _miss_classes(levels: Mapping[str, LevelMisses]) -> Figure:
    rows = {
        level_label(name): [
            misses / level.misses for misses in (level.compulsory, level.capacity, level.conflict)
        ]
        for name, level in levels.items()
    }
    series = {"Compulsory": NEUTRAL, "Capacity": 0, "Conflict": 4}
    note = "A first touch; too little room; or too many lines for one set."
    body = bars("Share of the level's misses", percent, rows, series)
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
