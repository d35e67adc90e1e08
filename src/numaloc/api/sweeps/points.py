"""Running a sweep's points, in threads here or on a cluster's workers."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

from numaloc.api import cluster
from numaloc.api.inputs import as_trace
from numaloc.api.simulate import simulate
from numaloc.api.sweeps.checkpoint import Outcome
from numaloc.api.sweeps.grid import Input, Point
from numaloc.cost.simulation.options import SimulationOptions
from numaloc.errors import NumalocError
from numaloc.machines.default import machine_for
from numaloc.report.sweep_rows import Metrics
from numaloc.support.side_by_side import run_side_by_side
from numaloc.trace.model import Trace

_LABEL = "Sweeping"

OnFinished = Callable[[str, Outcome], None]


@dataclass(frozen=True)
class Settings:
    """What is the same at every point."""

    simulation: SimulationOptions
    dispatch: tuple[int, ...]
    kernel: str | None
    operands: str | None
    width: tuple[str, ...]
    strict: bool


def run_here(
    points: Mapping[str, Point], settings: Settings, finished: OnFinished, threads: int | None
) -> None:
    """Each trace is made once, and dropped after its last point."""
    uses = Counter(point.input for point in points.values())
    locks = {each: threading.Lock() for each in uses}
    traces: dict[Input, Trace | Outcome] = {}

    def run(key: str, threads_each: int) -> None:
        point = points[key]
        with locks[point.input]:
            if point.input not in traces:
                traces[point.input] = _prepare(point.input, settings, threads_each)
            uses[point.input] -= 1
            trace = traces[point.input] if uses[point.input] else traces.pop(point.input)
        finished(key, _measure(trace, point, settings, threads_each))

    run_side_by_side(run, list(points), label=_LABEL, threads=threads)


def run_on_cluster(
    points: Mapping[str, Point], settings: Settings, finished: OnFinished, scheduler: str
) -> None:
    """Dask runs again whatever a lost worker held. A point that keeps killing workers fails."""
    with cluster.connect(scheduler) as client:
        traces = {
            each: client.submit(_prepare, each, settings, 1, pure=False)
            for each in dict.fromkeys(point.input for point in points.values())
        }
        futures = {
            client.submit(_measure, traces[point.input], point, settings, 1, pure=False): key
            for key, point in points.items()
        }
        traces.clear()  # or the workers would keep every trace to the end
        for key, outcome in cluster.as_completed(futures, _LABEL):
            finished(key, outcome if isinstance(outcome, Outcome) else _failure(outcome))


def _prepare(made_from: Input, settings: Settings, threads: int) -> Trace | Outcome:
    """The trace, or the failure of all the points that need it."""
    try:
        return as_trace(
            made_from.source,
            parameters=made_from.parameters,
            dispatch=settings.dispatch,
            kernel=settings.kernel,
            operands=settings.operands,
            width=settings.width or None,
            strict=settings.strict,
            threads=threads,
        )
    except Exception as error:
        return _failure(error)


def _measure(trace: Trace | Outcome, point: Point, settings: Settings, threads: int) -> Outcome:
    if isinstance(trace, Outcome):
        return trace
    preset = machine_for(trace, None)[0].name if point.variant.machine is None else None
    machine = point.variant.or_preset(preset).machine
    if isinstance(machine, str):
        return Outcome(error=machine, preset=preset)
    try:
        result = simulate(
            trace,
            machine,
            schedule=point.schedule,
            placement=point.placement,
            threads=threads,
            **asdict(settings.simulation),
        )
    except Exception as error:
        return _failure(error, preset)
    return Outcome(Metrics.of(result.total), None, result.warnings, result.assumptions, preset)


def _failure(error: BaseException, preset: str | None = None) -> Outcome:
    expected = isinstance(error, NumalocError)
    text = str(error) if expected else f"{type(error).__name__}: {error}"
    return Outcome(error=text, preset=preset)
