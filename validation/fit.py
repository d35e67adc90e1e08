"""Fits the presets' constants that no data sheet or microbenchmark gives: python -m validation.fit

Each constant holds for a whole machine, and only rows of the fitted half are seen. A stage moves
a few constants to lessen the errors on a sample of the tables that feel them. Its runs are --fast,
and each round of it is a Gauss-Newton step on absolute errors, with every table weighing the same.
"""

import argparse
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numaloc import load_machine
from numaloc.machines.loader import machine_file
from validation.predict import predict
from validation.rows import Row
from validation.sample import sample
from validation.scores import GAIN, points_of

Vector = NDArray[np.float64]

# A derivative is taken over this share of a constant's range, and a step moves it three at most.
_PROBE = 0.1
_PULL_TO_MIDDLE = 0.02  # settles a constant that the rows leave open
_RANKING = "ranking"
_WEIGHTS = {GAIN: 3, _RANKING: 3}
_RANKED_SHAPES, _RANKED_REQUESTS, _GOOD_TIMES = 8, (1.5e6, 1.2e7), 1.3


class Stage(NamedTuple):
    """`constants` have a plausible range each. `tables` have the rows to draw, and their largest
    size in millions of lines. Rows of the `relatives` count too, as they inherit the constants.
    On some shapes of the table `ranked`, the differences between good configurations count."""

    preset: str
    constants: Mapping[str, tuple[float, float]]
    tables: Mapping[str, tuple[int, float]]
    relatives: tuple[str, ...] = ()
    ranked: str | None = None
    small_error: float = 0.03  # below it, an error counts by its square


_SHARE = (0.05, 1.0)
_LATENCIES = {"memory.spread_cycles": (0, 600), "memory.loaded_cycles": (0, 1600)}
_LOOP = {"cu.barrier_cycles": (0, 160), "cu.overlap": _SHARE, "cu.load_overlap": _SHARE}
_NVIDIA_LOOP = _LOOP | {
    "cu.vector_lanes_per_cycle": (10, 32),
    "cu.barrier_lds_cycles": (0, 10),
    "memory.partial_line_cost": (0, 1),
    "launch_cycles": (1000, 5000),
}
_ATTENTION = {"cu.serial_blocking": _SHARE, "cu.wave_issue_cycles": (1, 10)}

