"""Changes to a kernel or its tensors that may be worth simulating, as rewrites of its trace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from numaloc._core import Progress, footprint
from numaloc._core.trace import ADDRESS_LIMIT, Program
from numaloc.advice.results import ChangeKind
from numaloc.advice.splitting import split
from numaloc.cost.simulation.results import Simulation
from numaloc.machines import Machine
from numaloc.policies.layouts import Layout, why_fixed, with_layouts
from numaloc.policies.survey import DispatchSurvey
from numaloc.sharing.maps import AccessMap
from numaloc.sharing.sites import Mask, Sites
from numaloc.sharing.tensors import element_bytes, stored_axes
from numaloc.support.units import in_words
from numaloc.trace.instructions import CachePolicy, Ordering
from numaloc.trace.model import Dispatch, Operand, Trace

# An operand is worth changing from this share of the line requests.
_NOTABLE_SHARE = 0.05
# Rows whose pitch is a multiple of this fall into few of a cache's sets, or of memory's channels.
_CROWDING_BYTES = 512
_PADS_BYTES = (128, 256)
_MAX_PARTS = 16
_SPLITS = 3
_MODIFIERS = {"load": CachePolicy.CG, "store": CachePolicy.CS}


@dataclass(frozen=True, eq=False)
class Edit:
    """`apply` takes a trace of the dispatch alone, wherever its tensors lie."""

    kind: ChangeKind
    description: str
    apply: Callable[[Trace], Trace]
    layouts: Mapping[str, Layout] = field(default_factory=dict)


class Leeway(NamedTuple):
    """What the dispatch alone does not show. The next dispatches use the tensors `handed_on`."""

    may_split: bool
    handed_on: frozenset[str]


def edits(surveyed: DispatchSurvey, run: Simulation, leeway: Leeway) -> list[list[Edit]]:
    """Sets of alternatives. `run` is the dispatch's baseline."""
    dispatch = surveyed.dispatch
    notable = [
        access
        for access, traffic in zip(surveyed.maps, run.operands, strict=True)
        if traffic.line_requests >= _NOTABLE_SHARE * run.line_requests
    ]
    tensors = [each for each in notable if not why_fixed(each.operand)]
    names = [each.operand.name for each in tensors if _is_crowded(each)]
    orders = {each.operand.name: order for each in tensors if (order := _better_order(each))}
    found = [
        [
            layout_edit({name: Layout(pad_bytes=pad) for name in names})
            for pad in _PADS_BYTES
            if names
        ],
        [layout_edit({name: Layout(order) for name, order in orders.items()})] if orders else [],
    ]
    if dispatch.origin != "modelled":  # a library's kernel cannot be edited
        found += [
            list(
                _modifiers(dispatch, [a for a in notable if a.operand.name not in leeway.handed_on])
            ),
            list(_splits(dispatch, surveyed.machine)) if leeway.may_split else [],
            list(_without_spills(dispatch)),
        ]
    return [each for each in found if each]


def layout_edit(layouts: Mapping[str, Layout]) -> Edit:
    names, (first, *_) = sorted(layouts), layouts.values()
    flags = " ".join(f"--layout {name}={layouts[name]}" for name in names)
    what = f"pad each row of {in_words(names)} by {first.pad_bytes} B"
    if first.order:
        what = f"store {in_words(names)} with the axis that tells workgroups apart outermost"
    kind: ChangeKind = "order" if first.order else "pad"
    return Edit(kind, f"{what} ({flags})", partial(with_layouts, layouts=layouts), layouts)


def _indices(access: AccessMap) -> list[int]:
    """By stored axis, at how many indices a workgroup that touches much of the operand starts."""
    operand, size = access.operand, element_bytes(access.operand)
    workgroup = int(access.workgroup_extents()["touched_bytes"].argmax())
    *_, chunks = footprint.find_chunks(access.dispatch.program, workgroup, 0, False, Progress())
    starts = chunks["start"][(operand.base <= chunks["start"]) & (chunks["start"] < operand.end)]
    offsets, counts = (starts - np.uint64(operand.base)).astype(np.int64) // size, []
    for _, stride in stored_axes(operand):
        indices, offsets = np.divmod(offsets, stride)
        counts.append(len(np.unique(indices)))
    return counts


