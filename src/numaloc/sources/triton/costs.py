"""The machine instructions that one pass through each block of the IR executes.

An instruction belongs to the block that its source line is in. The compiler peels and unrolls
loops, so only a loop's steady state is counted, divided by the iterations that it holds.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from numaloc.sources.triton.assembly import Instruction, Kind
from numaloc.sources.triton.flow import DOTS, LOOPS, Flow
from numaloc.sources.triton.ir import Block, Op, Place
from numaloc.sources.triton.lanes import Issue
from numaloc.trace.instructions import MatrixKind, MatrixType

# Address arithmetic moves between loops, and accesses and products do not.
_TELLING = {Kind.MEMORY: 100, Kind.MATRIX: 100}


@dataclass
class Cost:
    amounts: dict[Kind, float] = field(default_factory=lambda: defaultdict(float))
    matrix: tuple[MatrixType, MatrixKind] = (MatrixType.UNKNOWN, MatrixKind.UNKNOWN)


def block_costs(
    flow: Flow, issues: Mapping[Op, Issue], instructions: Sequence[Instruction]
) -> dict[Block, Cost]:
    ops_at: dict[Place, list[Op]] = defaultdict(list)
    for op in flow.block_of:
        for place in {op.place, op.place[:1]} - {()}:
            ops_at[place].append(op)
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
            votes[each.loop][loop] += _TELLING.get(each.kind, 1)
    source_loops = {label: tally.most_common(1)[0][0] for label, tally in votes.items()}

    # By source loop, then by the machine loop that holds a copy of it.
    copies: dict[Op | None, dict[str | None, list[tuple[Block, Instruction]]]] = {}
    for each in instructions:
        around = source_loops.get(each.loop or "", flow.entry)
        inside = [b for b in blocks_at.get(each.place, ()) if nesting.within(b, around)]
        block = min(inside, key=nesting.depth) if inside else nesting.main_block(around)
        copies.setdefault(nesting.loop(block), {}).setdefault(each.loop, []).append((block, each))

    costs: dict[Block, Cost] = defaultdict(Cost)
    for loop, by_label in copies.items():
        if loop is None:
            steady, iterations = [pair for pairs in by_label.values() for pair in pairs], 1
        else:
            own = [pairs for at, pairs in by_label.items() if source_loops.get(at or "") is loop]
            steady = max(own or by_label.values(), key=len)
            bytes_moved: Counter[Place] = Counter()
            for _, each in steady:
                bytes_moved[each.place] += each.amount * (each.kind == Kind.MEMORY)
            ratios = []
            for place, moved in (+bytes_moved).items():
                accesses = [op for op in ops_at.get(place, ()) if op in issues]
                here = [op for op in accesses if nesting.loop(nesting.block(op)) is loop]
                if here:
                    ratios.append(moved / sum(issues[op].bytes_per_lane for op in here))
            iterations = max(1, round(min(ratios, default=1)))
        for block, each in steady:
            costs[block].amounts[each.kind] += each.amount / iterations
            costs[block].matrix = each.matrix or costs[block].matrix
    return costs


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
