"""Layouts: a tensor with a longer row pitch, or with its outer axes in another order.

The trace's addresses are rewritten, so no new capture is needed. That holds while the compiler
would issue the same instructions, which is why the contiguous axis has to stay innermost.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from numaloc.errors import InputError, unknown_name
from numaloc.policies.relocation import Move, Relocated, relocated
from numaloc.sharing.tensors import element_bytes, stored_axes
from numaloc.support.units import parse_bytes
from numaloc.trace.model import Operand, Trace

LayoutSpec = str | Iterable[str] | Mapping[str, str] | None

_MAX_PAD_BYTES = 1 << 30
# A tensor that moves keeps its place within a page of this size.
_LARGE_PAGE_BYTES = 2 << 20
# Triton vectorises only along rows whose stride is a multiple of this many elements.
_SPECIALISED_ELEMENTS = 16


@dataclass(frozen=True)
class Layout:
    """`order` lists the axes outermost first. `pad_bytes` is then added to each row's pitch."""

    order: tuple[int, ...] = ()
    pad_bytes: int = 0

    def __str__(self) -> str:
        return f"order:{','.join(map(str, self.order))}" if self.order else f"pad:{self.pad_bytes}"

    def strides(self, operand: Operand) -> tuple[int, ...]:
        """The operand's, in elements, once it has this layout."""
        if why := why_fixed(operand):
            raise InputError(f"{operand.name} cannot be given a layout: {why}")
        shape, strides = _geometry(operand)
        strides = self._ordered(operand.name, shape, strides)
        pad, spare = divmod(self.pad_bytes, element_bytes(operand))
        if spare:
            raise InputError(
                f"{operand.name} has elements of {element_bytes(operand)} B, so it cannot be "
                f"padded by {self.pad_bytes} B; give a multiple of that"
            )
        pitch = row_pitch(shape, strides)
        return tuple(stride + stride // pitch * pad for stride in strides)

    def _ordered(self, name: str, shape: Sequence[int], strides: Sequence[int]) -> Sequence[int]:
        if not self.order:
            return strides
        inner = min(_varying(shape, strides), key=strides.__getitem__)
        order = self.order if inner in self.order else (*self.order, inner)
        if sorted(order) != list(range(len(shape))):
            raise InputError(
                f"{name} has {len(shape)} axes, so {self} does not fit it; name each of 0 to "
                f"{len(shape) - 1} once, outermost first"
            )
        if [axis for axis in order if axis in _varying(shape, strides)][-1] != inner:
            raise InputError(
                f"axis {inner} of {name} is the contiguous one, and must stay last. With another "
                "the kernel compiles to other loads, so capture that version"
            )
        dense, stride = list(strides), strides[inner]
        for axis in reversed(order):
            if strides[axis]:
                dense[axis], stride = stride, stride * shape[axis]
        return dense


def parse_layouts(spec: LayoutSpec) -> dict[str, Layout]:
    """From `OPERAND=pad:BYTES` and `OPERAND=order:1,0,2`. An operand may have one of each."""
    if isinstance(spec, Mapping):
        spec = [f"{name}={layout}" for name, layout in spec.items()]
    layouts: dict[str, Layout] = {}
    for text in [spec] if isinstance(spec, str) else spec or ():
        match = re.fullmatch(
            r"\s*(.+?)\s*=\s*(?:pad\s*:(.+)|order\s*:((?:\s*\d{1,2}\s*,)*\s*\d{1,2}\s*))", str(text)
        )
        if match is None:
            raise InputError(f"{text!r} is not a layout; write it like B=pad:256 or K=order:1,0,2")
        name, pad, order = match.groups()
        known = layouts.get(name, Layout())
        if known.pad_bytes if pad else known.order:
            raise InputError(f"{name} is given two layouts of one kind; keep one")
        if pad and parse_bytes(pad) > _MAX_PAD_BYTES:
            raise InputError(f"{text!r}: a pad can be at most 1 GB")
        layouts[name] = (
            replace(known, pad_bytes=parse_bytes(pad))
            if pad
            else replace(known, order=tuple(map(int, order.split(","))))
        )
    return layouts


def with_layouts(trace: Trace, layouts: Mapping[str, Layout], threads: int | None = None) -> Trace:
    """`trace` must have its operands. A tensor changes in every dispatch, under any name."""
    if not layouts:
        return trace
    operands = dict.fromkeys(each for dispatch in trace.dispatches for each in dispatch.operands)
    free = max((each.end for each in operands), default=0)
    moves: dict[object, Move] = {}
    warnings: dict[str, None] = {}
    for name, layout in layouts.items():
        named = [each for each in operands if name in (each.name, *each.aliases)]
        if not named:
            raise unknown_name("operand", name, dict.fromkeys(each.name for each in operands))
        for each in named:
            base = free + (each.base - free) % _LARGE_PAGE_BYTES
            move = moves.setdefault(_tensor(each), _move(each, layout.strides(each), base))
            free = max(free, _changed(each, move)[1].end)
            if layout.pad_bytes // element_bytes(each) % _SPECIALISED_ELEMENTS:
                warnings[
                    f"{name}'s pad is no multiple of {_SPECIALISED_ELEMENTS} elements, so a "
                    "compiler may issue narrower accesses than were simulated; capture it to see"
                ] = None
    changes = {o: _changed(o, moves[_tensor(o)]) for o in operands if _tensor(o) in moves}
    return replace(relocated(trace, changes, threads), warnings=(*trace.warnings, *warnings))


def why_fixed(operand: Operand) -> str | None:
    if operand.shape is None or operand.strides is None:
        return "the trace does not hold its shape and strides, as a capture or a workload does"
    if not element_bytes(operand):
        return "its shape and strides do not span its bytes"
    if len(stored_axes(operand)) < 2:
        return "it was passed with a single axis, so it has no rows"
    outer, inner = stored_axes(operand)[:-1], stored_axes(operand)[1:]
    if any(
        stride < extent * step for (_, stride), (extent, step) in zip(outer, inner, strict=True)
    ):
        return "its axes overlap in memory"
    return None


def row_pitch(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The second smallest stride, in elements."""
    return sorted(strides[axis] for axis in _varying(shape, strides))[1]


def _varying(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    return [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis]]


def _tensor(operand: Operand) -> object:
    """Equal for views that differ only in their name, or in the order of their axes."""
    return operand.base, operand.size_bytes, stored_axes(operand)


def _geometry(operand: Operand) -> tuple[Sequence[int], Sequence[int]]:
    return operand.shape or (), operand.strides or ()


def _move(operand: Operand, strides: Sequence[int], base: int) -> Move:
    (shape, old), size = _geometry(operand), element_bytes(operand)
    pairs = ((old[axis] * size, strides[axis] * size) for axis in _varying(shape, old))
    return Move(operand.base, operand.end, base, tuple(sorted(pairs, reverse=True)))


def _changed(operand: Operand, move: Move) -> Relocated:
    (shape, old), size = _geometry(operand), element_bytes(operand)
    new = {before // size: after // size for before, after in move.strides_bytes}
    strides = tuple(new.get(stride, stride) for stride in old)
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    size_bytes = (last + 1) * size
    return move, replace(operand, base=move.new_start, size_bytes=size_bytes, strides=strides)
