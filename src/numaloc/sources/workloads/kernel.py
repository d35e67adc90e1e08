"""One dispatch, described for all its workgroups at once in the order in which a wave runs it."""

import math
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numaloc.errors import InputError, unknown_name
from numaloc.sources.workloads.access import Access
from numaloc.sources.workloads.draft import Block, Draft, Step
from numaloc.sources.workloads.index import (
    Index,
    Integers,
    Mask,
    Uniform,
    as_uniform,
    checked_count,
)
from numaloc.sources.workloads.limits import MAX_ITEMS, MAX_TRIPS, check_limit
from numaloc.sources.workloads.tensor import Elements
from numaloc.trace.instructions import (
    AtomicKind,
    CachePolicy,
    Eviction,
    Known,
    MatrixKind,
    MatrixType,
    Ordering,
    Scope,
)
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind

_WIDEST_BYTES = 16
_ALL_LANES = Mask()
_LOAD_POLICIES = {
    ".ca": CachePolicy.CA,
    ".cg": CachePolicy.CG,
    ".cs": CachePolicy.CS,
    ".cv": CachePolicy.CV,
}
_STORE_POLICIES = {
    ".wb": CachePolicy.WB,
    ".cg": CachePolicy.CG,
    ".cs": CachePolicy.CS,
    ".wt": CachePolicy.WT,
}
_MATRIX_KINDS = {kind.name.lower(): kind for kind in MatrixKind}

AnyMask = Mask | NDArray[np.bool_]


