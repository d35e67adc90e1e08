from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress
from numaloc._core.trace import Program

DROP_REASONS: tuple[str, ...]

class NamedRanges:
    def __init__(self, ascending: Sequence[tuple[int, int]], /) -> None: ...

class Assembly:
    dropped_lanes: list[int]
    waves_per_workgroup: int
    doubtful_kept_records: int
    doubtful_dropped_lanes: int
    waves: int
    restarted_waves: int
    wrapped_axis: int | None
    def take_program(self) -> Program | None: ...

class Recording:
    """One dispatch's records before inference. `append` empties its argument, `assemble` itself."""

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(
        self,
        addresses: NDArray[np.uint64],
        offsets: NDArray[np.int64],
        columns: Sequence[NDArray[np.uint32]],
        filter_lanes: bool,
    ) -> None:
        """The columns are x, y, z, wave, line, column, operation and width_bytes."""

    def copy(self) -> Recording: ...
    def append(self, later: Recording, /) -> None: ...
    def assemble(
        self,
        filter_lanes: bool,
        grid: tuple[int, int, int] | None,
        named: NamedRanges,
        progress: Progress,
    ) -> Assembly: ...
