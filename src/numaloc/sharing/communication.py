"""Where the workgroups of one dispatch communicate, and so may rely on their order or dies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc._core import footprint
from numaloc.sharing.maps import AccessMap, map_sites
from numaloc.sharing.sites import Mask, Sites
from numaloc.sharing.stores import describe_fault, find_stores
from numaloc.support.units import in_words
from numaloc.trace.instructions import Known
from numaloc.trace.model import Dispatch

Dies = NDArray[np.uint32]

_READS = (
    "workgroup {reader} reads bytes of {operand} ({read}) that workgroup {writer} writes in the "
    "same dispatch ({written}), so another order could hang the kernel or change its result"
)
_NARROW = (
    "workgroups {reader} and {writer} update the same bytes of {operand} with an atomic of less "
    "than device scope ({read}), so moving them to different dies could change the result"
)
_MIXED = (
    "workgroup {reader} plainly stores bytes of {operand} ({read}) that workgroup {writer} updates "
    "atomically ({written}), so another order could change the result"
)
_SIGNALS = (
    "workgroups {reader} and {writer} share a flag or a counter in {operand} ({read}), so what "
    "they do depends on the order in which they arrive"
)


@dataclass(frozen=True)
class Communication:
    """`reliance` says why no other order can be shown to be safe, if none can.

    `one_die` are the maps of atomics of unknown scope whose sharers run on one die, and may have
    to; one is at `place`. `is_complete` is false where the source, like a log, cannot show waits
    and scopes.
    """

    reliance: str | None = None
    one_die: tuple[AccessMap, ...] = ()
    place: str = ""
    is_complete: bool = True

    @property
    def doubt(self) -> str:
        """Why an order that parts the sharers of `one_die` is not offered."""
        names = in_words([each.operand.name for each in self.one_die])
        return (
            f"the workgroups that update the same bytes of {names} atomically ({self.place}) run "
            "on one die, and the trace does not show whether those atomics have device scope; "
            "a remap could part them"
        )

    @property
    def caution(self) -> str | None:
        """What the user has to check before a remap is safe."""
        if self.is_complete:
            return None
        kept = " It keeps the sharers of each atomic on one die, for this grid." * bool(
            self.one_die
        )
        return (
            "This trace does not show whether the kernel waits for other workgroups, or the scope "
            "of its atomics. No workgroup in it reads what another wrote, but check both before "
            f"you use the remap.{kept}"
        )

    def allows(self, dies: Dies) -> bool:
        """Whether the workgroups may be moved, each to its die."""
        return self.reliance is None and all(_shares_a_die(each, dies) for each in self.one_die)


class _Rule(NamedTuple):
    """It is met where `readers` of one workgroup and `writers` of another touch one byte."""

    readers: Mask
    writers: Mask
    sentence: str
    only_foreign: bool = False


def find_communication(dispatch: Dispatch, maps: Sequence[AccessMap], dies: Dies) -> Communication:
    """`maps` are those of its operands, and `dies` is where the hardware runs each workgroup."""
    sites = Sites(dispatch)
    if sites.polls.any():
        return Communication(
            f"{sites.place(int(sites.polls.argmax()))} waits for a value that others write, so "
            "another order could hang the kernel"
        )
    shared = {
        access: sharing.writes
        for access in maps
        if (sharing := access.sharing()).kind != "private" and sharing.writes.unique_bytes
    }
    for rule in _rules(sites) if shared else ():
        for access in shared:
            if found := _meeting(access, sites, rule):
                return Communication(found)
    one_die, place = [], ""
    for access, writes in shared.items():
        if (stores := find_stores(access, writes)).fault:
            return Communication(describe_fault(access.operand.name, stores))
        unknown = sites.unknown_atomics
        atomics = map_sites(dispatch, access.operand, unknown, unknown, access.progress)
        byte = atomics.native.first_conflict(False, access.progress)
        if byte is not None and _shares_a_die(atomics, dies):
            one_die.append(atomics)
            met = footprint.touchers_of(dispatch.program, byte, access.progress)["site"]
            place = sites.place(met[unknown[met]][0])
    is_described = dispatch.origin == "workload"  # so the trace is all there is
    is_complete = is_described or not (sites.rows["polled"] == Known.UNKNOWN).any()
    return Communication(None, tuple(one_die), place, is_complete)


def _rules(sites: Sites) -> Iterator[_Rule]:
    repeats = sites.stores & (sites.rows["same_value"] == Known.YES)
    yield _Rule(sites.narrow_atomics, ~sites.loads, _NARROW)
    yield _Rule(sites.loads, ~sites.loads & ~repeats, _READS)
    # Who stores a value that all store, and reads it back, needs nobody else.
    yield _Rule(sites.loads, repeats, _READS, only_foreign=True)
    yield _Rule(sites.stores, sites.atomics, _MIXED)
    yield _Rule(sites.signals, sites.atomics, _SIGNALS)
    if sites.unknown_atomics.any():
        # A sum is added to by one instruction, and a flag is set by one and polled by another.
        for site in np.flatnonzero(sites.unknown_atomics & sites.scalars):
            alone = np.arange(len(sites.rows)) == site
            yield _Rule(alone, sites.atomics & ~alone, _SIGNALS)


def _meeting(access: AccessMap, sites: Sites, rule: _Rule) -> str | None:
    if not (rule.readers.any() and rule.writers.any()):
        return None
    dispatch, progress = access.dispatch, access.progress
    chosen = map_sites(dispatch, access.operand, rule.readers, rule.writers, progress)
    byte = chosen.native.first_conflict(rule.only_foreign, progress)
    if byte is None:
        return None
    touchers = footprint.touchers_of(dispatch.program, byte, progress)
    readers, writers = (touchers[mask[touchers["site"]]].tolist() for mask in rule[:2])
    (reader, read), (writer, written) = next(
        (one, other) for one in readers for other in writers if one[0] != other[0]
    )
    return rule.sentence.format(
        operand=access.operand.name,
        reader=dispatch.workgroup_ids[reader],
        writer=dispatch.workgroup_ids[writer],
        read=sites.place(read),
        written=sites.place(written),
    )


def _shares_a_die(access: AccessMap, dies: Dies) -> bool:
    return max(access.by_groups(dies, int(dies.max()) + 1).written) == 1
