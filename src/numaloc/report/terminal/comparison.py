"""`numaloc compare`: totals level by level, then the dispatches that differ most."""

from collections.abc import Callable, Iterator, Sequence

from numaloc.cost.comparison import Change, Difference, Pair, Side
from numaloc.cost.roofline import level_label
from numaloc.report.figures import bandwidth, number, share, size
from numaloc.report.launches import list_ids
from numaloc.report.terminal.common import (
    BLANK,
    Block,
    assumed,
    bullets,
    heading,
    paragraph,
    table,
    times,
)
from numaloc.support.units import format_seconds, plural

_MAX_SHOWN_PAIRS = 8


def comparison_blocks(
    sides: tuple[Side, Side],
    verdict: Sequence[str],
    total: Difference,
    pairs: Sequence[Pair],
    assumptions: Sequence[str],
) -> Iterator[Block]:
    for letter, side in zip("AB", sides, strict=True):
        yield heading(f"{letter}: {side.label}", f"on {side.machine}")
    yield BLANK
    yield table(["", "", ">A", ">B", ">B / A"], _totals(total))
    yield BLANK
    if len(pairs) > 1:
        yield from _pairs(pairs)
        yield BLANK
    yield bullets(verdict)
    yield BLANK
    yield from assumed(assumptions)


def _cells(change: Change, show: Callable[[float], str | None]) -> list[str | None]:
    factor = change.ratio
    return [
        *(None if value is None else show(value) for value in (change.a, change.b)),
        f"{factor:.2g}x" if factor and factor < 0.1 else times(factor),
    ]


def _totals(total: Difference) -> Iterator[list[str | None]]:
    levels = [(level_label(name), each) for name, each in total.levels.items()]
    memory = [(name, each) for name, each in levels if name == "memory"]
    sections: list[tuple[str, Callable[[float], str | None], list[tuple[str, Change]]]] = [
        ("launches", number, [("", total.launches)]),
        ("simulated time", format_seconds, [("", total.seconds)]),
        ("slowdown", times, [("", total.slowdown)]),
        ("bytes moved", size, [(name, each.moved_bytes) for name, each in levels]),
        ("hit rate", share, [(name, each.hit_rate) for name, each in levels]),
        ("bandwidth", bandwidth, [(name, each.bytes_per_second) for name, each in memory]),
        ("FLOP per byte", number, [(name, each.intensity) for name, each in memory]),
    ]
    for title, show, rows in sections:
        known = [(name, each) for name, each in rows if (each.a, each.b) != (None, None)]
        for position, (name, change) in enumerate(known):
            yield ["" if position else title, name, *_cells(change, show)]


def _pairs(pairs: Sequence[Pair]) -> Iterator[Block]:
    is_timed = any(each.seconds.a or each.seconds.b for each in pairs)

    def figure(pair: Pair) -> Change:
        return pair.seconds if is_timed else pair.levels["l2"].moved_bytes

    def gap(pair: Pair) -> float:
        return abs((figure(pair).a or 0) - (figure(pair).b or 0))

    def launches(kernel: str | None, ids: Sequence[int]) -> str | None:
        return kernel and f"{kernel} ({list_ids(ids)})"

    shown = sorted(pairs, key=gap, reverse=True)[:_MAX_SHOWN_PAIRS]
    what = "time" if is_timed else "L2 bytes"
    yield table(
        ["A's kernel (ids)", "B's kernel (ids)", f">A's {what}", f">B's {what}", ">B / A"],
        (
            [
                launches(each.kernel_a, each.ids_a),
                launches(each.kernel_b, each.ids_b),
                *_cells(figure(each), format_seconds if is_timed else size),
            ]
            for each in shown
        ),
    )
    if hidden := len(pairs) - len(shown):
        yield paragraph(f"and {plural(hidden, 'closer pair')}; --json lists each", "dim")
