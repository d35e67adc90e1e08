"""Conditions such as `slowdown>1.3`, for failing another project's CI."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from numaloc.cost.results import DispatchAnalysis
from numaloc.errors import InputError, unknown_name
from numaloc.support.units import format_bytes, parse_bytes

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_FRACTIONS = ("locality", "l1_hit_rate", "l2_hit_rate", "llc_hit_rate")
_RATIOS = ("slowdown", "chiplet_cost")
_TIMED = (*_RATIOS, "cycles")
_STORES = ("racing_bytes", "unwritten_bytes")
_SIZES = ("remote_bytes", *_STORES)
_METRICS = (*_TIMED, *_SIZES, *_FRACTIONS)


@dataclass(frozen=True)
class Condition:
    """A metric of a dispatch, or as `OPERAND.METRIC` of one operand, compared with a number."""

    text: str
    operand: str | None
    metric: str
    comparison: str
    threshold: float

    @classmethod
    def parse(cls, text: str) -> "Condition":
        match = re.fullmatch(r"\s*(?:(.+)\.)?([\w -]+?)\s*([<>]=?)\s*(.+?)\s*", text)
        if match is None:
            raise InputError(
                f"{text!r} is not a condition; write it like 'slowdown>1.3', in quotes so that "
                "the shell leaves the > alone"
            )
        operand, name, comparison, value = match.groups()
        metric = re.sub(r"[ -]", "_", name.lower())
        if metric not in _METRICS:
            raise unknown_name("metric", name, _METRICS)
        if operand and metric in _TIMED:
            raise InputError(f"{metric} belongs to a whole dispatch; leave out '{operand}.'")
        return cls(text.strip(), operand, metric, comparison, _threshold(metric, value))

    def failures(self, dispatches: Iterable[DispatchAnalysis]) -> list[str]:
        """A sentence for each dispatch that meets the condition.

        A condition that no dispatch has a value for is an error, so a gate never passes unchecked.
        """
        values = [(each, value) for each in dispatches if (value := self._value(each)) is not None]
        if not values:
            raise InputError(
                f"cannot check {self.text!r}: no dispatch has that figure. Check the operand's "
                "name and the machine's levels, and leave out --no-simulate, --counts-only and "
                "--no-ideal"
            )
        return [
            f"dispatch {each.id} ({each.kernel}) meets {self.text}: it has {self._format(value)}"
            for each, value in values
            if _COMPARISONS[self.comparison](value, self.threshold)
        ]

    def _value(self, dispatch: DispatchAnalysis) -> float | None:
        simulation = dispatch.simulation
        named = (each for each in dispatch.operands if self.operand in (each.name, *each.aliases))
        operand = next(named, None)
        if self.operand and not operand:
            return None
        if self.metric == "locality":
            return operand.locality.baseline if operand else dispatch.locality
        if self.metric in _STORES:
            # Harmless repeats and partly written outputs count only where the tensor is named.
            faults = ("tiling", "race") if self.metric == "racing_bytes" else ("tiling",)
            faulty = [each for each in dispatch.operands if each.stores.fault in faults]
            counted = [operand] if operand else faulty
            sizes = [getattr(each.stores, self.metric) for each in counted]
            return None if operand and None in sizes else sum(filter(None, sizes))
        if simulation is None:
            return None
        if self.metric in _TIMED:
            value: float | None = getattr(simulation, self.metric)
            return value
        by_operand = {each.name: each for each in simulation.operands}
        traffic = by_operand[operand.name] if operand else simulation
        if self.metric == "remote_bytes":
            return traffic.remote_bytes
        level = traffic.levels.get(self.metric.removesuffix("_hit_rate"))
        return level.hit_rate if level else None

    def _format(self, value: float) -> str:
        if self.metric in _SIZES:
            return format_bytes(value)
        return f"{value:.1%}" if self.metric in _FRACTIONS else f"{value:.6g}"


def _threshold(metric: str, text: str) -> float:
    number = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) ?([%x]?)", text.lower())
    if number is None and metric in _SIZES:
        return parse_bytes(text)
    unit = "%" if metric in _FRACTIONS else "x" if metric in _RATIOS else ""
    if number is None or number[2] not in ("", unit):
        raise InputError(f"{text!r} is not a value for {metric}; write a number such as 1.3 or 0.8")
    value = float(number[1]) / (100 if number[2] == "%" else 1)
    if metric in _FRACTIONS and value > 1:
        raise InputError(f"{metric} runs from 0 to 1; write {text}% or {value / 100:g}")
    return value
