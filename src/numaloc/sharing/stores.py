"""Broken tilings and races: bytes that two workgroups plainly store, and bytes that none does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from numaloc._core import footprint
from numaloc.sharing.footprints import Footprint
from numaloc.sharing.maps import AccessMap, map_sites
from numaloc.sharing.sites import Sites
from numaloc.sharing.tensors import element_bytes, stored_axes
from numaloc.support.records import Record
from numaloc.support.units import format_bytes
from numaloc.trace.instructions import AtomicKind, Known
from numaloc.trace.model import Operand

Fault = Literal["tiling", "race"]

_SCALAR_BYTES = 64
# A broken tiling stores as many bytes as the tensor has, but the wrong ones. Ragged edges and
# masked strays move that by the first share. Even repeats are often meant, and get the second.
_RAGGED, _EVEN = 0.5, 0.1
_INDEX_TYPES = ("int32", "int64", "uint32", "uint64")


@dataclass(frozen=True)
class Stores(Record):
    """`racing_bytes` are plainly stored by two or more workgroups. `unwritten_bytes` are those of
    a stored tensor that nothing writes, and None where its extent was only inferred.

    Neither is wrong in itself. `fault` is set where they look like a mistake, and `example` then
    names two workgroups that store one byte, and their line.
    """

    racing_bytes: int = 0
    unwritten_bytes: int | None = 0
    fault: Fault | None = None
    example: str | None = None


def find_stores(access: AccessMap, writes: Footprint) -> Stores:
    """`access` is an operand's exact map, and `writes` its footprint."""
    dispatch, operand = access.dispatch, access.operand
    if not writes.unique_bytes:
        return Stores()
    missing_bytes = max(_tensor_bytes(operand) - writes.unique_bytes, 0)
    unwritten_bytes = None if operand.inferred else missing_bytes
    if max(writes.sharing_histogram) == 1:
        return Stores(0, unwritten_bytes)
    sites = Sites(dispatch)
    plain = map_sites(dispatch, operand, sites.stores, sites.stores, access.progress)
    byte = plain.native.first_conflict(False, access.progress)
    if byte is None:
        return Stores(0, unwritten_bytes)

    stored = plain.sharing().writes
    racing_bytes = stored.unique_bytes - stored.sharing_histogram.get(1, 0)
    touchers = footprint.touchers_of(dispatch.program, byte, access.progress)
    storers = touchers[sites.stores[touchers["site"]]]
    # Under a lock each workgroup reads what the one before it stored.
    locks = sites.polls | sites.unknown_atomics
    locks |= sites.rows["atomic_kind"] == AtomicKind.COMPARE_AND_SWAP
    if locks.any() and sites.loads[touchers["site"]].any():
        return Stores(racing_bytes, unwritten_bytes)

    same = {Known(each) for each in sites.rows["same_value"][storers["site"]].tolist()}
    fault = _judge(access, sites, stored, missing_bytes, same)
    first, *_, last = dispatch.workgroup_ids[storers["workgroup"]].tolist()
    example = f"workgroups {first} and {last}, at {sites.place(storers['site'][0])}"
    return Stores(racing_bytes, unwritten_bytes, fault, example if fault else None)


def describe_fault(name: str, stores: Stores) -> str:
    twice = (
        f"{format_bytes(stores.racing_bytes)} of {name} are plainly stored by two or more "
        f"workgroups (such as {stores.example})"
    )
    if stores.fault == "race":
        return f"{twice}. Unless they store the same values, the result depends on their order"
    missing = format_bytes(stores.unwritten_bytes) if stores.unwritten_bytes else "other bytes"
    return (
        f"{twice}, and {missing} by none. The tiling looks broken; `numaloc check-remap` tests "
        "the function that maps ids to tiles"
    )


def _judge(
    access: AccessMap, sites: Sites, stored: Footprint, missing_bytes: int, same: set[Known]
) -> Fault | None:
    """`same` is what the source knew of whether the racing stores hold equal values."""
    histogram = stored.sharing_histogram
    is_uniform = len(histogram) == 1
    is_scalar = set(histogram) == {stored.num_wgs} and stored.unique_bytes <= _SCALAR_BYTES
    if is_scalar:
        return "race" if Known.NO in same else None
    tensor_bytes = _tensor_bytes(access.operand)
    tiled = _with_repeats(histogram) / tensor_bytes
    # In a cache or a pool, padding tokens share a spare slot, and a group's heads share a row.
    is_cache = tiled < 1 - _RAGGED or (
        2 * missing_bytes >= tensor_bytes and _has_indices(access, sites)
    )
    if missing_bytes and not is_cache and abs(tiled - 1) <= (_EVEN if is_uniform else _RAGGED):
        return "tiling"
    if Known.NO in same:
        return "race"
    if same == {Known.YES} or is_cache or (is_uniform and missing_bytes):
        return None
    return None if is_uniform and _is_side_output(access, sites, stored) else "race"


def _has_indices(access: AccessMap, sites: Sites) -> bool:
    """Whether the dispatch may take its addresses from memory, and not from its ids alone."""
    types = (each.dtype for each in access.dispatch.operands if each != access.operand)
    return any(each in _INDEX_TYPES for each in types) or bool((sites.loads & sites.scalars).any())


def _is_side_output(access: AccessMap, sites: Sites, stored: Footprint) -> bool:
    """Such as a row's statistics, which every block of the row stores beside its own tile."""
    dispatch = access.dispatch
    others = (each for each in dispatch.operands if each != access.operand)
    maps = (map_sites(dispatch, each, False, ~sites.loads, access.progress) for each in others)
    return sum(each.sharing().touched_bytes for each in maps) >= stored.unique_bytes


def _with_repeats(histogram: Mapping[int, int]) -> int:
    return sum(workgroups * size_bytes for workgroups, size_bytes in histogram.items())


def _tensor_bytes(operand: Operand) -> int:
    """Without the gaps between its rows."""
    if not element_bytes(operand):
        return operand.size_bytes
    elements = math.prod(extent for extent, _ in stored_axes(operand))
    return min(elements * element_bytes(operand), operand.size_bytes)