STAGES = {
    "mi355x-memory": Stage(
        "mi355x", _LATENCIES, {"mi355x_stream": (24, 6), "mi355x_splitk": (14, 9)}
    ),
    "mi355x": Stage(
        "mi355x",
        _LOOP
        | {
            "launch_cycles": (2400, 9600),
            "cu.serial_blocking": _SHARE,
            "power.matrix_pj_per_flop": (0.3, 1.3),
            "power.lds_pj_per_byte": (0.5, 12),
            "power.fabric_pj_per_byte": (10, 70),
            "power.memory_pj_per_byte": (30, 110),
        },
        {
            "mi355x_gemm_shapes": (6, 100),
            "mi355x_gemm_order": (4, 500),
            "mi355x_attention_order": (4, 500),
            "mi355x_gemm_group_m": (11, 20),
            "mi355x_gemm_aiter": (32, 4),
        },
    ),
    # The tables come from several machines, which differ by a fifth in what they sustain. This
    # sets the common level last, on all of them.
    "mi355x-level": Stage(
        "mi355x",
        {"power.matrix_pj_per_flop": (0.3, 1.3)},
        {
            "mi355x_gemm_shapes": (6, 100),
            "mi355x_gemm_order": (1, 200),
            "mi355x_gemm_group_m": (11, 20),
            "mi355x_gemm_persistent_order": (6, 20),
            "mi355x_gemm_padding": (2, 10),
        },
        small_error=0.3,
    ),
    "mi300x-memory": Stage(
        "mi300x",
        _LATENCIES,
        {"stream_by_occupancy": (14, 1.2)},
    ),
    "mi300x": Stage(
        "mi300x",
        _LOOP
        | _ATTENTION
        | {
            "launch_cycles": (2100, 8400),
            "cu.lds_bytes_per_cycle": (64, 128),
            "cu.lds_copy_cycles_per_byte": (0.005, 0.04),
            "power.matrix_pj_per_flop": (0.8, 2),
            "power.lds_pj_per_byte": (0.5, 12),
        },
        {
            "mi300x_gemm": (6, 11),
            "mi300x_gemm_streamk": (32, 10),
            "mi300x_gemm_aiter_fp8": (8, 20),
            "attention_vllm": (8, 8),
        },
    ),
    "h100-memory": Stage(
        "h100", _LATENCIES, {"stream_by_occupancy": (14, 1.2), "nvidia_liger": (8, 3)}, ("gh200",)
    ),
    "h100": Stage(
        "h100",
        _NVIDIA_LOOP
        | _ATTENTION
        | {
            "l2.bytes_per_cycle": (1800, 3200),
            "memory.write_speed": (0.6, 1.05),
            "power.matrix_pj_per_flop": (0.5, 1.3),
        },
        {
            "h100_gemm_configs": (32, 100),
            "h100_gemm_configs:workload": (16, 30),
            "nvidia_moe": (12, 30),
            "nvidia_liger": (8, 3),
            "h100_moe_group_m": (4, 40),
            "attention_vllm": (8, 8),
        },
        ranked="h100_gemm_configs",
    ),
    "a100": Stage(
        "a100",
        _NVIDIA_LOOP
        | {
            "l2.bytes_per_cycle": (1300, 2560),
            "memory.efficiency": (0.8, 0.96),
            "memory.write_speed": (0.6, 1.05),
            "memory.loaded_cycles": (0, 1200),
            "power.matrix_pj_per_flop": (0.5, 2),
        },
        {
            "a100_gemm_configs": (28, 100),
            "a100_gemm_configs:workload": (16, 30),
            "nvidia_moe": (12, 30),
            "nvidia_liger": (12, 3),
        },
        ("a100-80gb",),
    ),
    "b200": Stage(
        "b200",
        {"memory.efficiency": (0.75, 0.95), "launch_cycles": (1000, 6000)},
        {"nvidia_liger": (10, 3)},
    ),
}


def _rows(stage: Stage) -> list[Row]:
    chosen = []
    for table, (count, millions) in stage.tables.items():
        # A table may hold several machines, and a larger sample begins with a smaller one.
        for drawn in range(count, 8 * count):
            rows = sample([table], fitted=True, per_table=drawn, max_requests=millions * 1e6)
            rows = [row for row in rows if row.machine in (stage.preset, *stage.relatives)]
            if len(rows) >= count:
                break
        chosen += [row for row in rows if "seconds" in row.measured]
    return chosen


def _contests(stage: Stage) -> list[list[Row]]:
    """For a few shapes, the configurations that come near the best one."""
    shapes = defaultdict(list)
    for row in sample([stage.ranked] if stage.ranked else [], fitted=True, per_table=1 << 20):
        shapes[row.shape].append(row)
    contests = []
    for rows in shapes.values():
        best = min(rows, key=lambda row: row.measured["seconds"])
        if _RANKED_REQUESTS[0] < best.requests < _RANKED_REQUESTS[1]:
            limit = _GOOD_TIMES * best.measured["seconds"]
            contests.append([row for row in rows if row.measured["seconds"] < limit])
    return random.Random(0).sample(contests, min(len(contests), _RANKED_SHAPES))


def _fields(stage: Stage, shares: Vector) -> dict[str, float]:
    """The constants, at these shares of their ranges. Cycles are whole where they are many."""
    fields = {}
    for (name, (low, high)), share in zip(stage.constants.items(), shares, strict=True):
        value = float(f"{low + share * (high - low):.3g}")
        fields[name] = round(value) if high > 100 else value
    return fields


