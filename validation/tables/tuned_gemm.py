"""GEMMs that are known only by their shape and their configuration."""

from collections.abc import Callable
from functools import partial

from numaloc import Trace, load_machine, workload
from numaloc.sources.workloads.builtin.tiling import Tiling
from validation.kernels.gemm import grouped_gemm
from validation.rows import Caches, Line, Row, Timer, gemm_requests, machine_of, whole

_MI300X_CUS = 304


def _shape_and_tile(line: Line) -> list[tuple[int, ...]]:
    return [tuple(line[prefix + axis] for axis in "mnk") for prefix in ("", "tile_")]


def _row(line: Line, kernel: Callable[[], Trace], timer: Timer, caches: Caches) -> Row:
    shape, tile = _shape_and_tile(line)
    words = ["x".join(map(str, shape)), line.get("b_layout"), "tile", "x".join(map(str, tile))]
    words += [f"{name} {line[name]}" for name in ("warps", "stages", "split_k") if name in line]
    return Row(
        " ".join(filter(None, words)),
        machine_of(line["gpu"]),
        shape,
        whole(kernel),
        {"seconds": line["time_us"] * 1e-6},
        gemm_requests(shape, tile, 1 if line["dtype"] == "fp8" else 2),
        timer,
        caches,
        line["min_bytes"],
        line["flops"],
        line["dtype"],
    )


def _workload(line: Line, **others: object) -> Callable[[], Trace]:
    names = ("m", "n", "k", "tile_m", "tile_n", "tile_k", "dtype", "stages", "split_k", "b_layout")
    given = {name: line[name] for name in names if name in line}
    window = line.get("group_m", 0)
    return partial(workload, "gemm", waves=line["warps"], window=window, **given, **others)


def mi355x_gemm_aiter(line: Line) -> Row:
    return _row(line, _workload(line), Timer.PROFILER, Caches.EMPTY)


def mi300x_gemm_aiter_fp8(line: Line) -> Row:
    return _row(line, _workload(line, stages=2, block_scales=True), Timer.PROFILER, Caches.EMPTY)


def mi300x_gemm_streamk(line: Line) -> Row:
    shape, tile = _shape_and_tile(line)
    kernel = partial(
        grouped_gemm,
        shape,
        Tiling(tile[0], tile[1], tile[2], line["warps"], line["stages"]),
        dtype=line["dtype"],
        group_m=line["group_m"],
        remap="workgroups",
        workgroups=_MI300X_CUS,
        b_layout=line["b_layout"],
    )
    return _row(line, kernel, Timer.PROFILER, Caches.WARM)


def inductor_as_workload(line: Line) -> Row:
    target = load_machine(machine_of(line["gpu"])).target
    return _row(line, _workload(line, target=target), Timer.EVENTS, Caches.EMPTY)
