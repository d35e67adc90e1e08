"""The arithmetic by which `tune` and `prune` are scored."""

import pytest

from validation.ranking import Config, Problem, failures, problems
from validation.tables import read_table

SMALL, LARGE, LARGE_SLOW, SHALLOW = (
    Config(64, 64, 64, 8, 4, 3),
    Config(128, 128, 64, 8, 4, 3),
    Config(128, 128, 64, 8, 8, 5),
    Config(128, 128, 32, 8, 4, 3),
)


def test_losses_are_against_the_measured_best():
    problem = Problem({}, "h100", {SMALL: 10, LARGE: 11, LARGE_SLOW: 13, SHALLOW: 20}, 0)
    assert problem.loss([SHALLOW, LARGE]) == pytest.approx(0.1)
    assert problem.largest_tile_loss() == pytest.approx(0.2)


def test_each_bound_can_fail():
    good = {"first_choice": 0.01, "largest_tile": 0.05, "best_kept": 0, "kept": 5, "time_error": 0}
    assert failures(good) == failures({"best_kept": 0.01}) == []
    worse = {"first_choice": 0.04, "largest_tile": 0.01, "best_kept": 0.03, "kept": 6}
    for name, value in (worse | {"time_error": 0.3}).items():
        assert len(failures(good | {name: value})) == 1


def test_the_halves_share_no_shape(tmp_path):
    head = "gpu,dtype,m,n,k,b_layout,tile_m,tile_n,tile_k,warps,stages,group_m,flops,min_bytes"
    lines = [
        f"h100,fp16,{m},64,64,nk,{tile},64,64,4,3,8,1,1,{tile}"
        for m in range(64, 64 * 17, 64)
        for tile in (32, 64)
    ]
    (tmp_path / "h100_gemm_configs.csv").write_text("\n".join([f"{head},time_us", *lines]))
    rows = read_table("h100_gemm_configs", tmp_path)
    fitted, held_out = (problems(rows, fitted=half) for half in (True, False))
    assert len({each.arguments["m"] for each in fitted + held_out}) == 16 == 2 * len(held_out)
    assert held_out[0].loss([SMALL]) == pytest.approx(1)
