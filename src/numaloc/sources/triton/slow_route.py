"""The slow route: Triton's interpreter runs every workgroup, and its accesses are logged.

The compiled kernel still gives lanes, widths and timing. An access is matched with its compiled
form by the source lines of the calls that led to it.
"""

import inspect
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from types import CodeType
from typing import Any

import numpy as np

from numaloc.errors import InputError, NumalocError
from numaloc.sources.torch.tensors import extent_of
from numaloc.sources.triton.internals.compiled import Compiled
from numaloc.sources.triton.internals.interpreter import KERNEL_MARK, interpreting
from numaloc.sources.triton.ir import Op, Position
from numaloc.sources.triton.kernel import POINTER_CASTS
from numaloc.sources.triton.lanes import Issue, coalesced_layout, lane_map
from numaloc.sources.triton.numbers import Array
from numaloc.sources.triton.recorder import Recorder, Site
from numaloc.sources.triton.semantics import Semantics
from numaloc.trace.model import Operation

# The calls under way, innermost first, each as a function's code and the offset within it.
Stack = tuple[tuple[CodeType, int], ...]

_MAX_POLLS = 50_000


def run_slow(recorder: Recorder, compiled: Compiled, arguments: Sequence[Any]) -> None:
    watcher = _Watcher(recorder)
    products: list[int] = []
    hooks = (watcher.see, products.append, watcher.address_of)
    try:
        with (
            interpreting(compiled, recorder.grid, arguments, *hooks) as run,
            np.errstate(all="ignore"),
        ):
            for linear, (z, y, x) in enumerate(np.ndindex(*recorder.grid[::-1])):
                watcher.begin(linear)
                run(x, y, z)
                recorder.retire(watcher.workgroup)
    except NumalocError:
        raise
    except Exception as error:
        calls = traceback.walk_tb(error.__traceback__)
        where = recorder.kernel.position(recorder.kernel.flow.entry)
        lines = [line for frame, line in calls if frame.f_code.co_filename == where.file]
        raise InputError(
            f"{where._replace(line=lines[-1]) if lines else where}: in {recorder.kernel.name}, "
            f"Triton's interpreter failed with {error!r}. Use --compute in place of --interpret"
        ) from error
    recorder.flops = sum(products) or recorder.flops


def _kernel_stack() -> Stack:
    calls, frame = [], inspect.currentframe()
    while frame is not None and frame.f_code is not run_slow.__code__:
        if KERNEL_MARK in frame.f_globals:
            calls.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(calls)


