"""A kernel that was compiled only as far as its accesses' layouts, with the rest estimated.

The estimates follow what Triton's later stages usually do: loads that feed a product in a loop
are prefetched into the LDS, waves split a product's tile evenly, and a lane holds its share of
each floating-point tensor in registers.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from numaloc.sources.targets import REGISTERS_PER_WORKGROUP, Target
from numaloc.sources.triton.assembly import Kind, Matrix
from numaloc.sources.triton.costs import Cost
from numaloc.sources.triton.flow import COMBINERS, DOTS, LOOPS
from numaloc.sources.triton.ir import Block, Op, Value
from numaloc.sources.triton.kernel import Compilation, KernelCode
from numaloc.sources.triton.numbers import is_float, size_bytes
from numaloc.sources.triton.prefetch import Prefetch
from numaloc.sources.triton.products import dot_flops
from numaloc.sources.triton.timeline import find_steps
from numaloc.trace.instructions import MatrixKind, MatrixType
from numaloc.trace.model import Operation

_REGISTER_BYTES = 4
_LDS_ACCESS_BYTES = 16
_SMALLEST_PREFETCH_BYTES = 4
_SCALAR_REGISTERS = 24
_WARPGROUP_WAVES, _WARPGROUP_ROWS = 4, 64
_LEAST_ROWS = 16
# A wave holds a product's operands for this much of its depth at a time.
_FRAGMENT_DEPTH = 32
# Addresses and masks are computed once for each vector of elements.
_ELEMENTS_PER_ADDRESS = 8
_FREE = re.compile(r"arith\.constant|tt\.(splat|broadcast|expand_dims|reshape|trans)|scf\.|cf\.")
_TRANSCENDENTAL = re.compile(r"math\.(exp|log|sin|cos|r?sqrt)|arith\.divf|tt\.(precise|extern)")
_MATRIX_TYPES = {
    "f16": MatrixType.FP16,
    "bf16": MatrixType.BF16,
    "f32": MatrixType.FP32,
    "f64": MatrixType.FP64,
    "i8": MatrixType.INT8,
}


class _Split(NamedTuple):
    """A wave's part of a product: its tile, and the rows of each operand that it reads."""

    matrix: Matrix
    rows: int
    columns: int
    read_rows: tuple[float, float]

    @property
    def reads_lds_itself(self) -> bool:
        return self.matrix[1] in (MatrixKind.WARPGROUP, MatrixKind.ASYNC)


