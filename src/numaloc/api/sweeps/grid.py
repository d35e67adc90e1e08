"""The points of a sweep. A mistake that spoils only some of them is left for those to report."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from numaloc.errors import InputError, LimitError, unknown_name
from numaloc.machines import Machine, MachineSpec, load_machine
from numaloc.machines.default import DEFAULT_MACHINE
from numaloc.machines.fields import flatten
from numaloc.sources.workloads.parameters import Parameter, parameters_of
from numaloc.sources.workloads.registry import PREFIX, find_workload
from numaloc.support.files import StrPath

MAX_POINTS = 100_000
DEFAULT_POLICY = "default"
STEP_SEPARATOR = "+"

Axes = Mapping[str, Sequence[object]]


@dataclass(frozen=True, eq=False)
class Input:
    """A trace to be made or read. The points that use it share this object."""

    source: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Variant:
    """A machine with some fields changed, or why they cannot be.

    `machine` is None where each trace's target chooses it.
    """

    name: str
    fields: Mapping[str, Any]
    machine: Machine | str | None

    def or_preset(self, name: str | None) -> "Variant":
        return _vary(name or DEFAULT_MACHINE, self.fields) if self.machine is None else self


@dataclass(frozen=True)
class Point:
    input: Input
    variant: Variant
    schedule: str | None
    placement: tuple[str, ...]


def expand(
    sources: Sequence[StrPath],
    parameters: Axes,
    machines: Sequence[MachineSpec | None],
    fields: Axes,
    schedules: Sequence[str],
    placements: Sequence[str],
) -> list[Point]:
    """All combinations, with the last axis changing fastest."""
    axes = {"sources": sources, "machines": machines, "schedules": schedules}
    every = {**parameters, **fields, **axes, "placements": placements}
    for name, values in every.items():
        if not values:
            raise InputError(f"the sweep has no value for {name}; give it one or more")
    lists = [*parameters.values(), *fields.values(), *axes.values(), placements]
    if (count := math.prod(map(len, lists))) > MAX_POINTS:
        raise LimitError(f"{count:,} points are over the limit of {MAX_POINTS:,}; split the sweep")
    inputs = _inputs([os.fspath(source) for source in sources], parameters)
    variants = [
        replace(_vary(machine, each), name=name)
        for machine, name in zip(machines, _distinct_names(machines), strict=True)
        for each in _combinations(fields)
    ]
    orders = [None if each == DEFAULT_POLICY else each for each in schedules]
    steps = [_placement_steps(each) for each in placements]
    return [Point(*each) for each in itertools.product(inputs, variants, orders, steps)]


def _distinct_names(specs: Sequence[MachineSpec | None]) -> list[str]:
    """Machines that share a name go by their paths, or else are numbered."""
    names = [_vary(spec, {}).name for spec in specs]
    counts, seen = Counter(names), Counter[str]()
    for at, (spec, name) in enumerate(zip(specs, names, strict=True)):
        seen[name] += 1
        if counts[name] > 1:
            is_path = isinstance(spec, str | os.PathLike)
            names[at] = str(spec) if is_path else f"{name} #{seen[name]}"
    return names


def _placement_steps(placement: str) -> tuple[str, ...]:
    """`pin + A=replicate` is one placement, in two steps."""
    if placement == DEFAULT_POLICY:
        return ()
    return tuple(map(str.strip, placement.split(STEP_SEPARATOR)))


def _combinations(axes: Axes) -> Iterable[dict[str, object]]:
    return (dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values()))


def _inputs(sources: Sequence[str], parameters: Axes) -> list[Input]:
    """A parameter varies in the workloads that have it, and leaves the other sources alone."""
    parameters = {name.replace("-", "_"): values for name, values in parameters.items()}
    accepted = {source: _parameters_of(source) for source in sources}
    known = dict.fromkeys(name for each in accepted.values() for name in each)
    for name in parameters:
        if not known:
            raise InputError(f"{name} is a workload's parameter, but no source is workload:NAME")
        if name not in known:
            raise unknown_name("parameter", name, known)
    inputs = []
    for source, own in accepted.items():
        axes = {
            name: [_converted(own[name], value) for value in values]
            for name, values in parameters.items()
            if name in own
        }
        inputs += [Input(source, values) for values in _combinations(axes)]
    return inputs


def _converted(parameter: Parameter, value: object) -> object:
    try:
        return parameter.convert(value)
    except InputError:
        return str(value)


def _parameters_of(source: str) -> dict[str, Parameter]:
    if source.startswith(PREFIX):
        return {each.name: each for each in parameters_of(find_workload(source[len(PREFIX) :]))}
    if source == "-" or Path(source).is_fifo():
        raise InputError("a sweep cannot read a pipe; save it first with `numaloc convert`")
    return {}


def _vary(spec: MachineSpec | None, fields: Mapping[str, object]) -> Variant:
    if spec is None:
        return Variant("", fields, None)
    machine = None
    try:
        machine = load_machine(spec)
        switches = _table_switches(machine, fields)
        changed = machine.with_fields(
            {
                name: switches.get(name, each)
                for name, each in fields.items()
                if not switches.get(name)
            }
        )
    except InputError as error:
        as_given = {name: str(each) for name, each in fields.items()}
        return Variant(machine.name if machine else str(spec), as_given, str(error))
    # Read back, so that the table has 8388608 where the user wrote 8MB.
    settings = flatten(msgspec.to_builtins(changed)) | switches
    values = {name: settings.get(name) for name in fields}
    plain = {name: str(each) if each == math.inf else each for name, each in values.items()}
    return Variant(machine.name, plain, changed)


def _table_switches(machine: Machine, fields: Mapping[str, object]) -> dict[str, bool]:
    """`llc=false` leaves a table out, as in a machine file, and `llc=true` keeps it."""
    switches = {}
    for name, value in fields.items():
        table, word = getattr(machine, name, ""), str(value).lower()
        if isinstance(table, msgspec.Struct | None) and word in ("true", "false"):
            if table is None and word == "true":
                raise InputError(f"{machine.name} has no {name} to keep; set its fields instead")
            switches[name] = word == "true"
    return switches
