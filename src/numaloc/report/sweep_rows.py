"""A sweep's results: one row for each point."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numaloc.cost.simulation.results import Simulation
from numaloc.support.records import Record

# For each setting, its value in each row, as text.
Settings = dict[str, list[str]]


@dataclass(frozen=True)
class Metrics(Record):
    """Simulated, and summed over dispatches. What a run or a machine lacks is None."""

    workgroups: int
    cycles: int | None
    ideal_cycles: int | None
    slowdown: float | None
    seconds: float | None
    line_requests: int
    remote_bytes: int
    memory_bytes: int
    l1_hit_rate: float | None
    l2_hit_rate: float | None
    llc_hit_rate: float | None
    # These are None only for a point that a checkpoint saved without them.
    sampled: float | None = None
    rough: bool | None = None

    @classmethod
    def of(cls, run: Simulation) -> "Metrics":
        rates = {name: level.hit_rate for name, level in run.levels.items()}
        return cls(
            run.workgroups,
            run.cycles,
            run.ideal_cycles,
            run.slowdown,
            run.seconds,
            run.line_requests,
            run.remote_bytes,
            run.memory.moved_bytes,
            l1_hit_rate=rates.get("l1"),
            l2_hit_rate=rates.get("l2"),
            llc_hit_rate=rates.get("llc"),
            sampled=run.sampled,
            rough=run.rough,
        )


METRIC_NAMES = tuple(field.name for field in dataclasses.fields(Metrics))


@dataclass(frozen=True)
class SweepRow(Record):
    """`parameters` and `fields` are the swept ones. A failed point has `error`, not `metrics`."""

    source: str
    parameters: Mapping[str, Any]
    machine: str
    fields: Mapping[str, Any]
    schedule: str
    placement: str
    metrics: Metrics | None
    error: str | None


def setting_columns(rows: Sequence[SweepRow]) -> dict[str, list[Any]]:
    """The columns that say what each point is."""
    taken = {*METRIC_NAMES, *(field.name for field in dataclasses.fields(SweepRow))}
    columns: dict[str, list[Any]] = {"source": [row.source for row in rows]}
    for name in dict.fromkeys(name for row in rows for name in row.parameters):
        title = f"workload.{name}" if name in taken else name
        columns[title] = [row.parameters.get(name) for row in rows]
    columns["machine"] = [row.machine for row in rows]
    for name in dict.fromkeys(name for row in rows for name in row.fields):
        title = f"machine.{name}" if name in columns else name
        columns[title] = [row.fields.get(name) for row in rows]
    columns["schedule"] = [row.schedule for row in rows]
    columns["placement"] = [row.placement for row in rows]
    return columns


def tidy_columns(rows: Sequence[SweepRow]) -> dict[str, list[Any]]:
    metrics = {name: [getattr(row.metrics, name, None) for row in rows] for name in METRIC_NAMES}
    return setting_columns(rows) | metrics | {"error": [row.error for row in rows]}


def setting_labels(rows: Sequence[SweepRow]) -> Settings:
    return {
        name: [_label(name, each) for each in values]
        for name, values in setting_columns(rows).items()
    }


def varying(settings: Settings) -> Settings:
    return {name: labels for name, labels in settings.items() if len(set(labels)) > 1}


def name_point(settings: Settings, row: int) -> str:
    return ", ".join(f"{name} {labels[row]}" for name, labels in settings.items())


def _label(name: str, value: object) -> str:
    # Rounded sizes could make two points look the same.
    if name.endswith("_bytes") and isinstance(value, int) and value and value % 1024 == 0:
        power = max(each for each in range(4) if value % 1024**each == 0)
        return f"{value // 1024**power} {' KMG'[power]}B"
    return "none" if value is None else str(value).removeprefix("workload:")
