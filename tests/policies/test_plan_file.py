import json
from pathlib import Path

import pytest
from hypothesis import given

import numaloc
from numaloc.policies.plan_file import save_plan
from numaloc.policies.registry import plan_for
from numaloc.policies.survey import Survey
from numaloc.trace.model import Operand, Operation, Selection
from tests.policies.samples import (
    BASE,
    PAGE,
    homes_of,
    queues,
    scattered_surveys,
    survey_of,
    survey_of_accesses,
)
from tests.programs import Access

VERSION_1 = Path(__file__).with_name("data") / "plan-v1.json"


def small_survey(operation=Operation.READ, base=BASE, **fields):
    accesses = [Access(each, (base + each * PAGE,), operation=operation) for each in (0, 1, 2, 4)]
    return survey_of_accesses(accesses, operands=(Operand("T", base, 5 * PAGE),), **fields)


def test_version_1_loads_for_good():
    survey = small_survey()
    plan = plan_for(survey, VERSION_1, VERSION_1)
    assert queues(survey, plan.schedules[0]) == [[], [4, 0], [1], [2]]
    assert homes_of(plan.placement, range(BASE - PAGE, BASE + 5 * PAGE, PAGE)) == [
        3,
        1,
        2,
        255,
        3,
        0,
    ]
    assert plan.placement.page_tables_with_data


@given(survey=scattered_surveys())
def test_a_plan_comes_back_as_it_was_saved(survey, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    layers = ["interleave:hashed=true", "pin:size=1KB", "replicate:budget=10000%,size=1KB"]
    plan = plan_for(survey, "subgroups", layers)
    save_plan(plan, survey, path)
    loaded = plan_for(survey, path, path)
    for ours, theirs in zip(plan.schedules, loaded.schedules, strict=True):
        assert (ours.dies.tolist(), ours.order.tolist()) == (
            theirs.dies.tolist(),
            theirs.order.tolist(),
        )
    addresses = range(BASE - 8 * PAGE, BASE + 24 * PAGE, 256)
    assert homes_of(loaded.placement, addresses) == homes_of(plan.placement, addresses)


def test_one_dispatch_of_a_plan_can_be_used_alone(tmp_path):
    survey, path = survey_of("mla-decode", batch=3, seq_len=64, heads=32), tmp_path / "plan.json"
    plan = plan_for(survey, "contiguous", "pin")
    save_plan(plan, survey, path)
    second = Survey(survey.trace.select(Selection(frozenset([2]))), survey.machine)
    assert (
        plan_for(second, path, path).schedules[0].dies.tolist() == plan.schedules[1].dies.tolist()
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"machine": "mi300x"}, r"made for mcm4 \(4 dies in 4 partitions\), not mi300x"),
        ({"kernel": "other"}, r"no schedule for dispatch 1 \(other\)"),
        ({"grid": (6, 1, 1)}, "does not list each workgroup of dispatch 1 once"),
        ({"base": 2 * BASE}, "made for other tensors: it has none at 0x80000000"),
        (
            {"operation": Operation.WRITE},
            "replicates the page at 0x40002000, which this trace writes",
        ),
    ],
)
def test_a_plan_for_something_else_is_refused(changes, message):
    with pytest.raises(numaloc.InputError, match=message):
        plan_for(small_survey(**changes), VERSION_1, VERSION_1)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda plan: plan.update(version=2, regions=None), "version 2 plan.*upgrade numaloc"),
        (lambda plan: plan.pop("format"), "is not a plan"),
        (lambda plan: plan.pop("regions"), "missing required field `regions`"),
        (lambda plan: plan["schedules"][0].update(dies=[0, 1, 2, 4]), "one die, from 0 to 3"),
        (lambda plan: plan["schedules"][0].update(workgroups=[0, 0, 1, 2]), "each workgroup"),
        (lambda plan: plan["regions"][1].update(homes=[0]), "table is shorter"),
        (lambda plan: plan["regions"][1].update(homes=[0] * 9), "exactly one home"),
        (lambda plan: plan["regions"][1].update(homes=[9] * 4), "partition that the machine lacks"),
        (lambda plan: plan["regions"][1].update(page_bytes=3000), "power of two"),
        (lambda plan: plan["regions"].reverse(), "does not start at address 0"),
    ],
)
def test_a_damaged_plan_names_the_file_and_the_cause(edit, message, tmp_path):
    content, path = json.loads(VERSION_1.read_text()), tmp_path / "edited.json"
    edit(content)
    path.write_text(json.dumps(content))
    with pytest.raises(numaloc.InputError, match=f"edited.json.*{message}"):
        plan_for(small_survey(), path, path)


def test_a_plan_is_a_file_even_with_the_name_of_a_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = numaloc.workload("gqa-decode", seq_len=64)
    advice = numaloc.advise(trace, "mcm4", counts_only=True)
    advice.save_plan("interleave")
    planned = advice.dispatches[0].full.simulation.remote_bytes
    assert planned < advice.dispatches[0].baseline.simulation.remote_bytes
    options = {"plan": "interleave", "counts_only": True}
    assert numaloc.simulate(trace, "mcm4", **options).total.remote_bytes == planned
    for result in (
        numaloc.analyze(trace, "mcm4", **options).dispatches[0],
        numaloc.advise(trace, "mcm4", **options).dispatches[0].baseline,
    ):
        assert result.simulation.remote_bytes == planned
