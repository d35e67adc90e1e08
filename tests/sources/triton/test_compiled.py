"""What capture takes from the compiler, and the examples' answers."""

import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
pytest.importorskip("triton")

from numaloc.trace.instructions import MatrixKind, MatrixType
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind
from tests.programs import accesses_of, executed_ops
from tests.sources.triton import kernels
from tests.sources.triton.helpers import cautions, floats, halves, ints, sharing_by_name, traced

EXAMPLES = Path(__file__).parents[3] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))[name]


def matrix_flops(dispatch):
    """What the machine instructions of its only workgroup compute."""
    columns = dispatch.program.columns
    steps = [op for op, _ in executed_ops(columns["ops"]) if op["kind"] == OpKind.COMPUTE]
    works = columns["works"][[op["argument"] for op in steps]]
    return works["matrix_flops"].sum() * dispatch.resources.waves


@pytest.mark.parametrize(("target", "lanes"), [("gfx942", 64), ("gfx950", 64), ("sm_90", 32)])
def test_a_matmuls_lanes_widths_lines_and_work(target, lanes):
    k = 64 * 32
    trace, _ = traced(lambda: example("matmul")(halves(128, k), halves(128, k)), target=target)
    (dispatch,) = trace.dispatches
    assert dispatch.flops == 2 * 128 * 128 * k
    resources = dispatch.resources
    assert (resources.waves, resources.lanes_per_wave) == (4, lanes)
    assert resources.registers_per_lane >= 128 * 128 // (4 * lanes)  # the accumulator alone
    assert resources.lds_bytes >= 2 * 128 * 64 * 2

    source = Path(dispatch.source_file).read_text().split("\n")
    reads = [each for each in accesses_of(dispatch) if each.operation == Operation.READ]
    assert all("tl.load" in source[each.line - 1] for each in reads)
    assert {(each.width_bytes, len(each.addresses)) for each in reads} == {(16, lanes)}
    assert len(reads) * lanes * 16 == 2 * 128 * k * 2

    columns = dispatch.program.columns
    assert len(columns["ops"]) < 40  # the loop is folded
    steps = [op for op, _ in executed_ops(columns["ops"])]
    assert matrix_flops(dispatch) == dispatch.flops
    products = columns["works"][columns["works"]["matrix_flops"] > 0]
    kind = MatrixKind.WARPGROUP if target == "sm_90" else MatrixKind.WAVE
    assert set(products[["matrix_type", "matrix_kind"]].tolist()) == {(MatrixType.FP16, kind)}
    assert resources.spill_bytes_per_lane == 0
    assert sum(op["kind"] == OpKind.BARRIER for op in steps) >= 32
    assert sum(op["kind"] == OpKind.WAIT for op in steps) >= 32


@pytest.mark.parametrize("steps", [2, 3, 40])
def test_products_are_counted_whether_or_not_their_loop_is_unrolled(steps):
    def run():
        kernels.scaled_products[(1,)](halves(4096), halves(steps, 4096), floats(4096), 0.5, steps)

    assert matrix_flops(traced(run)[0].dispatches[0]) == steps * 2 * 64**3


def test_a_kernel_whose_waves_are_specialised():
    def run():
        kernels.specialised_matmul[(1,)](halves(128, 256), halves(128, 256), halves(128, 128), 256)

    trace, _ = traced(run, target="sm_90")
    (shared,) = sharing_by_name(trace)
    assert trace.dispatches[0].resources.waves > 4
    assert shared["a"].reads.unique_bytes == 128 * 256 * 2
    assert shared["out"].writes.unique_bytes == 128 * 128 * 2


def test_a_length_that_is_not_a_multiple_of_16_narrows_the_accesses():
    def widths(n):
        trace, _ = traced(lambda: kernels.add[(1,)](floats(n), floats(n), floats(n), n, BLOCK=1024))
        return set(trace.dispatches[0].program.columns["sites"]["width_bytes"][[0]].tolist())

    assert (widths(1008), widths(1003)) == ({16}, {4})


def test_a_uniform_load_is_scalar_and_is_waited_for_before_its_use():
    trace, _ = traced(
        lambda: kernels.gather_rows[(1,)](floats(8, 64), ints([3]), floats(64), WIDTH=64)
    )
    columns = trace.dispatches[0].program.columns
    assert columns["sites"]["scalar"].tolist() == [1, 0, 0]
    kinds = [kind for kind in columns["ops"]["kind"] if kind != OpKind.COMPUTE]
    assert kinds == [OpKind.ACCESS, OpKind.WAIT, OpKind.ACCESS, OpKind.WAIT, OpKind.ACCESS]
    # Every wave loads the 64 elements, and one stores them.
    assert [each.wave for each in accesses_of(trace.dispatches[0])] == [0, 1, 2, 3] * 2 + [0]


@pytest.mark.parametrize("how", [{"compute": "."}, {"interpret": True}])
def test_the_examples_compute_the_right_answers(how):
    def run():
        a, w = halves(130, 80), halves(144, 80)
        torch.testing.assert_close(example("matmul")(a, w), a @ w.T, atol=0.02, rtol=0.01)
        q, k, v = halves(1, 4, 160, 32), halves(1, 2, 160, 32), halves(1, 2, 160, 32)
        expected = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=True
        )
        torch.testing.assert_close(example("attention")(q, k, v, True), expected, atol=0.01, rtol=0)

    trace, _ = traced(run, **how)
    assert cautions(trace) == []
    # Two heads share a KV head; the first 128 tokens are read by both blocks of queries.
    assert sharing_by_name(trace)[1]["K"].reads.sharing_histogram == {
        4: 2 * 128 * 64,
        2: 2 * 32 * 64,
    }
