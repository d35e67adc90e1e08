"""Which operations access memory, and which values each value is computed from."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from numaloc.sources.triton.ir import LDS, Block, Op, Value
from numaloc.sources.triton.numbers import is_float, size_bytes
from numaloc.trace.model import Operation

# By name: what the operation does, and which operand is its mask if it has one. Operand 0 is the
# pointer, and those between it and the mask are the data.
_ACCESSES = {
    "tt.load": (Operation.READ, 1),
    "tt.atomic_load": (Operation.READ, 1),
    "tt.atomic_poll": (Operation.READ, 3),
    "tt.store": (Operation.WRITE, 2),
    "tt.atomic_store": (Operation.WRITE, 2),
    "tt.atomic_rmw": (Operation.ATOMIC, 2),
    "tt.atomic_cas": (Operation.ATOMIC, 3),
}
DOTS = ("tt.dot", "tt.dot_scaled")
LDS_ACCESSES = ("ttg.local_load", "ttg.local_store")
LOOPS = ("scf.for", "scf.while")
# Their regions are functions of elements, not control flow.
COMBINERS = ("tt.reduce", "tt.scan", "tt.map_elementwise")
_HARMLESS = re.compile(
    r"tt\.(func|call|print|assert|grid_dependency_\w+|\w*\.?return)|scf\.(for|while|if|yield|condition)"
    r"|cf\.(br|cond_br)|(gpu|ttg)\.(local_)?barrier|llvm\.intr\.assume|proton\..*"
    r"|ttg\.(local_store|async_wait|async_commit_group)"
)
_MEMORY_IN_ASSEMBLY = re.compile(
    r"\b(ld|st|atom|red|cp\.async|multimem)\.(?!shared|param)|\b(global|buffer|flat)_(load|store|atomic)"
)


@dataclass(frozen=True)
class Access:
    operation: Operation
    pointer: Value
    data: list[Value]
    mask: Value | None

    @property
    def element(self) -> str:
        return self.pointer.type.pointee or ""

    @property
    def addressing(self) -> list[Value]:
        return [self.pointer] if self.mask is None else [self.pointer, self.mask]


def _as_access(op: Op) -> Access:
    operation, mask_at = _ACCESSES[op.name]
    mask = op.operands[mask_at] if mask_at < len(op.operands) else None
    return Access(operation, op.operands[0], op.operands[1:mask_at], mask)


def control_values(op: Op) -> list[Value]:
    """What decides whether, and how often, the blocks under or after `op` run."""
    if op.name == "scf.while":
        return op.blocks[0].ops[-1].operands[:1]
    return op.operands[: {"scf.for": 3, "scf.if": 1, "cf.cond_br": 1}.get(op.name, 0)]


def may_hide_an_access(op: Op) -> bool:
    """For an operation with no rule: whether skipping it could lose an access or a branch."""
    if op.name in _ACCESSES or op.name in COMBINERS or _HARMLESS.fullmatch(op.name):
        return False
    if op.name == "tt.elementwise_inline_asm":
        return bool(_MEMORY_IN_ASSEMBLY.search(op.text))
    takes_pointer = any(each.type.element.startswith("!") for each in op.operands)
    return bool(takes_pointer or op.regions or not op.results)


class Flow:
    """The data flow of a module, through loops, branches and calls."""

    def __init__(self, module: Block) -> None:
        self.ops = list(module.walk())
        self.functions = {op.symbol: op for op in module.ops if op.name == "tt.func"}
        self.entry = next(op for op in self.functions.values() if op.keyword == "public")
        self.accesses = {op: _as_access(op) for op in self.ops if op.name in _ACCESSES}
        self.block_of = {op: b for each in self.ops for b in each.blocks for op in b.ops}
        self.owner_of = {block: op for op in self.ops for block in op.blocks}
        self.definitions = {result: op for op in self.ops for result in op.results}
        self.used = {value for op in self.ops for value in op.operands}
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        for op in self.ops:
            self._link(op)
        stores = [op for op in self.ops if op.name == "ttg.local_store"]
        for load in (op for op in self.ops if op.name == "ttg.local_load"):
            for store in stores:
                if self.lds_behind(load.operands[0]) & self.lds_behind(store.operands[1]):
                    self._sources[load.results[0]] += store.operands
        # The operations whose execution a trace must follow.
        self.traced = {
            each
            for op in self.ops
            if op in self.accesses or op.name in (*DOTS, "scf.for", "tt.call", "tt.func")
            for each in (op, *self.ancestors(op))
        }
        explicit = stores + [op for op in self.ops if op.name == "ttg.async_wait"]
        self.traced |= {each for op in explicit for each in self.ancestors(op)}

    def ancestors(self, op: Op) -> Iterator[Op]:
        """The operations that enclose `op`, innermost first, up to its function."""
        while op in self.block_of:
            op = self.owner_of[self.block_of[op]]
            yield op

    def behind(
        self, values: Iterable[Value], through: Callable[[Value], object] = lambda value: True
    ) -> set[Value]:
        """`values` and all that they are computed from, by way of values that `through` accepts."""
        found, pending = set(), list(values)
        while pending:
            value = pending.pop()
            if value not in found and through(value):
                found.add(value)
                pending += self._sources[value]
        return found

    def tensors_behind(self, pointer: Value) -> set[Value]:
        """The kernel's arguments that `pointer` may point into."""
        pointers = self.behind([pointer], through=lambda value: value.type.pointee)
        return pointers.intersection(self.entry.blocks[0].arguments)

    def lds_behind(self, descriptor: Value) -> set[Value]:
        """The allocations of LDS that `descriptor` may be a view of."""
        views = self.behind([descriptor], through=lambda value: value.type.element == LDS)
        made = (self.definitions.get(each) for each in views)
        return {op.results[0] for op in made if op and op.name == "ttg.local_alloc"}

    @cached_property
    def indirect(self) -> set[Op]:
        """The accesses whose pointers depend on what another has read."""
        loaded = {result for op in self.accesses for result in op.results}
        return {op for op, each in self.accesses.items() if loaded & self.behind([each.pointer])}

    def needed(self, accesses: Iterable[Op], computed: Iterable[Op]) -> set[Value]:
        """The slice that gives the addresses of `accesses` and the data of `computed`."""
        roots = [value for op in accesses for value in self.accesses[op].addressing]
        roots += [value for op in computed for value in op.operands]
        for op in self.ops:
            if op in self.traced or op.name == "cf.cond_br":
                roots += control_values(op)
        return self.behind(roots)

    def writes_indices(self, op: Op) -> bool:
        """Whether a store holds integers that a later launch might take its addresses from.

        The results of integer or quantised matrix products are data, and costly to compute.
        """
        access = self.accesses[op]
        pointers = self.behind([access.pointer], through=lambda value: value.type.pointee)
        if any(is_float(pointer.type.pointee or "") for pointer in pointers):
            return False
        products = [
            value
            for value in self.behind(access.data)
            if value in self.definitions and self.definitions[value].name in DOTS
        ]
        wide = size_bytes(access.element) >= 4
        return all(wide and is_float(value.type.element) for value in products)

    def _link(self, op: Op) -> None:
        def feed(targets: Iterable[Value], sources: Iterable[Value]) -> None:
            for target, source in zip(targets, sources, strict=True):
                self._sources[target].append(source)

        blocks = op.blocks
        yielded = [block.ops[-1].operands for block in blocks]
        if op.name == "scf.for":
            feed(op.results, blocks[0].arguments[1:])
            feed(blocks[0].arguments[1:], op.operands[3:])
            feed(blocks[0].arguments[1:], yielded[0])
        elif op.name == "scf.while":
            feed(blocks[0].arguments, op.operands)
            feed(blocks[0].arguments, yielded[1])
            feed(blocks[1].arguments, yielded[0][1:])
            feed(op.results, yielded[0][1:])
        elif op.name == "scf.if":
            for values in yielded:
                feed(op.results, values)
        elif op.name == "tt.call":
            callee = self.functions[op.symbol].blocks
            feed(callee[0].arguments, op.operands)
            for block in callee:
                if block.ops[-1].name == "tt.return":
                    feed(op.results, block.ops[-1].operands)
        elif op.name.startswith("cf."):
            for block, values in op.successors(self.owner_of[self.block_of[op]].blocks):
                feed(block.arguments, values)
        else:
            inner = [value for block in blocks for each in block.walk() for value in each.operands]
            for result in op.results:
                self._sources[result] += op.operands + inner + op.results
        for result in op.results:
            self._sources[result] += control_values(op)
