"""The fast route: evaluate what feeds addresses, masks and control flow, and integer stores."""

from collections import deque
from collections.abc import Collection, Generator
from functools import partial

import numpy as np

from numaloc.errors import InputError
from numaloc.sources.triton import atomics
from numaloc.sources.triton.evaluator import Evaluator, Running, Step, known
from numaloc.sources.triton.flow import LDS_ACCESSES, Access
from numaloc.sources.triton.ir import Op
from numaloc.sources.triton.lds import Lds
from numaloc.sources.triton.numbers import Array, dtype_of
from numaloc.sources.triton.recorder import Recorder, Span, StartAgainError
from numaloc.sources.triton.values import Frame, Held, Known, dense
from numaloc.sources.uncomputed import Uncomputed, Unknown
from numaloc.trace.model import Operation

# A batch holds at most this many elements of its largest tensor, should that stop being factored.
_BATCH_ELEMENTS = 1 << 22
_LARGEST_BATCH = 1 << 14
# Workgroups that take their work from an atomic counter must run together, as they would on a GPU.
_RESIDENT_WORKGROUPS = 1 << 11


class _NeedsOwnOutputError(Exception):
    """The launch reads back what it has stored without computing."""


class _MustWaitError(Exception):
    """Some workgroups wait for others, which they cannot do in step."""


def run_fast(
    recorder: Recorder, *, outputs: bool, reads: bool = True, skipped: Collection[Op] = ()
) -> None:
    """With `outputs` every store is computed. Without `reads`, loads run only if needed.

    The `skipped` stores are only logged; their values are the caller's business.
    """
    recorder.kernel.check_operations()
    most = _LARGEST_BATCH
    with np.errstate(all="ignore"):
        while True:
            try:
                attempt = _Attempt(recorder, outputs, reads, skipped)
                if most > 1:
                    attempt.run_in_step(most)
                else:
                    attempt.run_in_turn()
                return attempt.warn_of_races()
            except _MustWaitError as error:
                most = error.args[0] // 2  # fewer at a time may take different locks
            except _NeedsOwnOutputError:
                outputs = True
            except StartAgainError:
                pass
            recorder.start_again()


