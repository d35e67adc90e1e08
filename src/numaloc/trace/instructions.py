"""What a trace knows about a kernel's instructions. Mirrors csrc/trace/instructions.hpp."""

from enum import IntEnum


class CachePolicy(IntEnum):
    """The cache modifiers of PTX and Triton."""

    UNKNOWN = 0
    DEFAULT = 1
    CA = 2
    CG = 3
    CS = 4
    CV = 5
    WB = 6
    WT = 7


class Eviction(IntEnum):
    UNKNOWN = 0
    NORMAL = 1
    FIRST = 2
    LAST = 3


class Scope(IntEnum):
    UNKNOWN = 0
    NONE = 1
    WORKGROUP = 2
    DEVICE = 3
    SYSTEM = 4


class Ordering(IntEnum):
    UNKNOWN = 0
    PLAIN = 1
    VOLATILE = 2
    RELAXED = 3
    ACQUIRE = 4
    RELEASE = 5
    ACQUIRE_RELEASE = 6


class AtomicKind(IntEnum):
    UNKNOWN = 0
    REDUCTION = 1
    EXCHANGE = 2
    COMPARE_AND_SWAP = 3


class Known(IntEnum):
    UNKNOWN = 0
    NO = 1
    YES = 2

    @classmethod
    def of(cls, holds: bool) -> "Known":
        return cls.YES if holds else cls.NO


class MatrixType(IntEnum):
    UNKNOWN = 0
    FP64 = 1
    FP32 = 2
    TF32 = 3
    FP16 = 4
    BF16 = 5
    FP8 = 6
    INT8 = 7
    FP6 = 8
    FP4 = 9


class MatrixKind(IntEnum):
    UNKNOWN = 0
    VECTOR = 1
    WAVE = 2
    WARPGROUP = 3
    ASYNC = 4
