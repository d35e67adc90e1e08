"""Our results for the study's cases, each beside the study's own figure where it gives one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.simulation.results import Simulation, total
from numaloc.sharing.footprints import SharingClass
from numaloc.sharing.results import OperandAnalysis
from numaloc.sources.workloads.cases import STUDY_ORDERINGS, Case
from numaloc.support.records import Record


@dataclass(frozen=True)
class StudyOperand(Record):
    """Footprints are the most that one workgroup touches.

    The study's figure covers `study_operands`: this one or, as for MLA's K and V, a sum.
    """

    name: str
    sharing: SharingClass
    subgroup_size: int
    footprint_bytes: int
    study_footprint_bytes: int | None
    study_operands: tuple[str, ...]
    locality: float
    remedy: str


@dataclass(frozen=True)
class StudyKernel(Record):
    id: int
    kernel: str
    grid: tuple[int, int, int]
    slowdown: float | None
    operands: tuple[StudyOperand, ...]


@dataclass(frozen=True)
class StudyPoint(Record):
    """A case with its swept parameter at `value`, summed over its kernels."""

    value: int
    cycles: int | None
    ideal_cycles: int | None
    slowdown: float | None


@dataclass(frozen=True)
class StudyCase(Record):
    """`error` is our slowdown over the study's, less one. `sweep` varies the parameter `swept`."""

    name: str
    workload: str
    parameters: Mapping[str, object]
    slowdown: float | None
    study_slowdown: float | None
    error: float | None
    kernels: tuple[StudyKernel, ...]
    swept: str | None
    sweep: tuple[StudyPoint, ...]


@dataclass(frozen=True)
class StudyOrdering(Record):
    """The study finds `higher`'s slowdown above `lower`'s; so do we, in `held` of `compared`."""

    higher: str
    lower: str
    held: int
    compared: int


def describe_case(
    case: Case,
    dispatches: Sequence[DispatchAnalysis],
    sweep: Mapping[int, Sequence[DispatchAnalysis]],
) -> StudyCase:
    slowdown = _total(dispatches).slowdown
    kernels = (
        StudyKernel(
            each.id,
            each.kernel,
            each.grid,
            each.simulation.slowdown if each.simulation else None,
            tuple(_describe_operand(case, each.id, operand) for operand in each.operands),
        )
        for each in dispatches
    )
    runs = {value: _total(each) for value, each in sweep.items()}
    points = (
        StudyPoint(value, run.cycles, run.ideal_cycles, run.slowdown) for value, run in runs.items()
    )
    return StudyCase(
        case.name,
        case.workload,
        case.parameters,
        slowdown,
        case.slowdown,
        slowdown / case.slowdown - 1 if slowdown and case.slowdown else None,
        tuple(kernels),
        case.swept,
        tuple(points),
    )


def check_orderings(cases: Sequence[StudyCase]) -> Iterator[StudyOrdering]:
    """At each swept value, or at the cases' own sizes where there is no sweep."""
    slowdowns = {
        case.name: [each.slowdown or 0 for each in case.sweep] or [case.slowdown or 0]
        for case in cases
    }
    for higher, lower in STUDY_ORDERINGS:
        if higher in slowdowns and lower in slowdowns:
            pairs = list(zip(slowdowns[higher], slowdowns[lower], strict=True))
            yield StudyOrdering(higher, lower, sum(a > b for a, b in pairs), len(pairs))


def _total(dispatches: Sequence[DispatchAnalysis]) -> Simulation:
    return total(each.simulation for each in dispatches if each.simulation)


def _describe_operand(case: Case, dispatch_id: int, operand: OperandAnalysis) -> StudyOperand:
    figures = (
        (size_bytes, tuple(names.split("+")))
        for (dispatch, names), size_bytes in case.footprints_bytes.items()
        if dispatch == dispatch_id and operand.name in names.split("+")
    )
    study_bytes, study_operands = next(figures, (None, ()))
    return StudyOperand(
        operand.name,
        operand.sharing,
        operand.subgroup_size,
        max(operand.reads.per_wg_max, operand.writes.per_wg_max),
        study_bytes,
        study_operands,
        operand.locality.baseline,
        operand.remedy.summary,
    )
