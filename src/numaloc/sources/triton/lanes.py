"""How the compiled code issues each access: its lanes, its width and how far it is prefetched."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from numaloc.sources.triton.assembly import Instruction, Kind
from numaloc.sources.triton.flow import LOOPS, Flow
from numaloc.sources.triton.ir import Block, Layout, Op, Place
from numaloc.sources.triton.numbers import Array, size_bytes
from numaloc.sources.triton.prefetch import Prefetch, find_prefetch
from numaloc.trace.model import Operation

_WIDEST_BYTES = 16
_NOT_PREFETCHED = Prefetch()
# The loops around an operation, outermost first.
_Loops = tuple[Op, ...]


@dataclass(frozen=True)
class Issue:
    """`elements` are lane maps, [wave, instruction, lane, vector], with -1 in idle lanes. The
    compiler repeats a load of indices for each layout that uses it, so there may be several."""

    elements: tuple[Array, ...]
    element_bytes: int
    scalar: bool = False
    prefetch: Prefetch = _NOT_PREFETCHED
    to_lds: bool = False

    @property
    def bytes_per_lane(self) -> int:
        return sum(each.shape[1] * each.shape[3] for each in self.elements) * self.element_bytes


def _positions(bases: Sequence[int], repeats: bool) -> Array:
    """The position that each number stands for; without `repeats`, -1 where it is a duplicate."""
    positions = np.zeros(1, np.int32)
    for base in bases:
        flipped = np.where((positions < 0) | (base == 0 and not repeats), -1, positions ^ base)
        positions = np.concatenate([positions, flipped])
    return positions


def lane_map(layout: Layout, widest: int, operation: Operation) -> Array:
    """Every holder of an element loads it, but only the first stores it."""
    registers = [base for base in layout.registers if base]
    vector = 1
    for base in registers:
        if base != registers[0] * vector or 2 * vector > widest:
            break
        vector *= 2
    repeats = operation == Operation.READ
    waves = _positions(layout.waves, repeats)[:, None, None, None]
    lanes = _positions(layout.lanes, repeats)[:, None]
    held = _positions(registers, True).reshape(-1, 1, vector)
    return np.where((waves < 0) | (lanes < 0), -1, waves ^ lanes ^ held).astype(np.int32)


def coalesced_layout(shape: tuple[int, ...], element_bytes: int, lanes: int, waves: int) -> Layout:
    """For what has no layout: a scalar, or a block that a copy engine moves."""
    size = int(np.prod(shape))
    vector = max(1, min(_WIDEST_BYTES // element_bytes, size // (lanes * waves)))
    bases = iter([1 << bit for bit in range(size.bit_length() - 1)])

    def take(count: int) -> tuple[int, ...]:
        return tuple(next(bases, 0) for _ in range(count.bit_length() - 1))

    in_vector, in_wave, across_waves = take(vector), take(lanes), take(waves)
    return Layout(shape, (*in_vector, *bases), in_wave, across_waves)


def _lowered_accesses(block: Block, loops: _Loops = ()) -> Iterable[tuple[Op, _Loops]]:
    for op in block.ops:
        if op.layout is not None:
            yield op, loops
        for inner in op.blocks:
            yield from _lowered_accesses(inner, (*loops, op) if op.name in LOOPS else loops)


def find_issues(
    flow: Flow, lowered: Block, instructions: Sequence[Instruction], lanes: int, waves: int
) -> dict[Op, Issue]:
    """Match each access with its forms in the lowered IR and the assembly, by place."""
    copies: dict[Place, list[tuple[Op, _Loops]]] = defaultdict(list)
    for op, loops in _lowered_accesses(lowered):
        copies[op.place].append((op, loops))
    widths: dict[Place, Counter[int]] = defaultdict(Counter)
    for each in instructions:
        if width_bytes := each.amounts.get(Kind.MEMORY):
            widths[each.place][width_bytes] += width_bytes
    scalar_loads = {each.place for each in instructions if Kind.SCALAR_LOAD in each.amounts}
    unrolled = Counter(op.place for op in flow.accesses)

    issues = {}
    for op, access in flow.accesses.items():
        shape, element_bytes = access.pointer.type.shape, size_bytes(access.element)
        seen = widths.get(op.place) or widths.get(op.place[:1])
        if not (shape or seen) and scalar_loads & {op.place, op.place[:1]}:
            issues[op] = Issue((np.zeros((waves, 1, 1, 1), np.int32),), element_bytes, scalar=True)
            continue
        deepest = max((len(loops) for _, loops in copies[op.place]), default=0)
        in_loop = [(each, loops) for each, loops in copies[op.place] if len(loops) == deepest]
        distinct = dict.fromkeys(each.layout for each, _ in in_loop)
        layouts = [each for each in distinct if each and each.shape == shape]
        reads = access.operation == Operation.READ
        layouts = layouts[: max(1, len(layouts) // unrolled[op.place]) if reads else 1]
        widest = (seen.most_common(1)[0][0] if seen else _WIDEST_BYTES) // element_bytes
        prefetch = _NOT_PREFETCHED
        if reads and deepest:
            # Software pipelining leaves a copy before the loop for each iteration that it fills.
            load, loops = in_loop[-1]
            before = [each for each, _ in copies[op.place]].index(in_loop[0][0])
            prefetch = find_prefetch(load, loops[-1], before // len(in_loop))
        issues[op] = Issue(
            tuple(
                lane_map(layout, widest, access.operation)
                for layout in layouts or [coalesced_layout(shape, element_bytes, lanes, waves)]
            ),
            element_bytes,
            prefetch=prefetch,
            to_lds=any(each.name.endswith("_to_local") for each, _ in copies[op.place]),
        )
    return issues
