"""The configurations of an autotuned launch, traced whole or in part, leaving no mark on it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from numaloc.errors import InputError
from numaloc.sources.targets import Target
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.tensors import unseen
from numaloc.sources.triton.estimates import EstimatedCode
from numaloc.sources.triton.fast_route import run_fast
from numaloc.sources.triton.internals.autotuned import (
    AutotunedLaunch,
    Config,
    Variant,
    compiling_for,
)
from numaloc.sources.triton.internals.compiled import Compiled, compilation_of
from numaloc.sources.triton.internals.early import EarlyCompiler
from numaloc.sources.triton.ir import Op
from numaloc.sources.triton.kernel import KernelCode
from numaloc.sources.triton.numbers import Array
from numaloc.sources.triton.recorder import Recorder
from numaloc.trace.model import Dispatch, Operation

# Where innermost loops are cut short, those around them stop after this many iterations.
_OUTER_ITERATIONS = 4
_GOLDEN_SHARE = (math.sqrt(5) - 1) / 2


class Iterations(NamedTuple):
    """Of innermost loops, summed over the traced workgroups.

    `entered` are those that the loops which ran would have had if left alone, and `whole` adds
    the loops that were never reached. Of those that ran, `affine` were logged all at once.
    """

    ran: int
    entered: int
    whole: float
    affine: int


class Rehearsal(NamedTuple):
    """`workgroups` also counts those that touched nothing, which the dispatch does not hold.

    `by_length` has the ids that it does hold, from the shortest loops to the longest.
    """

    dispatch: Dispatch
    workgroups: int
    iterations: Iterations
    by_length: Array


@dataclass(frozen=True)
class Candidate:
    variant: Variant
    code: KernelCode
    device: Device

    @property
    def workgroups(self) -> int:
        return math.prod(max(extent, 0) for extent in self.variant.grid)

    @property
    def lds_bytes(self) -> int:
        return self.code.resources.lds_bytes

    @property
    def can_be_sampled(self) -> bool:
        """Not if workgroups wait for each other or share out their work as they go."""
        flow = self.code.flow
        steering = flow.needed(flow.accesses, ())
        return not any(
            op.name == "tt.atomic_poll"
            or (access.operation == Operation.ATOMIC and not steering.isdisjoint(op.results))
            for op, access in flow.accesses.items()
        )

    def spread(self, count: int) -> Array:
        """About `count` workgroups from all over the grid, in step with none of its axes."""
        if count >= self.workgroups:
            return np.arange(self.workgroups)
        shares = (0.5 + (np.arange(count) - (count - 1) / 2) * _GOLDEN_SHARE) % 1
        return np.unique((shares * self.workgroups).astype(np.int64))

    def rehearse(
        self, workgroups: Array | None = None, max_iterations: int | None = None
    ) -> Rehearsal:
        """Trace all or some `workgroups` (ascending), with loops cut to `max_iterations`."""
        if not self.workgroups:
            raise InputError("its grid is empty")
        with unseen(), self.device.lock:
            recorder = _Rehearser(self, workgroups, max_iterations)
            try:
                run_fast(recorder, outputs=False)
                return recorder.rehearsal()
            finally:
                recorder.memory.undo()


def compiled_candidate(variant: Variant, kernel: Compiled, device: Device) -> Candidate:
    return Candidate(variant, KernelCode(compilation_of(kernel, variant.target)), device)


class Outliner:
    """Makes a launch's candidates with estimated code."""

    def __init__(self, launch: AutotunedLaunch, target: Target, device: Device) -> None:
        self._launch, self._target, self._device = launch, target, device
        self.compiler = EarlyCompiler(target)

    def __call__(self, config: Config) -> Candidate:
        variant = Variant(self._launch, config, self._target)
        outline = self.compiler.outline(variant)
        code = EstimatedCode(
            outline, self._target, variant.options.num_stages, self.compiler.copies_to_lds
        )
        return Candidate(variant, code, self._device)


class _Rehearser(Recorder):
    def __init__(
        self, candidate: Candidate, workgroups: Array | None, max_iterations: int | None
    ) -> None:
        variant, flow = candidate.variant, candidate.code.flow
        super().__init__(candidate.code, variant.grid, variant.parameters, candidate.device)
        self.ids = self.ids if workgroups is None else workgroups
        # A loop over scalars is looking something up, and is left to finish.
        nests = [
            [each for each in flow.ancestors(op) if each.name == "scf.for"]
            for op, access in flow.accesses.items()
            if access.pointer.type.shape
        ]
        outer = {loop for nest in nests for loop in nest[1:]}
        self._nests = {nest[0]: nest[1:] for nest in nests if nest and nest[0] not in outer}
        self._limits: dict[Op, int] = {}
        if max_iterations is not None:
            self._limits = dict.fromkeys(outer, _OUTER_ITERATIONS)
            self._limits |= dict.fromkeys(self._nests, max_iterations)

    def start_again(self) -> None:
        super().start_again()
        self._wanted: Counter[Op] = Counter()
        self._ran: Counter[Op] = Counter()
        self._lengths = np.zeros(len(self.ids), np.int64)
        self._affine = 0

    @contextmanager
    def loop(self, workgroups: Array, trips: Array, steps_bytes: dict[Op, Array]) -> Iterator[None]:
        self._affine += int(trips.sum())
        with super().loop(workgroups, trips, steps_bytes):
            yield

    def iterations_to_run(self, loop: Op, wanted: Array, workgroups: Array) -> Array:
        allowed = np.minimum(wanted, self._limits[loop]) if loop in self._limits else wanted
        self._wanted[loop] += int(np.broadcast_to(wanted, workgroups.shape).sum())
        self._ran[loop] += int(np.broadcast_to(allowed, workgroups.shape).sum())
        self._lengths[np.searchsorted(self.ids, workgroups)] += wanted
        return allowed

    def rehearsal(self) -> Rehearsal:
        dispatch = self.finish()
        ids = dispatch.workgroup_ids.astype(np.int64)
        order = np.argsort(self._lengths[np.searchsorted(self.ids, ids)], kind="stable")
        return Rehearsal(dispatch, len(self.ids), self._iterations(), ids[order])

    def _iterations(self) -> Iterations:
        def repeats(loops: Sequence[Op]) -> float:
            return math.prod(self._wanted[each] / max(self._ran[each], 1) for each in loops)

        return Iterations(
            sum(self._ran[loop] for loop in self._nests),
            sum(self._wanted[loop] for loop in self._nests),
            sum(self._wanted[loop] * repeats(around) for loop, around in self._nests.items()),
            self._affine,
        )


@contextmanager
def rehearsing(target: Target) -> Iterator[Device]:
    """Gives the device to trace on: a running capture's, or else one that works on copies."""
    with compiling_for(target):
        yield Device.of_capture or Device(is_real=True)
