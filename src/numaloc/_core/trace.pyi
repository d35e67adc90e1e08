from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

OP: np.dtype[np.void]
NO_TABLE: int
UNKNOWN_DIE: int
ADDRESS_LIMIT: int

class Program:
    """What one dispatch's waves do; csrc/trace/program.hpp describes the columns."""

    def __init__(self, grid: tuple[int, int, int], columns: Mapping[str, NDArray[Any]]) -> None: ...
    def equals(self, other: Program, /) -> bool: ...
    @property
    def grid(self) -> tuple[int, int, int]: ...
    @property
    def columns(self) -> dict[str, NDArray[Any]]: ...
    @property
    def num_records(self) -> int: ...
    @property
    def workgroup_ids(self) -> NDArray[np.uint64]: ...
    @property
    def records_by_workgroup(self) -> NDArray[np.uint64]:
        """A measure of work, which tells working workgroups from those that exit early."""

class ProgramBuilder:
    def __init__(self) -> None: ...
    def add_site(
        self,
        operation: int,
        width_bytes: int,
        line: int = 0,
        column: int = 0,
        scalar: bool = False,
        cache_policy: int = 0,
        eviction: int = 0,
        scope: int = 0,
        ordering: int = 0,
        atomic_kind: int = 0,
        polled: int = 0,
        result_used: int = 0,
        to_lds: int = 0,
        same_value: int = 0,
    ) -> int: ...
    def add_work(
        self,
        matrix_flops: int = 0,
        vector_instructions: int = 0,
        lds_instructions: int = 0,
        transcendental_instructions: int = 0,
        spill_instructions: int = 0,
        lds_bytes: int = 0,
        matrix_type: int = 0,
        matrix_kind: int = 0,
        serial: int = 0,
    ) -> int: ...
    def add_table(self, offsets_bytes: ArrayLike, /) -> int: ...
    def add_tiles(
        self, addresses: ArrayLike, active: ArrayLike
    ) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """Intern [tile, wave, instruction, lane] arrays; return each tile's id and address."""

    def append(
        self, workgroups: ArrayLike, first_wave: int, num_waves: int, ops: NDArray[np.void]
    ) -> None:
        """Give ops[i, :] to the waves of the workgroup at workgroups[i] = (x, y, z)."""

    def finish(
        self,
        grid: tuple[int, int, int] | None = None,
        assume_waits: bool = False,
        fold_loops: bool = True,
    ) -> Program: ...
