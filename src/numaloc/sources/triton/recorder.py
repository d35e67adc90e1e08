"""Records one dispatch: its arguments at device addresses, and the log of what it does."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from numaloc._core.capture import DispatchLog
from numaloc._core.trace import ADDRESS_LIMIT, ProgramBuilder
from numaloc.errors import InputError, LimitError
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.tensors import joined_operands, operand_of
from numaloc.sources.triton.ir import Op, Position, Value
from numaloc.sources.triton.kernel import KernelCode
from numaloc.sources.triton.lanes import Issue
from numaloc.sources.triton.memory import Buffer, DispatchMemory
from numaloc.sources.triton.numbers import Array, convert
from numaloc.sources.triton.semantics import Semantics
from numaloc.sources.triton.timeline import step_ops
from numaloc.sources.triton.values import Known, dense, terms_of
from numaloc.sources.uncomputed import Unknown
from numaloc.support.progress import observer
from numaloc.trace import instructions
from numaloc.trace.model import Dispatch, Operand, Operation

Grid = tuple[int, int, int]
# A parameter of the compiled function: the argument's name, and a tensor or a number.
Parameter = tuple[str, Any]
# The bytes [start, end) of a buffer.
Span = tuple[Buffer, int, int]

MAX_WORKGROUPS = 1 << 25
_MAX_UNROLLED_OPS = 1 << 27
_NEIGHBOUR_BYTES = 512


@dataclass(frozen=True, eq=False)
class Site:
    """An access in the source, with the compiled code's way of issuing it."""

    position: Position
    operation: Operation
    shape: tuple[int, ...]
    issue: Issue
    semantics: Semantics
    origin: Buffer | None = None  # the argument from whose address its pointers are computed
    is_indirect: bool = False  # they also depend on what was loaded


class StartAgainError(Exception):
    """An access has left its tensor, and the recorder will take more care over it next time."""


