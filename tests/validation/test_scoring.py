"""The split, the sample, the arithmetic of the scores, and the command."""

import json
import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from numaloc import load_machine
from validation.__main__ import main
from validation.predict import predict
from validation.rows import OVERHEAD_SECONDS, Caches, Timer
from validation.sample import sample
from validation.scores import beating_the_roof, points_of, scores_of
from validation.tables import TABLES, read_table
from validation.tolerances import failures

TABLE = "mi355x_gemm_aiter"
HEADER = "gpu,dtype,m,n,k,tile_m,tile_n,tile_k,split_k,warps,stages,flops,min_bytes,time_us"


def write_table(folder, time_us=1000):
    """Made-up lines: 20 shapes, with two configurations each."""
    lines = [
        f"mi355x,bf16,{16 * m},64,256,16,64,64,1,2,{stages},{2**19 * m},{2**15},{time_us}"
        for m in range(1, 21)
        for stages in (2, 3)
    ]
    folder.mkdir(exist_ok=True)
    (folder / f"{TABLE}.csv").write_text("\n".join([HEADER, *lines]))
    return folder


@pytest.fixture
def rows(tmp_path):
    return read_table(TABLE, write_table(tmp_path))


def test_the_halves_share_no_shape(rows):
    fitted, held_out = ({row.shape for row in rows if row.fitted == half} for half in (True, False))
    assert (len(fitted), len(held_out), fitted & held_out) == (10, 10, set())


def test_a_sample_is_seeded_and_keeps_to_its_half_and_its_cost(rows, tmp_path):
    def drawn(**options):
        chosen = sample([TABLE], fitted=False, folder=tmp_path, **options)
        assert not any(row.fitted for row in chosen)
        return {row.key for row in chosen}

    assert drawn(per_table=4) < drawn(per_table=8) != drawn(per_table=8, seed=1)
    cheap = {row.key for row in rows if not row.fitted and row.requests <= 3000}
    assert drawn(per_table=40, max_requests=3000) == cheap
    assert 0 < len(cheap) < 20


def test_timers_add_their_overhead_and_weights_leave_the_launch_alone(rows):
    row, machine = rows[0], load_machine("mi355x")
    launch = machine.launch_cycles / machine.clock_hz
    seconds = {timer: predict(replace(row, timer=timer))["seconds"] for timer in Timer}
    inside = seconds[Timer.IN_KERNEL]
    assert seconds[Timer.EVENTS] - seconds[Timer.PROFILER] == pytest.approx(
        OVERHEAD_SECONDS[Timer.EVENTS]
    )
    assert seconds[Timer.PROFILER] >= inside + launch * 0.999
    longer = predict(replace(row, runs=((row.runs[0][0], 3),), timer=Timer.IN_KERNEL))
    assert longer["seconds"] == pytest.approx(3 * inside)


def test_a_warm_launch_reads_no_memory(rows):
    cold, warm = (predict(replace(rows[0], caches=each)) for each in (Caches.EMPTY, Caches.WARM))
    assert (cold["dram_read_bytes"], warm["dram_read_bytes"]) == (2 * (16 + 64) * 256, 0)


def test_errors_gains_and_the_roof(rows):
    pair = [
        replace(rows[0], comparison="order", measured={"seconds": seconds, "l2_hit_rate": 0.5})
        for seconds in (4.0, 2.0)
    ]
    predictions = [{"seconds": 5, "l2_hit_rate": 0.52}, {"seconds": 1, "l2_hit_rate": 0.46}]
    points = list(points_of(pair, predictions))
    scores = {score.quantity: score for score in scores_of(points)}
    time = scores["seconds"]
    assert (time.mean, time.worst, time.bias) == (0.375, -0.5, -0.125)
    assert scores["l2_hit_rate"].mean == pytest.approx(0.03)
    assert scores["gain"].worst == 5 - 2
    assert len(list(failures(list(scores.values())))) == 2
    assert not list(beating_the_roof(points))
    assert list(beating_the_roof(points_of(pair[:1], [{"seconds": 1e-9}])))


def test_the_command_fails_past_a_tolerance_and_passes_within(tmp_path, monkeypatch, capsys):
    plot, saved = tmp_path / "plot.svg", tmp_path / "points.json"
    command = [TABLE, "--per-table", "1", "--jobs", "1", "--plot", str(plot), "--json", str(saved)]
    monkeypatch.setenv("NUMALOC_MEASUREMENTS", str(write_table(tmp_path / "far")))
    assert main(command) == 1
    assert "past its tolerance" in capsys.readouterr().err
    assert len(ElementTree.parse(plot).findall(".//{*}circle")) == 2
    (point,) = json.loads(saved.read_text())
    near = write_table(tmp_path / "near", 1.05e6 * point["predicted"])
    monkeypatch.setenv("NUMALOC_MEASUREMENTS", str(near))
    assert main(command) == 0


@pytest.mark.parametrize("name", TABLES)
def test_every_published_line_becomes_a_row(name):
    if not (folder := os.environ.get("NUMALOC_MEASUREMENTS")):
        pytest.skip("set NUMALOC_MEASUREMENTS to the folder of published tables")
    rows = read_table(name, Path(folder))
    assert rows
    assert all(row.measured and row.requests > 0 for row in rows)
    rates = (each for row in rows for key, each in row.measured.items() if key.endswith("rate"))
    assert all(0 <= rate <= 1 for rate in rates)
