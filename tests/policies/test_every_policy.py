"""What must hold for each entry of the registries."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import numaloc
from numaloc._core.placement import EVERYWHERE
from numaloc.policies.registry import PLACEMENTS, SCHEDULES, plan_for
from numaloc.policies.survey import Survey
from numaloc.sharing.operands import with_operands
from tests.policies.samples import BASE, PAGE, homes_of, survey_of, survey_of_accesses
from tests.programs import Access

ROOT = Path(__file__).parents[2]
SCHEDULE_NAMES = [
    pytest.param(name, marks=[pytest.mark.extras] * (name == "graph-partition"))
    for name in SCHEDULES
    if name != "observed"
]
SURVEYS = {
    "gemm": lambda: survey_of("gemm", "mi300x", m=1000, n=1700, k=128),
    "two dispatches": lambda: survey_of("mla-decode", batch=3, seq_len=64, heads=32),
    "early exits": lambda: survey_of("moe", n=256, k=1024),
    "one workgroup": lambda: survey_of_accesses([Access(0, (BASE,))]),
    "sparse grid": lambda: survey_of_accesses(
        [Access(each, (BASE + each * PAGE,)) for each in (3, 50, 51, 104)], grid=(7, 5, 3)
    ),
}


@pytest.fixture(params=SURVEYS)
def survey(request):
    return SURVEYS[request.param]()


@pytest.mark.parametrize("name", SCHEDULE_NAMES)
def test_a_schedule_runs_each_workgroup_once_on_a_real_die(name, survey):
    first, again = (plan_for(survey, name, None).schedules for _ in range(2))
    for dispatch, schedule, twin in zip(survey.trace.dispatches, first, again, strict=True):
        assert sorted(schedule.order) == list(range(dispatch.workgroups))
        assert len(schedule.dies) == dispatch.workgroups
        assert schedule.dies.max() < survey.machine.dies
        assert schedule.dies.dtype == schedule.order.dtype == np.uint32
        assert (schedule.dies == twin.dies).all()
        assert (schedule.order == twin.order).all()


@pytest.mark.parametrize("name", SCHEDULE_NAMES)
def test_a_schedule_balances_a_uniform_grid(name):
    survey = survey_of("gemm", "mi300x", m=192 * 19, n=256 * 13, k=64)
    counts = np.bincount(plan_for(survey, name, None).schedules[0].dies, minlength=8)
    # Mt-KaHyPar bounds only the largest part.
    assert counts.max() == 31 if name == "graph-partition" else np.ptp(counts) == 1


@pytest.mark.parametrize("name", PLACEMENTS)
def test_a_placement_homes_every_page_and_copies_no_written_one(name, survey):
    placement = plan_for(survey, None, name).placement
    for surveyed in survey.dispatches:
        homes = placement.page_homes(surveyed.page_graph(PAGE).pages, PAGE)
        assert ((homes < survey.machine.partitions) | (homes == EVERYWHERE)).all()
    assert EVERYWHERE not in placement.page_homes(survey.written_pages(PAGE), PAGE)


@pytest.mark.parametrize("name", sorted(PLACEMENTS.keys() - {"page-tables"}))
def test_a_placement_for_one_operand_leaves_the_others(name):
    survey = survey_of("projection", n=2048, k=512)
    default = survey.hardware_placement()
    placement = plan_for(survey, None, f"W={name}").placement
    for operand in survey.trace.dispatches[0].operands:
        if operand.name != "W":
            addresses = range(operand.base, operand.end, 256)
            assert homes_of(placement, addresses) == homes_of(default, addresses)


@pytest.mark.parametrize("name", PLACEMENTS)
def test_the_locality_figures_and_the_simulator_obey_a_placement_alike(name):
    # Each line is requested once, so no cache stands between requests and remote bytes.
    trace = numaloc.workload("elementwise", n=1 << 17, tile=8192)
    _assert_both_obey(trace, placement=name)


@pytest.mark.parametrize("name", SCHEDULE_NAMES)
def test_the_locality_figures_and_the_simulator_obey_a_schedule_alike(name):
    _assert_both_obey(numaloc.workload("elementwise", n=37 * 2048), schedule=name)


def _assert_both_obey(trace, **policy):
    (dispatch,) = numaloc.analyze(trace, "mcm4", **policy).dispatches
    for operand, traffic in zip(dispatch.operands, dispatch.simulation.operands, strict=True):
        local_share = 1 - traffic.remote_bytes / traffic.requested_bytes
        assert operand.locality.baseline == pytest.approx(local_share)


@pytest.mark.parametrize("name", PLACEMENTS)
def test_a_trace_with_no_dispatch_gets_a_plan(name):
    survey = Survey(with_operands(numaloc.Trace(())), numaloc.load_machine("mcm4"))
    assert plan_for(survey, None, name).schedules == ()


@pytest.mark.parametrize(("name", "policy"), [*SCHEDULES.items(), *PLACEMENTS.items()])
def test_a_policy_and_its_parameters_are_in_the_manual(name, policy):
    rows = (ROOT / "docs/policies.md").read_text().splitlines()
    parameters = inspect.signature(policy).parameters.values()
    wanted = [f"`{each.name}" for each in parameters if each.kind is each.KEYWORD_ONLY]
    named = [row for row in rows if row.startswith(f"| `{name}`")]
    assert any(all(each in row for each in wanted) for row in named)
