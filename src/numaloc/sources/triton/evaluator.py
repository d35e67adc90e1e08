"""Runs a slice of a kernel's IR for a batch of workgroups in step.

Where they branch apart or leave a loop at different times, each part goes on in a frame of its
own, and their values are merged where the paths meet. Control flow is written as generators, which
yield an operation at which the batch can only wait for other workgroups.
"""

import math
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from numaloc.errors import InputError, LimitError
from numaloc.sources.triton import combiners, values
from numaloc.sources.triton.affine import AffineLoop
from numaloc.sources.triton.flow import COMBINERS
from numaloc.sources.triton.ir import Block, Op, Value
from numaloc.sources.triton.kernel import POINTER_CASTS, Code
from numaloc.sources.triton.numbers import Array, unsigned
from numaloc.sources.triton.values import Frame, Held, Known, dense
from numaloc.sources.uncomputed import Unknown

if TYPE_CHECKING:  # it needs torch, which a remap does not
    from numaloc.sources.triton.recorder import Recorder

Running = Generator[Op, None, list[Held]]
# Does an operation's work in a frame; one that may have to wait returns its generator.
Step = Callable[[Frame], Running | None]

_MAX_ITERATIONS = 1 << 22
_FEWEST_AFFINE_TRIPS = 6
_UNUSED = Unknown("a value outside the slice")


def known(code: Code, op: Op, held: Held, role: str) -> Known:
    if isinstance(held, Unknown):
        raise InputError(f"{code.where(op)}, {role} depends on {held.cause}. {held.remedy}")
    return held


