"""mem_trace as its users edit it, and as launchers label it."""

import itertools
import os
import random
from pathlib import Path

import pytest

import numaloc
from tests.sources.logs.nvidia_samples import (
    GLOBAL,
    addresses_of,
    launch_line,
    load_text,
    record_line,
)

LANES = tuple(GLOBAL + 8 * lane for lane in range(32))
PADDED = " ".join(f"{each:#018x}" for each in LANES)
OTHERS = " ".join(f"{each + 4096:#018x}" for each in LANES)
EXTRAS = ["SM_id 7", "READ", "LD", "size 8", "iaddr 0x00007f2000001000", "space GLOBAL", "t 1.5"]


def summary(trace):
    return [(each.id, each.kernel, each.workgroup_ids.tolist()) for each in trace.dispatches]


@pytest.mark.parametrize("seed", range(20))
def test_fields_in_any_order_among_others(tmp_path, seed):
    rng = random.Random(seed)

    def shuffled(*fields):
        return " - ".join(rng.sample(fields, len(fields))) + "\n"

    context = rng.choice(["MEMTRACE: CTX 0x55", "CTX 0x55", "MY_TOOL: ctx=0x55"])
    text = "".join(
        shuffled(
            context, "LAUNCH", f"Kernel name {name}", f"grid launch id {id}", "grid size 4,1,1"
        )
        for id, name in enumerate(["a<3 - 1>(int, int)", "b"])
    )
    for id, x in [(0, 1), (1, 2), (0, 3)]:
        lanes = rng.choice(["", "addrs: "]) + PADDED
        own = context, f"grid_launch_id {id}", f"CTA {x},0,0", "warp 4000", "LDG.E.64", lanes
        text += shuffled(*own, *rng.sample(EXTRAS, 3))
    trace = load_text(tmp_path, text)
    assert (summary(trace), trace.warnings) == (
        [(0, "a<3 - 1>(int, int)", [1, 3]), (1, "b", [2])],
        (),
    )
    assert addresses_of(trace.dispatches[1]) == [LANES]
    assert trace.dispatches[1].program.columns["sites"]["width_bytes"].tolist() == [8]


@pytest.mark.parametrize(
    "line",
    [
        f"launch_id=5 cta=(3, 0, 0) warp_id=1 op=LDG.E.64 addrs=[{', '.join(map(hex, LANES))}]",
        f"kernel_id: 5 | Block: 3,0,0 | Warp: 1 | LDG.E.64 | {PADDED} | cycle 7",
        f"grid_launch_id 5 - CTA 3,0,0 - warp 1 - LDG - isLoad: 1 size: 8 - {PADDED}",
        f"grid_launch_id 5 - CTA 3,0,0 - warp 1 - @P0 LDG.E.64 R2, [R4.64+0x10] ; - {PADDED}",
        f"grid_launch_id 5 - CTA 3,0,0 - warp 1 - LDG.E.64 - values: {OTHERS} - {PADDED}",
        f"grid_launch_id 5 - CTA 3,0,0 - warp 1 - LDG.E.64 - {OTHERS} - addresses {PADDED}",
        f"grid_launch_id 5 - CTA 3,0,0 - warp 1 - LDG.E.64 - addrs {' '.join(map(str, LANES))}",
        f"grid_launch_id 5 - CTA 3,0,0 - warp 1 - LDG.E.64 - mask 16777215 - {PADDED}",
        f"[SM 3] grid_launch_id 5 - CTA 3,0,0 - warp 1 - cluster rank 1 - LDG.E.64 {PADDED}",
        f"CTA 9,9,9 is next...MEMTRACE: launch_id 5 - CTA 3,0,0 - warp 1 - LDG.64 - {PADDED}",
    ],
    ids=itertools.count(),
)
def test_other_spellings(tmp_path, line):
    (dispatch,) = load_text(tmp_path, line + "\n", strict=True).dispatches
    assert (dispatch.id, dispatch.workgroup_ids.tolist(), addresses_of(dispatch)) == (
        5,
        [3],
        [LANES],
    )
    assert dispatch.program.columns["sites"]["width_bytes"].tolist() == [8]


@pytest.mark.parametrize("mask", ["mask 0x5", "active_mask 00000005", "mask -1 - pred_mask 5"])
@pytest.mark.parametrize("listed", [PADDED, f"{LANES[0]:#018x} {LANES[2]:#018x}"], ids=len)
def test_a_mask_chooses_the_lanes(tmp_path, mask, listed):
    line = f"CTA 0,0,0 - warp 0 - LDG.E - {mask} - {listed}\n"
    assert addresses_of(load_text(tmp_path, line).dispatches[0]) == [(LANES[0], LANES[2])]


