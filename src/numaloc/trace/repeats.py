"""When two dispatches are the same. A serving trace repeats a few of them thousands of times."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from numaloc._core.trace import Program
from numaloc.trace.model import Dispatch

Made = TypeVar("Made")

_SAMPLED_OPS = 16


def originals(dispatches: Sequence[Dispatch], *alongside: Iterable[Hashable]) -> list[int]:
    """For each dispatch, the index of the first that it repeats, or else its own.

    A repeat runs the same kernel with the same accesses to the same tensors, so whatever follows
    from a dispatch alone holds for its repeats. Each of `alongside` gives one more value by
    dispatch that has to be equal, such as its schedule.
    """
    equal = _equal_programs(each.program for each in dispatches)
    keys = (
        (
            equal[d.program],
            d.kernel,
            d.operands,
            d.resources,
            d.flops,
            d.timing_assumed,
            d.target,
        )
        for d in dispatches
    )
    first: dict[Hashable, int] = {}
    return [first.setdefault(key, at) for at, key in enumerate(zip(keys, *alongside, strict=True))]


def once_each(function: Callable[..., Made], *columns: Iterable[Any]) -> tuple[Made, ...]:
    """`map`, but repeats, which hold the very same objects, share one call."""
    rows = list(zip(*columns, strict=True))
    keys = [tuple(map(id, row)) for row in rows]
    made = {key: function(*row) for key, row in dict(zip(keys, rows, strict=True)).items()}
    return tuple(made[key] for key in keys)


class Sized(Protocol):
    @property
    def kernel(self) -> str: ...
    @property
    def grid(self) -> tuple[int, int, int]: ...
    @property
    def records(self) -> int: ...


def kind(dispatch: Sized) -> Hashable:
    """Equal for repeats, and for the same work on other tensors, as in a model's next layer.

    Reports fold dispatches of one kind. No result may be carried from one to another by it.
    """
    return dispatch.kernel, dispatch.grid, dispatch.records


def _equal_programs(programs: Iterable[Program]) -> dict[Program, Program]:
    """Each program, or an earlier one that equals it.

    Only those with the same sample of ops are compared, so distinct programs cost little.
    """
    found: dict[Program, Program] = {}
    latest: dict[Hashable, Program] = {}
    for program in dict.fromkeys(programs):
        ops = program.columns["ops"]
        key = program.grid, program.num_records, ops[:: len(ops) // _SAMPLED_OPS + 1].tobytes()
        if key not in latest or not latest[key].equals(program):
            latest[key] = program
        found[program] = latest[key]
    return found
