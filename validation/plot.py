"""Predicted against measured times, for the simulator and for a plain roofline, as SVG."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape

from validation.scores import Point

_SIDE, _LEFT, _TOP = 340, 64, 34
_WIDTH, _HEIGHT = 2 * (_LEFT + _SIDE) + 24, _TOP + _SIDE + 76
_LOWEST, _HIGHEST = -6.5, 0  # decades of seconds
_TICKS = {-6: "1 µs", -5: "10 µs", -4: "100 µs", -3: "1 ms", -2: "10 ms", -1: "100 ms"}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")


def plot(points: Sequence[Point]) -> str:
    times = [point for point in points if point.quantity == "seconds"]
    machines = sorted({point.row.machine for point in times})
    colours = {name: _COLOURS[at % len(_COLOURS)] for at, name in enumerate(machines)}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        *_panel(_LEFT, "Simulated", times, colours, lambda point: point.predicted),
        *_panel(2 * _LEFT + _SIDE, "Roofline", times, colours, lambda point: point.roofline or 0),
    ]
    legend = [f'<tspan dx="14" fill="{colours[name]}">● {name}</tspan>' for name in machines]
    legend.append('<tspan dx="14">○ fitted</tspan>')
    parts.append(f'<text x="{_LEFT}" y="{_HEIGHT - 12}">{"".join(legend)}</text></svg>')
    return "\n".join(parts) + "\n"


def _offset(seconds: float) -> float:
    decade = min(max(math.log10(max(seconds, 1e-12)), _LOWEST), _HIGHEST)
    return round((decade - _LOWEST) / (_HIGHEST - _LOWEST) * _SIDE, 1)


def _panel(
    left: int,
    title: str,
    points: Sequence[Point],
    colours: dict[str, str],
    predicted: Callable[[Point], float],
) -> Iterator[str]:
    yield f'<g transform="translate({left} {_TOP + _SIDE})" text-anchor="middle">'
    yield f'<text x="{_SIDE / 2}" y="{-_SIDE - 12}" font-size="14">{title} time</text>'
    yield f'<text x="{_SIDE / 2}" y="36">measured time</text>'
    for decade, label in _TICKS.items():
        at = _offset(10**decade)
        yield f'<path d="M{at} 0V{-_SIDE}M0 {-at}H{_SIDE}" stroke="#e4e4e4"/>'
        yield f'<text x="{at}" y="16">{label}</text>'
        yield f'<text x="-6" y="{4 - at:g}" text-anchor="end">{label}</text>'
    yield f'<path d="M0 0H{_SIDE}V{-_SIDE}H0ZL{_SIDE} {-_SIDE}" fill="none" stroke="#777"/>'
    for point in points:
        colour = colours[point.row.machine]
        yield (
            f'<circle cx="{_offset(point.measured)}" cy="{-_offset(predicted(point))}" r="2.2" '
            f'stroke="{colour}" fill="{"none" if point.row.fitted else colour}" opacity=".7">'
            f"<title>{escape(point.row.key)}</title></circle>"
        )
    yield "</g>"
