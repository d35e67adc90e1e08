"""The policies by name, and the plan that a user's choice of them makes."""

import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numaloc.errors import InputError, unknown_name
from numaloc.machines import Machine
from numaloc.policies.parameters import Made, bind
from numaloc.policies.plan import Placement, Plan, Schedule
from numaloc.policies.scope import Scope
from numaloc.policies.survey import Survey
from numaloc.support.files import StrPath
from numaloc.support.user_code import names_function
from numaloc.trace.model import Trace


class _Policies(Mapping[str, Callable[..., Made]]):
    """`first-touch` is the function `first_touch` in the module of that name, imported on use."""

    def __init__(self, package: str, *names: str) -> None:
        self._package = package
        self._functions = {name: name.replace("-", "_") for name in names}

    def __getitem__(self, name: str) -> Callable[..., Made]:
        function = self._functions[name]
        module = importlib.import_module(f"numaloc.policies.{self._package}.{function}")
        policy: Callable[..., Made] = getattr(module, function)
        return policy

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


SCHEDULES = _Policies[Schedule](
    "schedules",
    "round-robin",
    "contiguous",
    "axes",
    "head-first",
    "windowed",
    "subgroups",
    "graph-partition",
    "binding",
    "observed",
)

# One that has a schedule of the same name is chosen together with it.
PLACEMENTS = _Policies[Placement](
    "placements",
    "interleave",
    "first-touch",
    "pin",
    "replicate",
    "binding",
    "page-groups",
    "page-tables",
)

_Policy = StrPath | Callable[..., Any]
ScheduleSpec = _Policy | Plan | None
PlacementSpec = _Policy | Plan | Iterable[_Policy] | Mapping[str, _Policy] | None


def make_plan(
    trace: Trace, machine: Machine, schedule: ScheduleSpec = None, placement: PlacementSpec = None
) -> Plan:
    """`trace` must have its operands. None stands for what the machine does by itself."""
    return plan_for(Survey(trace, machine), schedule, placement)


def plan_for(survey: Survey, schedule: ScheduleSpec, placement: PlacementSpec) -> Plan:
    if isinstance(placement, Plan):
        return Plan(_schedules(survey, schedule), placement.placement)
    entries = _entries(survey, placement)
    # Bound before any work, so that a misspelling is reported at once.
    steps = [(operand, _placement_step(policy, operand)) for operand, policy in entries]
    if schedule is None:
        names = (_name(policy) for _, policy in entries)
        schedule = next((name for name in names if name in SCHEDULES), None)
    schedules = _schedules(survey, schedule)
    placed, whole = survey.hardware_placement(), Scope(survey, schedules)
    for operand, step in steps:
        scope = whole if operand is None else Scope(survey, schedules, frozenset([operand]))
        placed = step(scope, placed)
    labels = [f"{operand}={_label(each)}" if operand else _label(each) for operand, each in entries]
    return Plan(schedules, replace(placed, name=", ".join(labels)) if labels else placed)


def _schedules(survey: Survey, spec: ScheduleSpec) -> tuple[Schedule, ...]:
    if isinstance(spec, Plan):
        return spec.schedules
    policy = _checked("schedule", "round-robin" if spec is None else spec)
    if callable(policy) or names_function(policy):
        from numaloc.policies.schedules.user import user_schedule
        from numaloc.policies.user_function import UserFunction

        make: Callable[..., Schedule] = partial(user_schedule, UserFunction.of(policy))
    elif _names_plan(policy, SCHEDULES):
        from numaloc.policies.plan_file import load_schedules

        return load_schedules(policy, survey)
    else:
        make = bind("schedule", policy, SCHEDULES)
    return tuple(replace(make(launch), name=_label(policy)) for launch in survey.launches)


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
        from numaloc.policies.placements.user import user_placement
        from numaloc.policies.user_function import UserFunction

        return partial(user_placement, UserFunction.of(policy))
    if not _names_plan(policy, PLACEMENTS):
        return bind("placement", policy, PLACEMENTS)
    if operand is not None:
        raise InputError(f"a saved plan places all operands; give {policy} with no name before it")
    from numaloc.policies.plan_file import load_placement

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
