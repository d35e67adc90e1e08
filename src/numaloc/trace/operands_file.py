"""The tensors that a user names: a JSON list of {"name", "base", "size_bytes"}."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from numaloc._core import Progress, footprint
from numaloc._core.trace import ADDRESS_LIMIT
from numaloc.errors import InputError
from numaloc.support.files import StrPath, read_text
from numaloc.trace.model import Dispatch, Operand, Trace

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


def with_given_operands(trace: Trace, given: tuple[Operand, ...]) -> Trace:
    """Given operands replace the known ones that they overlap."""

    def is_free(known: Operand) -> bool:
        return all(known.end <= each.base or each.end <= known.base for each in given)

    dispatches = tuple(
        replace(each, operands=given + tuple(filter(is_free, each.operands)))
        for each in trace.dispatches
    )
    warnings = trace.warnings
    if dispatches and not any(touched_operands(each, given, Progress()) for each in dispatches):
        warnings += (
            f"{trace.source} touches none of the given operands. Addresses change from run to run, "
            "so write the operands file in the process that is traced",
        )
    return replace(trace, dispatches=dispatches, warnings=warnings)


def touched_operands(
    dispatch: Dispatch, operands: Iterable[Operand], progress: Progress
) -> tuple[Operand, ...]:
    """Those of these disjoint operands that the dispatch touches, by address."""
    ascending = sorted(operands, key=lambda each: each.base)
    regions = np.array([(each.base, each.end) for each in ascending], footprint.INTERVAL)
    touched = footprint.touched_bounds(dispatch.program, regions, progress)["end"]
    return tuple(ascending[at] for at in np.flatnonzero(touched))
