"""The study's seven cases, analysed and simulated afresh."""

from collections.abc import Iterable
from dataclasses import dataclass

from numaloc.api.analyze import Analysis, analyze
from numaloc.api.result import Result
from numaloc.errors import unknown_name
from numaloc.machines import MachineSpec, load_machine
from numaloc.report.blocks import Report
from numaloc.report.descriptions.study import describe_study
from numaloc.report.study_cases import StudyCase, StudyOrdering, check_orderings, describe_case
from numaloc.sources.workloads.cases import STUDY_CASES, STUDY_MACHINE
from numaloc.support.side_by_side import run_side_by_side


@dataclass(frozen=True)
class Study(Result):
    machine: str
    assumptions: tuple[str, ...]
    cases: tuple[StudyCase, ...]
    orderings: tuple[StudyOrdering, ...]

    def _describe(self) -> Report:
        return describe_study(self.machine, self.cases, self.orderings)


def study(
    machine: MachineSpec = STUDY_MACHINE,
    *,
    cases: str | Iterable[str] = (),
    sweeps: bool = True,
    threads: int | None = None,
) -> Study:
    """Per operand, the sharing and the remedy; per kernel, the slowdown beside the study's.

    `cases` names some of the seven, and by default all run. `sweeps` adds the study's sweeps of
    batch size and sequence length, which take most of the time.
    """
    model = load_machine(machine)
    known = {case.name: case for case in STUDY_CASES}
    names = dict.fromkeys([cases] if isinstance(cases, str) else cases) or known
    for name in names:
        if name not in known:
            raise unknown_name("case", name, known)
    chosen = [known[name] for name in names]
    values = {case.name: case.swept_values if sweeps else () for case in chosen}
    # A case's own size is one of its sweep's, and runs once.
    jobs = dict.fromkeys(
        (case.name, value) for case in chosen for value in (case.own_value, *values[case.name])
    )

    def run(job: tuple[str, int | None], threads_each: int) -> Analysis:
        case, value = known[job[0]], job[1]
        trace = case.trace(**({case.swept: value} if case.swept else {}))
        return analyze(trace, model, threads=threads_each)

    analyses = run_side_by_side(run, list(jobs), label="Running the study", threads=threads)
    dispatches = {job: each.dispatches for job, each in zip(jobs, analyses, strict=True)}
    described = tuple(
        describe_case(
            case,
            dispatches[case.name, case.own_value],
            {value: dispatches[case.name, value] for value in values[case.name]},
        )
        for case in chosen
    )
    assumptions = dict.fromkeys(text for each in analyses for text in each.assumptions)
    return Study(model.name, tuple(assumptions), described, tuple(check_orderings(described)))