class Evaluator:
    """Computes the `needed` values, and takes the given steps for operations on memory."""

    def __init__(
        self,
        code: Code,
        grid: tuple[int, int, int],
        arguments: Sequence[Held],
        needed: set[Value],
        accesses: Mapping[Op, Step],
        recorder: "Recorder | None" = None,
        only_logged: Collection[Op] = (),
    ) -> None:
        """`only_logged` are the accesses whose steps neither read nor change memory."""
        self._kernel, self._grid, self._arguments = code, grid, arguments
        self._needed, self._accesses, self._recorder = needed, accesses, recorder
        self._steps: dict[Block, list[tuple[Op, Step]]] = {}
        self._pure_steps: dict[Op, list[Step]] = {}
        loops = (op for op in code.flow.ops if op.name == "scf.for" and recorder)
        self._affine = {op: AffineLoop.of(op, code.flow, needed, only_logged) for op in loops}

    def run(self, workgroups: Array) -> Running:
        return self._function(self._kernel.flow.entry, Frame(workgroups), self._arguments)

    def _block(self, block: Block, frame: Frame, arguments: Sequence[Held]) -> Running:
        """Returns the operands of the block's last operation."""
        if block not in self._steps:
            self._steps[block] = [(op, step) for op in block.ops for step in self._steps_of(op)]
        frame.update(zip(block.arguments, arguments, strict=True))
        for op, step in self._steps[block]:
            if running := step(frame):
                frame.update(zip(op.results, (yield from running), strict=True))
        return self._get(frame, block.ops[-1].operands)

    def _get(self, frame: Frame, wanted: Sequence[Value]) -> list[Held]:
        return [frame[value] if value in self._needed else _UNUSED for value in wanted]

    def _steps_of(self, op: Op) -> list[Step]:
        steps: list[Step] = []
        if (recorder := self._recorder) and op in recorder.kernel.steps_before:
            steps.append(lambda frame: recorder.log_steps(op, frame.workgroups))
        used = not self._needed.isdisjoint(op.results)
        control: dict[str, Callable[[Op, Frame], Running]] = {
            "scf.for": self._for,
            "scf.while": self._while,
            "scf.if": self._if,
            "tt.call": self._call,
        }
        if op in self._accesses:
            steps.append(self._accesses[op])
        elif op.name in control and (used or op in self._kernel.flow.traced):
            steps.append(partial(control[op.name], op))
        elif used:
            steps.append(self._pure_step(op))
        return steps

    def _pure_step(self, op: Op) -> Step:
        operands, results = op.operands, op.results
        if op.name in ("tt.get_program_id", "tt.get_num_programs"):
            return partial(self._grid_step, op)
        rule = self._kernel.rules.get(op)
        if op.name in POINTER_CASTS:
            rule = partial(self._cast_pointer, op)
        elif rule is None and op.name not in COMBINERS:
            where = self._kernel.position(op)
            unknown = Unknown(
                f"{self._kernel.describe(op)} at {where}, which numaloc cannot compute"
            )
            return lambda frame: frame.update(dict.fromkeys(results, unknown))

        def step(frame: Frame) -> None:
            held: list[Any] = [frame[value] for value in operands]
            for each in held:
                if type(each) is Unknown:
                    return frame.update(dict.fromkeys(results, each))
            if rule is None:
                outcome = combiners.evaluate(op, frame, held, self._combine)
                frame.update(zip(results, outcome, strict=True))
            elif len(results) == 1:
                frame[results[0]] = rule(*held)
            else:
                frame.update(zip(results, rule(*held), strict=True))
            return None

        return step

    def _cast_pointer(self, op: Op, value: Known) -> Array:
        """As an integer, a pointer is the real address that the host's `data_ptr()` gives."""
        assert self._recorder
        memory = self._recorder.memory
        if op.name == "tt.int_to_ptr":
            return memory.from_native(dense(value))
        return memory.to_native(dense(value))

    def _grid_step(self, op: Op, frame: Frame) -> None:
        axis, grid = "xyz".index(op.keyword), self._grid
        indices = frame.workgroups // math.prod(grid[:axis]) % grid[axis]
        wanted = indices if op.name == "tt.get_program_id" else np.array([grid[axis]])
        frame[op.results[0]] = wanted.astype(np.int32)

    def _combine(self, op: Op, frame: Frame, arguments: Sequence[Held]) -> list[Held]:
        try:
            next(self._function(op, frame, arguments))
        except StopIteration as finished:
            return list(finished.value)
        raise InputError(f"{self._kernel.where(op)}, the combining function never ends")

    def _scalars(self, op: Op, held: Held, role: str) -> Array:
        return dense(known(self._kernel, op, held, role))

    def _call(self, op: Op, frame: Frame) -> Running:
        callee = self._kernel.flow.functions[op.symbol]
        return self._function(callee, Frame(frame.workgroups), self._get(frame, op.operands))

    def _function(
        self, function: Op, frame: Frame, arguments: Sequence[Held], block: Block | None = None
    ) -> Running:
        """Follow branches from `block` to a return. Triton makes no loops out of them."""
        block = block or function.blocks[0]
        returned = yield from self._block(block, frame, arguments)
        end = block.ops[-1]
        if not end.name.startswith("cf."):
            return returned
        paths = [
            partial(self._follow, function, successor, passed)
            for successor, passed in end.successors(function.blocks)
        ]
        if end.name == "cf.br":
            return (yield from paths[0](frame))
        return (yield from self._branch(end, frame, paths))

    def _follow(self, function: Op, block: Block, passed: list[Value], frame: Frame) -> Running:
        return self._function(function, frame, self._get(frame, passed), block)

    def _if(self, op: Op, frame: Frame) -> Running:
        return self._branch(op, frame, [partial(self._block, b, arguments=()) for b in op.blocks])

    def _branch(self, op: Op, frame: Frame, paths: Sequence[Callable[[Frame], Running]]) -> Running:
        taken = self._scalars(op, frame[op.operands[0]], "a branch")
        parts = []
        for path, chosen in zip(paths, (taken, ~taken), strict=False):
            if chosen.all():
                return (yield from path(frame))
            if chosen.any():
                rows = np.flatnonzero(chosen)
                parts.append((rows, (yield from path(frame.part(rows)))))
        return _merged(parts, frame)

    def _for(self, op: Op, frame: Frame) -> Running:
        index, end, stride = (
            self._scalars(op, frame[v], "a loop's bound") for v in op.operands[:3]
        )
        view = unsigned if op.keyword == "unsigned" else np.asarray
        distance = view(end).astype(np.int64) - view(index).astype(np.int64)
        trips = np.where(distance > 0, -(-distance // np.maximum(stride, 1)), 0)
        if trips.max() > _MAX_ITERATIONS or np.any((distance > 0) & (stride <= 0)):
            raise self._endless(op)
        if self._recorder:
            trips = self._recorder.iterations_to_run(op, trips, frame.workgroups)
        loop = _Loop(frame)
        carried = self._get(frame, op.operands[3:])
        if self._affine.get(op) and trips.max() >= _FEWEST_AFFINE_TRIPS:
            alike, carried = self._log_alike(op, frame, [index, *carried], stride, trips)
            index, trips = index + (alike * stride).astype(index.dtype), trips - alike
        done = 0
        for stop in np.unique(trips).tolist():
            for _ in range(done, stop):
                carried = yield from self._block(op.blocks[0], loop.frame, [index, *carried])
                index = index + stride
            done, staying = stop, trips > stop
            carried = loop.keep(staying, carried)
            trips, index, stride = (
                each[staying] if len(each) == len(staying) else each
                for each in (trips, index, stride)
            )
        return _merged(loop.left, frame)

    def _log_alike(
        self, op: Op, frame: Frame, arguments: list[Held], stride: Array, trips: Array
    ) -> tuple[Array, list[Held]]:
        """Log at once as many iterations as are alike. Returns how many, and what they pass on."""
        block, loop, recorder = op.blocks[0], self._affine[op], self._recorder
        assert loop
        assert recorder
        if op not in self._pure_steps:
            used = (each for each in block.ops if not self._needed.isdisjoint(each.results))
            self._pure_steps[op] = list(map(self._pure_step, used))

        def compute(part: Frame, given: Sequence[Held]) -> list[Held]:
            part.update(zip(block.arguments, given, strict=True))
            for step in self._pure_steps[op]:
                step(part)
            return self._get(part, block.ops[-1].operands)

        pairs = zip(block.arguments[1:], arguments[1:], strict=True)
        arguments[1:] = [held if value in self._needed else _UNUSED for value, held in pairs]
        stretch = loop.stretch(compute, frame, arguments, stride, trips)
        if stretch is None:
            return np.zeros(1, np.int64), arguments[1:]
        alike = np.broadcast_to(stretch.trips, frame.workgroups.shape)
        rows = np.flatnonzero(alike)
        part = stretch.frame if len(rows) == len(alike) else stretch.frame.part(rows)
        steps = {
            each: np.broadcast_to(s, alike.shape)[rows] for each, s in stretch.steps_bytes.items()
        }
        with recorder.loop(part.workgroups, alike[rows], steps):
            for each in block.ops:
                if each in recorder.kernel.steps_before:
                    recorder.log_steps(each, part.workgroups)
                if each in self._accesses:
                    self._accesses[each](part)
        return stretch.trips, stretch.carried_out

    def _while(self, op: Op, frame: Frame) -> Running:
        loop = _Loop(frame)
        carried = self._get(frame, op.operands)
        for _ in range(_MAX_ITERATIONS):
            before, changes = carried, self._changes()
            condition, *passed = yield from self._block(op.blocks[0], loop.frame, carried)
            staying = self._scalars(op, condition, "a loop's condition")
            passed = loop.keep(staying, passed)
            if not staying.any():
                return _merged(loop.left, frame)
            carried = yield from self._block(op.blocks[1], loop.frame, passed)
            if (
                staying.all()
                and changes == self._changes()
                and all(map(values.same, before, carried))
            ):
                yield op
        raise self._endless(op)

    def _changes(self) -> int:
        return self._recorder.memory.changes if self._recorder else 0

    def _endless(self, op: Op) -> LimitError:
        return LimitError(
            f"{self._kernel.where(op)}, a loop runs over {_MAX_ITERATIONS:,} times; check its "
            "bounds, and that the tensors they come from are initialised"
        )


Parts = list[tuple[Array, list[Held]]]


class _Loop:
    """The workgroups still in a loop, and the values with which the others left."""

    def __init__(self, frame: Frame) -> None:
        self.frame = self._outer = frame
        self._rows = np.arange(len(frame.workgroups))
        self.left: Parts = []

    def keep(self, staying: Array, held: list[Held]) -> list[Held]:
        if not staying.any():
            self.left.append((self._rows, held))
        elif not staying.all():
            leaving, kept = np.flatnonzero(~staying), np.flatnonzero(staying)
            self.left.append((self._rows[leaving], [values.take(each, leaving) for each in held]))
            self._rows = self._rows[kept]
            # The second block of a `while` may use no value of the first, so none is lost.
            self.frame = self._outer.part(self._rows)
            return [values.take(each, kept) for each in held]
        return held


def _merged(parts: Parts, frame: Frame) -> list[Held]:
    rows = [each for each, _ in parts]
    return [
        values.merge(list(zip(rows, column, strict=True)), len(frame.workgroups))
        for column in zip(*(held for _, held in parts), strict=True)
    ]
