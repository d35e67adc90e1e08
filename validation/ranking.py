"""Scores `tune` and `prune` on the measured configurations of Inductor's matrix product.

The tables are read from the folder NUMALOC_MEASUREMENTS.
"""

import argparse
import math
import random
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numaloc
from validation.rows import OVERHEAD_SECONDS, Row
from validation.tables import measurements_folder, read_table

TABLES = ("h100_gemm_configs", "a100_gemm_configs")
_PROBLEM = ("dtype", "m", "n", "k", "b_layout")
# The most that each mean may be.
TOLERANCES = {"first_choice": 0.03, "best_kept": 0.02, "kept": 5, "time_error": 0.2}


class Config(NamedTuple):
    tile_m: int
    tile_n: int
    tile_k: int
    group_m: int
    warps: int
    stages: int


@dataclass(frozen=True)
class Problem:
    """A product, and the seconds that were measured for each configuration."""

    arguments: Mapping[str, Any]
    machine: str
    measured: Mapping[Config, float]
    timer_seconds: float

    def loss(self, configs: Sequence[Config]) -> float:
        """How much slower than the measured best the best of `configs` was measured to be."""
        return min(self.measured[each] for each in configs) / min(self.measured.values()) - 1

    def largest_tile_loss(self) -> float:
        """The mean over those with the largest tile, and among them the deepest."""

        def size(config: Config) -> tuple[int, int]:
            return config.tile_m * config.tile_n, config.tile_k

        largest = max(map(size, self.measured))
        return fmean(self.loss([each]) for each in self.measured if size(each) == largest)


def problems(rows: Sequence[Row], fitted: bool) -> list[Problem]:
    groups: dict[tuple[Any, ...], list[tuple[Row, Config]]] = defaultdict(list)
    for row in rows:
        given = row.runs[0][0].keywords  # type: ignore[attr-defined]
        if row.fitted == fitted:
            config = Config(*(given[name] for name in Config._fields))
            groups[tuple(given[name] for name in _PROBLEM)].append((row, config))
    return [
        Problem(
            dict(zip(_PROBLEM, key, strict=True)),
            members[0][0].machine,
            {config: row.measured["seconds"] for row, config in members},
            OVERHEAD_SECONDS[members[0][0].timer],
        )
        for key, members in groups.items()
    ]


def score_tune(problem: Problem) -> dict[str, float]:
    from validation.kernels.autotuned import autotuned_mm

    configs = list(problem.measured)
    tuning = numaloc.tune(
        lambda: autotuned_mm(configs, **problem.arguments), machine=problem.machine
    )
    timed = [
        (configs[each.position], each.seconds + problem.timer_seconds)
        for each in tuning.launches[0].configs
        if each.seconds is not None
    ]
    errors = [seconds / problem.measured[config] - 1 for config, seconds in timed]
    return {
        "first_choice": problem.loss([timed[0][0]]),
        "largest_tile": problem.largest_tile_loss(),
        "time_error": fmean(map(abs, errors)),
        "time_bias": fmean(errors),
        "untimed": 1 - len(timed) / len(configs),
    }


def score_prune(problem: Problem) -> dict[str, float]:
    from validation.kernels.autotuned import pruned_mm

    kept = pruned_mm(list(problem.measured), problem.machine, **problem.arguments)
    return {"best_kept": problem.loss(kept), "kept": len(kept)}


_SCORERS = {"tune": score_tune, "prune": score_prune}


def failures(means: Mapping[str, float]) -> list[str]:
    found = [
        f"{name} is {means[name]:.3f}, over {most}"
        for name, most in TOLERANCES.items()
        if means.get(name, 0) > most
    ]
    if means.get("first_choice", -1) >= means.get("largest_tile", 0):
        found.append("the first choice is no better than the largest tile")
    return found


def _arguments(given: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m validation.ranking", description=__doc__)
    add = parser.add_argument
    add("--table", choices=TABLES, help="only this one")
    add("--only", choices=_SCORERS)
    add("--fitted", action="store_true", help="draw from the fitted half, not the held-out one")
    add("--shapes", type=int, default=8, help="for each table")
    add("--seed", type=int, default=0)
    add("--max-flops", type=float, default=math.inf, help="leave out larger products")
    return parser.parse_args(given)


def _line(label: str, scores: Mapping[str, float]) -> str:
    return f"{label:34}" + "".join(f"  {name} {value:6.3f}" for name, value in scores.items())


def main(given: Sequence[str] | None = None) -> int:
    arguments, folder = _arguments(given), measurements_folder()
    scorers = [_SCORERS[arguments.only]] if arguments.only else _SCORERS.values()
    failed = []
    for table in [arguments.table] if arguments.table else TABLES:
        found = problems(read_table(table, folder), arguments.fitted) if folder else []
        random.Random(f"{arguments.seed} {table}").shuffle(found)
        eligible = [
            each
            for each in found
            if 2 * math.prod(each.arguments[axis] for axis in "mnk") <= arguments.max_flops
        ]
        if not eligible:
            raise numaloc.InputError(f"{table} has no shape; check NUMALOC_MEASUREMENTS")
        scored = []
        for problem in eligible[: arguments.shapes]:
            scored.append({name: x for score in scorers for name, x in score(problem).items()})
            print(_line(" ".join(map(str, problem.arguments.values())), scored[-1]), flush=True)
        means = {name: fmean(each[name] for each in scored) for name in scored[0]}
        print(_line(f"{table}, mean of {len(scored)}", means), end="\n\n")
        failed += [f"{table}: {each}" for each in failures(means)]
    print(*failed, sep="\n", end="\n" * bool(failed), file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except numaloc.NumalocError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
