"""The tensors that a user names: a JSON list of {"name", "base", "size_bytes"}."""

import json
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from numaloc._core import Progress, footprint
from numaloc._core.trace import ADDRESS_LIMIT, Program
from numaloc.errors import InputError
from numaloc.support.files import StrPath, read_text
from numaloc.support.progress import run_all
from numaloc.trace.model import Operand, Trace

_FORM = 'write it like [{"name": "Q", "base": "0x7f3a00000000", "size_bytes": 8192}]'


def read_operands(path: StrPath) -> list[Operand]:
    try:
        entries = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}); {_FORM}") from error
    except InputError:
        raise
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path} is not a list of operands; {_FORM}") from error
    if not isinstance(entries, list):
        raise InputError(f"{path} is not a list of operands; {_FORM}")
    return [_operand(entry, f"{path}, operand {at}") for at, entry in enumerate(entries, 1)]


def _operand(entry: Any, where: str) -> Operand:
    for key in ("name", "base", "size_bytes"):
        if not isinstance(entry, dict) or key not in entry:
            raise InputError(f"{where} has no {key!r}; {_FORM}")
    if not isinstance(entry["name"], str) or not entry["name"].strip():
        raise InputError(f"{where}: 'name' must be text, not {entry['name']!r}")
    return Operand(entry["name"], _whole(entry, "base", where), _whole(entry, "size_bytes", where))


def _whole(entry: dict[str, Any], key: str, where: str) -> int:
    value = entry[key]
    try:
        if isinstance(value, str):
            return int(value, 16 if "x" in value.lower() else 10)
        # Past 2^53 a float has lost its low digits.
        if type(value) is int or (type(value) is float and value.is_integer() and value < 2**53):
            return int(value)
    except ValueError:
        pass
    raise InputError(f'{where}: {key!r} must be a whole number or a "0x..." string, not {value!r}')


def checked_operands(given: Iterable[Operand], origin: str) -> tuple[Operand, ...]:
    """In the given order, less empty tensors. Names for the same bytes become aliases."""
    by_range: dict[tuple[int, int], Operand] = {}
    for operand in given:
        if not isinstance(operand, Operand) or not all(
            isinstance(number, Integral) for number in (operand.base, operand.size_bytes)
        ):
            raise InputError(f"{origin}: expected Operand(name, base, size_bytes), not {operand!r}")
        operand = replace(operand, base=int(operand.base), size_bytes=int(operand.size_bytes))
        if not 0 <= operand.base <= operand.end <= ADDRESS_LIMIT:
            raise InputError(
                f"{origin}: {operand.name!r} has a negative size or lies outside the 57-bit "
                "address space; check its base and size_bytes"
            )
        if operand.shape and operand.strides and len(operand.shape) != len(operand.strides):
            raise InputError(
                f"{origin}: {operand.name!r} needs a stride for each axis of its shape"
            )
        first = by_range.setdefault((operand.base, operand.end), operand)
        if operand.name not in (first.name, *first.aliases):
            by_range[first.base, first.end] = replace(first, aliases=(*first.aliases, operand.name))
    operands = tuple(operand for operand in by_range.values() if operand.size_bytes)
    for low, high in pairwise(sorted(operands, key=lambda operand: operand.base)):
        if high.base < low.end:
            raise InputError(
                f"{origin}: {low.name!r} and {high.name!r} overlap from {high.base:#x}; "
                "list a tensor or its views, not both"
            )
    for name, count in Counter(operand.name for operand in operands).items():
        if count > 1:
            raise InputError(f"{origin}: {count} operands are named {name!r}; give each its own")
    return operands


def with_given_operands(trace: Trace, given: Sequence[Operand], threads: int | None) -> Trace:
    """Each dispatch gets those that it touches, in place of the known ones that they overlap."""
    index = OperandIndex(given)
    programs = list(dict.fromkeys(each.program for each in trace.dispatches))
    found = run_all(index.touched_by, programs, label="Finding operands", threads=threads)
    touched = dict(zip(programs, found, strict=True))
    dispatches = tuple(
        replace(each, operands=touched[each.program] + index.clear_of(each.operands))
        for each in trace.dispatches
    )
    warnings = trace.warnings
    if dispatches and not any(found):
        warnings += (
            f"{trace.source} touches none of the given operands. Addresses change from run to run, "
            "so write the operands file in the process that is traced",
        )
    return replace(trace, dispatches=dispatches, warnings=warnings)


class OperandIndex:
    """Disjoint operands, searched by address."""

    def __init__(self, operands: Sequence[Operand]) -> None:
        self._operands = operands
        regions = np.array([(each.base, each.end) for each in operands], footprint.INTERVAL)
        self._positions = np.argsort(regions["start"])
        self._regions = regions[self._positions]
        self._starts: list[int] = self._regions["start"].tolist()
        self._ends: list[int] = self._regions["end"].tolist()

    def touched_by(self, program: Program, progress: Progress) -> tuple[Operand, ...]:
        """In the order in which they were given."""
        is_touched = footprint.touched_bounds(program, self._regions, progress)["end"] != 0
        return tuple(self._operands[at] for at in sorted(self._positions[is_touched].tolist()))

    def clear_of(self, others: Iterable[Operand]) -> tuple[Operand, ...]:
        """Those of `others` that overlap none of these."""
        return tuple(
            each
            for each in others
            if bisect_right(self._ends, each.base) == bisect_left(self._starts, each.end)
        )
