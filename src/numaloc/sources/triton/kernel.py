"""A compiled kernel, and what holds for all of its dispatches."""

from dataclasses import dataclass
from functools import cached_property

from numaloc.errors import InputError
from numaloc.sources.triton.binary import Binary
from numaloc.sources.triton.costs import block_costs
from numaloc.sources.triton.flow import Flow, may_hide_an_access
from numaloc.sources.triton.ir import Block, Op, Position
from numaloc.sources.triton.lanes import find_issues
from numaloc.sources.triton.operations import rule_for
from numaloc.sources.triton.semantics import semantics_of
from numaloc.sources.triton.timeline import find_steps
from numaloc.trace.model import Resources

POINTER_CASTS = ("tt.int_to_ptr", "tt.ptr_to_int")
_BEYOND_INTERPRETER = {
    "bf16": "bf16",
    "f8E4M3FNUZ": "MI300's fp8",
    "tt.extern_elementwise": "libdevice",
    "tt.elementwise_inline_asm": "inline assembly",
}


@dataclass(frozen=True)
class Compilation:
    """`program` is the IR before layouts and pipelining, and `lowered` the IR after them."""

    name: str
    file: str
    program: Block
    lowered: Block
    target: str
    binary: Binary
    resources: Resources
    is_gluon: bool = False


class Code:
    """All that the evaluator needs of a function."""

    def __init__(self, name: str, file: str, program: Block) -> None:
        self.name, self.flow = name, Flow(program)
        # Triton's cache goes by content, so the IR may name another copy of the file.
        self.file, self._compiled_file = file, self.flow.entry.source("").file
        self.rules = {op: rule for op in self.flow.ops if op.results and (rule := rule_for(op))}

    def position(self, op: Op) -> Position:
        found = op.source(self._compiled_file)
        return found._replace(file=self.file) if found.file == self._compiled_file else found

    def where(self, op: Op) -> str:
        return f"{self.position(op)}: in {self.name}"

    def describe(self, op: Op) -> str:
        detail = op.word(r'symbol = "([^"]*)"') or op.word(r'^\S+ "([^"]{0,40})')
        return f"{op.name} ({detail})" if detail else op.name


class KernelCode(Code):
    def __init__(self, compilation: Compilation) -> None:
        super().__init__(compilation.name, compilation.file, compilation.program)
        self.resources, self.target, flow = compilation.resources, compilation.target, self.flow
        self.semantics = {op: semantics_of(flow, op) for op in flow.accesses}
        binary, self._is_gluon = compilation.binary, compilation.is_gluon
        lanes, waves = self.resources.lanes_per_wave, self.resources.waves
        self.issues = find_issues(flow, compilation.lowered, binary.accesses, lanes, waves)
        costs = block_costs(flow, self.issues, binary.instructions, self.resources)
        self.steps_before = find_steps(flow, self.issues, costs)

    def check_operations(self) -> None:
        """Refuse what may access memory in a way that cannot be followed."""
        for op in self.flow.ops:
            if op not in self.rules and op.name not in POINTER_CASTS and may_hide_an_access(op):
                raise InputError(
                    f"{self.where(op)}, numaloc does not know what {self.describe(op)} accesses. "
                    "Use tl.load and tl.store there, or leave this kernel out with --kernel"
                )

    @cached_property
    def beyond_interpreter(self) -> str | None:
        """What the kernel uses that Triton's interpreter computes wrongly or not at all."""
        if self._is_gluon:
            return "Gluon"
        used = {op.name for op in self.flow.ops}
        used |= {value.type.element for op in self.flow.ops for value in op.results}
        return next((what for key, what in _BEYOND_INTERPRETER.items() if key in used), None)
