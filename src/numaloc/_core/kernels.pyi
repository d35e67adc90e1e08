import numpy as np
from numpy.typing import ArrayLike, NDArray

from numaloc._core import Progress
from numaloc._core.footprint import AccessMap

_Addresses = NDArray[np.uint64]
_Integers = NDArray[np.int64]

def segment(
    addresses: _Addresses, offsets: _Addresses, /
) -> tuple[_Integers, _Addresses, _Integers, _Integers]: ...
def dominant_stride(addresses: _Addresses, /) -> int: ...
def merge(
    starts: _Addresses, ends: _Addresses, gap_bytes: int, /
) -> tuple[_Addresses, _Addresses]: ...
def overlap(
    a_starts: _Addresses, a_ends: _Addresses, b_starts: _Addresses, b_ends: _Addresses, /
) -> int: ...
def bytes_by_bin_and_column(
    access: AccessMap,
    bin_of_workgroup: ArrayLike,
    bins: int,
    origin: int,
    width_bytes: int,
    columns: int,
    progress: Progress,
    /,
) -> NDArray[np.uint64]: ...