class _Attempt:
    def __init__(
        self, recorder: Recorder, outputs: bool, reads: bool, skipped: Collection[Op]
    ) -> None:
        self._skipped = skipped
        self._recorder, self._memory, self._outputs = recorder, recorder.memory, outputs
        flow = recorder.kernel.flow
        writers = [op for op, each in flow.accesses.items() if each.operation != Operation.READ]
        polls = [op for op in flow.accesses if op.name == "tt.atomic_poll"]
        computed = [op for op in writers if outputs or flow.writes_indices(op)]
        computed = [op for op in computed if op not in skipped] + polls
        logged = list(flow.accesses) if reads else writers + polls
        self._needed = flow.needed(logged, computed)
        used = [op for op in flow.accesses if not self._needed.isdisjoint(op.results)]
        self._computed = {*computed, *used}
        steps: dict[Op, Step] = {
            op: partial(self._poll if op in polls else self._access, op, flow.accesses[op])
            for op in logged + used
        }
        self._lds = lds = Lds(flow)
        for op in flow.ops:
            if op.name in LDS_ACCESSES and self._needed.issuperset(op.operands + op.results):
                steps[op] = partial(lds.load if op.results else lds.store, op)
        only_logged = set(logged) - self._computed if recorder.takes_whole_loops else set()
        self._evaluator = Evaluator(
            recorder.kernel,
            recorder.grid,
            recorder.arguments,
            self._needed,
            steps,
            recorder,
            only_logged,
        )
        steering = flow.needed(logged, ())
        self._racing = [op for op in writers if not steering.isdisjoint(op.results)]

    def run_in_step(self, most: int) -> None:
        recorder = self._recorder
        largest = max((value.type.size for value in self._needed), default=1)
        size = min(max(_BATCH_ELEMENTS // largest, 1), most)
        if self._racing and recorder.workgroups <= _RESIDENT_WORKGROUPS:
            size = min(recorder.workgroups, most)
        for first in range(0, len(recorder.ids), size):
            batch = recorder.ids[first : first + size]
            if next(self._evaluator.run(batch), None):
                raise _MustWaitError(len(batch))
            self._retire(batch)

    def run_in_turn(self) -> None:
        """Run one workgroup at a time, and pass on when it waits."""
        waiting: deque[tuple[Array, Running, Op, int]] = deque()

        def advance(workgroup: Array, running: Running) -> None:
            if blocked_at := next(running, None):
                waiting.append((workgroup, running, blocked_at, self._memory.changes))
            else:
                self._retire(workgroup)

        for workgroup in self._recorder.ids[:, None]:
            advance(workgroup, self._evaluator.run(workgroup))
        while waiting:
            workgroup, running, op, changes = waiting.popleft()
            if changes == self._memory.changes:  # and so for all that began to wait after it
                raise InputError(
                    f"{self._recorder.kernel.where(op)}, workgroup {workgroup[0]} waits for a "
                    "value that nothing writes; check that its locks and flags are initialised"
                )
            advance(workgroup, running)

    def warn_of_races(self) -> None:
        for op in self._racing[:1]:
            self._recorder.warnings[
                f"{self._recorder.kernel.where(op)}, accesses depend on the order in which atomics "
                "land. The trace shows one possible order"
            ] = None

    def _retire(self, workgroups: Array) -> None:
        self._recorder.retire(workgroups)
        self._lds.forget(workgroups)

    def _log(self, op: Op, access: Access, frame: Frame) -> tuple[Known, Known | None, list[Span]]:
        kernel, site = self._recorder.kernel, self._recorder.sites[op]
        pointer = known(kernel, op, frame[access.pointer], "an address")
        mask = known(kernel, op, frame[access.mask], "a mask") if access.mask else None
        pointer = self._recorder.relocate(site, pointer, mask)
        return pointer, mask, self._recorder.access(site, frame.workgroups, pointer, mask)

    def _access(self, op: Op, access: Access, frame: Frame) -> None:
        pointer, mask, spans = self._log(op, access, frame)
        if op not in self._computed:
            if access.operation != Operation.READ and op not in self._skipped:
                self._leave_uncomputed(op, spans, None)
            return
        if access.operation == Operation.READ:
            other = frame[op.operands[2]] if len(op.operands) > 2 else None
            outcome = self._load(access, pointer, mask, other)
        else:
            outcome = self._store(op, access, frame, pointer, mask)
            if isinstance(outcome, Unknown):
                self._leave_uncomputed(op, spans, outcome)
        frame.update(dict.fromkeys(op.results, outcome))

    def _load(self, access: Access, pointer: Known, mask: Known | None, other: Held | None) -> Held:
        addresses, active = dense(pointer), np.True_ if mask is None else dense(mask)
        everywhere = bool(active.all())
        if not everywhere:
            addresses, active = np.broadcast_arrays(addresses, active)
        wanted = addresses.reshape(-1) if everywhere else addresses[active]
        if unknown := self._unknown_at(wanted, access):
            return unknown
        loaded = self._memory.read(wanted, access.element)
        if everywhere:
            return loaded.reshape(addresses.shape)
        if isinstance(other, Unknown):
            return other
        whole = np.zeros(addresses.shape, loaded.dtype)
        whole[active] = loaded
        return whole if other is None else np.where(active, whole, dense(other))

    def _store(
        self, op: Op, access: Access, frame: Frame, pointer: Known, mask: Known | None
    ) -> Held:
        """Returns what an atomic read."""
        shape = (len(frame.workgroups), *access.pointer.type.shape)
        active = np.broadcast_to(True if mask is None else dense(mask), shape)
        columns = []
        for held in (pointer, *(frame[value] for value in access.data)):
            if isinstance(held, Unknown):
                return held
            columns.append(np.broadcast_to(dense(held), shape)[active])
        addresses, *data = columns
        if access.operation == Operation.WRITE:
            self._memory.write(addresses, access.element, *data)
            return active
        if unknown := self._unknown_at(addresses, access):
            return unknown
        seen = np.zeros(shape, dtype_of(access.element))
        if op.name == "tt.atomic_cas":
            seen[active] = atomics.compare_and_swap(self._memory, addresses, access.element, *data)
        else:
            seen[active] = atomics.update(
                self._memory, op.keyword, addresses, access.element, *data
            )
        return seen

    def _poll(self, op: Op, access: Access, frame: Frame) -> Generator[Op, None, list[Held]]:
        pointer, _, _ = self._log(op, access, frame)
        expected = dense(known(self._recorder.kernel, op, frame[access.data[0]], "a wait"))
        while True:
            found = known(
                self._recorder.kernel, op, self._load(access, pointer, None, None), "a wait"
            )
            matched = dense(found) == expected
            if matched.all() or "timeout" in op.text:
                return [matched]
            yield op

    def _unknown_at(self, addresses: Array, access: Access) -> Unknown | None:
        for missing, own in self._memory.uncomputed_at(addresses, access.element):
            if own and not self._outputs:
                raise _NeedsOwnOutputError
            return missing.unknown
        return None

    def _leave_uncomputed(self, op: Op, spans: list[Span], stored: Unknown | None) -> None:
        for buffer, start, end in spans:
            unknown = stored or (buffer.own_uncomputed and buffer.own_uncomputed.unknown)
            unknown = unknown or self._recorder.not_computed(buffer, op)
            buffer.own_uncomputed = Uncomputed(unknown, start, end).joined(buffer.own_uncomputed)
