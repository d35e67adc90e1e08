"""`fast` where workgroups or dies differ a little in pace, and part over a long time."""

import pytest

import numaloc
from tests.cost.simulation.test_fast import CHIP, assert_time_and_hits_agree, both_ways

MI355X = numaloc.load_machine("mi355x")


def assert_close(fast, exact):
    assert fast.sampled < 0.15
    assert_time_and_hits_agree(fast, exact)


def test_heads_on_saturated_simds_stop_sharing_through_the_l1():
    # There are as many sequences as compute units, so each unit has all the heads of one.
    shape = {"batch": 32, "seq_len": 8192, "heads": 32, "kv_heads": 8}
    trace = numaloc.workload("paged-decode", shuffle=True, ragged=True, **shape)
    exact, fast = both_ways(trace, CHIP)
    assert exact.levels["l1"].hit_rate < 0.6  # in step, three of four heads would hit
    assert_close(fast, exact)


@pytest.mark.parametrize("sizes", [(16384, 11264, 2048), (32768, 9216, 1024)])
def test_it_sees_where_slow_drift_leads(sizes):
    trace = numaloc.workload("gemm", window=4, **dict(zip("mnk", sizes, strict=True)))
    exact, fast = both_ways(trace, MI355X)
    assert fast.rough
    assert_close(fast, exact)


def test_dies_keep_their_own_paces_in_long_loops():
    fields = {"cus_per_die": 8, "l2.size_bytes": "1 MB", "llc.size_bytes": "64 MB"}
    fields |= {"memory.bytes_per_second": 2e12, "power.budget_watts": 350, "power.idle_watts": 50}
    shape = {"batch": 256, "experts": 32, "n": 3072, "k": 5120}
    trace = numaloc.workload("moe", routing="random", seed=1, **shape)
    exact, fast = both_ways(trace, MI355X.with_fields(fields))
    assert_close(fast, exact)
