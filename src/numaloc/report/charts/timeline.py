"""A step through time: which kernels run, and which bytes are alive."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc.cost.step.live_bytes import LiveBytes
from numaloc.cost.step.ranking import KernelCost
from numaloc.cost.step.results import Timeline
from numaloc.report.blocks import Block
from numaloc.report.charts.axes import Axis, linear_axis
from numaloc.report.charts.shapes import NEUTRAL, Figure, Plot, Point, Series
from numaloc.report.values import duration, size
from numaloc.support.units import plural

_STEP_ROWS, _LAYER_ROWS = 10, 40
_MOST_SPANS = 4000
_POINTS = 400
_PRODUCT_COLOUR, _OTHER_COLOUR = 0, 1
_ROLES = {
    "weights": ("Weights", 0),
    "kv_cache": ("KV cache", 2),
    "activations": ("Activations", 1),
    "gradients": ("Gradients", 3),
    "optimizer": ("Optimiser", 4),
}


class Span(NamedTuple):
    start: float
    end: float
    tip: str


@dataclass(frozen=True)
class Spans(Block):
    """Each row has a label, a colour and its spans. `series` names the colours."""

    axis: Axis
    series: Sequence[tuple[str, int]]
    rows: Sequence[tuple[str, int, Sequence[Span]]]


def timeline_figures(
    timeline: Timeline, labels: Sequence[str], kernels: Sequence[KernelCost]
) -> Iterator[Figure]:
    """`labels` follow `kernels`."""
    edges = np.cumsum([0, *(each.seconds or 0 for each in timeline.runs)])
    kind_of = {at: kind for kind, each in enumerate(kernels) for at in each.indices}
    rows = _Rows(timeline, edges, kind_of, labels)
    everything = range(len(timeline.runs))
    note = "The kernels that take longest each have a row."
    yield rows.figure("The whole step", note, everything, _STEP_ROWS)
    if (layer := _middle_layer(timeline)) is not None:
        name, indices = layer
        yield rows.figure("One layer", f"The launches of {name}.", indices, _LAYER_ROWS)
    if live := timeline.live:
        yield _live_figure(live, edges)


@dataclass(frozen=True)
class _Rows:
    timeline: Timeline
    edges: NDArray[np.float64]
    kind_of: Mapping[int, int]
    labels: Sequence[str]

    def figure(self, title: str, note: str, indices: range, most_rows: int) -> Figure:
        seconds: dict[int, float] = {}
        for at in indices:
            kind = self.kind_of[at]
            seconds[kind] = seconds.get(kind, 0) + self.edges[at + 1] - self.edges[at]
        longest = set(sorted(seconds, key=seconds.__getitem__)[-most_rows:])
        spans: dict[int | None, list[Span]] = {kind: [] for kind in seconds if kind in longest}
        colours: dict[int | None, int] = {None: NEUTRAL}
        runs = groupby(
            indices, lambda at: self.kind_of[at] if self.kind_of[at] in longest else None
        )
        for count, (row, group) in enumerate(runs):
            if count == _MOST_SPANS:
                note += f" Only its first {duration(self.edges[next(group)])} are drawn."
                break
            own = [*group]
            first = self.timeline.instances[own[0]]
            start, end = self.edges[[own[0], own[-1] + 1]] - self.edges[indices[0]]
            what = plural(len(own), "launch") if own[1:] else first.pattern.dispatch.kernel
            tip = f"{what}: {duration(end - start)}\n{first.module or f'dispatch {first.id}'}"
            spans.setdefault(row, []).append(Span(start, end, tip))
            is_product = first.pattern.multiplies_matrices
            colours.setdefault(row, _PRODUCT_COLOUR if is_product else _OTHER_COLOUR)
        rows = [
            ("all others" if row is None else self.labels[row], colours[row], own)
            for row, own in spans.items()
            if own
        ]
        axis = linear_axis("Time", [own[-1].end for *_, own in rows], duration)
        series = [("Multiplies matrices", _PRODUCT_COLOUR), ("Does not", _OTHER_COLOUR)]
        return Figure(title, note, Spans(axis, series, rows), simulated=True)


def _middle_layer(timeline: Timeline) -> tuple[str, range] | None:
    def layer(at: int) -> str | None:
        match = re.match(r"(.*?\.)??\d+(?=\.|$)", timeline.instances[at].module or "")
        return match and match[0]

    runs = [(name, [*own]) for name, own in groupby(range(len(timeline.instances)), layer) if name]
    forward = [each for each in runs if timeline.instances[each[1][0]].stage == "forward"]
    if len(forward) < 2:
        return None
    name, indices = forward[len(forward) // 2]
    return name, range(indices[0], indices[-1] + 1)


def _live_figure(live: LiveBytes, edges: NDArray[np.float64]) -> Figure:
    """Each point has the most of the launches that it stands for, so no peak is lost."""
    firsts = np.unique(
        np.searchsorted(edges, np.linspace(0, edges[-1], _POINTS, endpoint=False), "right") - 1
    )
    firsts = firsts[firsts < len(edges) - 1] if edges[-1] else np.zeros(1, np.intp)
    times = np.append(edges[firsts], edges[-1]).repeat(2)[1:-1].tolist()

    def line(sizes: NDArray[np.int64]) -> list[Point]:
        return [*map(Point, times, np.maximum.reduceat(sizes, firsts).repeat(2).tolist())]

    whole = np.sum([*live.values()], axis=0)
    peak = Point(edges[whole.argmax()], whole.max(), f"Peak: {size(whole.max())}")
    series = [Series("All", NEUTRAL, line(whole), [peak])]
    series += [
        Series(*_ROLES[x], line(own)) for x, own in live.items() if x in _ROLES and own.any()
    ]
    axes = linear_axis("Time", [edges[-1]], duration), linear_axis("Live", [peak.y], size, 2)
    note = "Tensors that are alive. The allocator's own slack comes on top."
    return Figure("Memory through the step", note, Plot(*axes, series), simulated=True)
