"""Scores the simulator against published measurements: `python -m validation`."""

import argparse
import sys
import time

from numaloc import NumalocError, load_machine
from validation.predict import predict
from validation.sample import sample
from validation.scores import points_of, scores_of
from validation.tables import TABLES


def main():
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--fitted", action="store_true")
    parser.add_argument("--per-table", type=int, default=16)
    parser.add_argument("--max-requests", type=float, default=4e7)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    rows = sample(
        given.tables,
        fitted=given.fitted,
        per_table=given.per_table,
        max_requests=given.max_requests,
    )
    fields = dict(each.split("=") for each in given.set)
    predictions = []
    for row in rows:
        start = time.process_time()
        predictions.append(predict(row, load_machine(row.machine).with_fields(fields)))
        shown = (f"{q} {predictions[-1].get(q, 0):.4g} / {m:.4g}" for q, m in row.measured.items())
        print(
            f"{row.table}: {row.label}:",
            *shown,
            f"[{time.process_time() - start:.1f} s]",
            flush=True,
        )
    for score in scores_of(points_of(rows, predictions)):
        print(
            f"{score.table:30} {score.quantity:18} {score.rows:3} mean {score.mean:.3f} bias {score.bias:+.3f} worst {score.worst:+.3f}"
        )


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NumalocError as error:
        sys.exit(str(error))
