"""`numaloc study`: our slowdowns beside the published ones, the sweeps, and the operands."""

from collections.abc import Iterator, Sequence

from numaloc.report.html.axes import category_axis, linear_axis, slowdown_axis
from numaloc.report.html.blocks import (
    Cell,
    Columns,
    Figure,
    Page,
    Section,
    Table,
    Tile,
    Verdict,
)
from numaloc.report.html.charts import NEUTRAL, Bar, Bars, Plot, Point, curves
from numaloc.report.html.values import bytes_cell, factor, grid_text, share_cell
from numaloc.report.labels import ordering_label, study_footprint_label
from numaloc.report.study_cases import StudyCase, StudyOrdering
from numaloc.sources.workloads.cases import STUDY_MACHINE
from numaloc.support.units import plural

_SLOWDOWN = "Slowdown against an ideal link"


def study_page(
    machine: str, cases: Sequence[StudyCase], orderings: Sequence[StudyOrdering]
) -> Page:
    sentences = [ordering_label(each) for each in orderings]
    if machine == STUDY_MACHINE:
        sentences.append(f"{machine} is fitted to the published slowdowns, so they do not test it.")
    blocks = [
        Verdict(list(_tiles(cases, orderings)), sentences),
        Section("Slowdown", [Columns([_slowdowns(cases), *_sweeps(cases)])]),
        Section("Operands", [_operands(cases)]),
    ]
    facts = [f"on {machine}", plural(len(cases), "case")]
    return Page("study", "The published case studies", facts, blocks)


def _tiles(cases: Sequence[StudyCase], orderings: Sequence[StudyOrdering]) -> Iterator[Tile]:
    worst = max(cases, key=lambda case: case.slowdown or 0)
    yield Tile("Largest slowdown", str(factor(worst.slowdown)), worst.name, True)
    if errors := [(abs(case.error), case.name) for case in cases if case.error is not None]:
        mean = sum(error for error, _ in errors) / len(errors)
        yield Tile("Mean error", f"{mean:.0%}", f"over {plural(len(errors), 'published figure')}")
        yield Tile("Largest error", f"{max(errors)[0]:.0%}", max(errors)[1])
    if orderings:
        held, compared = sum(e.held for e in orderings), sum(e.compared for e in orderings)
        yield Tile("The study's orderings", f"{held} of {compared}", "hold here too")


def _slowdowns(cases: Sequence[StudyCase]) -> Figure:
    def bar(case: StudyCase, whose: str, slowdown: float | None) -> Bar | None:
        error = "" if case.error is None else f"\nours differs by {case.error:+.1%}"
        if slowdown is None:
            return None
        return Bar(slowdown, factor(slowdown), f"{case.name}\n{whose}: {slowdown:.4g}{error}")

    rows = [
        (case.name, [bar(case, "numaloc", case.slowdown), bar(case, "study", case.study_slowdown)])
        for case in cases
    ]
    axis = linear_axis(_SLOWDOWN, (each.value for _, bars in rows for each in bars if each))
    bars = Bars(axis, [("numaloc", 0), ("The study", NEUTRAL)], rows)
    return Figure("By case", "The study gives a figure for some cases only.", bars, True)


def _sweeps(cases: Sequence[StudyCase]) -> Iterator[Figure]:
    for swept in dict.fromkeys(case.swept for case in cases if case.swept and case.sweep):
        alike = [case for case in cases if case.swept == swept]
        values = sorted({point.value for case in alike for point in case.sweep})
        lines = {}
        for case in alike:
            lines[case.name] = [
                Point(
                    values.index(each.value),
                    each.slowdown,
                    f"{case.name}, {swept} {each.value}\nslowdown {each.slowdown:.4g}\n"
                    f"{each.cycles:,} cycles against {each.ideal_cycles:,}",
                )
                for each in case.sweep
                if each.slowdown
            ]
        x = category_axis(swept, [str(each) for each in values])
        y = slowdown_axis(point.y for line in lines.values() for point in line)
        yield Figure(
            f"By {swept}", "At 1, the links cost nothing.", Plot(x, y, curves(lines)), True
        )


def _operands(cases: Sequence[StudyCase]) -> Table:
    headers: list[str | Cell] = [
        *("Case", ">Simulated slowdown", "Operand", "Class", ">Subgroup"),
        Cell(">Per workgroup", "The most that one workgroup touches"),
        Cell(">Study", "The study's figure for the same"),
        *(">Local", "Remedy"),
    ]
    rows = []
    for case in cases:
        for kernel in case.kernels:
            name = case.name + f", stage {kernel.id}" * (len(case.kernels) > 1)
            tip = f"{kernel.kernel}\n{grid_text(kernel.grid)}"
            lead: list[str | Cell | None] = [Cell(name, tip), factor(kernel.slowdown)]
            for each in kernel.operands:
                rows.append(
                    [
                        *lead,
                        each.name,
                        each.sharing,
                        f"{each.subgroup_size:,}",
                        bytes_cell(each.footprint_bytes),
                        study_footprint_label(each),
                        share_cell(each.locality),
                        each.remedy,
                    ]
                )
                lead = ["", ""]
    return Table(headers, rows)
