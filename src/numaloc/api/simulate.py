"""The simulator alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from numaloc.api.inputs import Source, trace_and_machine
from numaloc.api.result import Result
from numaloc.cost.results import DispatchSimulation
from numaloc.cost.simulation.options import SimulationOptions, assumptions
from numaloc.cost.simulation.results import Simulation, rough_warnings, total
from numaloc.cost.simulation.run import simulate_trace
from numaloc.cost.verdict import inference_notes
from numaloc.machines import Machine, MachineSpec
from numaloc.policies.layouts import LayoutSpec, parse_layouts, with_layouts
from numaloc.policies.registry import PlacementSpec, ScheduleSpec, make_plan
from numaloc.report import exports
from numaloc.report.blocks import Report
from numaloc.report.descriptions.simulation import describe_simulation
from numaloc.report.tables import Table
from numaloc.sharing.operands import with_operands
from numaloc.support.files import StrPath
from numaloc.trace.model import Trace


@dataclass(frozen=True)
class SimulationResult(Result):
    """`total` sums the dispatches. The one table is `counters`."""

    machine: str
    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    dispatches: tuple[DispatchSimulation, ...]
    total: Simulation
    _trace: Trace = field(repr=False, compare=False)
    _machine: Machine = field(repr=False, compare=False)
    _has_charts = False

    def _describe(self) -> Report:
        runs = [each.simulation for each in self.dispatches]
        return describe_simulation(runs, self.total, self._trace, self._machine)

    def _tables(self) -> Mapping[str, Callable[[], Table]]:
        return {"counters": lambda: exports.counters_table(self.dispatches)}


def simulate(
    source: Source,
    machine: MachineSpec | None = None,
    *,
    schedule: ScheduleSpec = None,
    placement: PlacementSpec = None,
    plan: StrPath | None = None,
    layout: LayoutSpec = None,
    counts_only: bool = False,
    fast: bool = False,
    first: int | None = None,
    ideal: bool = True,
    flops: float | None = None,
    cycles_per_access: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> SimulationResult:
    """Run a trace on a machine, and again with an ideal link unless `ideal` is false.

    `machine` is by default the preset of the trace's target, or `mi300x` where there is none.
    `schedule` and `placement` name policies; by default they are the machine's own, or those of
    `plan`, a file that `advise` saved. `layout` gives tensors other layouts, as in `"B=pad:256"` or
    `{"K": "order:1,0,2"}`. `counts_only` skips timing, and `first` runs that many workgroups of
    each dispatch. A log holds no compute: `flops` (per dispatch) or `cycles_per_access` gives it
    some. `fast` skips the steady stretches of long dispatches, and scales the rest. `seed` chooses
    the jitter.
    """
    options = SimulationOptions(counts_only, first, ideal, flops, cycles_per_access, fast, seed)
    layouts = parse_layouts(layout)
    given, model = trace_and_machine(source, machine, threads)
    trace = with_layouts(with_operands(given, threads), layouts, threads)
    policies = make_plan(trace, model, schedule, placement, plan)
    simulations = simulate_trace(trace, model, policies, options, threads)
    dispatches = tuple(
        DispatchSimulation(each.id, each.kernel, simulation, each.target, each.origin)
        for each, simulation in zip(trace.dispatches, simulations, strict=True)
    )
    notes = assumptions(trace, model, options) + inference_notes(trace)
    warnings = trace.warnings + policies.warnings + rough_warnings(simulations)
    return SimulationResult(
        model.name, warnings, notes, dispatches, total(simulations), trace, model
    )
