"""Axes: where a value lies from 0 to 1, and the few round values to label."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numaloc.report.values import Format, number, percent, size

Label = Callable[[float], object]

# As many labels as fit across a phone.
_MAX_STEPS = 5


class Tick(NamedTuple):
    position: float
    text: str


@dataclass(frozen=True)
class Axis:
    """`label` names the quantity, and its unit unless the ticks carry it."""

    label: str
    low: float
    high: float
    labelled: Sequence[tuple[float, str]]
    is_log: bool = False

    def position(self, value: float) -> float:
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.position(value), text) for value, text in self.labelled]


def plain(value: float) -> str:
    """Short enough for an axis."""
    return str(number(value)) if value < 1e6 else f"{value:.3g}"


def linear_axis(label: str, values: Iterable[float], text: Label = plain, base: int = 10) -> Axis:
    """From zero to a round value. Base 2 suits bytes."""
    return _spanning(label, [0, *values], text, base)


def _spanning(label: str, known: Sequence[float], text: Label, base: int) -> Axis:
    least, most = min(known), max(known)
    rough_step = (most - least or 1) / _MAX_STEPS
    if base == 2:
        rough_step = max(rough_step, 1)  # there is no half a byte
    power = base ** math.floor(math.log(rough_step, base))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough_step * (1 - 1e-9))
    first = math.floor(least / step + 1e-9)
    last = max(math.ceil(most / step - 1e-9), first + 1)
    marks = [index * step for index in range(first, last + 1)]
    return Axis(label, marks[0], marks[-1], [(each, str(text(each))) for each in marks])


def log_axis(label: str, values: Iterable[float], text: Label = plain, base: int = 10) -> Axis:
    """Between powers of `base`. The values must be positive."""
    exponents = [round(math.log(each, base), 9) for each in values]
    first = math.floor(min(exponents))
    last = max(math.ceil(max(exponents)), first + 1)
    step = math.ceil((last - first) / _MAX_STEPS)
    marks = [float(base) ** each for each in range(first, last + 1, step)]
    labelled = [(each, str(text(each))) for each in marks]
    return Axis(label, marks[0], float(base) ** last, labelled, is_log=True)


def share_axis(label: str) -> Axis:
    return Axis(label, 0, 1, [(quarters / 4, f"{25 * quarters}%") for quarters in range(5)])


def axis_for(label: str, values: Iterable[float], show: Format) -> Axis:
    """The axis that suits the kind of quantity that `show` formats."""
    if show is percent:
        return share_axis(label)
    return linear_axis(label, values, show, 2 if show is size else 10)


def slowdown_axis(slowdowns: Iterable[float]) -> Axis:
    """Never so narrow that a percent or two looks like a trend."""
    return _spanning("Slowdown", [1, 1.1, *slowdowns], plain, 10)


def category_axis(label: str, names: Sequence[str]) -> Axis:
    """Value i is `names[i]`."""
    step = math.ceil(len(names) / (_MAX_STEPS + 1))
    return Axis(label, -0.5, len(names) - 0.5, list(enumerate(names))[::step])