def _lines(code: CodeType, offset: int) -> range:
    first, last, _, _ = next(islice(code.co_positions(), offset // 2, None))
    return range(first or 0, (last or 0) + 1)


class _Watcher:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._memory = recorder, recorder.memory
        self._matches: dict[object, tuple[Op, ...] | Site] = {}
        self._outside = np.zeros(2, np.int64)  # stands for every byte outside the tensors
        flow = recorder.kernel.flow
        read = flow.behind(
            a.pointer for a in flow.accesses.values() if a.operation & Operation.READ
        )
        reached = list(zip(flow.entry.blocks[0].arguments, recorder.buffers, strict=True))
        # The interpreter also runs loads that the compiler deletes.
        self._never_read = {each for _, each in reached} - {
            each for v, each in reached if v in read
        }
        # A kernel that turns integers into pointers mixes its arguments with the host's addresses.
        self._real_addresses = bool(self._memory.pointees) or any(
            op.name in POINTER_CASTS for op in flow.ops
        )
        # The interpreter cannot start again, so it does not follow pointers out of real tensors.
        self._sites = {
            op: replace(site, origin=None)
            if site.origin and site.origin.native != site.origin.base
            else site
            for op, site in recorder.sites.items()
        }
        self._steps = {op: self._steps_around(op) for op in flow.accesses}

    def _steps_around(self, access: Op) -> tuple[list[Op], list[Op]]:
        """Steps follow the access before them; those that open a block precede its first."""
        kernel = self._recorder.kernel
        ops = kernel.flow.block_of[access].ops
        cuts = [at + 1 for at, op in enumerate(ops) if op in kernel.flow.accesses] + [len(ops)]
        turn = cuts.index(ops.index(access) + 1)
        before, after = [] if turn else ops[: cuts[0]], ops[cuts[turn] : cuts[turn + 1]]
        return [op for op in before if op in kernel.steps_before], [
            op for op in after if op in kernel.steps_before
        ]

    def address_of(self, tensor: Any) -> int:
        buffer = self._memory.add(tensor.untyped_storage(), "")
        return (buffer.native if self._real_addresses else buffer.base) + extent_of(tensor)[0]

    def begin(self, workgroup: int) -> None:
        self.workgroup = np.array([workgroup])
        self._turns: Counter[tuple[Op, ...]] = Counter()
        self._latest, self._repeats = b"", 0

    def see(self, operation: Operation, pointers: Array, mask: Array | None, size: int) -> Array:
        addresses = pointers.view(np.int64)
        if self._real_addresses:
            addresses = self._memory.from_native(addresses, mask)
        key = (_kernel_stack(), operation, addresses.shape, size)
        if key not in self._matches:
            self._matches[key] = self._match(*key)
        match = self._matches[key]
        parts = list(self._memory.split(addresses.reshape(-1), size))
        if isinstance(match, Site):
            if operation != Operation.READ or not {p[0] for p in parts} <= self._never_read:
                self._log(match, addresses, mask)
        else:
            # Unrolled copies of one line, and several accesses on it, come in turn.
            op = match[self._turns[match] % len(match)]
            self._turns[match] += 1
            for before in self._steps[op][0]:
                self._recorder.log_steps(before, self.workgroup)
            self._log(self._sites[op], addresses, mask)
            for before in self._steps[op][1]:
                self._recorder.log_steps(before, self.workgroup)

        self._outside[:] = 0
        host = np.full(addresses.size, self._outside.ctypes.data, np.uint64)
        if sum(len(offsets) for _, _, offsets in parts) < addresses.size:  # it may have found more
            parts = list(self._memory.split(addresses.reshape(-1), size))
        for buffer, which, offsets in parts:
            host[which] = (
                offsets + buffer.contents(for_writing=operation != Operation.READ).ctypes.data
            )
        return host.reshape(addresses.shape)

    def _log(self, site: Site, addresses: Array, mask: Array | None) -> None:
        shape = (1, *site.shape)
        active = None if mask is None else np.broadcast_to(mask, addresses.shape).reshape(shape)
        self._recorder.access(site, self.workgroup, addresses.reshape(shape), active)
        summary = addresses.tobytes()
        self._latest, self._repeats = summary, (self._repeats + 1) * (summary == self._latest)
        if self._repeats > _MAX_POLLS:
            raise InputError(
                f"{site.position}: in {self._recorder.kernel.name}, a workgroup waits for a later "
                "one, which Triton's interpreter cannot do. Use --compute in place of --interpret"
            )

    def _match(
        self, stack: Stack, operation: Operation, shape: tuple[int, ...], size: int
    ) -> tuple[Op, ...] | Site:
        spans = [_lines(*call) for call in stack]
        found = tuple(
            op
            for op, site in self._sites.items()
            if (site.operation, site.shape or (1,), site.issue.element_bytes)
            == (operation, shape, size)
            and all(at.line in span for at, span in zip(op.location, spans, strict=False))
        )
        resources = self._recorder.kernel.resources
        layout = coalesced_layout(shape, size, resources.lanes_per_wave, resources.waves)
        issue = Issue((lane_map(layout, 1, operation),), size)
        position = Position(stack[0][0].co_filename, spans[0].start, 0)
        return found or Site(position, operation, shape, issue, Semantics())
