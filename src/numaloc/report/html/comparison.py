"""`numaloc compare`: two runs side by side, level by level."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from numaloc.cost.comparison import Change, Difference, Pair, Side
from numaloc.cost.roofline import level_label
from numaloc.report.figures import bandwidth
from numaloc.report.html.axes import Axis, linear_axis, plain, share_axis
from numaloc.report.html.blocks import (
    Block,
    Cell,
    Columns,
    Figure,
    Page,
    Section,
    Table,
    Tile,
    Verdict,
    more,
)
from numaloc.report.html.charts import Bar, Bars
from numaloc.report.html.values import duration, exact_bytes, factor
from numaloc.report.launches import group_launches
from numaloc.support.units import format_bytes

_MAX_ROWS = 40
_SERIES = [("A", 0), ("B", 3)]
_ARROW = "\N{RIGHTWARDS ARROW}"

Text = Callable[[float], str | None]


def comparison_page(
    a: Side, b: Side, verdict: Sequence[str], total: Difference, pairs: Sequence[Pair]
) -> Page:
    blocks: list[Block] = [
        Verdict(list(_tiles(total)), verdict),
        Section("Level by level", [Columns(list(_figures(total))), _levels(total)]),
        Section("Bytes moved, by operand", _operands(total)),
    ]
    if len(pairs) > 1:
        blocks.append(Section("Kernels", _kernels(pairs)))
    facts = [f"A: {a.label} on {a.machine}", f"B: {b.label} on {b.machine}"]
    names = (a.machine, b.machine) if a.label == b.label else (a.label, b.label)
    return Page("compare", f" {_ARROW} ".join(names), facts, blocks)


def _from_to(change: Change, text: Text) -> str:
    return f" {_ARROW} ".join("none" if e is None else str(text(e)) for e in (change.a, change.b))


def _cell(change: Change, text: Text, exact: Text = "{:,.6g}".format) -> Cell | None:
    if change.a is None and change.b is None:
        return None
    ratio = "" if change.ratio is None else f"\nB over A: {change.ratio:.4g}"
    return Cell(_from_to(change, text), _from_to(change, exact) + ratio)


def _tiles(total: Difference) -> Iterator[Tile]:
    changes: list[tuple[str, Change, Text]] = [("Time", total.seconds, duration)]
    for level, name in (("memory", "Memory"), ("link", "Remote")):
        if level in total.levels:
            changes.append((name, total.levels[level].moved_bytes, format_bytes))
    changes.append(("Slowdown", total.slowdown, factor))
    for name, change, text in changes:
        if change.ratio is not None:
            percent = f"{change.ratio - 1:+.0%}".replace("-", "\N{MINUS SIGN}")
            value = "same" if abs(change.ratio - 1) <= 0.005 else percent
            yield Tile(name, value, _from_to(change, text), simulated=True)


def _bars(axis: Axis, changes: Mapping[str, Change], text: Text, exact: Text) -> Bars:
    def bar(level: str, side: str, value: float | None) -> Bar | None:
        if value is None:
            return None
        return Bar(value, str(text(value)), f"{side}, {level_label(level)}\n{exact(value)}")

    rows = [
        (level_label(level), [bar(level, "A", change.a), bar(level, "B", change.b)])
        for level, change in changes.items()
        if change.a is not None or change.b is not None
    ]
    return Bars(axis, _SERIES, rows)


def _figures(total: Difference) -> Iterator[Figure]:
    moved = {level: each.moved_bytes for level, each in total.levels.items()}
    sizes = (size or 0 for change in moved.values() for size in (change.a, change.b))
    axis = linear_axis("Bytes moved", sizes, format_bytes, 2)
    note = "What each level serves to the one above, and what the links carry."
    yield Figure("Bytes moved", note, _bars(axis, moved, format_bytes, exact_bytes), True)
    hits = {level: each.hit_rate for level, each in total.levels.items()}
    bars = _bars(share_axis("Hit rate"), hits, "{:.0%}".format, "{:.2%}".format)
    yield Figure("Hit rates", "A request for a line already on its way is a hit.", bars, True)


def _levels(total: Difference) -> Table:
    rows = [
        [
            level_label(level),
            _cell(each.moved_bytes, format_bytes, exact_bytes),
            factor(each.moved_bytes.ratio),
            _cell(each.bytes_per_second, bandwidth, "{:,.0f} B/s".format),
            _cell(each.intensity, plain),
        ]
        for level, each in total.levels.items()
    ]
    return Table(["Level", ">Moved", ">B over A", ">Simulated bandwidth", ">FLOP/byte"], rows)


def _operands(total: Difference) -> list[Block]:
    def weight(name: str) -> float:
        return sum((each.a or 0) + (each.b or 0) for each in total.operands[name].values())

    names = sorted(total.operands, key=weight, reverse=True)[:_MAX_ROWS]
    rows = [
        [
            Cell(name, name),
            *(_cell(total.operands[name][e], format_bytes, exact_bytes) for e in total.levels),
        ]
        for name in names
    ]
    table = Table(["Operand", *(f">{level_label(level)}" for level in total.levels)], rows)
    return [table, *more(len(total.operands) - len(names), "lighter operand")]


def _kernels(pairs: Sequence[Pair]) -> list[Block]:
    def summed(changes: Sequence[Change | None]) -> Change:
        sides = [each.a for each in changes if each], [each.b for each in changes if each]
        known = ([value for value in side if value is not None] for side in sides)
        return Change(*(sum(side) if side else None for side in known))

    def cells(group: Sequence[Pair]) -> Iterator[str | Cell | None]:
        name = f" {_ARROW} ".join(dict.fromkeys(filter(None, _names(group[0]))))
        seconds = summed([each.seconds for each in group])
        yield Cell(name, name)
        yield _cell(summed([each.launches for each in group]), "{:,}".format)
        yield _cell(seconds, duration, "{:.6g} s".format)
        yield factor(seconds.ratio)
        for level in ("memory", "link"):
            moved = [each.levels[level].moved_bytes for each in group if level in each.levels]
            yield _cell(summed(moved), format_bytes, exact_bytes)

    groups = group_launches(pairs, _names)
    groups.sort(key=lambda group: -sum(max(e.seconds.a or 0, e.seconds.b or 0) for e in group))
    headers = ["Kernel", ">Launches", ">Simulated time", ">B over A", ">Memory", ">Remote"]
    rows = [list(cells(group)) for group in groups[:_MAX_ROWS]]
    return [Table(headers, rows), *more(len(groups) - len(rows), "lighter kernel")]


def _names(pair: Pair) -> tuple[str | None, str | None]:
    return pair.kernel_a, pair.kernel_b
