import pytest

pytestmark = pytest.mark.extras
pytest.importorskip("torch")
pytest.importorskip("triton")

import numaloc
from tests.sources.triton import third_party
from tests.sources.triton.helpers import cautions, sharing_by_name, traced

KB = 1024
LAUNCHES = {
    "sglang-mha": (lambda: third_party.decode_call([70, 33], 2, 2)(), 2),
    "sglang-grouped": (lambda: third_party.decode_call([100, 33], 8, 2)(), 2),
    "sglang-mla": (lambda: third_party.decode_call([48, 20], 128, 1, dim=576, splits=4)(), 2),
    "sglang-prefill": (third_party.prefill, 1),
    "conch-paged-attention": (third_party.conch_paged_attention, 2),
    "conch-rms-norm": (third_party.conch_rms_norm, 1),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_both_routes_give_the_same_footprints(name):
    launch, dispatches = LAUNCHES[name]
    fast, slow = (traced(launch, interpret=interpret)[0] for interpret in (False, True))
    assert len(fast.dispatches) == dispatches
    assert cautions(fast) == cautions(slow) == []
    assert sharing_by_name(fast) == sharing_by_name(slow)
    check_no_race(fast)


def check_no_race(trace):
    result = numaloc.analyze(trace, simulate=False)
    assert result.warnings == trace.warnings
    assert not any(o.stores.racing_bytes for each in result.dispatches for o in each.operands)
    advice = numaloc.advise(trace, counts_only=True)
    assert not any(each.remap.withheld for each in advice.dispatches)


def test_mla_at_the_size_of_the_study():
    trace, _ = traced(lambda: third_party.decode_call([1024] * 4, 128, 1, dim=576, splits=4)())
    first, second = sharing_by_name(trace)
    assert [each.grid for each in trace.dispatches] == [(4, 8, 4), (4, 128, 1)]
    aliases = {each.name: each.aliases for each in trace.dispatches[0].operands}
    assert aliases["K_Buffer"] == ("V_Buffer",)
    cache = first["K_Buffer"].reads
    assert cache.per_wg_min == cache.per_wg_max == 288 * KB
    assert cache.sharing_histogram == {8: 4096 * 576 * 2}
    # SGLang keeps the last 4 of each head's 2052 bytes in a tensor of their own.
    for extreme in ("per_wg_min", "per_wg_max"):
        assert (
            sum(getattr(first[name].writes, extreme) for name in ("Att_Out", "Att_Lse"))
            == 16 * 2052
        )
        assert sum(getattr(second[name].reads, extreme) for name in ("Mid_O", "Mid_O_1")) == 8208
