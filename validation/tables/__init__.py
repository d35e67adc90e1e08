"""The tables of measurements. A function for each turns one of its lines into a `Row`."""

import csv
import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from validation.rows import Row
from validation.tables import amd_gemm, attention, memory, triton, tuned_gemm

# A smaller table may be fitted whole.
LEAST_ROWS_TO_SPLIT = 30

# The file is the name up to a colon; what follows marks a second way to model the same lines.
TABLES = {
    each.__name__: each
    for each in (
        amd_gemm.mi355x_gemm_shapes,
        amd_gemm.mi355x_gemm_order,
        amd_gemm.mi355x_gemm_group_m,
        amd_gemm.mi355x_gemm_persistent_order,
        amd_gemm.mi355x_gemm_drift,
        amd_gemm.mi355x_gemm_padding,
        tuned_gemm.mi355x_gemm_aiter,
        attention.mi355x_attention_order,
        memory.mi355x_stream,
        memory.mi355x_splitk,
        memory.mi355x_atomics,
        memory.mi355x_reread_counters,
        memory.mi355x_l2_retention,
        amd_gemm.mi300x_gemm,
        tuned_gemm.mi300x_gemm_streamk,
        tuned_gemm.mi300x_gemm_aiter_fp8,
        memory.stream_by_occupancy,
        triton.attention_vllm,
        triton.h100_moe_group_m,
        triton.nvidia_moe,
        triton.nvidia_liger,
    )
} | {
    "h100_gemm_configs": triton.inductor,
    "a100_gemm_configs": triton.inductor,
    "h100_gemm_configs:workload": tuned_gemm.inductor_as_workload,
    "a100_gemm_configs:workload": tuned_gemm.inductor_as_workload,
}


def measurements_folder() -> Path | None:
    folder = os.environ.get("NUMALOC_MEASUREMENTS")
    return Path(folder) if folder else None


def _value(text: str) -> object:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text or None


@cache
def read_table(name: str, folder: Path) -> tuple[Row, ...]:
    """Its rows in the file's order, each marked as fitted or held out. Empty without a file."""
    path = folder / f"{name.partition(':')[0]}.csv"
    if not path.exists():
        return ()
    with path.open(newline="", encoding="utf-8-sig") as file:
        lines = [{key: _value(text) for key, text in each.items()} for each in csv.DictReader(file)]
    rows = [row for line in lines if (row := TABLES[name](line))]
    shapes = sorted({row.shape for row in rows}, key=_digest)
    fitted = set(shapes if len(lines) < LEAST_ROWS_TO_SPLIT else shapes[::2])
    return tuple(replace(row, table=name, fitted=row.shape in fitted) for row in rows)


def _digest(shape: object) -> bytes:
    return hashlib.sha256(repr(shape).encode()).digest()