class EstimatedCode(KernelCode):
    def __init__(
        self, outline: Compilation, target: Target, stages: int, copies_to_lds: bool
    ) -> None:
        super().__init__(outline)
        flow = self.flow
        self._target, self._waves = target, self.resources.waves
        self._lanes = self._waves * target.lanes_per_wave
        self._splits = {op: self._split(op) for op in flow.ops if op.name in DOTS}
        # The loads that pass through the LDS, each with the product that it feeds.
        self._staged = {
            load: dot
            for dot in self._splits
            for each in _factors(dot)
            if (load := self._load(each))
        }
        buffers = {op: self._pipeline(op, stages, copies_to_lds) for op in flow.accesses}
        limit = self._register_limit()
        values, addresses = max(map(self._registers, flow.owner_of), key=sum)
        # The compiler computes an address again before it spills.
        spilled = max(values - limit, 0)
        self.resources = replace(
            self.resources,
            registers_per_lane=min(values + addresses, limit),
            lds_bytes=_peak(flow.entry, buffers),
            spill_bytes_per_lane=spilled * _REGISTER_BYTES,
        )
        costs: dict[Block, Cost] = defaultdict(Cost)
        for block, owner in flow.owner_of.items():
            if owner in flow.traced:
                costs[block] = self._cost(block, spilled)
        self.steps_before = find_steps(flow, self.issues, costs)

    def _load(self, value: Value) -> Op | None:
        """The load whose tile this is, but for steps that keep its number of elements."""
        op = self.flow.definitions.get(value)
        if op is None or op.name in DOTS or value in op.operands:
            return None
        if op in self.flow.accesses:
            return op
        alike = (each for each in op.operands if each.type.size == value.type.size)
        return next(filter(None, map(self._load, alike)), None)

    def _split(self, dot: Op) -> _Split:
        *_, rows, columns = dot.results[0].type.shape
        waves, arch = self._waves, self._target.arch
        element = _MATRIX_TYPES.get(dot.operands[0].type.element, MatrixType.FP8)
        kind = MatrixKind.WAVE
        if "inputPrecision = tf32" in dot.text and element == MatrixType.FP32:
            element = MatrixType.TF32
        if self._target.backend == "cuda" and element == MatrixType.FP32:
            kind = MatrixKind.VECTOR
        elif arch in (90, 100) and not (rows % _WARPGROUP_ROWS or waves % _WARPGROUP_WAVES):
            down = min(waves, rows // _LEAST_ROWS)
            rows, columns = rows // down, columns * down // waves
            kind = MatrixKind.WARPGROUP if arch == 90 else MatrixKind.ASYNC
            return _Split((element, kind), rows, columns, (rows, columns * rows / _WARPGROUP_ROWS))
        # A product that feeds another keeps whole rows in a wave.
        chained = sum(op.name in DOTS for op in self.flow.block_of[dot].ops) > 1
        for _ in range(waves.bit_length() - 1):
            if rows > _LEAST_ROWS and (chained or rows >= columns):
                rows //= 2
            else:
                columns = max(columns // 2, _LEAST_ROWS // 2)
        return _Split((element, kind), rows, columns, (rows, columns))

    def _pipeline(self, op: Op, stages: int, copies_to_lds: bool) -> int:
        """Settle how far ahead an access is issued, and return the LDS bytes that it takes."""
        access, issue, target = self.flow.accesses[op], self.issues[op], self._target
        tile_bytes = access.pointer.type.size * issue.element_bytes
        loop = self.flow.owner_of[self.flow.block_of[op]]
        asked = loop.word(r"tt\.num_stages = (\d+)")
        depth = int(asked or stages) - 1
        is_wide = issue.elements[0].shape[3] * issue.element_bytes >= _SMALLEST_PREFETCH_BYTES
        to_lds = is_wide and copies_to_lds
        if not (
            loop.name == "scf.for"
            and depth > 0
            and access.operation == Operation.READ
            and (op in self._staged or (asked and access.pointer.type.shape))
            and (is_wide or target.backend == "hip")
        ):
            return tile_bytes * (op in self._staged)
        # A tile that is still being read while the next arrives needs a buffer of its own.
        split = self._splits.get(self._staged.get(op, op))
        is_read_late = split is not None and split.reads_lds_itself
        buffers = depth + (is_read_late or (to_lds and target.backend == "hip"))
        if not to_lds:
            depth = 1  # it waits in registers
        elif buffers == 1:
            depth = 0  # it cannot start until the last one has been used
        prefetch = Prefetch(depth, late=depth > 0 and target.backend == "cuda")
        self.issues[op] = replace(issue, prefetch=prefetch, to_lds=to_lds)
        return tile_bytes * buffers

    def _held(self, value: Value) -> int:
        """The registers of a lane that hold its share of a floating-point tensor."""
        if not is_float(value.type.element):
            return 0
        share_bytes = value.type.size * size_bytes(value.type.element) / self._lanes
        return math.ceil(share_bytes / _REGISTER_BYTES)

    def _registers(self, block: Block) -> tuple[int, int]:
        """For values and for addresses. The values are what a loop carries, its largest
        temporary, and operands on their way to a product."""
        # These are updated in place, or live in the LDS.
        elsewhere = {*block.arguments, *block.ops[-1].operands}
        elsewhere |= {each for dot in self._splits for each in _factors(dot)}
        values = _SCALAR_REGISTERS + sum(map(self._held, block.arguments))
        temporary = addresses = 0
        for op in block.ops:
            if op in self._splits:
                values += self._fragments(op)
            elif op in self.flow.accesses and op.results:
                issue = self.issues[op]
                addresses += 2 * issue.elements[0].shape[1]
                if op in self._staged or issue.prefetch.depth:
                    values += 0 if issue.to_lds else issue.bytes_per_lane // _REGISTER_BYTES
                    continue
            if op.results and not _FREE.match(op.name):
                result = op.results[0]
                carried = (each for each in op.operands if each in block.arguments)
                if result not in elsewhere and all(each.type != result.type for each in carried):
                    temporary = max(temporary, self._held(result))
        return values + temporary, addresses

    def _fragments(self, dot: Op) -> int:
        split, factor = self._splits[dot], dot.operands[0].type
        if split.reads_lds_itself:
            return 0
        elements = (split.rows + split.columns) * min(factor.shape[-1], _FRAGMENT_DEPTH)
        lane_bytes = elements * size_bytes(factor.element) // self._target.lanes_per_wave
        return lane_bytes // _REGISTER_BYTES

    def _register_limit(self) -> int:
        if self._target.backend == "hip":
            return min(512, 2 * REGISTERS_PER_WORKGROUP // self._lanes)
        return min(255, REGISTERS_PER_WORKGROUP // self._lanes)

    def _cost(self, block: Block, spilled_registers: int) -> Cost:
        cost, lanes_per_wave = Cost(), self._target.lanes_per_wave
        amounts = cost.amounts

        def through_lds(wave_bytes: float) -> None:
            amounts[Kind.LDS_BYTES] += wave_bytes
            amounts[Kind.LDS] += wave_bytes / lanes_per_wave / _LDS_ACCESS_BYTES
            amounts[Kind.BARRIER] = max(amounts[Kind.BARRIER], 2)

        for op in block.ops:
            if split := self._splits.get(op):
                tiles = split.rows * split.columns / math.prod(op.results[0].type.shape[-2:])
                cost.matrix = split.matrix
                amounts[Kind.MATRIX] += dot_flops(op) * tiles
                factor = op.operands[0].type
                loaded = (self._load(each) is not None for each in _factors(op))
                rows = sum(
                    each * is_loaded
                    for each, is_loaded in zip(split.read_rows, loaded, strict=True)
                )
                wave_bytes = rows * factor.shape[-1] * size_bytes(factor.element)
                through_lds(wave_bytes)
                if split.reads_lds_itself:
                    amounts[Kind.LDS] -= wave_bytes / lanes_per_wave / _LDS_ACCESS_BYTES
            elif op in self.flow.accesses:
                issue = self.issues[op]
                if op in self._staged and not issue.to_lds:
                    through_lds(issue.bytes_per_lane * lanes_per_wave)
                elif self._splits and not op.results:  # a product's tile changes its layout
                    through_lds(2 * issue.bytes_per_lane * lanes_per_wave)
            elif op.results and not _FREE.match(op.name):
                self._add_arithmetic(op, cost)
        if self.flow.owner_of[block].name in LOOPS:
            amounts[Kind.SPILL] = spilled_registers
        return cost

    def _add_arithmetic(self, op: Op, cost: Cost) -> None:
        worked_on = (op.operands if op.name in COMBINERS else op.results)[0].type
        first = self.flow.definitions.get(op.operands[0]) if op.operands else None
        if op.name == "arith.addf" and first in self._splits:
            return
        elements = worked_on.size / self._lanes
        count = math.ceil(elements / (1 if is_float(worked_on.element) else _ELEMENTS_PER_ADDRESS))
        cost.amounts[Kind.VECTOR] += count
        cost.amounts[Kind.TRANSCENDENTAL] += count * bool(_TRANSCENDENTAL.match(op.name))
        if op.name in COMBINERS and not self._splits:
            cost.amounts[Kind.LDS] += self._lanes.bit_length()  # lanes swap partial results
            cost.amounts[Kind.BARRIER] += 2 * (self._waves > 1)


def _factors(dot: Op) -> list[Value]:
    return dot.operands[:2]


def _peak(op: Op, sizes: Mapping[Op, int]) -> int:
    """A block's own sizes add up, and the loops inside it take turns with the rest."""
    return max(
        (
            sum(sizes.get(each, 0) for each in block.ops)
            + max(_peak(each, sizes) for each in block.ops)
            for block in op.blocks
        ),
        default=0,
    )
