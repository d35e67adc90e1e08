"""Which dispatches need not run, because they would find the caches as an earlier one did.

An LRU cache holds what was used last. So once a sequence of dispatches has run twice in a row, a
third time begins from the state that the second began from, and ends in the state that it left.
"""

from collections import defaultdict
from collections.abc import Sequence

# A dispatch may come several times within a period.
_TRIED_PERIODS = 8


def stand_ins(numbers: Sequence[int]) -> list[int]:
    """For each dispatch, the index of the one that runs for it. Repeats have equal `numbers`."""
    found: list[int] = []
    seen_at: dict[int, list[int]] = defaultdict(list)
    while (at := len(found)) < len(numbers):
        periods = (at - earlier for earlier in seen_at[numbers[at]][: -_TRIED_PERIODS - 1 : -1])
        period = next((each for each in periods if _is_third_time(numbers, at, each)), 0)
        found += found[-period:] if period else [at]
        for passed in range(at, len(found)):
            seen_at[numbers[passed]].append(passed)
    return found


def _is_third_time(numbers: Sequence[int], at: int, period: int) -> bool:
    return 2 * period <= at <= len(numbers) - period and all(
        numbers[each] == numbers[each - period] == numbers[each - 2 * period]
        for each in range(at, at + period)
    )
