"""`numaloc compare`: two runs side by side, level by level and kernel by kernel."""

from collections.abc import Iterable, Iterator, Sequence

from numaloc.cost.comparison import Change, Difference, Pair, Side
from numaloc.cost.roofline import level_label
from numaloc.report.blocks import Block, Column, OnPage, Report, Section, Table, Tile, Verdict
from numaloc.report.charts.shapes import Columns, Figure, bars
from numaloc.report.descriptions.step import short_label
from numaloc.report.dispatches import grouped
from numaloc.report.values import (
    Cell,
    Format,
    bandwidth,
    count,
    duration,
    list_ids,
    number,
    percent,
    short_name,
    size,
    times,
)

_TERMINAL_ROWS, _PAGE_ROWS = 8, 40
_ARROW = " \N{RIGHTWARDS ARROW} "


def describe_comparison(
    a: Side,
    b: Side,
    verdict: Sequence[str],
    total: Difference,
    pairs: Sequence[Pair],
    *,
    by_module: bool,
) -> Report:
    blocks: list[Block] = [
        Verdict(verdict, list(_tiles(total))),
        OnPage(lambda: [Columns(list(_figures(total)))]),
        _totals(total),
        OnPage(lambda: [Section("Bytes moved, by operand", [_operands(total)])]),
    ]
    if by_module:
        blocks.append(Section("Kernels", [_kernels(([each] for each in pairs), by_module=True)]))
    elif len(pairs) > 1:
        by_kernel = grouped(pairs, lambda each: (each.kernel_a, each.kernel_b))
        one_by_one = _kernels([each] for each in pairs)
        blocks.append(OnPage(lambda: [Section("Kernels", [_kernels(by_kernel)])], [one_by_one]))
    facts = [
        f"{name}: {side.label} on {f'{side.devices} x ' * (side.devices > 1)}{side.machine}"
        for name, side in (("A", a), ("B", b))
    ]
    names = (a.machine, b.machine) if a.label == b.label else (a.label, b.label)
    return Report("compare", _ARROW.join(names), facts, blocks)


def _from_to(change: Change, show: Format) -> Cell | None:
    if change.a is None and change.b is None:
        return None
    sides = [Cell("none") if each is None else show(each) for each in (change.a, change.b)]
    ratio = "" if change.ratio is None else f"\nB over A: {change.ratio:.4g}"
    tip = _ARROW.join(each.tip or each.text for each in sides) + ratio
    return Cell(_ARROW.join(map(str, sides)), tip)


def _tiles(total: Difference) -> Iterator[Tile]:
    changes: list[tuple[str, Change, Format]] = [("Time", total.seconds, duration)]
    for level, name in (("memory", "Memory"), ("link", "Remote")):
        if level in total.levels:
            changes.append((name, total.levels[level].moved_bytes, size))
    changes.append(("Slowdown", total.slowdown, times))
    for name, change, show in changes:
        if change.ratio is not None:
            gain = f"{change.ratio - 1:+.0%}".replace("-", "\N{MINUS SIGN}")
            value = "same" if abs(change.ratio - 1) <= 0.005 else gain
            yield Tile(name, value, str(_from_to(change, show)), simulated=True)


def _figures(total: Difference) -> Iterator[Figure]:
    series = {"A": 0, "B": 3}
    levels = {level_label(name): each for name, each in total.levels.items()}
    moved = {name: (each.moved_bytes.a, each.moved_bytes.b) for name, each in levels.items()}
    note = "What each level serves to the one above, and what the links carry."
    yield Figure("Bytes moved", note, bars("Bytes moved", size, moved, series), True)
    hits = {name: (each.hit_rate.a, each.hit_rate.b) for name, each in levels.items()}
    note = "A request for a line already on its way is a hit."
    yield Figure("Hit rates", note, bars("Hit rate", percent, hits, series), True)


