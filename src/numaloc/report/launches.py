"""A serving trace repeats its launches thousands of times; reports show each kind once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Protocol, TypeVar

from numaloc.cost.results import DispatchAnalysis
from numaloc.sharing.results import OperandAnalysis

_MAX_LISTED_IDS = 4


class _Named(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def kernel(self) -> str: ...


Item = TypeVar("Item")
Launch = TypeVar("Launch", bound=_Named)


def group_launches(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Groups with equal keys, in order of first appearance."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def shown_kinds(
    launches: Iterable[Launch],
    likeness: Callable[[Launch], Hashable],
    cost: Callable[[Launch], int],
    limit: int,
) -> list[list[Launch]]:
    """The `limit` costliest kinds of launch, in order of first appearance.

    Kernels take turns, or one whose size varies would fill every place.
    """
    kinds = group_launches(launches, likeness)
    seen: Counter[str] = Counter()
    turns: list[tuple[int, int, int]] = []
    for index in sorted(range(len(kinds)), key=lambda index: -sum(map(cost, kinds[index]))):
        kernel = kinds[index][0].kernel
        turns.append((seen[kernel], len(turns), index))
        seen[kernel] += 1
    return [kinds[index] for index in sorted(index for *_, index in sorted(turns)[:limit])]


def likeness(dispatch: DispatchAnalysis) -> Hashable:
    """Equal for launches that differ only in where their tensors lie."""
    operands = sorted(
        (each.reads.unique_bytes, each.writes.unique_bytes, each.sharing, each.subgroup_size)
        for each in dispatch.operands
    )
    return dispatch.kernel, dispatch.grid, dispatch.records, tuple(operands)


def requested_bytes(launches: Iterable[DispatchAnalysis]) -> int:
    return sum(each.locality.requested_bytes for launch in launches for each in launch.operands)


def launch_cost(dispatch: DispatchAnalysis) -> int:
    return (dispatch.simulation and dispatch.simulation.cycles) or requested_bytes([dispatch])


def heaviest_operands(dispatch: DispatchAnalysis, limit: int) -> list[OperandAnalysis]:
    """Those of which most is requested, in the dispatch's order."""
    by_weight = sorted(dispatch.operands, key=lambda each: -each.locality.requested_bytes)
    kept = {each.name for each in by_weight[:limit]}
    return [each for each in dispatch.operands if each.name in kept]


def list_ids(ids: Sequence[int]) -> str:
    """`1, 2, 3`, or `1, 2, 3 ... 900`."""
    if len(ids) <= _MAX_LISTED_IDS:
        return ", ".join(map(str, ids))
    return f"{', '.join(map(str, ids[: _MAX_LISTED_IDS - 1]))} ... {ids[-1]}"
