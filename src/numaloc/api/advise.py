"""What to change, and what that would gain."""

from dataclasses import dataclass, field

from numaloc.advice.results import DispatchAdvice, Totals
from numaloc.advice.search import search
from numaloc.api.inputs import Source, trace_and_machine
from numaloc.api.result import Result
from numaloc.cost.noise import Setting
from numaloc.cost.simulation.options import SimulationOptions, assumptions
from numaloc.cost.simulation.results import rough_warnings
from numaloc.errors import InputError
from numaloc.machines import Machine, MachineSpec
from numaloc.policies import plan_file
from numaloc.policies.dealing import MAX_REMAPPED_WORKGROUPS, grid_size
from numaloc.policies.layouts import LayoutSpec, parse_layouts, with_layouts
from numaloc.policies.parameters import parse_page_size, parse_share
from numaloc.policies.placements.replicate import DEFAULT_BUDGET
from numaloc.policies.plan import Plan
from numaloc.policies.registry import PlacementSpec, ScheduleSpec, plan_for
from numaloc.policies.survey import Survey
from numaloc.report.blocks import Report
from numaloc.report.descriptions.advice import describe_advice
from numaloc.sharing.operands import with_operands
from numaloc.support.files import StrPath
from numaloc.trace.model import Trace


@dataclass(frozen=True)
class Advice(Result):
    """`replicated_bytes` counts the full plan's extra copies over the whole trace, which may be
    `replicate_budget` times `footprint_bytes`. `simulated_runs` is what the search cost."""

    machine: str
    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    page_bytes: int
    footprint_bytes: int
    replicate_budget: float
    replicated_bytes: int
    simulated_runs: int
    dispatches: tuple[DispatchAdvice, ...]
    total: Totals
    _plan: tuple[Plan, Trace, Machine] = field(repr=False, compare=False)

    def save_plan(self, path: StrPath) -> None:
        """Write the full plan as JSON, to be given as `plan`."""
        plan, trace, machine = self._plan
        plan_file.save_plan(plan, Survey(trace, machine), path)

    def _describe(self, language: str = "triton") -> Report:
        _, trace, machine = self._plan
        memory = self.page_bytes, self.footprint_bytes
        return describe_advice(self.dispatches, self.total, trace, machine, *memory, language)


def advise(
    source: Source,
    machine: MachineSpec | None = None,
    *,
    replicate_budget: float | str = DEFAULT_BUDGET,
    page_bytes: int | str | None = None,
    schedule: ScheduleSpec = None,
    placement: PlacementSpec = None,
    plan: StrPath | None = None,
    layout: LayoutSpec = None,
    counts_only: bool = False,
    fast: bool = False,
    first: int | None = None,
    flops: float | None = None,
    cycles_per_access: float | None = None,
    threads: int | None = None,
) -> Advice:
    """Find a safe remap and other edits that help today, and a plan for future hardware.

    `replicate_budget` caps the extra copies, as a share of the trace's footprint. The full plan
    places pages of `page_bytes`, by default the machine's interleave. `schedule`, `placement` and
    `plan` set the baseline; they and the other arguments are as for `simulate`. The search always
    skips steady stretches, and with `fast` so do the runs that confirm it.
    """
    options = SimulationOptions(counts_only, first, True, flops, cycles_per_access, fast)
    try:
        budget = parse_share(replicate_budget)
    except InputError as error:
        raise InputError(f"the replication budget: {error}") from error
    asked_page = None if page_bytes is None else parse_page_size(str(page_bytes))
    layouts = parse_layouts(layout)
    given, model = trace_and_machine(source, machine, threads)
    page = asked_page or model.interleave_bytes
    trace = with_layouts(with_operands(given, threads), layouts, threads)
    policies = plan_for(Survey(trace, model, threads), schedule, placement, plan)
    found = search(Setting(trace, model, policies, options), page, budget, threads)

    warnings = [
        f"dispatch {each.id} launches over {MAX_REMAPPED_WORKGROUPS:,} workgroups, "
        "so no remap was tried"
        for each in trace.dispatches
        if grid_size(each) > MAX_REMAPPED_WORKGROUPS
    ]
    warnings += rough_warnings((found.total.baseline, found.total.remap, found.total.full))
    notes = list(assumptions(trace, model, options))
    if first is not None and any(first < each.workgroups for each in trace.dispatches):
        notes.append("Each order starts with other workgroups, so the runs differ in their work.")
    if found.is_blind:
        notes.append(
            "The trace cannot show that a workgroup waits for others, or an atomic's scope. Only "
            "its addresses were checked for communication."
        )
    if len(trace.dispatches) > 1 and any(each.changes for each in found.dispatches):
        notes.append("Each edit was simulated on its dispatch alone, starting from empty caches.")
    if found.unsearched:
        notes.append(f"Of the smallest dispatches, {found.unsearched:,} were not searched.")
    if any(each.full.helps for each in found.dispatches):
        notes.append(
            "The full plan's pages and copies are in place beforehand, at no cost in time."
        )
    return Advice(
        machine=model.name,
        warnings=(*trace.warnings, *policies.warnings, *warnings),
        assumptions=tuple(notes),
        page_bytes=page,
        footprint_bytes=found.footprint_bytes,
        replicate_budget=budget,
        replicated_bytes=found.replicated_bytes,
        simulated_runs=found.runs,
        dispatches=found.dispatches,
        total=found.total,
        _plan=(found.plan, trace, model),
    )
