"""The policies by name, and the plan that a user's choice of them makes."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numaloc.errors import InputError, unknown_name
from numaloc.machines import Machine
from numaloc.policies.parameters import bind
from numaloc.policies.placements.binding import binding as placement_binding
from numaloc.policies.placements.first_touch import first_touch
from numaloc.policies.placements.interleave import interleave
from numaloc.policies.placements.page_groups import page_groups
from numaloc.policies.placements.page_tables import page_tables
from numaloc.policies.placements.pin import pin
from numaloc.policies.placements.replicate import replicate
from numaloc.policies.placements.user import user_placement
from numaloc.policies.plan import Placement, Plan, Schedule
from numaloc.policies.plan_file import load_placement, load_schedules
from numaloc.policies.schedules.axes import axes
from numaloc.policies.schedules.binding import binding as schedule_binding
from numaloc.policies.schedules.contiguous import contiguous
from numaloc.policies.schedules.graph_partition import graph_partition
from numaloc.policies.schedules.head_first import head_first
from numaloc.policies.schedules.observed import observed
from numaloc.policies.schedules.round_robin import round_robin
from numaloc.policies.schedules.subgroups import subgroups
from numaloc.policies.schedules.user import user_schedule
from numaloc.policies.schedules.windowed import windowed
from numaloc.policies.scope import Scope
from numaloc.policies.survey import Survey
from numaloc.policies.user_function import UserFunction
from numaloc.support.files import StrPath
from numaloc.support.user_code import names_function
from numaloc.trace.model import Trace

SCHEDULES: Mapping[str, Callable[..., Schedule]] = {
    "round-robin": round_robin,
    "contiguous": contiguous,
    "axes": axes,
    "head-first": head_first,
    "windowed": windowed,
    "subgroups": subgroups,
    "graph-partition": graph_partition,
    "binding": schedule_binding,
    "observed": observed,
}

# One that has a schedule of the same name is chosen together with it.
PLACEMENTS: Mapping[str, Callable[..., Placement]] = {
    "interleave": interleave,
    "first-touch": first_touch,
    "pin": pin,
    "replicate": replicate,
    "binding": placement_binding,
    "page-groups": page_groups,
    "page-tables": page_tables,
}

_Policy = StrPath | Callable[..., Any]
ScheduleSpec = _Policy | Plan | None
PlacementSpec = _Policy | Plan | Iterable[_Policy] | Mapping[str, _Policy] | None


def make_plan(
    trace: Trace,
    machine: Machine,
    schedule: ScheduleSpec = None,
    placement: PlacementSpec = None,
    saved: StrPath | None = None,
) -> Plan:
    """`trace` must have its operands. None stands for what the machine does by itself."""
    return plan_for(Survey(trace, machine), schedule, placement, saved)


def plan_for(
    survey: Survey, schedule: ScheduleSpec, placement: PlacementSpec, saved: StrPath | None = None
) -> Plan:
    """From a `saved` plan, a schedule replaces its own and a placement is applied after its own."""
    file = None if saved is None else os.fspath(saved)
    entries = [] if isinstance(placement, Plan) else _entries(survey, placement)
    # Bound before any work, so that a misspelling is reported at once.
    steps = [(operand, _placement_step(policy, operand)) for operand, policy in entries]
    if schedule is None and file is None:
        names = (_name(policy) for _, policy in entries)
        schedule = next((name for name in names if name in SCHEDULES), None)
    if schedule is None and file is not None:
        schedules = load_schedules(file, survey)
    else:
        schedules = _schedules(survey, schedule)
    if isinstance(placement, Plan):
        return Plan(schedules, placement.placement)
    whole = Scope(survey, schedules)
    placed = survey.hardware_placement() if file is None else load_placement(file, whole)
    for operand, step in steps:
        scope = whole if operand is None else Scope(survey, schedules, frozenset([operand]))
        placed = step(scope, placed)
    labels = [f"{operand}={_label(each)}" if operand else _label(each) for operand, each in entries]
    labels = labels if file is None else [file, *labels]
    return Plan(schedules, replace(placed, name=", ".join(labels)) if labels else placed)


def _schedules(survey: Survey, spec: ScheduleSpec) -> tuple[Schedule, ...]:
    if isinstance(spec, Plan):
        return spec.schedules
    policy = _checked("schedule", "round-robin" if spec is None else spec)
    if callable(policy) or names_function(policy):
        make: Callable[..., Schedule] = partial(user_schedule, UserFunction(policy))
    elif _names_plan(policy, SCHEDULES):
        return load_schedules(policy, survey)
    else:
        make = bind("schedule", policy, SCHEDULES)
    made = {each: replace(make(each), name=_label(policy)) for each in survey.distinct}
    return tuple(made[each] for each in survey.dispatches)


def _entries(
    survey: Survey, spec: _Policy | Iterable[_Policy] | Mapping[str, _Policy] | None
) -> list[tuple[str | None, str | Callable[..., Any]]]:
    """(operand, policy) in the order of application: those for the whole trace come first."""
    entries: list[tuple[str | None, Any]]
    if spec is None:
        return []
    if isinstance(spec, Mapping):
        entries = [(str(name), _checked("placement", policy)) for name, policy in spec.items()]
    else:
        listed = spec if isinstance(spec, Iterable) and not isinstance(spec, str) else [spec]
        entries = [_split_operand(survey, _checked("placement", each)) for each in listed]
    for operand, _ in entries:
        if operand is not None and operand not in survey.operand_names:
            raise unknown_name("operand", operand, survey.operand_names)
    return sorted(entries, key=lambda entry: entry[0] is not None)


def _split_operand(survey: Survey, spec: Any) -> tuple[str | None, Any]:
    """Reads OPERAND=POLICY. An operand's own name may hold a colon, as `kernel.py:42` does."""
    if callable(spec) or "=" not in spec:
        return None, spec
    operand, _, policy = (part.strip() for part in spec.partition("="))
    if operand in survey.operand_names:
        return operand, policy
    is_whole = ":" in operand and _name(policy) not in PLACEMENTS
    return (None, spec) if is_whole or os.path.isfile(spec) else (operand, policy)  # noqa: PTH113


def _placement_step(
    policy: str | Callable[..., Any], operand: str | None
) -> Callable[[Scope, Placement], Placement]:
    if callable(policy) or names_function(policy):
        return partial(user_placement, UserFunction(policy))
    if not _names_plan(policy, PLACEMENTS):
        return bind("placement", policy, PLACEMENTS)
    if operand is not None:
        raise InputError(f"a saved plan places all operands; give {policy} with no name before it")
    return lambda scope, _: load_placement(policy, scope)


def _checked(kind: str, spec: object) -> str | Callable[..., Any]:
    if isinstance(spec, str | os.PathLike):
        return str(spec)
    if callable(spec):
        return spec
    raise InputError(f"a {kind} is a name, a file or a function, not {spec!r}")


def _names_plan(spec: str, policies: Mapping[str, object]) -> bool:
    if _name(spec) in policies:
        return False
    return spec.endswith(".json") or len(Path(spec).parts) > 1 or os.path.isfile(spec)  # noqa: PTH113


def _name(policy: str | Callable[..., Any]) -> str:
    return "" if callable(policy) else policy.partition(":")[0].strip()


def _label(policy: str | Callable[..., Any]) -> str:
    return getattr(policy, "__name__", "function") if callable(policy) else policy
