"""One configuration's failure must not cost the others their ranking."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from numaloc.errors import NumalocError
from numaloc.sources.triton.internals.autotuned import AutotunedLaunch, UnusableError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Failures:
    """Reasons, by position. The `unusable` cannot run; the `unjudged` may, for all we know."""

    def __init__(self) -> None:
        self.unusable: dict[int, str] = {}
        self.unjudged: dict[int, str] = {}

    def attempt(self, position: int, work: Callable[[], Outcome]) -> Outcome | None:
        try:
            return work()
        except UnusableError as error:
            self.unusable[position] = str(error)
        except Exception as error:
            self.unjudged[position] = describe_error(error)
        return None

    def each(
        self, items: Mapping[int, Item], work: Callable[[Item], Outcome]
    ) -> dict[int, Outcome]:
        """The outcomes of those that did not fail."""
        outcomes = {at: self.attempt(at, partial(work, item)) for at, item in items.items()}
        return {at: outcome for at, outcome in outcomes.items() if outcome is not None}

    def describe(self, launch: AutotunedLaunch) -> str:
        return (
            f"{len(self.unjudged)} of {launch.kernel}'s {len(launch.configs)} configurations could "
            f"not be judged: {self.unjudged[min(self.unjudged)]}"
        )


def describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, NumalocError) else f"{type(error).__name__}: {error}"
