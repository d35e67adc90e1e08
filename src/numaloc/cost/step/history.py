"""Which dispatch last used each byte, tensor by tensor."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from numaloc.trace.model import Operand

User = TypeVar("User")


class LastUsers(Generic[User]):
    """An operand counts as all the bytes from its first to its last."""

    def __init__(self) -> None:
        self._ends: list[int] = []
        self._spans: list[tuple[int, User]] = []  # disjoint and ascending: the start, and who

    def within(self, operand: Operand) -> Iterator[tuple[User, int]]:
        """Each last user of some of its bytes, and of how many."""
        for at in self._meeting(operand):
            start, user = self._spans[at]
            yield user, min(self._ends[at], operand.end) - max(start, operand.base)

    def assign(self, operand: Operand, user: User) -> None:
        met = self._meeting(operand)
        ends, spans = [operand.end], [(operand.base, user)]
        if met and self._spans[met[0]][0] < operand.base:
            ends, spans = [operand.base, *ends], [self._spans[met[0]], *spans]
        if met and self._ends[met[-1]] > operand.end:
            ends.append(self._ends[met[-1]])
            spans.append((operand.end, self._spans[met[-1]][1]))
        self._ends[met.start : met.stop], self._spans[met.start : met.stop] = ends, spans

    def _meeting(self, operand: Operand) -> range:
        first = last = bisect_right(self._ends, operand.base)
        while last < len(self._spans) and self._spans[last][0] < operand.end:
            last += 1
        return range(first, last)


class Touch(NamedTuple):
    """The index of a dispatch, and the share of an operand's bytes that it touched."""

    at: int
    share: float
