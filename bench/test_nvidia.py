"""The NVIDIA readers against Python merely splitting the same lines into words."""

import pytest

import numaloc
from bench.timing import race_seconds
from tests.sources.logs.nvidia_samples import (
    EXIT,
    GLOBAL,
    block_text,
    header,
    launch_line,
    memory,
    record_line,
    with_pcs,
)

BLOCKS, WARPS, TRIPS = 128, 8, 48


def lanes(block, warp, trip):
    start = GLOBAL + 512 * (trip + TRIPS * (warp + WARPS * block))
    return range(start, start + 512, 16)


def instructions(block, warp):
    """A tiled loop: one global load among 32 instructions."""
    rest = [memory("STS.128", [0, 16], src="2 R0 R4", mode=1), "ffffffff 0 BAR.SYNC 0 0"]
    rest += [f"ffffffff 1 R{at} FFMA 3 R8 R9 R{at} 0" for at in range(10, 39)]
    body = with_pcs(["", *rest])
    for trip in range(TRIPS):
        yield body[0] + memory("LDG.E.128", lanes(block, warp, trip), "1 R4", mode=1)
        yield from body[1:]
    yield f"0200 {EXIT}"


def grouped():
    yield header(grid=(BLOCKS, 1, 1), threads=32 * WARPS)
    for block in range(BLOCKS):
        yield block_text((block, 0, 0), [list(instructions(block, warp)) for warp in range(WARPS)])


def raw():
    yield header(grid=(BLOCKS, 1, 1), threads=32 * WARPS)
    warps = [(block, warp) for block in range(BLOCKS) for warp in range(WARPS)]
    for turn in zip(*(instructions(*warp) for warp in warps), strict=True):
        yield "".join(f"{x} 0 0 {w} {line} \n" for (x, w), line in zip(warps, turn, strict=True))


def mem_trace():
    yield launch_line(0, grid=(BLOCKS, 1, 1))
    for trip in range(TRIPS):
        for block in range(BLOCKS):
            for warp in range(WARPS):
                yield record_line(0, lanes(block, warp, trip), "LDG.E.128", block, warp)


def split_words(path):
    with path.open("rb") as lines:
        for line in lines:
            line.split()


@pytest.mark.parametrize(
    ("name", "pieces"),
    [("Accel-Sim grouped", grouped), ("Accel-Sim raw", raw), ("NVBit mem_trace", mem_trace)],
)
def test_reading(benchmark, report_ratio, tmp_path, name, pieces):
    path = tmp_path / "trace"
    with path.open("w") as file:
        file.writelines(pieces())
    (dispatch,) = numaloc.load(path, strict=True).dispatches
    assert (dispatch.workgroups, dispatch.records) == (BLOCKS, BLOCKS * WARPS * TRIPS)

    seconds, peer_seconds = race_seconds(
        benchmark, lambda: numaloc.load(path), lambda: split_words(path)
    )
    gigabytes = path.stat().st_size / 1e9
    path.unlink()
    report_ratio(
        f"read {name}",
        peer_seconds / seconds,
        ours=f"{gigabytes / seconds:.2f} GB/s",
        peer=f"bytes.split alone {gigabytes / peer_seconds:.2f} GB/s",
    )