def _totals(total: Difference) -> Table:
    levels = {level_label(name): each for name, each in total.levels.items()}
    figures: list[tuple[str, Format, dict[str, Change]]] = [
        ("launches", number, {"": total.launches}),
        ("simulated time", duration, {"": total.seconds}),
        ("chiplet cost", times, {"": total.chiplet_cost}),
        ("slowdown", times, {"": total.slowdown}),
        ("bytes moved", size, {name: each.moved_bytes for name, each in levels.items()}),
        ("hit rate", _share, {name: each.hit_rate for name, each in levels.items()}),
        ("bandwidth", bandwidth, {name: each.bytes_per_second for name, each in levels.items()}),
        ("FLOP per byte", number, {name: each.intensity for name, each in levels.items()}),
    ]
    rows = []
    for title, show, changes in figures:
        for level, change in changes.items():
            if both := _from_to(change, show):
                a, b = (None if each is None else show(each) for each in (change.a, change.b))
                ratio = None if change.ratio is None else Cell(times(change.ratio).text, both.tip)
                rows.append((title, level, a, b, ratio))
                title = ""
    titles, names, *sides = zip(*rows, strict=True)
    return Table(
        [
            Column("", titles),
            Column("", names),
            *(Column(*each, number) for each in zip(("A", "B", "B / A"), sides, strict=True)),
        ]
    )


def _share(share: float) -> Cell:
    """A tenth of a point can be the whole difference."""
    return Cell(f"{share:.1%}", percent(share).tip)


def _operands(total: Difference) -> Table:
    moved = total.operands
    names = sorted(moved, key=lambda name: -sum(_both(each) for each in moved[name].values()))
    columns = [
        Column(level_label(level), [_from_to(moved[name][level], size) for name in names], size)
        for level in total.levels
    ]
    operands = Column("operand", [short_name(name) for name in names])
    return Table([operands, *columns], "lighter operand", page_rows=_PAGE_ROWS)


def _both(change: Change) -> float:
    return (change.a or 0) + (change.b or 0)


def _summed(changes: Sequence[Change]) -> Change:
    sides = [each.a for each in changes], [each.b for each in changes]
    known = ([value for value in side if value is not None] for side in sides)
    return Change(*(sum(side) if side else None for side in known))


def _moved(group: Sequence[Pair], level: str) -> Change:
    return _summed([each.levels[level].moved_bytes for each in group if level in each.levels])


def _kernel(name: str | None, ids: Sequence[int]) -> Cell | None:
    return Cell(f"{short_name(name)} ({list_ids(ids)})", name) if name else None


def _kernels(groups_of_pairs: Iterable[Sequence[Pair]], *, by_module: bool = False) -> Table:
    """A row for each group, the one whose sides differ most first."""
    groups = list(groups_of_pairs)
    is_timed = any(_both(each.seconds) for group in groups for each in group)
    what, show = ("time", duration) if is_timed else ("L2 bytes", size)

    def figure(group: Sequence[Pair]) -> Change:
        return _summed([each.seconds for each in group]) if is_timed else _moved(group, "l2")

    groups.sort(key=lambda group: -abs((figure(group).a or 0) - (figure(group).b or 0)))
    figures = [figure(group) for group in groups]
    a = [_kernel(group[0].kernel_a, [i for each in group for i in each.ids_a]) for group in groups]
    b = [_kernel(group[0].kernel_b, [i for each in group for i in each.ids_b]) for group in groups]
    launches = [_from_to(_summed([each.launches for each in group]), count) for group in groups]
    names = [Column("A's kernel (ids)", a), Column("B's kernel (ids)", b)]
    if by_module:
        whole = (group[0].kernel_a or group[0].kernel_b or "" for group in groups)
        names = [Column("kernel", [Cell(short_label(each), each) for each in whole])]
    columns = [
        *names,
        Column("launches", launches, count, page_only=True),
        Column(f"A's {what}", [each.a for each in figures], show, "Simulated"),
        Column(f"B's {what}", [each.b for each in figures], show, "Simulated"),
        Column("B / A", [each.ratio for each in figures], times),
        *(
            Column(title, [_from_to(_moved(each, level), size) for each in groups], size, "", True)
            for level, title in (("memory", "memory"), ("link", "remote"))
        ),
    ]
    return Table(columns, "closer pair", _TERMINAL_ROWS, _PAGE_ROWS)
