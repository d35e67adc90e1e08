"""A trace runs on the preset of its target."""

import pytest

import numaloc
from numaloc import Trace
from numaloc.machines.default import PRESET_OF_TARGET
from tests.programs import Access, dispatch_of


def compiled_for(*targets):
    return Trace(tuple(dispatch_of([Access(0, (1 << 40,))], target=each) for each in targets))


@pytest.mark.parametrize("call", [numaloc.analyze, numaloc.simulate, numaloc.advise])
def test_the_machine_follows_the_target(call):
    result = call(compiled_for("sm_90"))
    assert (result.machine, result.warnings) == ("h100", ())
    assert call(compiled_for(None)).machine == "mi300x"


def test_each_side_of_a_comparison_has_its_own_machine():
    result = numaloc.compare(compiled_for("gfx950"), compiled_for("sm_80"))
    assert (result.a.machine, result.b.machine) == ("mi355x", "a100-80gb")


def test_each_default_preset_has_the_architecture_that_it_is_chosen_for():
    for target, preset in PRESET_OF_TARGET.items():
        assert numaloc.load_machine(preset).target == target


@pytest.mark.parametrize(
    ("targets", "asked", "used", "warning"),
    [
        (["sm_90"], "mi300x", "mi300x", "sm_90, but mi300x is a gfx942"),
        (["sm_61"], None, "mi300x", "no preset has that architecture"),
        (["sm_80", "sm_90", "sm_90"], None, "h100", "the preset for it is a100"),
    ],
)
def test_another_architecture_gets_a_warning(targets, asked, used, warning):
    result = numaloc.analyze(compiled_for(*targets), asked, simulate=False)
    (text,) = result.warnings
    assert result.machine == used
    assert warning in text


@pytest.mark.parametrize("machine", ["mi325x", "mi300x-cpx", "mcm4"])
def test_the_same_architecture_or_none_gets_no_warning(machine):
    assert numaloc.analyze(compiled_for("gfx942"), machine, simulate=False).warnings == ()
