"""Gluon kernels, against closed forms and torch."""

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
pytest.importorskip("triton")

import numaloc
from numaloc.trace.instructions import CachePolicy, Known
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind
from tests.programs import executed_ops
from tests.sources.triton import gluon_kernels
from tests.sources.triton.helpers import (
    cautions,
    floats,
    halves,
    ints,
    sharing_by_name,
    touched,
    traced,
)


def gemm(m, n, k, stages):
    a, w, out = halves(m, k), halves(n, k), halves(m, n)
    gluon_kernels.gemm[(m // 64, n // 64)](a, w, out, n, k, stages)
    return a, w, out


def test_a_gemms_bytes_and_flops():
    trace, _ = traced(lambda: gemm(128, 192, 1024, 2), target="gfx950")
    (dispatch,), (shared,) = trace.dispatches, sharing_by_name(trace)
    assert (dispatch.flops, trace.warnings) == (2 * 128 * 192 * 1024, ())
    assert shared["a"].reads.sharing_histogram == {3: 128 * 1024 * 2}
    assert shared["w"].reads.sharing_histogram == {2: 192 * 1024 * 2}
    assert shared["out"].writes.sharing_histogram == {1: 128 * 192 * 2}
    sites = dispatch.program.columns["sites"]
    assert set(sites["to_lds"][sites["operation"] == Operation.READ]) == {Known.YES}


def test_one_more_stage_leaves_more_in_flight_and_takes_less_time():
    seconds = {}
    for stages in (1, 2, 3):
        trace, _ = traced(lambda stages=stages: gemm(64, 64, 1024, stages), target="gfx950")
        steps = executed_ops(trace.dispatches[0].program.columns["ops"])
        waits = [op["argument"] for op, _ in steps if op["kind"] == OpKind.WAIT]
        # Two copies a stage, and the last stages drain.
        assert waits == [2 * (stages - 1)] * (17 - stages) + [2, 0][3 - stages :]
        seconds[stages] = numaloc.simulate(trace).total.seconds
    assert seconds[3] < seconds[2] < seconds[1]


def test_its_product_can_be_computed_through_lds():
    _, (a, w, out) = traced(lambda: gemm(128, 64, 512, 3), target="gfx950", compute="gemm")
    torch.testing.assert_close(out.float(), a.float() @ w.float().T, atol=0.05, rtol=0.01)


def test_masked_buffer_accesses_by_indices_from_lds():
    indices = [at * 7 % 50 - 1 for at in range(300)]

    def run():
        gluon_kernels.gather_and_count[(2,)](
            floats(50), ints(indices), floats(300), floats(50), 300
        )

    trace, _ = traced(run, target="gfx950")
    (dispatch,) = trace.dispatches
    # The hardware drops an access at a negative offset.
    expected = {0: set(indices[:256]) - {-1}, 1: set(indices[256:]) - {-1}}
    assert touched(dispatch, "table") == touched(dispatch, "counts", Operation.ATOMIC) == expected
    assert touched(dispatch, "out", Operation.WRITE)[1] == set(range(256, 300))
    assert (dispatch.program.columns["sites"]["cache_policy"][0], trace.warnings) == (
        CachePolicy.CG,
        (),
    )


def test_async_copies_and_a_warpgroups_product_on_hopper():
    def run():
        gluon_kernels.square_on_hopper[(1,)](a := halves(64, 64), out := floats(64, 64))
        torch.testing.assert_close(out, a.float() @ a.float(), atol=1e-3, rtol=1e-3)

    trace, _ = traced(run, target="sm_90", compute=".")
    assert (trace.dispatches[0].flops, cautions(trace)) == (2 * 64**3, [])


def test_tma_is_refused_by_name():
    from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

    def run():
        layout = gluon_kernels.gl.NVMMASharedLayout(128, 16, rank=2)
        gluon_kernels.by_tma[(1,)](TensorDescriptor.from_tensor(halves(64, 64), [64, 64], layout))

    with pytest.raises(
        numaloc.InputError, match=r"in by_tma, ttng.async_tma\w+ belongs to Gluon's"
    ):
        traced(run, target="sm_90")
