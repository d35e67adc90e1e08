"""The main job: sharing, locality and slowdown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from numaloc.api.gate import Condition
from numaloc.api.inputs import Source, trace_and_machine
from numaloc.api.result import Result
from numaloc.cost.capacity import Capacity, fit, joint_working_set
from numaloc.cost.explanation import explain
from numaloc.cost.occupancy import measure_occupancy
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.simulation.options import SimulationOptions, assumptions
from numaloc.cost.simulation.results import rough_warnings
from numaloc.cost.step.live_bytes import held_at_once
from numaloc.cost.verdict import inference_notes, store_warnings, verdict
from numaloc.errors import InputError
from numaloc.machines import Machine, MachineSpec
from numaloc.policies.layouts import LayoutSpec, parse_layouts, with_layouts
from numaloc.policies.plan import Plan
from numaloc.policies.registry import PlacementSpec, ScheduleSpec, make_plan
from numaloc.report import exports
from numaloc.report.blocks import Report
from numaloc.report.descriptions.analysis import describe_analysis
from numaloc.report.tables import Table
from numaloc.sharing.dispatches import SharingAnalyser
from numaloc.sharing.maps import ChunkRule, Extent
from numaloc.sharing.operands import with_operands
from numaloc.sharing.results import DispatchSharing
from numaloc.support.files import StrPath
from numaloc.trace.model import Dispatch, Trace
from numaloc.trace.repeats import once_each, originals


@dataclass(frozen=True)
class Analysis(Result):
    """`capacity` covers all dispatches. The tables are `operands`, `counters` and `chunks`."""

    machine: str
    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    capacity: Capacity
    dispatches: tuple[DispatchAnalysis, ...]
    _trace: Trace = field(repr=False, compare=False)
    _machine: Machine = field(repr=False, compare=False)
    _plan: Plan = field(repr=False, compare=False)
    _rule: ChunkRule = field(repr=False, compare=False)
    _options: SimulationOptions = field(repr=False, compare=False)

    def failures(self, condition: str) -> list[str]:
        """A sentence for each dispatch that meets a condition such as `"slowdown>1.3"`."""
        return Condition.parse(condition).failures(self.dispatches)

    def _describe(self) -> Report:
        inputs = self._trace, self._machine, self._plan, self._rule
        return describe_analysis(self.dispatches, self.capacity, *inputs)

    def _tables(self) -> Mapping[str, Callable[[], Table]]:
        return {
            "operands": lambda: exports.operands_table(self.dispatches),
            "counters": self._counters,
            "chunks": lambda: exports.all_chunks_table(self._trace, self._rule),
        }

    def _counters(self) -> Table:
        if not any(each.simulation for each in self.dispatches):
            raise InputError("counters come from the simulator; leave out --no-simulate")
        return exports.counters_table(self.dispatches)


def analyze(
    source: Source,
    machine: MachineSpec | None = None,
    *,
    schedule: ScheduleSpec = None,
    placement: PlacementSpec = None,
    plan: StrPath | None = None,
    layout: LayoutSpec = None,
    simulate: bool = True,
    diagnose: bool = False,
    counts_only: bool = False,
    fast: bool = False,
    first: int | None = None,
    ideal: bool = True,
    flops: float | None = None,
    cycles_per_access: float | None = None,
    extent: Extent = "width",
    gap_bytes: int = 0,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Analysis:
    """Per operand of each dispatch: who shares it, how local it is, and what would mend it.

    `source` is a Trace, a path or `"workload:NAME"`. Unless `simulate` is false the simulator
    gives the cost; `numaloc.simulate` describes its arguments. `diagnose` simulates again with
    each limit lifted, to find the one that binds. `extent="stride"` and `gap_bytes` make
    footprints as the study does, from chunks that may cover untouched bytes. With `scheduler`,
    the workers of that Dask cluster read the files.
    """
    if diagnose and (counts_only or not simulate):
        raise InputError("--diagnose needs timed runs; leave out --no-simulate and --counts-only")
    options = SimulationOptions(counts_only, first, ideal, flops, cycles_per_access, fast)
    rule = ChunkRule(extent, gap_bytes)
    layouts = parse_layouts(layout)
    given, model = trace_and_machine(source, machine, threads, scheduler)
    trace = with_layouts(with_operands(given, threads), layouts, threads)
    policies = make_plan(trace, model, schedule, placement, plan)

    dies = [each.dies for each in policies.schedules]
    shared = SharingAnalyser(trace, model, policies.placement.native(), dies, rule, threads).run()
    firsts = (trace.dispatches[at] for at in originals(trace.dispatches))
    occupancies = once_each(partial(measure_occupancy, machine=model), firsts)
    dispatches = [
        DispatchAnalysis(
            **vars(_in_given_order(each, original)),
            capacity=fit(sum(operand.touched_bytes for operand in each.operands), model),
            occupancy=occupancy,
        )
        for each, original, occupancy in zip(shared, given.dispatches, occupancies, strict=True)
    ]
    notes = inference_notes(trace)
    if simulate:
        dispatches = explain(
            dispatches, trace, model, policies, options, with_diagnosis=diagnose, threads=threads
        )
        notes = assumptions(trace, model, options) + notes
    finished = tuple(replace(each, verdict=verdict(each, model)) for each in dispatches)
    uses = ((x.start, x.end, x.touched_bytes) for each in dispatches for x in each.operands)
    warnings = (*trace.warnings, *policies.warnings, *store_warnings(finished))
    warnings += rough_warnings(each.simulation for each in finished)
    capacity = fit(held_at_once(joint_working_set(uses), trace), model)
    return Analysis(
        model.name, warnings, notes, capacity, finished, trace, model, policies, rule, options
    )


def _in_given_order(dispatch: DispatchSharing, original: Dispatch) -> DispatchSharing:
    """List operands in the order that the user or the kernel gave them."""
    if not original.operands:
        return dispatch
    position = {each.name: index for index, each in enumerate(original.operands)}
    operands = sorted(dispatch.operands, key=lambda each: position.get(each.name, len(position)))
    return replace(dispatch, operands=tuple(operands))