class KernelBuilder:
    """Made by `WorkloadBuilder.kernel`.

    `x`, `y`, `z` and the linear `id` are NumPy arrays with an entry per workgroup. `wave`, `lane`,
    and what `items`, `tile` and `loop` return are indices: they take `+`, `-` and comparisons with
    each other and with such arrays, and `*`, `//` and `%` with numbers.
    """

    def __init__(self, draft: Draft, matrix_type: MatrixType) -> None:
        grid, resources = draft.grid, draft.resources
        self.waves = resources.waves
        self.threads = resources.waves * resources.lanes_per_wave
        self.id: Integers = np.arange(math.prod(grid))
        self.x, self.y, self.z = np.unravel_index(self.id, grid, order="F")
        self.wave = Index(lanes=np.arange(resources.waves).reshape(-1, 1, 1))
        self.lane = Index(lanes=np.arange(resources.lanes_per_wave).reshape(1, 1, -1))
        self.thread = self.wave * resources.lanes_per_wave + self.lane
        self._draft, self._matrix_type = draft, matrix_type
        self._loop_trips = 0

    def items(self, count: int) -> Index:
        """0 to count - 1: the elements that each lane holds of a tile."""
        check_limit(
            checked_count("items", count, least=1), MAX_ITEMS, "elements of a tile in one lane"
        )
        return Index(lanes=np.arange(count).reshape(1, -1, 1))

    def tile(self, rows: int, columns: int, vector: int = 8) -> tuple[Index, Index]:
        """The (row, column) of each lane's items in Triton's blocked layout.

        Lanes run along a row with up to `vector` adjacent elements each. A tile that is too small
        for the workgroup is repeated.
        """
        per_lane = -(-checked_count("a tile's size", rows * columns, least=1) // self.threads)
        vector = math.gcd(vector, columns, 1 << (per_lane.bit_length() - 1))
        item = self.items(-(-per_lane // vector) * vector)
        place = (item // vector * self.threads + self.thread) * vector + item % vector
        return place // columns % rows, place % columns

    def load(
        self,
        elements: Elements,
        mask: AnyMask = _ALL_LANES,
        max_width_bytes: int = _WIDEST_BYTES,
        *,
        cache_modifier: str = "",
        to_lds: bool = False,
    ) -> None:
        """Issue the loads; `wait` for them. Lanes outside the tensor or the mask do nothing."""
        facts = _plain(cache_modifier, _LOAD_POLICIES) | {"to_lds": Known.of(to_lds)}
        self._access(Operation.READ, elements, mask, max_width_bytes, polled=Known.NO, **facts)

    def store(
        self,
        elements: Elements,
        mask: AnyMask = _ALL_LANES,
        max_width_bytes: int = _WIDEST_BYTES,
        *,
        cache_modifier: str = "",
    ) -> None:
        facts = _plain(cache_modifier, _STORE_POLICIES)
        self._access(Operation.WRITE, elements, mask, max_width_bytes, **facts)

    def atomic(self, elements: Elements, mask: AnyMask = _ALL_LANES) -> None:
        """An atomic of which nothing more is known."""
        self._access(Operation.ATOMIC, elements, mask, elements.tensor.element_bytes)

    def atomic_add(self, elements: Elements, mask: AnyMask = _ALL_LANES) -> None:
        """A relaxed addition that returns nothing. Pairs of 2-byte elements are packed."""
        self._access(
            Operation.ATOMIC,
            elements,
            mask,
            max(elements.tensor.element_bytes, 4),
            scope=Scope.DEVICE,
            ordering=Ordering.RELAXED,
            atomic_kind=AtomicKind.REDUCTION,
            polled=Known.NO,
            result_used=Known.NO,
        )

    def wait(self, in_flight: int = 0) -> None:
        """Stall until all but the latest `in_flight` calls of `load` have their data."""
        self._draft.add(Step(OpKind.WAIT, checked_count("in_flight", in_flight)))

    def barrier(self) -> None:
        self._draft.add(Step(OpKind.BARRIER))

    def compute(
        self,
        *,
        vector: int = 0,
        lds: int = 0,
        matrix_flops: int = 0,
        barriers: int = 0,
        transcendental: int = 0,
        lds_bytes: int = 0,
        matrix_kind: str = "unknown",
        serial: bool | None = None,
    ) -> None:
        """What each wave executes: vector and LDS instructions, and FLOPs on the matrix cores.

        `transcendental` of the vector instructions are such, and the LDS ones move `lds_bytes`.
        `serial` says whether the matrix and the vector work wait for each other's results.
        With `barriers`, the work is cut into that many parts, and a barrier follows each.
        """
        if matrix_kind not in _MATRIX_KINDS:
            raise unknown_name("matrix_kind", matrix_kind, _MATRIX_KINDS)
        parts = max(barriers, 1)
        amounts = {
            "matrix_flops": matrix_flops,
            "vector_instructions": vector,
            "lds_instructions": lds,
            "transcendental_instructions": transcendental,
            "lds_bytes": lds_bytes,
        }
        totals = {name: checked_count("an amount of work", each) for name, each in amounts.items()}
        check_limit(max(vector, lds, lds_bytes), MAX_TRIPS, "instructions in one step")
        if transcendental > vector:
            raise InputError("`vector` includes the transcendental instructions; raise it")
        facts: dict[str, Any] = {
            "matrix_type": self._matrix_type if matrix_flops else MatrixType.UNKNOWN,
            "matrix_kind": _MATRIX_KINDS[matrix_kind],
            "serial": Known.UNKNOWN if serial is None else Known.of(serial),
        }
        for part in range(parts):
            shares = {name: (total + part) // parts for name, total in totals.items()}
            if any(shares.values()):
                work = self._draft.builder.add_work(**shares, **facts)
                self._draft.add(Step(OpKind.COMPUTE, work))
            if barriers:
                self.barrier()

    def loop(self, start: Uniform, stop: Uniform, step: int = 1) -> Iterator[Index]:
        """`for i in kernel.loop(start, stop, step)` runs its body once, with a symbolic `i`."""
        if self._loop_trips:
            raise InputError("kernel.loop does not nest; make the outer loop a Python `range`")
        step = checked_count("a loop's step", step, least=1)
        first = as_uniform(start)
        trips = -((first - as_uniform(stop)) // step)
        self._check_length(trips)
        longest = max(int(trips.max()), 1)
        check_limit(longest, MAX_TRIPS, "iterations of a loop")
        blocks = self._draft.blocks
        blocks.append(Block(blocks[-1].workgroups, trips))
        self._loop_trips = longest
        yield Index(first, step, trips=longest)
        self._loop_trips = 0
        blocks.append(Block(blocks[-1].workgroups))

    def exit(self, where: NDArray[np.bool_]) -> None:
        """End the workgroups for which `where` holds."""
        self._draft.check_no_loop_is_open()
        blocks = self._draft.blocks
        staying = np.broadcast_to(np.logical_not(where), self.id.shape)
        blocks.append(Block(blocks[-1].workgroups[staying[blocks[-1].workgroups]]))

    def _access(
        self, operation: Operation, elements: Elements, mask: AnyMask, widest: int, **facts: Any
    ) -> None:
        address, tensor, mask = elements.address, elements.tensor, elements.inside & mask
        for index in (address, *mask.negatives):
            if index.trips not in (0, self._loop_trips):
                raise InputError("a loop's index is used outside that loop")
            self._check_length(index.uniform)
        lane_parts = [address.lanes, *(table.lane_class for table in address.tables)]
        scalar = operation == Operation.READ and all(part.size == 1 for part in lane_parts)
        line = sys._getframe(2).f_lineno
        draft = self._draft
        draft.operands.add(tensor.operand)
        draft.add(
            Access(
                draft.builder,
                operation,
                address,
                mask,
                threads=(self.waves, draft.resources.lanes_per_wave),
                element_bytes=tensor.element_bytes,
                max_width_bytes=widest,
                site_of_width=partial(draft.site, tensor.operand, line, operation, scalar, facts),
            )
        )

    def _check_length(self, per_workgroup: Integers) -> None:
        if len(per_workgroup) not in (1, len(self.id)):
            raise InputError(
                f"an array needs an entry for each of the {len(self.id)} workgroups, but has "
                f"{len(per_workgroup)}; index it with kernel.x, y or z"
            )


def _plain(cache_modifier: str, policies: dict[str, CachePolicy]) -> dict[str, int]:
    """The facts of a load or store that is no atomic."""
    if cache_modifier and cache_modifier not in policies:
        raise unknown_name("cache_modifier", cache_modifier, policies)
    return {
        "cache_policy": policies.get(cache_modifier, CachePolicy.DEFAULT),
        "eviction": Eviction.NORMAL,
        "scope": Scope.NONE,
        "ordering": Ordering.PLAIN,
    }
