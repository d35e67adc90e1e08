"""Simulate every combination of some sources, parameters, machines and policies."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numaloc import __version__
from numaloc.api.result import Result
from numaloc.api.sweeps.checkpoint import Checkpoint, Outcome, key_of
from numaloc.api.sweeps.files import Files
from numaloc.api.sweeps.grid import DEFAULT_POLICY, STEP_SEPARATOR, Point, expand
from numaloc.api.sweeps.points import Settings, run_here, run_on_cluster
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.errors import InputError
from numaloc.machines import MachineSpec
from numaloc.report.blocks import Report
from numaloc.report.descriptions.sweep import describe_sweep
from numaloc.report.sweep_rows import SweepRow, tidy_columns
from numaloc.report.tables import Table
from numaloc.support.files import StrPath
from numaloc.support.units import plural
from numaloc.trace.refinement import Refinement


@dataclass(frozen=True)
class Sweep(Result):
    """`resumed` counts the rows that came from the checkpoint. The one table is `points`."""

    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    resumed: int
    rows: tuple[SweepRow, ...]

    def _describe(self) -> Report:
        return describe_sweep(self.rows, self.resumed)

    def _tables(self) -> Mapping[str, Callable[[], Table]]:
        return {"points": lambda: Table(tidy_columns(self.rows))}


def sweep(
    sources: StrPath | Iterable[StrPath],
    machines: MachineSpec | Iterable[MachineSpec] | None = None,
    *,
    parameters: Mapping[str, object] | None = None,
    fields: Mapping[str, object] | None = None,
    schedules: str | Iterable[str] = DEFAULT_POLICY,
    placements: str | Iterable[str] = DEFAULT_POLICY,
    counts_only: bool = False,
    fast: bool = False,
    first: int | None = None,
    ideal: bool = True,
    flops: float | None = None,
    cycles_per_access: float | None = None,
    dispatch: int | Iterable[int] | None = None,
    kernel: str | None = None,
    operands: StrPath | None = None,
    width: int | str | Iterable[str] = (),
    strict: bool = False,
    checkpoint: StrPath | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
) -> Sweep:
    """A row for each combination of source, parameters, machine, fields, schedule and placement.

    Sources are paths or `"workload:NAME"`. `parameters` (of workloads) and `fields` (of machines,
    such as `"l2.size_bytes"`) map a name to its values. A point that fails is a row with its error,
    unless all fail alike. With no `machines`, each source runs on the preset of its target.
    Finished points are added to the file `checkpoint`, and those already there are not run again.
    `scheduler` is the address of a Dask cluster. The rest are as in `simulate` and `load`.
    """
    settings = Settings(
        SimulationOptions(counts_only, first, ideal, flops, cycles_per_access, fast),
        () if dispatch is None else tuple(_listed(dispatch)),
        kernel,
        None if operands is None else str(Path(operands).absolute()),
        tuple(map(str, _listed(width))),
        strict,
    )
    Refinement(settings.dispatch, kernel, operands, settings.width)  # a mistake here fails at once
    points = expand(
        _names(sources, "source", "a path or 'workload:NAME'"),
        {name: _listed(values) for name, values in (parameters or {}).items()},
        _listed(machines),
        {name: _listed(values) for name, values in (fields or {}).items()},
        _names(schedules, "schedule", "a name or FILE.py:FUNCTION"),
        _names(placements, "placement", "a name or FILE.py:FUNCTION"),
    )
    anchored = list(map(Files(settings.operands).anchor, points))
    keys = [key_of(__version__, each, settings, stamps) for each, stamps in anchored]
    saved = None if checkpoint is None else Checkpoint(checkpoint)
    known = dict(saved.finished) if saved else {}
    resumed = sum(key in known for key in keys)

    def finished(key: str, outcome: Outcome) -> None:
        known[key] = outcome
        if saved:
            saved.save(key, outcome)

    waiting = {key: each for key, (each, _) in zip(keys, anchored, strict=True) if key not in known}
    if waiting and scheduler is not None:
        run_on_cluster(waiting, settings, finished, scheduler)
    elif waiting:
        run_here(waiting, settings, finished, threads)
    return _result(points, [known[key] for key in keys], resumed)


def _result(points: list[Point], outcomes: list[Outcome], resumed: int) -> Sweep:
    errors = {each.error for each in outcomes}
    if len(errors) == 1 and None not in errors:
        raise InputError(errors.pop())
    variants = [
        point.variant.or_preset(each.preset) for point, each in zip(points, outcomes, strict=True)
    ]
    rows = tuple(
        SweepRow(
            point.input.source,
            point.input.parameters,
            variant.name,
            variant.fields,
            point.schedule or DEFAULT_POLICY,
            STEP_SEPARATOR.join(point.placement) or DEFAULT_POLICY,
            outcome.metrics,
            outcome.error,
        )
        for point, variant, outcome in zip(points, variants, outcomes, strict=True)
    )
    warnings = list(dict.fromkeys(text for each in outcomes for text in each.warnings))
    if failed := sum(row.error is not None for row in rows):
        warnings.append(f"{failed:,} of {plural(len(rows), 'point')} failed; their rows say why")
    assumptions = dict.fromkeys(text for each in outcomes for text in each.assumptions)
    return Sweep(tuple(warnings), tuple(assumptions), resumed, rows)


def _listed(values: Any) -> list[Any]:
    is_several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if is_several else [values]


def _names(values: Any, kind: str, wanted: str) -> list[str]:
    """Points go to workers and to the checkpoint by name, which an object in memory lacks."""
    listed = _listed(values)
    for each in listed:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"a sweep's {kind} is {wanted}, not a {type(each).__name__}")
    return [os.fspath(each) for each in listed]
