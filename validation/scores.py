"""How far the predictions are from the measurements."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from validation.predict import roofline_seconds
from validation.rows import Caches, Row

GAIN, ALL = "gain", "all held-out rows"


@dataclass(frozen=True)
class Point:
    """One quantity of one row. A gain is the baseline's time over the row's."""

    row: Row
    quantity: str
    measured: float
    predicted: float
    roofline: float | None = None

    @property
    def error(self) -> float:
        return self.error_of(self.predicted)

    def error_of(self, value: float) -> float:
        """A difference for rates and gains, and a share of the measurement for the others."""
        absolute = self.quantity == GAIN or self.quantity.endswith("rate")
        return (value - self.measured) / (1 if absolute else self.measured)


def points_of(rows: Sequence[Row], predictions: Iterable[Mapping[str, float]]) -> Iterator[Point]:
    baselines: dict[object, Point] = {}
    for row, predicted in zip(rows, predictions, strict=True):
        for quantity, measured in row.measured.items():
            roofline = roofline_seconds(row) if quantity == "seconds" else None
            point = Point(row, quantity, measured, predicted.get(quantity, 0), roofline)
            yield point
            if quantity == "seconds" and row.comparison is not None:
                base = baselines.setdefault((row.table, row.comparison), point)
                if base is not point:  # a roofline knows nothing of order
                    yield Point(
                        row, GAIN, base.measured / measured, base.predicted / point.predicted, 1
                    )


@dataclass(frozen=True)
class Score:
    """The errors of one quantity. `bias` keeps their signs, and the others do not."""

    table: str
    quantity: str
    rows: int
    fitted: bool
    median: float
    mean: float
    worst: float
    bias: float
    roofline_mean: float | None

    @classmethod
    def of(cls, table: str, points: Sequence[Point]) -> "Score":
        errors = [point.error for point in points]
        sizes = list(map(abs, errors))
        roofline = [abs(each.error_of(each.roofline)) for each in points if each.roofline]
        return cls(
            table,
            points[0].quantity,
            len(points),
            all(point.row.fitted for point in points),
            statistics.median(sizes),
            statistics.fmean(sizes),
            math.copysign(max(sizes), max(errors, key=abs)),
            statistics.fmean(errors),
            statistics.fmean(roofline) if roofline else None,
        )


def _held_out_times(points: Iterable[Point]) -> list[Point]:
    """Each measurement once, so without a table's second way of being modelled."""
    times = (point for point in points if point.quantity == "seconds")
    return [point for point in times if not point.row.fitted and ":" not in point.row.table]


def scores_of(points: Sequence[Point]) -> list[Score]:
    """For each table and quantity, and then for all the times that were held out."""
    groups = defaultdict(list)
    for point in points:
        groups[point.row.table, point.quantity].append(point)
    held_out = _held_out_times(points)
    if len({point.row.table for point in held_out}) > 1:
        groups[ALL, "seconds"] = held_out
    return [Score.of(table, group) for (table, _), group in groups.items()]


def time_scores_by_machine(points: Iterable[Point]) -> list[Score]:
    """The held-out errors that the presets state. `table` is the machine's name."""
    groups = defaultdict(list)
    for point in _held_out_times(points):
        groups[point.row.machine].append(point)
    return [Score.of(machine, group) for machine, group in groups.items()]


def beating_the_roof(points: Iterable[Point]) -> Iterator[Point]:
    """A kernel whose data is cached already may beat the memory's peak, but not the compute's."""
    for point in points:
        is_warm = point.row.caches == Caches.WARM
        row = replace(point.row, min_bytes=0) if is_warm else point.row
        if point.quantity == "seconds" and point.predicted < roofline_seconds(row):
            yield point
