"""Whether a remap does every workgroup's work exactly once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from numaloc.errors import InputError
from numaloc.policies.user_function import Arguments, CallError, Results, UserFunction
from numaloc.support.records import Record
from numaloc.support.units import plural

MAX_TILES = 1 << 26

# A linear id, or the coordinates that a remap of several results gives.
Tile = int | tuple[int, ...]
Extents = tuple[int, ...]


@dataclass(frozen=True)
class Counterexample(Record):
    """A grid size at which a remap fails.

    `dropped` is the lowest id that no pid is sent to. `pids` ends with the first pid to go wrong:
    it is sent to `repeated`, as the pid before it is, or to `out_of_range`, or it raises `error`.
    """

    workgroups: int
    pids: tuple[int, ...]
    dropped: Tile | None = None
    repeated: Tile | None = None
    out_of_range: Tile | None = None
    error: str | None = None

    def __str__(self) -> str:
        faults = [self.error] if self.error else []
        if self.dropped is not None:
            faults.append(f"{_named(self.dropped)} is dropped")
        if self.repeated is not None:
            faults.append(
                f"{_named(self.repeated)} is repeated (pids {self.pids[0]} and {self.pids[1]})"
            )
        if self.out_of_range is not None:
            faults.append(f"pid {self.pids[0]} goes to {self.out_of_range}, outside the grid")
        return f"with {plural(self.workgroups, 'workgroup')}, {' and '.join(faults)}"


class Cover(NamedTuple):
    """What a remap does to one grid. `results[pid]` is a tile within `extents`, unless it fails.

    `in_python` is given for a plain function that fails with a kernel's integers alone.
    """

    results: Results
    extents: Extents
    fault: Counterexample | None = None
    dropped_tiles: int | None = 0
    repeated_tiles: int | None = 0
    in_python: "Cover | None" = None


def cover(
    remap: UserFunction, size: int, arguments: Arguments, extents: Extents | None = None
) -> Cover:
    """With a kernel's integers. Several results and no `extents` cover the box that they span."""

    def attempt(evaluate: Callable[[], Results]) -> Cover:
        try:
            return _cover(evaluate(), extents)
        except CallError as error:
            # Dividing by zero on a small grid is a fault of the remap; a misspelt name is not.
            if not isinstance(error.__cause__, ArithmeticError | IndexError):
                raise
            fault = Counterexample(size, (error.argument,), error=str(error))
            return Cover(np.empty((0, 1), np.int64), extents or (size,), fault, None, None)

    found = attempt(lambda: remap.as_in_a_kernel(size, arguments, quickly=True))
    if not found.fault or remap.is_triton:
        return found
    found = attempt(lambda: remap.as_in_a_kernel(size, arguments, quickly=False))
    if not found.fault:
        return found
    # A fault that Python's own integers show too is the easier one to reproduce.
    in_python = attempt(lambda: remap.over(np.arange(size), size, arguments))
    return in_python if in_python.fault else found._replace(in_python=in_python)


def _cover(results: Results, extents: Extents | None) -> Cover:
    size, axes = results.shape
    if extents is None:
        extents = (size,) if axes == 1 else tuple((results.max(axis=0).clip(0) + 1).tolist())
    if axes == 1:
        extents = (math.prod(extents),)
    if len(extents) != axes:
        raise InputError(f"the remap returns {axes} numbers, so give {axes} extents")
    if math.prod(extents) > MAX_TILES:
        raise InputError(
            f"the remap's results span {extents}, which is far too many tiles; give --extents"
        )
    inside = np.asarray(((results >= 0) & (results < extents)).all(axis=1))
    ids = np.where(inside, np.ravel_multi_index(tuple(results.T), extents, mode="clip"), -1)
    visits = np.bincount(ids[inside], minlength=math.prod(extents))
    if inside.all() and (visits == 1).all():
        return Cover(results, extents)

    def tile(coordinates: object) -> Tile:
        numbers: list[int] = np.asarray(coordinates).tolist()
        return numbers[0] if axes == 1 else tuple(numbers)

    dropped = None if visits.all() else tile(np.unravel_index(visits.argmin(), extents))
    is_first = np.zeros(size, bool)
    is_first[np.unique(ids, return_index=True)[1]] = True
    pid = int((inside & is_first).argmin())
    if not inside[pid]:
        fault = Counterexample(size, (pid,), dropped, out_of_range=tile(results[pid]))
    elif is_first[pid]:
        fault = Counterexample(size, (), dropped)
    else:
        earlier = int((ids == ids[pid]).argmax())
        fault = Counterexample(size, (earlier, pid), dropped, repeated=tile(results[pid]))
    return Cover(results, extents, fault, int((visits == 0).sum()), int((visits > 1).sum()))


def _named(tile: Tile) -> str:
    return f"id {tile}" if isinstance(tile, int) else f"tile {tile}"
