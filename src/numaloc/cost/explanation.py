"""Simulates a trace, and explains each dispatch by the bytes that it moves."""

from collections.abc import Sequence
from dataclasses import replace

from numaloc.cost.bottleneck import diagnose
from numaloc.cost.findings import findings
from numaloc.cost.misses import DIAGNOSIS_EXACT_LOOKUPS, EXACT_LOOKUPS, MissProfiler
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.roofline import Demand, measure_roofline, peak_flops_per_second
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.run import Run, simulate_runs
from numaloc.machines import Machine
from numaloc.policies.plan import Plan
from numaloc.trace.model import Dispatch, Trace


def explain(
    dispatches: Sequence[DispatchAnalysis],
    trace: Trace,
    machine: Machine,
    plan: Plan,
    options: SimulationOptions,
    *,
    with_diagnosis: bool,
    threads: int | None,
) -> list[DispatchAnalysis]:
    """The trace's `dispatches`, each with its simulation, roofline, misses and findings."""
    exact_lookups = DIAGNOSIS_EXACT_LOOKUPS if with_diagnosis else EXACT_LOOKUPS
    profiler = MissProfiler(trace, machine, exact_lookups, with_optimal=with_diagnosis)
    (simulations,) = simulate_runs(trace, [Run(machine, plan, options, profiler.observer)], threads)
    explained = []
    for index, (dispatch, simulation) in enumerate(zip(dispatches, simulations, strict=True)):
        demands = {
            each.name: Demand(
                each.locality.requested_bytes, each.reads.unique_bytes, each.writes.unique_bytes
            )
            for each in dispatch.operands
        }
        flops = _flops(trace.dispatches[index], options)
        peak = peak_flops_per_second(trace.dispatches[index], machine)
        explained.append(
            replace(
                dispatch,
                simulation=simulation,
                roofline=measure_roofline(simulation, demands, flops, peak, machine),
                misses=profiler.misses(index, simulation, list(demands)),
            )
        )
    if with_diagnosis:
        diagnoses = diagnose(explained, trace, machine, plan, options, threads)
        explained = [
            replace(dispatch, diagnosis=diagnosis)
            for dispatch, diagnosis in zip(explained, diagnoses, strict=True)
        ]
    return [replace(each, verdict=tuple(findings(each, machine))) for each in explained]


def _flops(dispatch: Dispatch, options: SimulationOptions) -> float | None:
    return (options.assumed_flops(dispatch) or None) if dispatch.timing_assumed else dispatch.flops
