"""The machine instructions that one pass through each block of the IR executes.

An instruction belongs to the block that its source line is in. The compiler peels and unrolls
loops, so only a loop's steady state is counted, divided by the iterations that it holds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from numaloc.sources.triton.assembly import Instruction, Kind, Matrix
from numaloc.sources.triton.flow import DOTS, LOOPS, Flow
from numaloc.sources.triton.ir import Block, Op, Place
from numaloc.sources.triton.lanes import Issue
from numaloc.sources.triton.products import async_type, dot_flops, operand_bytes
from numaloc.trace.instructions import MatrixKind, MatrixType
from numaloc.trace.model import Resources

# Address arithmetic moves between loops, and accesses and products do not.
_TELLING = (Kind.MEMORY, Kind.MATRIX)
_TELLING_VOTES = 100


@dataclass
class Cost:
    amounts: dict[Kind, float] = field(default_factory=lambda: defaultdict(float))
    matrix: Matrix = (MatrixType.UNKNOWN, MatrixKind.UNKNOWN)


def block_costs(
    flow: Flow, issues: Mapping[Op, Issue], instructions: Sequence[Instruction], needs: Resources
) -> dict[Block, Cost]:
    ops_at: dict[Place, list[Op]] = defaultdict(list)
    for op in flow.block_of:
        lines = tuple((line, 0) for line, _ in op.place)
        for place in {op.place, op.place[:1], lines, lines[:1]} - {()}:
            ops_at[place].append(op)
    dot_places = {at for at, ops in ops_at.items() if any(op.name in DOTS for op in ops)}
    instructions = list(_with_products_placed(instructions, dot_places))
    nesting = _Nesting(flow)
    blocks_at = {}
    for place, ops in ops_at.items():
        # In `tl.dot(a, b) * scale`, the scale has the product's place even once it is hoisted.
        products = [op for op in ops if op.name in DOTS]
        blocks_at[place] = list(dict.fromkeys(map(nesting.block, products or ops)))

    votes: dict[str, Counter[Op]] = defaultdict(Counter)
    for each in instructions:
        loops = {nesting.loop(block) for block in blocks_at.get(each.place, ())} - {None}
        if each.loop and len(loops) == 1 and (loop := loops.pop()):
            is_telling = any(kind in each.amounts for kind in _TELLING)
            votes[each.loop][loop] += _TELLING_VOTES if is_telling else 1
    source_loops = {label: tally.most_common(1)[0][0] for label, tally in votes.items()}

    # An outer loop that was flattened lies in its inner one's machine loop, under a branch.
    held: dict[str | None, set[Op]] = defaultdict(set)
    for label, loop in source_loops.items():
        held[label] = {loop} | {
            outer
            for outer in flow.ancestors(loop)
            if outer.name in LOOPS
            and (votes[label][outer] >= _TELLING_VOTES or outer not in source_loops.values())
        }

    # By source loop, then by the machine loop that holds a copy of it.
    copies: dict[Op | None, dict[str | None, list[tuple[Block, Instruction]]]] = {}
    for each in instructions:
        around = source_loops.get(each.loop or "", flow.entry)
        blocks = blocks_at.get(each.place, ())
        inside = [block for block in blocks if nesting.within(block, around)]
        inside = inside or [block for block in blocks if nesting.loop(block) in held[each.loop]]
        block = min(inside, key=nesting.depth) if inside else nesting.main_block(around)
        copies.setdefault(nesting.loop(block), {}).setdefault(each.loop, []).append((block, each))

    once = {op: (Kind.MEMORY, issue.bytes_per_lane) for op, issue in issues.items()}
    once |= {op: (Kind.MATRIX, dot_flops(op) // needs.waves) for op in flow.ops if op.name in DOTS}
    costs: dict[Block, Cost] = defaultdict(Cost)
    for loop, by_label in copies.items():
        if loop is None:
            steady, iterations = [pair for pairs in by_label.values() for pair in pairs], 1
        else:
            own = [pairs for at, pairs in by_label.items() if loop in held[at]]
            steady = max(own or by_label.values(), key=len)
            here = {op: once[op] for op in once if nesting.loop(nesting.block(op)) is loop}
            iterations = _iterations([each for _, each in steady], ops_at, here)
        for block, each in steady:
            costs[block].matrix = each.matrix or costs[block].matrix
            for kind, amount in each.amounts.items():
                costs[block].amounts[kind] += amount / iterations
    # As many copies as fill the pipeline before a loop are masked off at its end.
    copied = {op for x in instructions if Kind.COPY in x.amounts for op in ops_at.get(x.place, ())}
    for op, issue in issues.items():
        if op in copied and (loop := nesting.loop(nesting.block(op))):
            zeroed = issue.prefetch.depth * issue.bytes_per_lane * needs.lanes_per_wave
            costs[nesting.block(loop)].amounts[Kind.LDS_BYTES] += zeroed
    matrices = {each.place: each.matrix for each in instructions if each.matrix}
    for op in (each for each in once if each.name in DOTS):
        own_matrix = next((each for at, each in matrices.items() if op in ops_at[at]), None)
        _add_unstated(costs[nesting.block(op)], op, own_matrix, needs)
    return costs


def _iterations(
    steady: Sequence[Instruction],
    ops_at: Mapping[Place, list[Op]],
    once: Mapping[Op, tuple[Kind, int]],
) -> int:
    """How many iterations the instructions hold, given what each access and product needs once.

    Padding and masked-off prefetches only add to the amounts, so the lesser ratio is right.
    """
    ratios = []
    for kind in _TELLING:
        found = [each for each in steady if each.amounts.get(kind)]
        ops = {op for place in {each.place for each in found} for op in ops_at.get(place, ())}
        if needed := sum(once[op][1] for op in ops if op in once and once[op][0] == kind):
            ratios.append(sum(each.amounts[kind] for each in found) / needed)
    return max(1, round(min(ratios, default=1)))


def _with_products_placed(
    instructions: Sequence[Instruction], dot_places: set[Place]
) -> Iterator[Instruction]:
    """NVIDIA's assembler gives a few products a neighbour's line. They join the product before."""
    placed = (each.place for each in instructions if each.matrix and each.place in dot_places)
    place = next(placed, None)
    for each in instructions:
        if each.matrix and each.place in dot_places:
            place = each.place
        yield each._replace(place=place) if each.matrix and place else each


def _add_unstated(cost: Cost, dot: Op, matrix: Matrix | None, needs: Resources) -> None:
    """Take a product's size from the source, if it became FMAs or tcgen05 instructions."""
    flops = dot_flops(dot) / needs.waves
    if matrix and matrix[1] == MatrixKind.ASYNC:
        cost.matrix = (async_type(dot, matrix[0]), MatrixKind.ASYNC)
        cost.amounts[Kind.MATRIX] += flops
        cost.amounts[Kind.LDS_BYTES] += operand_bytes(dot) / needs.waves
    elif not matrix and cost.matrix[1] in (MatrixKind.UNKNOWN, MatrixKind.VECTOR):
        fmas = min(flops / 2 / needs.lanes_per_wave, cost.amounts[Kind.VECTOR])
        is_double = dot.operands[0].type.element == "f64"
        cost.matrix = (MatrixType.FP64 if is_double else MatrixType.FP32, MatrixKind.VECTOR)
        cost.amounts[Kind.MATRIX] += flops
        cost.amounts[Kind.VECTOR] -= fmas


class _Nesting:
    """Where operations lie among the blocks whose execution is followed."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def _enclosing(self, block: Block) -> list[Op]:
        owner = self._flow.owner_of[block]
        return [owner, *self._flow.ancestors(owner)]

    def block(self, op: Op) -> Block:
        blocks = (self._flow.block_of[each] for each in (op, *self._flow.ancestors(op)))
        return next(block for block in blocks if self._flow.owner_of[block] in self._flow.traced)

    def loop(self, block: Block) -> Op | None:
        return next((op for op in self._enclosing(block) if op.name in LOOPS), None)

    def depth(self, block: Block) -> int:
        return len(self._enclosing(block))

    def within(self, block: Block, op: Op) -> bool:
        return op is self._flow.entry or op in self._enclosing(block)

    def main_block(self, op: Op) -> Block:
        return max(op.blocks, key=lambda block: len(block.ops))