def _is_crowded(access: AccessMap) -> bool:
    """Whether its rows are a round distance apart, and long enough for a pad to cost little."""
    size = element_bytes(access.operand)
    *outer, (row, _) = stored_axes(access.operand)
    return row * size >= _CROWDING_BYTES and outer[-1][1] * size % _CROWDING_BYTES == 0


def _better_order(access: AccessMap) -> tuple[int, ...] | None:
    """The order that keeps each workgroup's bytes together, unless the tensor has it."""
    shape, strides = access.operand.shape or (), access.operand.strides or ()
    stored = [
        axis for axis in np.argsort(strides)[::-1].tolist() if shape[axis] > 1 and strides[axis]
    ]
    if len(stored) < 3:
        return None
    counts = dict(zip(stored, _indices(access), strict=True))
    wanted = [*sorted(stored[:-1], key=lambda axis: counts[axis] > 1), stored[-1]]
    unused = [axis for axis in range(len(shape)) if axis not in stored]
    return None if wanted == stored else (*unused, *wanted)


def _modifiers(dispatch: Dispatch, notable: Sequence[AccessMap]) -> Iterator[Edit]:
    """Bytes that one workgroup alone uses need not displace others from the caches."""
    sites = Sites(dispatch)
    plain = (sites.rows["cache_policy"] == CachePolicy.DEFAULT) & (
        sites.rows["ordering"] == Ordering.PLAIN
    )
    ranges = footprint.site_ranges(dispatch.program, ADDRESS_LIMIT, Progress())
    private = [each.operand for each in notable if each.sharing().kind == "private"]

    def within(operand: Operand) -> Mask:
        inside = (len(r) and operand.base <= r["start"][0] < operand.end for r in ranges)
        return np.fromiter(inside, bool)

    for (verb, policy), of_verb in zip(
        _MODIFIERS.items(), (sites.loads, sites.stores), strict=True
    ):
        masks = {
            each.name: mask for each in private if (mask := plain & of_verb & within(each)).any()
        }
        if masks:
            chosen = np.logical_or.reduce(list(masks.values()))
            lines = sorted(
                {sites.place(int(at)) for at in np.flatnonzero(chosen) if sites.rows["line"][at]}
            )
            where = f" ({in_words(lines)})" if lines else ""
            what = f'{verb} {in_words(sorted(masks))} with cache_modifier=".{policy.name.lower()}"'
            apply = partial(_with_column, "sites", "cache_policy", chosen, policy)
            yield Edit("cache modifier", what + where, apply)


def _splits(dispatch: Dispatch, machine: Machine) -> Iterator[Edit]:
    most = min(machine.cus // dispatch.workgroups, _MAX_PARTS)
    # A loop of single loads is likelier a chain, in which each gives the next its address.
    if most < 2 or Sites(dispatch).scalars.all():
        return
    powers = (1 << shift for shift in range(most.bit_length() - 1, 0, -1))
    possible = ((parts, cut) for parts in powers if (cut := split(dispatch, parts)))
    for parts, cut in islice(possible, _SPLITS):
        how = ", if its iterations are independent"
        if len(cut) > 1:
            how = ", as split-K does, and combine their partial results in a second kernel"
        yield Edit(
            "more workgroups",
            f"only {dispatch.workgroups} of the {machine.cus} compute units have work, so cut the "
            f"main loop among {parts} times as many workgroups{how}",
            partial(_split, parts),
        )


def _split(parts: int, trace: Trace) -> Trace:
    return replace(trace, dispatches=split(trace.dispatches[0], parts) or trace.dispatches)


def _without_spills(dispatch: Dispatch) -> Iterator[Edit]:
    def apply(trace: Trace) -> Trace:
        (edited,) = _with_column("works", "spill_instructions", slice(None), 0, trace).dispatches
        resources = replace(edited.resources, spill_bytes_per_lane=0)
        return replace(trace, dispatches=(replace(edited, resources=resources),))

    if spill_bytes := dispatch.resources.spill_bytes_per_lane:
        yield Edit(
            "fewer spills",
            f"each lane spills {spill_bytes:,} B of registers, so use smaller tiles or more waves; "
            "the gain is that of the same code with no spills",
            apply,
        )


def _with_column(table: str, name: str, rows: Mask | slice, value: int, trace: Trace) -> Trace:
    (dispatch,) = trace.dispatches
    columns = dispatch.program.columns
    changed = columns[table].copy()
    changed[name][rows] = value
    program = Program(dispatch.grid, columns | {table: changed})
    return replace(trace, dispatches=(replace(dispatch, program=program),))
