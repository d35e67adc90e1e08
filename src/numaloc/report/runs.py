"""The runs that reports of advice set side by side, and which launches they show."""

from collections.abc import Hashable, Iterator

from numaloc.advice.results import DispatchAdvice, Totals
from numaloc.cost.simulation.results import Simulation
from numaloc.support.units import format_bytes

NamedRun = tuple[str, Simulation]


def advice_likeness(advice: DispatchAdvice) -> Hashable:
    return advice.kernel, advice.grid, advice.remap.python


def advice_cost(advice: DispatchAdvice) -> int:
    before = advice.baseline.simulation
    return before.cycles or before.line_requests


def advice_runs(advice: DispatchAdvice) -> Iterator[NamedRun]:
    full = advice.full
    yield "baseline", advice.baseline.simulation
    yield "remap", advice.remap.simulation
    for tier in full.tiers:
        yield f"{tier.name} tier alone", tier.simulation
    yield "full, both tiers" if full.tiers else "full", full.simulation
    if finer := full.finer_pages:
        yield f"full, {format_bytes(finer.page_bytes)} pages", finer.simulation


def total_runs(total: Totals) -> list[NamedRun]:
    return [("baseline", total.baseline), ("remap", total.remap), ("full", total.full)]
