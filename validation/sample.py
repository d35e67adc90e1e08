"""A seeded sample of the tables that fits a budget of CPU time."""

import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from numaloc.errors import InputError, unknown_name
from validation.rows import Row
from validation.tables import TABLES, measurements_folder, read_table
from validation.tables.cited import CITED, NEVER_FITTED

PER_TABLE = 20
MAX_REQUESTS = 1.2e8


def sample(
    tables: Iterable[str] = TABLES,
    *,
    fitted: bool,
    per_table: int = PER_TABLE,
    max_requests: float = MAX_REQUESTS,
    small_tables_whole: bool = False,
    seed: int = 0,
    folder: Path | None = None,
) -> list[Row]:
    """Up to `per_table` rows of each table's fitted or held-out half, of those within the cost.

    A table that is too small to split is all fitted, and is drawn from for either half. With
    `small_tables_whole` it is taken whole, whatever that costs. A larger `per_table` adds rows
    to the sample of a smaller one.
    """
    folder = folder or measurements_folder()
    chosen: list[Row] = []
    for name in tables:
        if name in CITED:
            rows = tuple(
                replace(row, table=name, fitted=name not in NEVER_FITTED) for row in CITED[name]()
            )
        elif name not in TABLES:
            raise unknown_name("table", name, [*CITED, *TABLES])
        elif folder is None or not folder.is_dir():
            raise InputError("set NUMALOC_MEASUREMENTS to the folder that holds the tables")
        else:
            rows = read_table(name, folder)
        is_small = all(row.fitted for row in rows)
        if is_small and small_tables_whole:
            chosen += rows
            continue
        order = random.Random(f"{seed} {name.partition(':')[0]}").sample(
            range(len(rows)), len(rows)
        )
        eligible = [
            at
            for at in order
            if (is_small or rows[at].fitted == fitted) and rows[at].requests <= max_requests
        ]
        chosen += [rows[at] for at in sorted(eligible[:per_table])]
    return chosen