@pytest.mark.parametrize(
    "label",
    [
        "{rank}: ",
        " 1{rank}: ",
        "[{rank}] ",
        "[1,{rank}]<stdout>:",
        "[rank{rank}]:",
        "[default{rank}]:",
        "rank {rank} ",
        "node0{rank}: ",
        "10.0.0.{rank}: ",
        "worker-{rank}  | ",
        "\x1b[36m(Worker pid=71{rank})\x1b[0m ",
        "2026-01-31 12:00:{tick:02},123 INFO [{rank}] ",
        "[{tick}.250] {rank}: ",
    ],
)
@pytest.mark.parametrize("announced", [None, 0, 1])
def test_labelled_ranks_stay_apart(tmp_path, label, announced):
    lines = []
    for launch in range(2):
        ids = (None, None) if announced is None else (launch + announced, launch)
        lines += [(rank, launch_line(ids[0], f"k{launch}{rank}")) for rank in (0, 1)]
        lines += [(rank, record_line(ids[1], x=x + rank)) for x in (0, 2) for rank in (0, 1)]
    text = "".join(label.format(rank=rank, tick=at) + line for at, (rank, line) in enumerate(lines))
    expected = [(id, f"k{id}{rank}", [rank, 2 + rank]) for id in (0, 1) for rank in (0, 1)]
    assert summary(load_text(tmp_path, text, strict=True)) == expected


@pytest.mark.parametrize(
    "prefix",
    [
        "{}:",
        "{:6}\t",
        "[{}.5] ",
        "2026-01-31T12:00:0{}Z ",
        "[176986080{}] ",
        "12:00:0{}: ",
        "step {}: ",
    ],
)
def test_a_changing_prefix_is_no_rank(tmp_path, prefix):
    lines = [launch_line(0), *(record_line(0, x=x) for x in range(3))]
    trace = load_text(tmp_path, "".join(prefix.format(at) + line for at, line in enumerate(lines)))
    assert (summary(trace), trace.warnings) == ([(0, "k(float*)", [0, 1, 2])], ())


@pytest.mark.parametrize("ids", [(0, 1), (None, None)])
def test_an_unfinished_line_of_the_application_is_no_rank(tmp_path, ids):
    text = "".join(
        f"iter{at}: {launch_line(id, 'k')}{record_line(id)}[50%] {record_line(id, x=1)}"
        for at, id in enumerate(ids)
    )
    assert summary(load_text(tmp_path, text)) == [(0, "k", [0, 1]), (1, "k", [0, 1])]


def test_a_log_that_was_pasted_from_a_page(tmp_path):
    text = (launch_line(0) + record_line(0)).replace(" - ", " \N{EN DASH} ")
    trace = load_text(tmp_path, text.replace(" ", "\N{NO-BREAK SPACE}"))
    assert (summary(trace), trace.warnings) == ([(0, "k(float*)", [0])], ())


def test_a_rank_that_only_the_records_give(tmp_path):
    records = [record_line(0, x=x).replace(" - CTA", f" - rank {x % 2} - CTA") for x in range(4)]
    trace = load_text(tmp_path, launch_line(0) * 2 + "".join(records))
    assert sorted(summary(trace)) == [(0, "k(float*)", [0, 2]), (0, "k(float*)", [1, 3])]


def test_ranks_with_no_label_get_a_warning(tmp_path):
    trace = load_text(tmp_path, launch_line(0) * 2 + record_line(0) * 2)
    assert "several processes" in trace.warnings[0]


def test_records_with_no_id_follow_the_latest_launch_or_their_name(tmp_path):
    text = launch_line(4, "a") + record_line(None) + launch_line(5, "b") + record_line(None, x=1)
    trace = load_text(tmp_path, text)
    assert summary(trace) == [(4, "a", [0]), (5, "b", [1])]
    assert "no grid_launch_id" in trace.warnings[0]
    text = "".join(f"Kernel name {name} - {record_line(None, x=x)}" for x, name in enumerate("aab"))
    assert summary(load_text(tmp_path, text)) == [(0, "a", [0, 1]), (1, "b", [2])]


def test_a_block_of_too_many_warps_is_damage(tmp_path):
    trace = load_text(tmp_path, "".join(record_line(0, slot=slot) for slot in range(129)))
    assert "line 129: its thread block has over 128 warps" in trace.warnings[0]


def test_copies_logged_by_one_address_get_a_warning(tmp_path):
    text = "".join(record_line(0, [GLOBAL + 16 * at], "LDGSTS.E") for at in range(2))
    assert "do not alternate" in load_text(tmp_path, launch_line(0) + text).warnings[0]


def test_the_public_log_of_an_edited_tool():
    if not (corpus := os.environ.get("NUMALOC_CORPUS")):
        pytest.skip("set NUMALOC_CORPUS to the reference traces")
    rows = Path(corpus, "nvbit", "SOURCES.tsv").read_text().splitlines()[1:]
    assert rows
    for name, *_, workgroups, read, written in (row.split("\t") for row in rows):
        result = numaloc.analyze(Path(corpus, "nvbit", name), simulate=False)
        (each,) = result.dispatches
        found = each.workgroups, each.reads.unique_bytes, each.writes.unique_bytes
        assert (found, result.warnings) == ((int(workgroups), int(read), int(written)), ())
