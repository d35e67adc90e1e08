"""Where a dispatch's bytes go, what binds it, and why its caches miss."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from numaloc.cost.capacity import Capacity
from numaloc.cost.diagnosis import Diagnosis
from numaloc.cost.findings import limit_label
from numaloc.cost.misses import LevelMisses, MissClasses
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.roofline import Roofline, level_label, ratio
from numaloc.cost.simulation.results import Simulation
from numaloc.report.blocks import Block, Column, Note, OnPage, Section, Table
from numaloc.report.charts.levels import limits_figure, miss_figures, roof_figures
from numaloc.report.charts.shapes import Columns
from numaloc.report.values import bandwidth, count, flop_rate, number, percent, size, times

_CURVE_SCALES = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16)
_AMPLIFICATION = "Bytes read from the level, over the distinct bytes read"
_OPTIMAL = "Misses with the best replacement and bypass: what a scratchpad could reach"
_REUSE = "Bytes that lanes request, per moved byte"


def level_sections(dispatch: DispatchAnalysis, operands: Collection[str]) -> Sequence[Block]:
    """A terminal gets them only with --diagnose. Only the named `operands` get rows."""

    def sections() -> Iterator[Block]:
        if dispatch.diagnosis:
            yield _limits(dispatch.diagnosis, dispatch.capacity)
        if dispatch.simulation and dispatch.roofline:
            yield _roofs(dispatch.roofline, dispatch.simulation)
            yield _operand_bytes(dispatch.roofline, operands)
        if misses := dispatch.misses:
            yield _misses(misses, operands)
            yield OnPage(lambda: [Columns(miss_figures(misses))], [_curves(misses)])

    return list(sections()) if dispatch.diagnosis else [OnPage(sections)]


def _limits(diagnosis: Diagnosis, capacity: Capacity) -> Section:
    limits = diagnosis.limits
    columns = [
        Column("limit", [limit_label(each.kind, each.level) for each in limits]),
        Column("speed-up", [each.speedup for each in limits], times),
        Column("with", [each.lifted for each in limits]),
    ]
    fit = Note(
        f"The working set, {size(capacity.working_set_bytes)}, "
        f"{'fits' if capacity.fits else 'does not fit'} the device's {size(capacity.memory_bytes)}."
    )
    body = OnPage(lambda: [limits_figure(diagnosis)], [Table(columns)])
    return Section("What binds", [body, fit], "simulated again with one limit lifted")


def _roofs(roofline: Roofline, run: Simulation) -> Section:
    detail = "FLOPs unknown; --flops gives them" if roofline.flops is None else "no FLOPs"
    if roofline.flops:
        achieved, peak = roofline.flops_per_second, roofline.peak_flops_per_second
        detail = f"{flop_rate(achieved)} achieved, " if achieved else ""
        detail += f"{flop_rate(peak) if peak else 'unlimited'} peak"
    roofs = roofline.levels.values()
    hit_rates = {name: level.hit_rate for name, level in run.levels.items()}
    compute = [
        Column("FLOP/B", [each.intensity for each in roofs], number, "FLOPs per moved byte"),
        Column("ridge", [each.ridge for each in roofs], number, "Below it, the level can bind"),
        Column("roof", [each.roof_flops_per_second for each in roofs], flop_rate),
    ]
    columns = [
        Column("level", [level_label(name) for name in roofline.levels]),
        Column("moved", [each.moved_bytes for each in roofs], size, "Whole lines that it serves"),
        Column("hits", [hit_rates.get(name) for name in roofline.levels], percent, page_only=True),
        Column("bandwidth", [each.bytes_per_second for each in roofs], bandwidth),
        Column("peak", [each.peak_bytes_per_second for each in roofs], bandwidth, page_only=True),
        Column("of peak", [each.utilization for each in roofs], percent),
        *(compute if roofline.flops else ()),
        Column("read ampl.", [each.read_amplification for each in roofs], number, _AMPLIFICATION),
        Column("reuse", [each.reuse for each in roofs], number, _REUSE),
    ]
    figures = OnPage(lambda: [Columns(roof_figures(roofline))])
    return Section("Bytes and roofs", [Table(columns), figures], f"simulated; {detail}")


def _operand_bytes(roofline: Roofline, operands: Collection[str]) -> Section:
    rows = [each for each in roofline.operands if each.name in operands]
    memory = [each.levels["memory"] for each in rows]
    columns = [
        Column("operand", [each.name for each in rows]),
        *(
            Column(level_label(level), [each.levels[level].moved_bytes for each in rows], size)
            for level in roofline.levels
        ),
        Column("line use", [each.line_use for each in rows], percent, "Of each L1 line"),
        Column("read ampl.", [each.read_amplification for each in memory], number, _AMPLIFICATION),
        Column("reuse", [each.reuse for each in memory], number, _REUSE),
        Column("of", [each.reuse_available for each in rows], number, "The reuse available"),
    ]
    detail = "reuse is at memory, against what is available"
    return Section("Bytes by operand", [Table(columns)], detail)


def _misses(misses: Mapping[str, LevelMisses], operands: Collection[str]) -> Section:
    rows: list[tuple[str, MissClasses, str]] = []
    for name, level in misses.items():
        followed = (
            "exact" if level.sampled_share == 1 else f"{100 * level.sampled_share:.2g}% sample"
        )
        rows.append((level_label(name), level, f"has {size(level.size_bytes)}; {followed}"))
        for each in level.operands:
            if each.name in operands and each.capacity + each.conflict:
                stride = each.conflict_stride_bytes
                rows.append((f"  {each.name}", each, f"stride {size(stride)}" if stride else ""))
    names, classes, remarks = zip(*rows, strict=True)
    columns = [
        Column("cache", names),
        Column("misses", [each.misses for each in classes], count),
        *(
            Column(cause, [ratio(getattr(each, cause), each.misses) for each in classes], percent)
            for cause in ("compulsory", "capacity", "conflict")
        ),
        Column(
            "optimal", [getattr(each, "optimal_misses", None) for each in classes], count, _OPTIMAL
        ),
        Column("enough", [each.enough_bytes or None for each in classes], size),
        Column("", remarks),
    ]
    detail = "operands are listed where they miss more than they must"
    return Section("Misses", [Table(columns)], detail)


def _curves(misses: Mapping[str, LevelMisses]) -> Section:
    levels = {name: level for name, level in misses.items() if level.curve.sizes_bytes}
    columns = [
        Column(
            f"{scale}x" if scale >= 1 else f"1/{round(1 / scale)}",
            [level.curve.at(int(scale * level.size_bytes)) for level in levels.values()],
            percent,
        )
        for scale in _CURVE_SCALES
    ]
    table = Table([Column("cache", [level_label(name) for name in levels]), *columns])
    return Section("Miss ratio by size", [table], "of a fully associative cache")
