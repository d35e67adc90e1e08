import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

import numaloc
from numaloc.api import study as study_module
from numaloc.cli import cli
from numaloc.report.study_cases import StudyCase, StudyOrdering, StudyPoint, check_orderings
from numaloc.sources.workloads.cases import STUDY_CASES

CASES = {case.name: case for case in STUDY_CASES}


def test_a_case_sets_our_figures_beside_the_studys():
    done = CliRunner().invoke(cli, ["study", "--case", "projection", "--no-sweeps", "--json"])
    result = json.loads(done.stdout)
    (case,) = result["cases"]
    slowdown = numaloc.simulate("workload:projection", "mcm4").total.slowdown
    assert (result["schema"], result["machine"], case["sweep"]) == (1, "mcm4", [])
    assert (case["slowdown"], case["study_slowdown"]) == (slowdown, 1.72)
    assert case["error"] == pytest.approx((slowdown - 1.72) / 1.72)
    fields = ("name", "sharing", "subgroup_size", "footprint_bytes", "study_footprint_bytes")
    assert [tuple(map(each.get, fields)) for each in case["kernels"][0]["operands"]] == [
        ("A", "global", 43, 32768, 32768),
        ("W", "private", 1, 2097152, 2097152),
        ("C", "private", 1, 2048, 8192),
    ]


def test_a_sweep_simulates_each_size(monkeypatch):
    small = replace(CASES["mla-decode"], parameters={"batch": 1, "heads": 16}, swept_values=(8, 64))
    monkeypatch.setattr(study_module, "STUDY_CASES", [small])
    result = numaloc.study()
    (case,) = result.cases
    assert [(point.value, point.cycles) for point in case.sweep] == [
        (size, numaloc.simulate(small.trace(seq_len=size), "mcm4").total.cycles) for size in (8, 64)
    ]
    both = [each for each in case.kernels[0].operands if each.study_operands == ("K", "V")]
    assert sum(each.footprint_bytes for each in both) == both[0].study_footprint_bytes == 544 * 1024
    assert "K+V 544 KB" in str(result)
    assert "Slowdown by seq_len" in str(result)


@pytest.mark.parametrize("case", STUDY_CASES, ids=CASES)
def test_each_of_the_studys_figures_belongs_to_a_tensor(case):
    tensors = {(d.id, each.name) for d in case.trace().dispatches for each in d.operands}
    for dispatch, names in case.footprints_bytes:
        assert {(dispatch, name) for name in names.split("+")} <= tensors
    assert case.own_value in (case.swept_values or [None])


def test_orderings_are_checked_at_every_size():
    def case(name, slowdown, *swept):
        points = tuple(StudyPoint(0, 0, 0, each) for each in swept)
        return StudyCase(name, name, {}, slowdown, None, None, (), None, points)

    cases = [case("gqa-decode", 2, 2, 1, 2), case("mha-decode", 1, 1, 1, 3)]
    cases += [case("moe-shared", 1.1), case("moe-disjoint", 1.2)]
    assert list(check_orderings(cases)) == [
        StudyOrdering("gqa-decode", "mha-decode", 1, 3),
        StudyOrdering("moe-disjoint", "moe-shared", 1, 1),
    ]


def test_a_wrong_case_gets_a_suggestion():
    with pytest.raises(numaloc.InputError, match="Did you mean 'moe-shared'"):
        numaloc.study(cases="moe_shared")
