from pathlib import Path

import numpy as np
import pytest

import numaloc
from numaloc.policies import grouping
from numaloc.policies.registry import make_plan, plan_for
from numaloc.sharing.operands import with_operands
from tests.policies.samples import BASE, PAGE, queues, survey_of, survey_of_accesses
from tests.programs import Access

EXAMPLE = Path(__file__).parents[2] / "examples/gqa-decode.jsonl.zst"


def flat(ids, grid=None):
    return survey_of_accesses([Access(each, (BASE + each * PAGE,)) for each in ids], grid=grid)


def run(survey, spec):
    return queues(survey, plan_for(survey, spec, None).schedules[0])


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (None, [[0, 4, 8], [1, 5, 9], [2, 6], [3, 7]]),
        ("round-robin:chunk=2,offset=1", [[6, 7], [0, 1, 8, 9], [2, 3], [4, 5]]),
        (" round-robin: offset = 3 ,", [[1, 5, 9], [2, 6], [3, 7], [0, 4, 8]]),
        ("contiguous", [[0, 1, 2], [3, 4, 5], [6, 7], [8, 9]]),
        ("axes:order=y", [[0, 2, 4], [5, 7, 9], [1, 3], [6, 8]]),
        ("axes:order=yx,contiguous=true", [[0, 5, 1], [6, 2, 7], [3, 8], [4, 9]]),
        (lambda pid, size: size - 1 - pid, [[9, 5, 1], [8, 4, 0], [7, 3], [6, 2]]),
        (lambda pid, size, dies: (pid + dies) % size, [[4, 8, 2], [5, 9, 3], [6, 0], [7, 1]]),
    ],
)
def test_a_grid_of_five_by_two(spec, expected):
    assert run(flat(range(10), (5, 2, 1)), spec) == expected


def test_workgroups_with_no_record_still_take_hardware_ids():
    survey = flat([1, 2, 7], grid=(8, 1, 1))
    assert run(survey, None) == [[], [1], [2], [7]]
    assert run(survey, "contiguous") == [[1], [2], [], [7]]


@pytest.mark.parametrize(
    ("name", "shape", "built_in", "spec"),
    [
        (
            "gemm",
            {"m": 192 * 21, "n": 256 * 17, "k": 256},
            {"window": 4, "chunk": 16},
            "windowed:window=4,chunk=16",
        ),
        ("prefill", {"heads": 16, "seq_len": 512}, {"order": "swizzled-head-first"}, "head-first"),
    ],
)
def test_a_published_order_equals_the_kernel_that_computes_it(name, shape, built_in, spec):
    def cycles(trace, **policy):
        return numaloc.simulate(trace, "mi300x", ideal=False, **policy).total

    expected = cycles(numaloc.workload(name, **shape, **built_in))
    assert cycles(numaloc.workload(name, **shape), schedule=spec) == expected


@pytest.mark.parametrize(
    "spec", ["subgroups", "head-first", pytest.param("graph-partition", marks=pytest.mark.extras)]
)
def test_each_head_stays_on_one_die(spec):
    survey = survey_of("prefill", heads=12, seq_len=512)
    assert [len({each % 12 for each in queue}) for queue in run(survey, spec)] == [3, 3, 3, 3]


def test_subgroups_share_out_the_working_and_the_idle_alike():
    survey = survey_of("moe", n=256, k=2048)
    dies = plan_for(survey, "subgroups", None).schedules[0].dies
    idle = survey.dispatches[0].is_idle
    assert np.bincount(dies[~idle]).tolist() == [8] * 4
    assert np.bincount(dies[idle]).tolist() == [24] * 4


@pytest.mark.parametrize(("m", "n", "part"), [(8, 1, lambda i: i // 8), (1, 8, lambda i: i % 8)])
def test_binding_follows_the_larger_operand(m, n, part):
    shape = {"m": 512 * m, "tile_m": 64 * m, "n": 512 * n, "tile_n": 64 * n, "k": 4096}
    survey = survey_of("gemm", **shape)
    assert [{part(each) // 2 for each in q} for q in run(survey, "binding")] == [{0}, {1}, {2}, {3}]


def test_observed_dies_are_the_logs():
    trace = with_operands(numaloc.load(EXAMPLE))
    streams = trace.dispatches[0].program.columns["streams"]
    plan = make_plan(trace, numaloc.load_machine("mi300x"), "observed")
    expected = streams["observed_die"][streams["first_wave"] == 0]
    assert len(set(expected)) == 8
    assert plan.schedules[0].dies.tolist() == expected.tolist()
    with pytest.raises(numaloc.InputError, match="ran on die 7, but mcm4 has only dies 0 to 3"):
        make_plan(trace, numaloc.load_machine("mcm4"), "observed")


def test_a_function_in_a_file(tmp_path):
    path = tmp_path / "my=order.py"
    path.write_text("def flip(pid, n):\n    return n - 1 - pid\n")
    assert run(flat(range(4)), f"{path}:flip") == [[3], [2], [1], [0]]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("contigous", "Did you mean 'contiguous'"),
        ("", "unknown schedule"),
        ("round-robin:chunks=2", "Did you mean 'chunk'"),
        ("round-robin:chunk=0", "not a whole number from 1"),
        ("round-robin:chunk=1e99", "not a whole number"),
        ("round-robin:4", "KEY=VALUE"),
        ("round-robin:chunk=1,chunk=2", "twice"),
        ("contiguous:chunk=2", "takes no parameters"),
        ("axes:order=xx", "at most once"),
        ("observed", "needs an Omniprobe log with xcc_id"),
        ("missing.json", "cannot read missing.json"),
        ("missing.py", "FILE.py:FUNCTION"),
        (7, "a name, a file or a function"),
        (lambda pid, size: pid // 2, "id 5 is dropped and id 0 is repeated"),
        (lambda pid, size: pid / 1, "must return an integer"),
        (lambda pid, size: 1 // pid, "ZeroDivisionError at .*test_schedules.py, line"),
        (lambda pid: pid, r"cannot be called as f\(pid, num_workgroups\)"),
    ],
)
def test_a_bad_schedule_names_its_cause(spec, message):
    with pytest.raises(numaloc.InputError, match=message):
        run(flat(range(10)), spec)


def test_a_huge_grid_is_refused_at_once_but_can_be_dealt():
    survey = flat([0, 5], grid=(1 << 15, 1 << 15, 1))
    assert run(survey, None) == [[0], [5], [], []]
    with pytest.raises(numaloc.LimitError, match="1,073,741,824 workgroups"):
        run(survey, "contiguous")


def test_partitioning_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(grouping, "has_partitioner", lambda: False)
    with pytest.raises(numaloc.NumalocError, match=r"\[partition\]"):
        run(flat(range(10)), "graph-partition")
