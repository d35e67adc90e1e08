"""Values that a capture did not compute, in a kernel or in a tensor."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Unknown:
    """A value that was not computed. It spreads to whatever is computed from it.

    Computing the outputs of `kernels` would give it; there are none if an operation is unknown.
    """

    cause: str
    kernels: frozenset[str] = frozenset()

    def also_needing(self, others: Iterable["Unknown"]) -> "Unknown":
        return Unknown(self.cause, self.kernels.union(*(other.kernels for other in others)))

    @property
    def remedy(self) -> str:
        if not self.kernels:
            return "Rewrite that step, try --interpret, or leave this kernel out with --kernel"
        flags = " ".join(f"--compute {kernel}" for kernel in sorted(self.kernels))
        return f"Add {flags} to have it computed, or use --interpret"


class Uncomputed(NamedTuple):
    """Bytes [start, end) of a storage may hold values that were not computed."""

    unknown: Unknown
    start: int
    end: int

    def joined(self, other: "Uncomputed | None") -> "Uncomputed":
        if other is None:
            return self
        unknown = self.unknown.also_needing([other.unknown])
        return Uncomputed(unknown, min(self.start, other.start), max(self.end, other.end))

    def meets(self, start: int, end: int) -> bool:
        return start < self.end and self.start < end
