"""`numaloc study`: each case's operands, then the slowdowns and the sweeps."""

from collections.abc import Iterator, Sequence

from numaloc.report.labels import ordering_label, study_footprint_label
from numaloc.report.study_cases import StudyCase, StudyOperand, StudyOrdering
from numaloc.report.terminal.common import (
    BLANK,
    Block,
    assumed,
    bullets,
    heading,
    percent,
    table,
    times,
)
from numaloc.support.units import format_bytes


def study_blocks(
    machine: str,
    cases: Sequence[StudyCase],
    orderings: Sequence[StudyOrdering],
    assumptions: Sequence[str],
) -> Iterator[Block]:
    for case in cases:
        for kernel in case.kernels:
            grid = " x ".join(map(str, kernel.grid))
            yield heading(
                case.name, f"{kernel.kernel}, grid {grid}, slowdown {times(kernel.slowdown)}"
            )
            yield table(
                ["operand", "class", ">subgroup", ">per wg", ">study", ">local", "remedy"],
                map(_operand_cells, kernel.operands),
            )
            yield BLANK
    yield heading("Slowdown", f"simulated on {machine}: its links against ideal ones")
    yield table(
        ["case", ">numaloc", ">study", ">error"],
        (
            [
                case.name,
                times(case.slowdown),
                times(case.study_slowdown),
                None if case.error is None else f"{case.error:+.0%}",
            ]
            for case in cases
        ),
    )
    yield BLANK
    for swept in dict.fromkeys(case.swept for case in cases if case.sweep):
        alike = [case for case in cases if case.swept == swept]
        yield heading(f"Slowdown by {swept}")
        yield table(
            ["case", *(f">{point.value}" for point in alike[0].sweep)],
            ([case.name, *(times(point.slowdown) for point in case.sweep)] for case in alike),
        )
        yield BLANK
    if orderings:
        yield heading("The study's orderings")
        yield bullets(map(ordering_label, orderings))
        yield BLANK
    yield from assumed(assumptions)


def _operand_cells(operand: StudyOperand) -> list[object]:
    return [
        operand.name,
        operand.sharing,
        f"{operand.subgroup_size:,}",
        format_bytes(operand.footprint_bytes),
        study_footprint_label(operand),
        percent(operand.locality),
        operand.remedy,
    ]
