"""The pipelined main loop of a tiled matrix product, and what it occupies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from numaloc.sources.workloads.builtin.layouts import tiles
from numaloc.sources.workloads.index import Index, Integers, Uniform
from numaloc.sources.workloads.kernel import KernelBuilder
from numaloc.sources.workloads.tensor import Tensor

# Issues one operand's load for a step along K.
StepLoad = Callable[[Index | int], None]

_VECTOR_BYTES = 16
_REGISTER_BYTES = 4
_WARPGROUP_WAVES, _WARPGROUP_ROWS = 4, 64
# Rounded from what Triton compiles for such products.
_INDEX_REGISTERS = 32
_FRAGMENT_BYTES = 64  # of each of a wave's rows and columns, held in registers at once
_SETUP_INSTRUCTIONS, _STEP_INSTRUCTIONS, _INSTRUCTIONS_PER_LOAD = 100, 10, 3
_INSTRUCTIONS_PER_SCALING = 2  # the product of the two scales, and an FMA


@dataclass(frozen=True)
class Tiling:
    """A workgroup makes m x n outputs, k deep a step, with loads `stages` - 1 steps ahead.

    A `hand_scheduled` loop has one barrier where a compiler's has two, and with 2 stages it passes
    its tiles through registers, writing them to LDS among its products. With `block_scales`, each
    step's product is scaled before it is added.
    """

    m: int
    n: int
    k: int
    waves: int
    stages: int
    element_bytes: int = 2
    lanes_per_wave: int = 64
    shares_depth: bool = False  # each wave takes a part of k, where the tile is too small to divide
    hand_scheduled: bool = False
    block_scales: bool = False
    is_async: bool = False  # products read the LDS as they run, and so hold one more buffer

    @property
    def step_bytes(self) -> int:
        return (self.m + self.n) * self.k * self.element_bytes

    @property
    def lds_bytes(self) -> int:
        return max(self.stages - 1 + self._uses_warpgroups, 1) * self.step_bytes

    @property
    def registers_per_lane(self) -> int:
        fragments = tiles(self._wave_edges * _FRAGMENT_BYTES, _REGISTER_BYTES * self.lanes_per_wave)
        return self._accumulators + fragments * (not self._uses_warpgroups) + _INDEX_REGISTERS

    @property
    def _fills_warpgroup(self) -> bool:
        return self.waves >= _WARPGROUP_WAVES and self.m >= _WARPGROUP_ROWS

    @property
    def _uses_warpgroups(self) -> bool:
        return self.is_async and self._fills_warpgroup

    @property
    def _copies_to_lds(self) -> bool:
        return self.stages > (2 if self.hand_scheduled else 1)

    @property
    def _accumulators(self) -> int:
        return tiles(self.m * self.n, self.waves * self.lanes_per_wave)

    @property
    def _wave_edges(self) -> int:
        """The rows plus the columns of a wave's part of the tile, which is as square as can be."""
        return min(
            max(tiles(self.m, down), 16) + max(tiles(self.n, self.waves // down), 16)
            for down in range(1, self.waves + 1)
            if self.waves % down == 0
        )

    def loader(
        self, kernel: KernelBuilder, tensor: Tensor, top: Integers, rows: int, start: Uniform = 0
    ) -> StepLoad:
        """For `rows` rows from `top` of a tensor indexed [row, depth], from depth `start` on."""
        vector = _VECTOR_BYTES // self.element_bytes
        if tensor.strides_bytes[1] <= tensor.strides_bytes[0]:
            row, depth = kernel.tile(rows, self.k, vector)
        else:
            depth, row = kernel.tile(self.k, rows, vector)
        return lambda step: kernel.load(
            tensor[top + row, depth + start + step * self.k], to_lds=self._copies_to_lds
        )

    def prefetch(self, kernel: KernelBuilder, loads: Sequence[StepLoad], steps: int) -> None:
        """Work out the addresses, and fill the pipeline for `multiply`."""
        kernel.compute(vector=_SETUP_INSTRUCTIONS)
        for step in range(min(self.stages - 1, steps)):
            for load in loads:
                load(step)

    def multiply(self, kernel: KernelBuilder, loads: Sequence[StepLoad], steps: Uniform) -> None:
        """If `steps` differs between workgroups, `prefetch` is given the most."""
        most = int(np.max(steps))
        ahead = min(self.stages - 1, most)
        for step in kernel.loop(ahead, steps) if ahead < most else ():
            if ahead:
                self._await(kernel, (ahead - 1) * len(loads))
            for load in loads:
                load(step)
            if not ahead:
                self._await(kernel, 0)
            self._step(kernel)
        for later in reversed(range(ahead)):
            self._await(kernel, later * len(loads))
            self._step(kernel)

    def convert(self, kernel: KernelBuilder, output_bytes: int) -> None:
        """Round the accumulators, and pass them through LDS into rows that can be stored."""
        moved_bytes = 2 * self._accumulators * output_bytes
        kernel.compute(
            vector=self._accumulators,
            lds=tiles(moved_bytes, _VECTOR_BYTES),
            lds_bytes=moved_bytes * self.lanes_per_wave,
            barriers=1,
        )

    def _await(self, kernel: KernelBuilder, in_flight: int) -> None:
        kernel.wait(in_flight)
        kernel.barrier()

    def _step(self, kernel: KernelBuilder) -> None:
        instruction_bytes = _VECTOR_BYTES * self.lanes_per_wave
        written_bytes = tiles(self.step_bytes, self.waves)
        read_bytes = self._wave_edges * self.k * self.element_bytes
        if self.shares_depth:
            read_bytes = written_bytes
        loads = tiles(written_bytes, instruction_bytes)
        scaling = _INSTRUCTIONS_PER_SCALING * self._accumulators * self.block_scales
        kernel.compute(
            vector=_STEP_INSTRUCTIONS + _INSTRUCTIONS_PER_LOAD * loads + scaling,
            lds=tiles(read_bytes, instruction_bytes),
            lds_bytes=read_bytes + (0 if self._copies_to_lds else written_bytes),
            matrix_flops=2 * self.m * self.n * self.k // self.waves,
            matrix_kind="unknown" if self._fills_warpgroup else "wave",
            serial=self.block_scales,
            barriers=int(not self.hand_scheduled),  # all must have read a buffer before its refill
        )
