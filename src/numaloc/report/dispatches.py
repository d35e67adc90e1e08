"""A serving trace repeats its dispatches thousands of times; reports show each kind once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import PurePath
from typing import TypeVar

from numaloc.machines import Machine
from numaloc.report.blocks import Block, Dispatches, Kind, Report
from numaloc.report.values import extents
from numaloc.support.units import plural
from numaloc.trace import repeats
from numaloc.trace.model import Dispatch, Trace

_MAX_KINDS = 12

Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Groups with equal keys, in order of first appearance."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def source_name(trace: Trace) -> str:
    """A report gets passed around, so it leaves out the folders."""
    return PurePath(trace.source).name or trace.source


def shape_facts(dispatch: Dispatch) -> list[str]:
    return [
        f"grid {extents(dispatch.grid)}",
        plural(dispatch.workgroups, "workgroup"),
        plural(dispatch.records, "record"),
    ]


def report_by_kind(
    command: str,
    trace: Trace,
    machine: Machine,
    costs: Sequence[float],
    *,
    blocks: Callable[[Sequence[int]], Iterable[Block]],
    overview: Callable[[], Iterable[Block]],
    facts: Callable[[int], Sequence[str]] = lambda at: (),
    variant: Callable[[int], Hashable] = lambda at: None,
) -> Report:
    """The report of a result that has a part for each of the trace's dispatches.

    The callbacks take indices into those. `blocks` describes a kind, and `facts` its first
    dispatch. Dispatches whose `variant` differs are kept apart.
    """
    dispatches = trace.dispatches
    groups = grouped(range(len(dispatches)), lambda at: (repeats.kind(dispatches[at]), variant(at)))
    groups.sort(key=lambda group: -sum(costs[at] for at in group))
    # Kernels take turns, or one whose size varies would fill every place.
    seen: Counter[str] = Counter()

    def turn(group: Sequence[int]) -> int:
        kernel = dispatches[group[0]].kernel
        seen[kernel] += 1
        return seen[kernel]

    kinds = [
        Kind(
            dispatches[group[0]].kernel,
            [dispatches[at].id for at in group],
            ", ".join([f"on {machine.name}", *_provenance(dispatches[group[0]])]),
            facts(group[0]),
            sum(costs[at] for at in group),
            list(blocks(group)),
        )
        for group in sorted(groups, key=turn)[:_MAX_KINDS]
    ]
    source = source_name(trace)
    heading = [f"on {machine.name}, {plural(machine.partitions, 'partition')}"]
    if len(dispatches) == 1:
        (only,) = dispatches
        heading += [*_provenance(only), *facts(0), f"dispatch {only.id} of {source}"]
        return Report(command, only.kernel, heading, [Dispatches(1, kinds, ())])
    heading += dict.fromkeys(fact for each in dispatches for fact in _provenance(each))
    heading.append(plural(len(dispatches), "dispatch"))
    return Report(command, source, heading, [Dispatches(len(dispatches), kinds, list(overview()))])


def _provenance(dispatch: Dispatch) -> list[str]:
    if dispatch.origin == "modelled":
        return [f"modelled for {dispatch.target}" if dispatch.target else "modelled"]
    return [f"compiled for {dispatch.target}"] if dispatch.target else []
