"""Kernels among torch's machinery: custom operators, checkpoints, compilers and baselines."""

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl
from torch.utils.checkpoint import checkpoint

from numaloc.sources.torch.contents import Deferred
from numaloc.sources.triton import deferral
from tests.sources.triton import kernels
from tests.sources.triton.helpers import cautions, floats, ints, touched, traced


def doubled(x):
    assert x.is_cuda
    out = torch.empty(x.shape, device=x.device)
    kernels.add[(1,)](x, x, out, 40, BLOCK=1024)
    return out


@pytest.mark.parametrize("other_key", ["CPU", "CompositeImplicitAutograd", "Meta"])
@pytest.mark.parametrize("inference", [False, True])
def test_a_custom_operator_runs_its_gpu_kernel_and_feeds_the_next(other_key, inference):
    library = torch.library.Library("numaloc_tests", "FRAGMENT")
    library.define("doubled(Tensor x) -> Tensor")
    library.impl("doubled", doubled, "CUDA")
    library.impl("doubled", lambda x: 2 * x, other_key)
    try:
        with torch.inference_mode(inference):
            trace, _ = traced(lambda: doubled(torch.ops.numaloc_tests.doubled(floats(40))))
    finally:
        library._destroy()
    first, second = trace.dispatches
    assert first.operands[1].base == second.operands[0].base


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return doubled(x)

    @staticmethod
    def backward(context, gradient):
        assert context.saved_tensors[0].is_cuda
        return doubled(gradient.contiguous())


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_runs_forward_twice_and_warns_of_nothing(reentrant):
    def run():
        x = floats(40).requires_grad_()
        checkpoint(
            lambda t: Doubled.apply(t.sin()).sin(), x, use_reentrant=reentrant
        ).sum().backward()
        assert x.grad.is_cuda

    trace, _ = traced(run)
    assert (len(trace.dispatches), cautions(trace)) == (3, [])


def test_fake_tensors_are_on_the_gpu_and_launch_nothing():
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(t):
        total = t + torch.zeros(40, device="cuda") + torch.tensor(1.0, device=t.device)
        assert total[1:].contiguous().to("cuda", torch.half)[[0, 2]].is_cuda
        torch.autograd.grad(t.sin().sum(), t)
        return total

    def run():
        make_fx(function, tracing_mode="fake")(x := floats(40).requires_grad_())
        doubled(x)

    trace, _ = traced(run)
    assert (len(trace.dispatches), trace.warnings) == (1, ())


def test_inductors_header_keeps_the_stand_in_driver():
    from torch._inductor.runtime import triton_helpers

    assert traced(lambda: (triton_helpers.set_driver_to_gpu(), doubled(floats(40))))[0].dispatches


def test_untraced_operators_are_counted_with_their_share():
    def run():
        doubled(torch.nn.functional.linear(floats(8), floats(40, 8)))

    # 4 x (8 + 320 + 40) bytes, beside the kernel's 160 read and 160 written.
    assert traced(run)[0].warnings == (
        "1 torch operator was not traced, with 82.1% of the bytes that were read and written: "
        "linear (1.44 KB)",
    )


def test_a_vendors_blas_and_the_profiler_do_not_stop_a_script():
    def run():
        import triton.profiler as proton
        import triton.profiler.viewer as viewer

        handle = triton._C.libtriton.nvidia.cublas.CublasLt(ints([0]))
        proton.start("run", hook="triton")
        with proton.scope("baseline", {"bytes": 1}):
            handle.matmul(floats(5, 4), floats(8, 4), product := floats(5, 8))
        doubled(product)
        proton.finalize()
        viewer.print_tree(*viewer.parse(["time/ms"], "run.hatchet"))
        print(product)

    with pytest.warns(RuntimeWarning, match="reads a result of CublasLt.matmul"):
        trace, _ = traced(run, target="sm_90")
    assert "CublasLt.matmul (368 B)" in trace.warnings[-1]


@triton.jit
def gather_at_a_distance(table, first, distance, out):
    row, columns = tl.load(first + distance + tl.program_id(0)), tl.arange(0, 64)
    tl.store(out + tl.program_id(0) * 64 + columns, tl.load(table + row * 64 + columns))


@pytest.mark.parametrize(("device", "interpret"), [("cuda", False), ("cuda", True), ("cpu", False)])
def test_a_pointer_made_from_another_tensors_address(device, interpret):
    def run():
        first, second = (ints(each).to(device) for each in ([0, 0], [5, 2]))
        distance = (second.data_ptr() - first.data_ptr()) // 4
        gather_at_a_distance[(2,)](floats(8, 64), first, distance, floats(2, 64))

    trace, _ = traced(run, interpret=interpret)
    assert trace.warnings == ()
    assert touched(trace.dispatches[0], "pointee0") == {0: {0}, 1: {1}}
    assert [min(row) // 64 for row in touched(trace.dispatches[0], "table").values()] == [5, 2]


def test_running_off_a_tensor_into_its_neighbour_is_still_reported():
    def run():
        x, _neighbour = floats(1024), floats(1024)
        kernels.add[(2,)](x, x, floats(2048), 2048, BLOCK=1024)

    assert "goes outside its tensor, `x`" in traced(run)[0].warnings[0]


def test_a_repeated_launch_is_evaluated_once_unless_its_indices_change(monkeypatch):
    runs = []
    run_fast = deferral.run_fast
    monkeypatch.setattr(deferral, "run_fast", lambda *a, **k: (runs.append(1), run_fast(*a, **k)))

    def run():
        table, rows = floats(8, 64), ints([3])
        for step in range(6):
            if step == 4:
                rows += 1
            out = torch.empty(64, device="cuda")
            kernels.gather_rows[(1,)](table.normal_(), rows, out, WIDTH=64)
            if step == 2:  # a repeat leaves its output uncomputed, too
                out.cpu()
            del out

    with pytest.warns(RuntimeWarning, match="reads `out`"):
        trace, _ = traced(run)
    assert [min(touched(each, "table")[0]) // 64 for each in trace.dispatches] == [3] * 4 + [4] * 2
    assert ([each.id for each in trace.dispatches], len(runs)) == ([1, 2, 3, 4, 5, 6], 2)


@triton.jit
def quantise(weights, levels, scales):
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    row = tl.load(weights + at)
    tl.store(scales + tl.program_id(0), tl.max(row))
    tl.store(levels + at, (row * 4).to(tl.int8))


def test_large_integer_outputs_are_computed_only_when_read(monkeypatch):
    ran, run = [], Deferred.run
    monkeypatch.setattr(Deferred, "run", lambda self: (ran.append(1), run(self)))

    def script():
        weights = torch.rand(128, 4096, device="cuda")
        levels = torch.empty(130, 4096, device="cuda", dtype=torch.int8)
        quantise[(128,)](weights, levels, torch.empty(128, device="cuda"))
        expected = (weights * 4).to(torch.int8)
        weights.zero_()
        assert ran == []
        assert torch.equal(levels[:128], expected)
        kernels.gather_rows[(1,)](floats(4, 64), levels[127], floats(64), WIDTH=64)
        return expected[127, 0].item()

    trace, row = traced(script)
    assert (min(touched(trace.dispatches[1], "table")[0]) // 64, cautions(trace)) == (row, [])