def _errors(
    stage: Stage, rows: Sequence[Row], contests: Sequence[Sequence[Row]], shares: Vector
) -> tuple[Vector, list[str]]:
    """The errors of times, gains and rankings, and the group of each."""
    fields = _fields(stage, shares)

    def errors_of(rows: Sequence[Row]) -> Iterator[tuple[float, str]]:
        runs = [predict(r, load_machine(r.machine).with_fields(fields), fast=True) for r in rows]
        for point in points_of(rows, runs):
            if point.quantity in ("seconds", GAIN):
                yield (
                    math.log(point.predicted / point.measured),
                    f"{point.row.table} {point.quantity}",
                )

    found = list(errors_of(rows))
    for contest in contests:
        errors = np.array([error for error, _ in errors_of(contest)])
        found += [(each, _RANKING) for each in errors - errors.mean()]
    return np.array([error for error, _ in found]), [group for _, group in found]


def _best_shares(
    shares: Vector, errors: Vector, slopes: Vector, weights: Vector, small: float
) -> Vector:
    """The least weighted error of the linear model, by reweighting and coordinate descent."""
    low, high = np.maximum(shares - 3 * _PROBE, 0), np.minimum(shares + 3 * _PROBE, 1)
    best = shares.copy()
    for _ in range(500):
        for at, slope in enumerate(slopes):
            left = errors + (best - shares) @ slopes
            weighted = weights / np.hypot(left, small) * slope
            gradient = weighted @ left + _PULL_TO_MIDDLE * (best[at] - 0.5)
            moved = best[at] - gradient / (weighted @ slope + _PULL_TO_MIDDLE)
            best[at] = np.clip(moved, low[at], high[at])
    return best


def _report(errors: Vector, groups: Sequence[str]) -> None:
    for group in dict.fromkeys(groups):
        own = errors[np.array(groups) == group]
        print(f"  {group:40} mean {abs(own).mean():.3f}  bias {own.mean():+.3f}", flush=True)


def fit(stage: Stage, rounds: int) -> dict[str, float]:
    """From the preset's present values. Each round takes two steps on one set of derivatives."""
    errors_at = partial(_errors, stage, _rows(stage), _contests(stage))
    machine, small = load_machine(stage.preset), stage.small_error
    shares = np.array(
        [
            np.clip((attrgetter(name)(machine) - low) / (high - low), 0, 1)
            for name, (low, high) in stage.constants.items()
        ]
    )
    errors, groups = errors_at(shares)
    _report(errors, groups)
    sizes = Counter(groups)
    weights = np.array([_WEIGHTS.get(each.split()[-1], 1) / sizes[each] for each in groups])
    for _ in range(rounds):
        probes = np.diag(np.where(shares < 0.5, _PROBE, -_PROBE))
        slopes = np.array([(errors_at(shares + p)[0] - errors) / p.sum() for p in probes])
        for _ in range(2):
            tried = _best_shares(shares, errors, slopes, weights, small)
            found = errors_at(tried)[0]
            if weights @ np.hypot(found, small) >= weights @ np.hypot(errors, small):
                break
            shares, errors = tried, found
        print(_fields(stage, shares))
        _report(errors, groups)
    return _fields(stage, shares)


def write(preset: str, fields: Mapping[str, float]) -> None:
    """Into the lines of the preset's file that are marked as fitted."""
    path = machine_file(preset)
    text = path.read_text()
    for name, value in fields.items():
        table, _, key = name.rpartition(".")
        start = text.index(f"[{table}]\n") if table else 0
        line = re.compile(rf"^{key} = \S+ +(?=# fitted)", re.MULTILINE).search(text, start)
        if line is None or "\n[" in text[start : line.start()]:
            raise SystemExit(f"{path} does not mark {name} as fitted")
        text = f"{text[: line.start()]}{f'{key} = {value}':33} {text[line.end() :]}"
    path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.fit", description=__doc__)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--write", action="store_true", help="put the values into the preset")
    arguments = parser.parse_args()
    stage = STAGES[arguments.stage]
    fields = fit(stage, arguments.rounds)
    if arguments.write:
        write(stage.preset, fields)


if __name__ == "__main__":
    main()