class Recorder:
    def __init__(
        self, kernel: KernelCode, grid: Grid, parameters: Sequence[Parameter], device: Device
    ) -> None:
        self.kernel, self.grid, self.workgroups = kernel, grid, math.prod(grid)
        if self.workgroups > MAX_WORKGROUPS:
            raise LimitError(
                f"{kernel.where(kernel.flow.entry)}, a grid of {self.workgroups:,} workgroups is "
                f"past the limit of {MAX_WORKGROUPS:,}; capture a smaller launch"
            )
        self.ids: Array = np.arange(self.workgroups)  # of the workgroups to run
        self.memory = DispatchMemory(device)
        self.arguments: list[Array] = []
        self.buffers: list[Buffer | None] = []  # by argument
        self._tensors: list[Operand] = []
        flow = kernel.flow
        declared = flow.entry.blocks[0].arguments
        for (name, given), value in zip(parameters, declared, strict=True):
            buffer = None
            if isinstance(given, torch.Tensor):
                buffer = self.memory.add(given.untyped_storage(), name)
                self._tensors.append(operand_of(given, name, buffer.base))
                given = self._tensors[-1].base
            elif value.type.pointee:
                native = given.data_ptr() if hasattr(given, "data_ptr") else given or 0
                given = self.memory.from_native(np.array([native]))[0]
            self.buffers.append(buffer)
            self.arguments.append(convert(np.array([given]), value.type.element))
        self.sites = {
            op: Site(
                kernel.position(op),
                access.operation,
                access.pointer.type.shape,
                kernel.issues[op],
                kernel.semantics[op],
                self._origin(access.pointer),
                op in flow.indirect,
            )
            for op, access in flow.accesses.items()
        }
        self._relocated: set[Site] = set()
        self.takes_whole_loops = True
        self.start_again()

    def start_again(self) -> None:
        self.memory.undo()
        self.flops = self._retired = 0
        self.warnings: dict[str, None] = {}
        self._builder = ProgramBuilder()
        self._log = DispatchLog(self._builder, self.grid, self.kernel.resources.waves)
        self._lane_maps: dict[Site, list[int]] = {}
        self._touched: dict[tuple[Site, Buffer], tuple[int, int]] = {}  # each site's outer bounds
        self._trips: Array | None = None  # of the loop that is being logged whole
        self._steps_bytes: dict[Site, Array] = {}
        self._step_ops: dict[Op, tuple[Array, int]] = {}

    def relocate(self, site: Site, pointer: Known, mask: Known | None) -> Known:
        """A script that takes the distance between two real tensors takes it in real addresses."""
        if site not in self._relocated or site.origin is None:
            return pointer
        addresses, active = np.broadcast_arrays(
            dense(pointer), True if mask is None else dense(mask)
        )
        native = addresses + (site.origin.native - site.origin.base)
        found = self.memory.from_native(native, active)
        return np.where(found == native, addresses, found)

    def access(
        self, site: Site, workgroups: Array, pointer: Known, mask: Known | None
    ) -> list[Span]:
        """Log an access by each of `workgroups`, and return what it touched."""
        if site not in self._lane_maps:
            self._lane_maps[site] = [self._add_lane_map(site, e) for e in site.issue.elements]
        masks = () if mask is None else terms_of(mask)
        loop = () if self._trips is None else (self._trips, self._steps_bytes[site])
        for lane_map in self._lane_maps[site]:
            edges = self._log.access(workgroups, lane_map, terms_of(pointer), masks, *loop)
        self._check_size()
        spans = self._spans(site, edges, pointer, mask) if len(edges) else []
        for buffer, start, end in spans:
            self._touched[site, buffer] = _hull((start, end), self._touched.get((site, buffer)))
        return spans

    def log_steps(self, before: Op, workgroups: Array) -> None:
        if before not in self._step_ops:
            self._step_ops[before] = step_ops(self.kernel.steps_before[before], self._builder)
        ops, flops = self._step_ops[before]
        self._log.append(workgroups, ops)
        self.flops += flops * (len(workgroups) if self._trips is None else int(self._trips.sum()))
        self._check_size()

    @contextmanager
    def loop(self, workgroups: Array, trips: Array, steps_bytes: dict[Op, Array]) -> Iterator[None]:
        """What is logged within is the first iteration of each workgroup's `trips`."""
        self._log.begin_loop(workgroups, trips)
        self._trips, self._steps_bytes = trips, {self.sites[op]: s for op, s in steps_bytes.items()}
        yield
        self._trips = None
        self._log.end_loop(workgroups)

    def iterations_to_run(self, loop: Op, wanted: Array, workgroups: Array) -> Array:
        """All that are wanted. A rehearsal cuts loops short here."""
        return wanted

    def retire(self, workgroups: Array) -> None:
        self._log.retire(workgroups)
        self._retired += len(workgroups)
        observer.get()((f"capturing {self.kernel.name}", self._retired, self.workgroups))

    def not_computed(self, buffer: Buffer, op: Op) -> Unknown:
        """Stands for what `op` writes to `buffer`."""
        name, where = self.kernel.name, self.kernel.position(op)
        cause = f"`{buffer.name}`, an output of {name} ({where}) that was not computed"
        inputs = [each.uncomputed.unknown for each in self.memory.buffers if each.uncomputed]
        return Unknown(cause, frozenset([name])).also_needing(inputs)

    @property
    def touched_bytes(self) -> int:
        """From the first to the last byte that it reads of each tensor, and likewise writes."""
        bounds: dict[tuple[Operation, Buffer], tuple[int, int]] = {}
        for (site, buffer), span in self._touched.items():
            bounds[site.operation, buffer] = _hull(span, bounds.get((site.operation, buffer)))
        return sum(end - start for start, end in bounds.values())

    def finish(self) -> Dispatch:
        self._warn_of_overruns()
        pointees = [Operand(each.name, each.base, each.size_bytes) for each in self.memory.pointees]
        return Dispatch(
            id=0,
            kernel=self.kernel.name,
            program=self._builder.finish(self.grid, fold_loops=False),
            operands=tuple(filter(self._is_touched, joined_operands(self._tensors + pointees))),
            resources=self.kernel.resources,
            flops=self.flops,
            source_file=self.kernel.file,
            target=self.kernel.target,
            origin="capture",
        )

    def _origin(self, pointer: Value) -> Buffer | None:
        flow = self.kernel.flow
        by_argument = dict(zip(flow.entry.blocks[0].arguments, self.buffers, strict=True))
        origins = {by_argument[each] for each in flow.tensors_behind(pointer)}
        return origins.pop() if len(origins) == 1 else None

    def _warn_of_overruns(self) -> None:
        """Pointers may be aimed at another tensor, but not run off the end of their own into it."""
        for site, buffer in self._touched:
            own = site.origin and self._touched.get((site, site.origin))
            if site.origin and own and not site.is_indirect:
                gap_bytes = buffer.base - site.origin.base - own[1]
                if 0 <= gap_bytes < _NEIGHBOUR_BYTES and buffer is not site.origin:
                    self.warnings[
                        f"{site.position}: in {self.kernel.name}, an access goes outside its "
                        f"tensor, `{site.origin.name}`, and on into the next one in memory"
                    ] = None

    def _check_size(self) -> None:
        if self._log.unrolled_ops > _MAX_UNROLLED_OPS:
            raise LimitError(
                f"{self.kernel.where(self.kernel.flow.entry)}, the loops run for over "
                f"{_MAX_UNROLLED_OPS:,} steps; check their bounds, or capture a smaller launch"
            )

    def _is_touched(self, operand: Operand) -> bool:
        return any(
            buffer.base + start < operand.end and operand.base < buffer.base + end
            for (_, buffer), (start, end) in self._touched.items()
        )

    def _spans(self, site: Site, edges: Array, pointer: Known, mask: Known | None) -> list[Span]:
        low, high = int(edges.min()), int(edges.max())
        only, origin = self.memory.holding(low, high), site.origin
        is_real = origin is not None and origin.native != origin.base
        if is_real and only is not origin and site not in self._relocated:
            self._relocated.add(site)
            self.takes_whole_loops = False
            raise StartAgainError
        if only:
            return [(only, low - only.base, high - only.base)]
        if low < 0 or high > ADDRESS_LIMIT:
            raise InputError(
                f"{site.position}: in {self.kernel.name}, an access is far outside every tensor; "
                "check its indices, and that the tensors they come from are initialised"
            )
        self.memory.reach(edges[0::2])
        return self._spread(site, edges) or self._stray(site, pointer, mask)

    def _spread(self, site: Site, edges: Array) -> list[Span]:
        """The spans, if each workgroup stays in one buffer."""
        starts, ends = edges[0::2], edges[1::2]
        spans, placed = [], 0
        for buffer, which, offsets in self.memory.split(starts, site.issue.element_bytes):
            spans.append((buffer, int(offsets.min()), int(ends[which].max()) - buffer.base))
            placed += len(offsets) * (spans[-1][2] <= buffer.size_bytes)
        return spans if placed == len(starts) else []

    def _stray(self, site: Site, pointer: Known, mask: Known | None) -> list[Span]:
        """The spans, lane by lane."""
        if self._trips is not None:
            self.takes_whole_loops = False
            raise StartAgainError
        addresses, active = np.broadcast_arrays(
            dense(pointer), True if mask is None else dense(mask)
        )
        addresses, width_bytes = addresses[active], site.issue.element_bytes
        self.memory.reach(addresses)
        spans, placed = [], 0
        for buffer, _, offsets in self.memory.split(addresses, width_bytes):
            spans.append((buffer, int(offsets.min()), int(offsets.max()) + width_bytes))
            placed += len(offsets)
        if placed < len(addresses):
            self.warnings[
                f"{site.position}: in {self.kernel.name}, an access goes outside its tensor. It is "
                "in the trace as issued; what it reads there is taken as zero"
            ] = None
        return spans

    def _add_lane_map(self, site: Site, elements: Array) -> int:
        def add_site(width_bytes: int) -> int:
            _, line, column = site.position
            return self._builder.add_site(
                site.operation,
                width_bytes,
                line,
                column,
                site.issue.scalar,
                to_lds=instructions.Known.of(site.issue.to_lds),
                **site.semantics.on(self.grid),
            )

        element_bytes, vector = site.issue.element_bytes, elements.shape[3]
        wide = add_site(element_bytes * vector)
        narrow = add_site(element_bytes) if vector > 1 else wide
        return self._log.add_lane_map(site.shape, elements, element_bytes, wide, narrow)


def _hull(span: tuple[int, int], other: tuple[int, int] | None) -> tuple[int, int]:
    return (min(span[0], other[0]), max(span[1], other[1])) if other else span
