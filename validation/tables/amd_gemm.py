"""GEMMs on AMD chips whose order of accesses is known exactly."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from numaloc import workload
from numaloc.sources.workloads.builtin.tiling import Tiling
from validation.kernels.gemm import grouped_gemm
from validation.rows import LINE_BYTES, Caches, Line, Row, Timer, gemm_requests, whole

_CUS = 256


def _sizes(shape: Sequence[int]) -> dict[str, Any]:
    m, n, k = shape
    return {"flops": 2 * m * n * k, "min_bytes": 2 * (m * k + n * k + m * n)}


def _hit_rate(counted_rate: float, shape: Sequence[int], tile: Sequence[int]) -> float:
    """The counters take a stored line for a miss and then a hit. This takes it for the miss."""
    stored = 2 * shape[0] * shape[1] / LINE_BYTES
    requests = gemm_requests(shape, tile)
    return (counted_rate * (requests + stored) - stored) / requests


def _row(
    line: Line, caches: Caches, timer: Timer = Timer.PROFILER, comparison: Hashable = None
) -> Row:
    """The Gluon tutorials' kernel, in any of its versions."""
    shape = line["M"], line["N"], line["K"]
    tile = line["block_m"], line["block_n"], line["block_k"]
    # It runs two steps ahead on MI355X, and one on MI300X.
    stages = 3 if line["gpu"] == "MI355X" else 2
    tiling = Tiling(*tile, line["waves"], stages, hand_scheduled=True)
    tiles = -(-shape[0] // tile[0]) * -(-shape[1] // tile[1])
    version = line.get("kernel") or f"{line['waves']} waves"
    kernel = partial(
        grouped_gemm,
        shape,
        tiling,
        dtype=line["dtype"],
        group_m=line["group_m"],
        remap={"row_major": None, "v9": "tiles", "split": "workgroups"}[line["order"]],
        workgroups=min(_CUS, tiles) if line["persistent"] else None,
        overlapped=version in ("v11", "v12", "v13"),
        pitches=(line["lda"], line["ldb"], line["ldc"]),
        moved=(line["moved"], line["offset_mb"]) if line.get("moved") else None,
    )
    requests, sizes = gemm_requests(shape, tile), _sizes(shape)
    stored = 2 * shape[0] * shape[1] / LINE_BYTES
    measured = {}
    if time_us := line.get("time_us"):
        measured["seconds"] = time_us * 1e-6
    if tflops := line.get("tflops"):
        measured["seconds"] = sizes["flops"] / tflops / 1e12
    if hits := line.get("tcc_hit"):
        measured["l2_hit_rate"] = (hits - stored) / (hits - stored + line["tcc_miss"])
    if percent := line.get("l2_hit_pct"):
        measured["l2_hit_rate"] = _hit_rate(percent / 100, shape, tile)
    if fetches := line.get("fabric_read_requests"):
        reads = line["l1_to_l2_reads"]
        measured["l2_hit_rate"] = (reads - fetches) / (reads + stored)
    words = [line.get("run"), version, "x".join(map(str, shape)), line["order"]]
    words += [f"group {line['group_m']}"]
    if line.get("moved"):
        words += [f"{line['moved']} at {line['offset_mb']} MiB, pad {line['pad_bytes']} B"]
    return Row(
        " ".join(filter(None, words)),
        line["gpu"].lower(),
        shape,
        whole(kernel),
        measured,
        requests,
        timer,
        caches,
        dtype=line["dtype"],
        comparison=comparison,
        **sizes,
    )


def mi355x_gemm_shapes(line: Line) -> Row:
    return _row(line, Caches.EMPTY)


def mi355x_gemm_group_m(line: Line) -> Row:
    # Run A's two times also differ by an epilogue, so they give no gain from order.
    return _row(line, Caches.EMPTY, comparison="C" if line["run"] == "C" else None)


def mi355x_gemm_persistent_order(line: Line) -> Row:
    # Its counters are warm and its times cold; the L2 is too small to tell the two apart.
    return _row(line, Caches.EMPTY)


def mi355x_gemm_drift(line: Line) -> Row | None:
    """A trace has no barrier between workgroups, and the instrumented kernel is another one."""
    return _row(line, Caches.EMPTY) if line["kernel"] in ("v9", "v12") else None


def mi355x_gemm_padding(line: Line) -> Row:
    return _row(line, Caches.WARM, Timer.BACK_TO_BACK)


def mi300x_gemm(line: Line) -> Row:
    comparison = line["waves"] if line["sweep"] == "group_m" else None
    return _row(line, Caches.WARM, comparison=comparison)


def mi355x_gemm_order(line: Line) -> Row:
    shape = line["m"], line["n"], line["k"]
    tile = line["tile_m"], line["tile_n"], line["tile_k"]
    names = ("m", "n", "k", "tile_m", "tile_n", "tile_k", "window", "chunk", "dtype")
    return Row(
        f"{line['m']} cubed, window {line['window']}, chunk {line['chunk']}",
        line["gpu"],
        shape,
        whole(partial(workload, "gemm", **{name: line[name] for name in names})),
        {
            "seconds": line["time_us"] * 1e-6,
            "l2_hit_rate": _hit_rate(line["l2_hit_pct"] / 100, shape, tile),
            "llc_hit_rate": line["llc_hit_pct"] / 100,
        },
        gemm_requests(shape, tile),
        Timer.BACK_TO_BACK,
        Caches.EMPTY,
        dtype=line["dtype"],
        comparison=shape,
        **_sizes(shape),
    )
