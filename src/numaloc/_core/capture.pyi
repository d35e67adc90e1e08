from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numaloc._core.trace import ProgramBuilder

class DispatchLog:
    """The ops of one dispatch's workgroups, which are known by linear id."""

    def __init__(self, builder: ProgramBuilder, grid: tuple[int, int, int], waves: int) -> None: ...
    @property
    def unrolled_ops(self) -> int: ...
    def add_lane_map(
        self,
        shape: Sequence[int],
        elements: ArrayLike,
        element_bytes: int,
        site: int,
        narrow_site: int,
    ) -> int: ...
    def access(
        self,
        workgroups: ArrayLike,
        lane_map: int,
        addresses: Sequence[ArrayLike],
        masks: Sequence[ArrayLike],
        trips: ArrayLike = (),
        steps_bytes: ArrayLike = (),
    ) -> NDArray[np.int64]:
        """Log the sum of `addresses` where all `masks` hold; return (low, high) pairs, flat."""

    def begin_loop(self, workgroups: ArrayLike, trips: ArrayLike, /) -> None: ...
    def end_loop(self, workgroups: ArrayLike, /) -> None: ...
    def append(self, workgroups: ArrayLike, ops: NDArray[np.void], /) -> None: ...
    def retire(self, workgroups: ArrayLike, /) -> None: ...
