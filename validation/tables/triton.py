"""Triton kernels on NVIDIA chips, and vLLM's attention, all through `capture`."""

from collections.abc import Sequence
from functools import partial

from validation.kernels.captured import captured
from validation.rows import LINE_BYTES, Caches, Line, Row, Timer, gemm_requests, machine_of, whole

_CONFIG = ("tile_m", "tile_n", "tile_k", "group_m", "warps", "stages")
_SECTOR_BYTES = 32
_H100_BASE_CLOCK_HZ = 1.59e9  # assumed; the profiler held the chip at its base clock
_PACKAGES = ("torch", "triton")


def _row(
    line: Line,
    launch: str,
    names: Sequence[str],
    shape_names: Sequence[str],
    requests: float,
    timer: Timer,
    caches: Caches,
) -> Row:
    machine = machine_of(line["gpu"])
    arguments = {name: line[name] for name in ("dtype", *names)}
    words = [f"{name} {line[name]}" for name in names if line[name] is not None]
    return Row(
        ", ".join([line["gpu"], *words]),
        machine,
        tuple(line[name] for name in shape_names),
        whole(partial(captured, launch, machine, **arguments)),
        {"seconds": line["time_us"] * 1e-6},
        requests,
        timer,
        caches,
        line["min_bytes"],
        line["flops"],
        line["dtype"],
        packages=_PACKAGES + ("liger_kernel",) * (launch == "liger"),
    )


def inductor(line: Line) -> Row:
    requests = gemm_requests([line[axis] for axis in "mnk"], [line[name] for name in _CONFIG[:3]])
    names = (*"mnk", "b_layout", *_CONFIG)
    return _row(line, "mm", names, "mnk", requests, Timer.EVENTS, Caches.EMPTY)


def nvidia_liger(line: Line) -> Row:
    names = ("kernel", "rows", "width", "vocabulary")
    requests = 2 * line["min_bytes"] / LINE_BYTES
    return _row(line, "liger", names, names, requests, Timer.EVENTS, Caches.EMPTY)


def attention_vllm(line: Line) -> Row:
    names = ("q_len", "kv_len", "heads", "kv_heads", "head_dim", "page")
    workgroups = -(-line["q_len"] * line["heads"] // line["tile_m"])
    requests = 2 * workgroups * line["kv_len"] * 4 * line["head_dim"] / LINE_BYTES
    config = ("tile_m", "tile_n", "warps", "stages")
    return _row(line, "attention", names + config, names, requests, Timer.BACK_TO_BACK, Caches.WARM)


def nvidia_moe(line: Line) -> Row:
    names = ("tokens", "experts", "top_k", "n", "k")
    pairs = line["tokens"] * line["top_k"]
    rows = min(pairs, line["experts"]) * -(-pairs // line["experts"] // line["tile_m"])
    shape = (rows * line["tile_m"], line["n"], line["k"])
    requests = gemm_requests(shape, [line[name] for name in _CONFIG[:3]])
    return _row(line, "moe", names + _CONFIG, names, requests, Timer.PROFILER, Caches.WARM)


def h100_moe_group_m(line: Line) -> Row:
    pairs, n, k = line["tokens"] * line["top_k"], line["N"], line["K"]
    top_k = line["top_k"] if line["gemm"] == "w1" else 1  # the second product has a row a pair
    tile = {f"tile_{axis}": line[f"block_{axis}"] for axis in "mnk"}
    arguments = {"dtype": line["dtype"], "tokens": pairs // top_k, "experts": line["experts"]}
    arguments |= {"top_k": top_k, "n": n, "k": k, **tile}
    arguments |= {name: line[name] for name in _CONFIG[3:]}
    kernel = partial(captured, "moe", "h100", line["ctas_per_sm"], **arguments)
    return Row(
        f"{line['gemm']}, {line['tokens']} tokens, group {line['group_m']}",
        "h100",
        (line["gemm"], line["tokens"]),
        whole(kernel),
        {
            "seconds": line["time_ns"] * 1e-9,
            "dram_read_bytes": line["dram_read_bytes"],
            "remote_bytes": line["cross_partition_sectors"] * _SECTOR_BYTES,
            "l1_fetched_bytes": line["l1_to_l2_read_sectors"] * _SECTOR_BYTES,
        },
        gemm_requests((pairs, n, k), tuple(tile.values())),
        Timer.PROFILER,
        Caches.EMPTY,
        2 * (line["experts"] * n * k + pairs // top_k * k + pairs * n),
        2 * pairs * n * k,
        line["dtype"],
        comparison=(line["gemm"], line["tokens"]),
        packages=_PACKAGES,
        machine_fields={"clock_hz": _H100_BASE_CLOCK_HZ},
    )
