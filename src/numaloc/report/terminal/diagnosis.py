"""The tables that `numaloc analyze --diagnose` adds to a dispatch."""

from collections.abc import Collection, Iterator, Mapping

from numaloc.cost.capacity import Capacity
from numaloc.cost.diagnosis import Diagnosis
from numaloc.cost.findings import limit_label
from numaloc.cost.misses import LevelMisses, MissClasses
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.roofline import Roofline, level_label, ratio
from numaloc.report.figures import bandwidth, flop_rate, number, size
from numaloc.report.terminal.common import BLANK, Block, heading, paragraph, percent, table, times

_CURVE_SCALES = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16)


def diagnosis_blocks(dispatch: DispatchAnalysis, operands: Collection[str]) -> Iterator[Block]:
    """Only the named `operands` get rows."""
    if not (dispatch.diagnosis and dispatch.roofline and dispatch.misses):
        return
    for section in (
        _limits(dispatch.diagnosis, dispatch.capacity),
        _roofs(dispatch.roofline),
        _operand_bytes(dispatch.roofline, operands),
        _misses(dispatch.misses, operands),
        _curves(dispatch.misses),
    ):
        yield BLANK
        yield from section


def _limits(diagnosis: Diagnosis, capacity: Capacity) -> Iterator[Block]:
    yield heading("What binds", "simulated again with one limit lifted")
    yield table(
        ["limit", ">speed-up", "with"],
        (
            [limit_label(each.kind, each.level), times(each.speedup), each.lifted]
            for each in diagnosis.limits
        ),
    )
    yield paragraph(
        f"The working set, {size(capacity.working_set_bytes)}, "
        f"{'fits' if capacity.fits else 'does not fit'} the device's {size(capacity.memory_bytes)}."
    )


def _roofs(roofline: Roofline) -> Iterator[Block]:
    detail = "FLOPs unknown; --flops gives them" if roofline.flops is None else "no FLOPs"
    if roofline.flops:
        peak = flop_rate(roofline.peak_flops_per_second) or "unlimited"
        detail = f"{flop_rate(roofline.flops_per_second)} achieved, {peak} peak"
    yield heading("Bytes and roofs", detail)
    compute = [">FLOP/B", ">ridge", ">roof"] if roofline.flops else []
    yield table(
        ["level", ">moved", ">bandwidth", ">of peak", *compute, ">read ampl.", ">reuse"],
        (
            [
                level_label(level),
                size(roof.moved_bytes),
                bandwidth(roof.bytes_per_second),
                percent(roof.utilization),
                *[
                    number(roof.intensity),
                    number(roof.ridge),
                    flop_rate(roof.roof_flops_per_second),
                ][: len(compute)],
                number(roof.read_amplification),
                number(roof.reuse),
            ]
            for level, roof in roofline.levels.items()
        ),
    )


def _operand_bytes(roofline: Roofline, operands: Collection[str]) -> Iterator[Block]:
    yield heading("Bytes by operand", "reuse is at memory, against what is available")
    levels = [f">{level_label(level)}" for level in roofline.levels]
    yield table(
        ["operand", *levels, ">line use", ">read ampl.", ">reuse", ">of"],
        (
            [
                each.name,
                *(size(flow.moved_bytes) for flow in each.levels.values()),
                percent(each.line_use),
                number(each.levels["memory"].read_amplification),
                number(each.levels["memory"].reuse),
                number(each.reuse_available),
            ]
            for each in roofline.operands
            if each.name in operands
        ),
    )


def _misses(misses: Mapping[str, LevelMisses], operands: Collection[str]) -> Iterator[Block]:
    def cells(classes: MissClasses) -> list[str | None]:
        counts = (classes.compulsory, classes.capacity, classes.conflict)
        return [
            f"{classes.misses:,}",
            *(percent(ratio(count, classes.misses)) for count in counts),
            size(classes.enough_bytes or None),
        ]

    rows: list[list[str | None]] = []
    for name, level in misses.items():
        followed = (
            "exact" if level.sampled_share == 1 else f"{100 * level.sampled_share:.2g}% sample"
        )
        rows.append([level_label(name), *cells(level), f"has {size(level.size_bytes)}; {followed}"])
        for each in level.operands:
            if each.name in operands and each.capacity + each.conflict:
                stride = each.conflict_stride_bytes
                rows.append(
                    [f"  {each.name}", *cells(each), f"stride {size(stride)}" * bool(stride)]
                )
    yield heading("Misses", "operands are listed where they miss more than they must")
    yield table(["cache", ">misses", ">compulsory", ">capacity", ">conflict", ">enough", ""], rows)


def _curves(misses: Mapping[str, LevelMisses]) -> Iterator[Block]:
    yield heading("Miss ratio by size", "of a fully associative cache")
    scales = [f">{scale}x" if scale >= 1 else f">1/{round(1 / scale)}" for scale in _CURVE_SCALES]
    yield table(
        ["cache", *scales],
        (
            [
                level_label(name),
                *(
                    percent(level.curve.at(int(scale * level.size_bytes)))
                    for scale in _CURVE_SCALES
                ),
            ]
            for name, level in misses.items()
            if level.curve.sizes_bytes
        ),
    )
