"""`numaloc study`: our slowdowns beside the published ones, the sweeps, and the operands."""

from collections.abc import Iterator, Sequence

from numaloc.report.blocks import Block, Column, OnPage, Report, Section, Table, Tile, Verdict
from numaloc.report.charts.axes import category_axis, slowdown_axis
from numaloc.report.charts.shapes import NEUTRAL, Columns, Figure, Plot, Point, bars, curves
from numaloc.report.dispatches import grouped
from numaloc.report.study_cases import StudyCase, StudyKernel, StudyOperand, StudyOrdering
from numaloc.report.values import Cell, count, extents, percent, size, times
from numaloc.sources.workloads.cases import STUDY_MACHINE
from numaloc.support.units import plural

Cases = Sequence[StudyCase]


def describe_study(machine: str, cases: Cases, orderings: Sequence[StudyOrdering]) -> Report:
    sentences = [_ordering(each) for each in orderings]
    if machine == STUDY_MACHINE:
        sentences.append(f"{machine} is fitted to the published slowdowns, so they do not test it.")
    sweeps = grouped((case for case in cases if case.sweep), lambda case: case.swept)
    figures = OnPage(lambda: [Columns([_slowdown_figure(cases), *map(_sweep_figure, sweeps)])])
    blocks: list[Block] = [
        Verdict(sentences, list(_tiles(cases, orderings))),
        Section("Slowdown", [figures, _slowdowns(cases)], "simulated, against an ideal link"),
        OnPage(list, [_sweep_table(each) for each in sweeps]),
        *(_kernel(case, kernel) for case in cases for kernel in case.kernels),
    ]
    facts = [f"{plural(len(cases), 'case')} on {machine}"]
    return Report("study", "The published case studies", facts, blocks)


def _ordering(ordering: StudyOrdering) -> str:
    claim = f"The study puts {ordering.higher} above {ordering.lower}"
    if ordering.compared > 1:
        return f"{claim}: holds at {ordering.held} of {ordering.compared} sizes."
    return f"{claim}: {'holds' if ordering.held else 'does not hold'}."


def _tiles(cases: Cases, orderings: Sequence[StudyOrdering]) -> Iterator[Tile]:
    slowdown, name = max((case.slowdown or 0, case.name) for case in cases)
    yield Tile("Largest slowdown", times(slowdown), name, True)
    if errors := [(abs(case.error), case.name) for case in cases if case.error is not None]:
        mean = sum(error for error, _ in errors) / len(errors)
        yield Tile("Mean error", percent(mean), f"over {plural(len(errors), 'published figure')}")
        yield Tile("Largest error", percent(max(errors)[0]), max(errors)[1])
    if orderings:
        held, compared = sum(e.held for e in orderings), sum(e.compared for e in orderings)
        yield Tile("The study's orderings", f"{held} of {compared}", "hold here too")


def _slowdowns(cases: Cases) -> Table:
    return Table(
        [
            Column("case", [case.name for case in cases]),
            Column("numaloc", [case.slowdown for case in cases], times),
            Column("study", [case.study_slowdown for case in cases], times),
            Column("error", [case.error for case in cases], lambda error: Cell(f"{error:+.0%}")),
        ]
    )


def _slowdown_figure(cases: Cases) -> Figure:
    rows = {case.name: (case.slowdown, case.study_slowdown) for case in cases}
    body = bars("Slowdown against an ideal link", times, rows, {"numaloc": 0, "The study": NEUTRAL})
    return Figure("By case", "The study gives a figure for some cases only.", body, True)


def _sweep_table(cases: Cases) -> Section:
    columns = [
        Column(str(points[0].value), [each.slowdown for each in points], times)
        for points in zip(*(case.sweep for case in cases), strict=True)
    ]
    table = Table([Column("case", [case.name for case in cases]), *columns])
    return Section(f"Slowdown by {cases[0].swept}", [table])


def _sweep_figure(cases: Cases) -> Figure:
    swept = str(cases[0].swept)
    values = sorted({point.value for case in cases for point in case.sweep})
    lines = {
        case.name: [
            Point(
                values.index(each.value),
                each.slowdown,
                f"{case.name}, {swept} {each.value}\nslowdown {each.slowdown:.4g}\n"
                f"{each.cycles:,} cycles against {each.ideal_cycles:,}",
            )
            for each in case.sweep
            if each.slowdown
        ]
        for case in cases
    }
    x = category_axis(swept, [str(each) for each in values])
    y = slowdown_axis(point.y for line in lines.values() for point in line)
    return Figure(f"By {swept}", "At 1, the links cost nothing.", Plot(x, y, curves(lines)), True)


def _kernel(case: StudyCase, kernel: StudyKernel) -> Section:
    rows = kernel.operands
    most = "The most that one workgroup touches"
    columns = [
        Column("operand", [each.name for each in rows]),
        Column("class", [each.sharing for each in rows]),
        Column("subgroup", [each.subgroup_size for each in rows], count),
        Column("per wg", [each.footprint_bytes for each in rows], size, most),
        Column("study", [_published(each) for each in rows], size, "The study's figure for that"),
        Column("local", [each.locality for each in rows], percent),
        Column("remedy", [each.remedy for each in rows]),
    ]
    slowdown = f", simulated slowdown {times(kernel.slowdown)}" if kernel.slowdown else ""
    detail = f"{kernel.kernel}, grid {extents(kernel.grid)}{slowdown}"
    return Section(case.name, [Table(columns)], detail)


def _published(operand: StudyOperand) -> Cell | None:
    if operand.study_footprint_bytes is None:
        return None
    summed = "+".join(operand.study_operands) + " " if operand.study_operands[1:] else ""
    return Cell(f"{summed}{size(operand.study_footprint_bytes)}")
