"""Scores the simulator against published measurements, and fails past the tolerances.

The tables are read from the folder NUMALOC_MEASUREMENTS. Without it, only a few cited figures are.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from numaloc import NumalocError, load_machine
from validation.plot import plot
from validation.predict import predict
from validation.rows import Row
from validation.sample import MAX_REQUESTS, PER_TABLE, sample
from validation.scores import (
    Point,
    Score,
    beating_the_roof,
    points_of,
    scores_of,
    time_scores_by_machine,
)
from validation.tables import TABLES, measurements_folder
from validation.tables.cited import CITED
from validation.tolerances import failures, verdict

_QUICK = ("cited_latency", "cited_streaming", "cited_gemm")


def _arguments(given: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"of {', '.join([*CITED, *TABLES])}")
    add("--quick", action="store_true", help="only the cheap ones of the cited figures")
    add("--fitted", action="store_true", help="draw from the fitted half, not the held-out one")
    add("--per-table", type=int, default=PER_TABLE, metavar="ROWS")
    add("--seed", type=int, default=0)
    add(
        "--max-requests",
        type=float,
        metavar="LINES",
        help=f"leave out costlier rows (default: {MAX_REQUESTS:g}, but small tables are whole)",
    )
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="change the machines")
    add("--jobs", type=int, default=os.cpu_count(), help="processes")
    add("--rows", action="store_true", help="print each row's figures too")
    add("--plot", type=Path, metavar="FILE.svg", help="draw predicted against measured times")
    add("--json", type=Path, metavar="FILE", help="save each row's figures")
    return parser.parse_args(given)


def _rows(arguments: argparse.Namespace) -> list[Row]:
    names = arguments.tables or (_QUICK if arguments.quick else [*CITED])
    if not (arguments.tables or arguments.quick):
        if measurements_folder():
            names = [*_QUICK, "cited_attention", *TABLES]
        else:
            print("NUMALOC_MEASUREMENTS is not set, so only the cited figures are checked.")
    rows = sample(
        names,
        fitted=arguments.fitted,
        per_table=arguments.per_table,
        max_requests=arguments.max_requests or MAX_REQUESTS,
        small_tables_whole=arguments.max_requests is None,
        seed=arguments.seed,
    )
    missing = {name for row in rows for name in row.packages if not find_spec(name)}
    if missing:
        print(f"Rows that need {' or '.join(sorted(missing))} are left out; `make extras` adds it.")
    return [row for row in rows if missing.isdisjoint(row.packages)]


def _predict(fields: Mapping[str, str], row: Row) -> dict[str, float]:
    return predict(row, load_machine(row.machine).with_fields(fields))


def _predictions(rows: list[Row], arguments: argparse.Namespace) -> Iterator[dict[str, float]]:
    one = partial(_predict, dict(each.partition("=")[::2] for each in arguments.set))
    if arguments.jobs <= 1:
        yield from map(one, rows)
    else:
        with ProcessPoolExecutor(arguments.jobs) as pool:
            yield from pool.map(one, rows)


def _print_scores(scores: Sequence[Score]) -> None:
    print(f"\n{'':47} rows  half       median    mean   worst    bias  roofline's mean")
    for each in scores:
        roofline = "" if each.roofline_mean is None else f"{each.roofline_mean:.3f}"
        print(
            f"{each.table:29} {each.quantity:17} {each.rows:4}  "
            f"{'fitted' if each.fitted else 'held out':9} {each.median:7.3f} {each.mean:7.3f} "
            f"{each.worst:+7.3f} {each.bias:+7.3f} {roofline:>9}  {verdict(each)}"
        )
    print("Errors of rates and gains are differences; the others are shares of the measurement.")


def _record(point: Point) -> dict[str, object]:
    row = {name: getattr(point.row, name) for name in ("table", "label", "machine", "fitted")}
    return row | {key: value for key, value in vars(point).items() if key != "row"}


def main(given: Sequence[str] | None = None) -> int:
    arguments = _arguments(given)
    rows = _rows(arguments)
    points: list[Point] = []
    if not rows:
        raise NumalocError("no row is left; check NUMALOC_MEASUREMENTS, or raise --max-requests")
    for point in points_of(rows, _predictions(rows, arguments)):
        if arguments.rows:
            print(
                f"{point.row.key}: {point.quantity} {point.predicted:.4g}, measured "
                f"{point.measured:.4g} ({point.error:+.2f})",
                flush=True,
            )
        elif not points or points[-1].row.table != point.row.table:
            print(f"scoring {point.row.table}", file=sys.stderr, flush=True)
        points.append(point)
    scores = scores_of(points)
    _print_scores(scores)
    for each in time_scores_by_machine(points):
        print(f"{each.table}: mean error of {each.rows} held-out times {each.mean:.3f}")
    if any(not row.fitted for row in rows) or arguments.fitted:
        limit = arguments.max_requests or MAX_REQUESTS
        print(f"The sample of a large table holds no row of over {limit:,.0f} cache lines.")
    if arguments.plot:
        arguments.plot.write_text(plot(points), encoding="utf-8")
    if arguments.json:
        arguments.json.write_text(json.dumps(list(map(_record, points)), indent=1))
    problems = [*failures(scores)]
    problems += [f"{point.row.key} beats the chip's peak" for point in beating_the_roof(points)]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (NumalocError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
