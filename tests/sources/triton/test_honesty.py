"""What capture cannot know, it says or stops for."""

import copy

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
pytest.importorskip("triton")

import numaloc
from numaloc import InputError, LimitError
from tests.sources.triton import kernels
from tests.sources.triton.helpers import cautions, floats, ints, touched, traced


def added(n=40):
    """Two tensors, and their sum by a kernel."""
    x, y, out = floats(n), floats(n), torch.zeros(n, device="cuda")
    kernels.add[(1,)](x, y, out, n, BLOCK=1024)
    return x, y, out


def gather(indices):
    kernels.gather_rows[(len(indices),)](floats(8, 64), indices, floats(5, 64), WIDTH=64)


def route_in_a_kernel():
    x, y, scores = added()
    kernels.route_to_best[(5,)](scores, floats(8, 64), floats(5, 64), E=8, WIDTH=64)
    return (x + y).reshape(5, 8).argmax(1).tolist()


def route_on_the_host():
    x, y, scores = added()
    gather(scores.reshape(5, 8).softmax(1).topk(1).indices.flatten().int())
    return (x + y).reshape(5, 8).argmax(1).tolist()


@pytest.mark.parametrize(
    ("run", "table"), [(route_in_a_kernel, "experts"), (route_on_the_host, "table")]
)
def test_an_address_from_an_earlier_kernels_floats(run, table):
    message = (
        r"kernels.py:\d+: in \w+, an address depends on `out`, an output of add .* --compute add"
    )
    with pytest.raises(InputError, match=message):
        traced(run)
    for way_out in ({"compute": "add"}, {"interpret": True}):
        trace, best = traced(run, **way_out)
        assert [min(row) // 64 for row in touched(trace.dispatches[1], table).values()] == best


def test_copies_are_followed_under_inference_mode():
    with torch.inference_mode(), pytest.raises(InputError, match="--compute add"):
        traced(lambda: gather(added()[2].view(5, 8).t().reshape(-1)[:5].int()))


def test_a_deep_copy_is_followed():
    with pytest.raises(InputError, match="--compute add"):
        traced(lambda: gather(copy.deepcopy(added()[2])[:5].int()))


def test_the_way_out_names_every_kernel_upstream():
    def run():
        kernels.gather_rows[(5,)](added(512)[2], ints([0] * 5), rows := floats(5, 64), WIDTH=64)
        kernels.route_to_best[(5,)](rows, floats(8, 64), floats(5, 64), E=8, WIDTH=64)

    with pytest.raises(InputError, match="--compute add --compute gather_rows"):
        traced(run)


def test_an_error_that_the_script_swallows_still_ends_the_capture():
    def run():
        with pytest.raises(InputError):
            route_in_a_kernel()

    with pytest.raises(InputError, match="an address depends on"):
        traced(run)


@pytest.mark.parametrize(
    "read",
    [repr, torch.Tensor.cpu, torch.nonzero, lambda out: out[3].item(), lambda out: out.tolist()],
)
def test_reading_an_output_is_reported_with_its_line(read):
    with pytest.warns(RuntimeWarning, match=r"test_honesty.py:\d+: the script reads `out`"):
        trace, _ = traced(lambda: read(added()[2]))
    assert len(cautions(trace)) == 1


def test_only_values_that_leave_the_device_are_reads():
    def run():
        out = added()[2]
        torch.empty_like(out.view(5, 8).t())
        (out.requires_grad_() * floats(40).requires_grad_()).sin().sum().backward()
        out = out.detach()
        gather(out.zero_()[:5].int())

    assert cautions(traced(run)[0]) == []


def test_printing_an_output_casts_no_doubt_on_later_launches():
    with pytest.warns(RuntimeWarning):
        trace, _ = traced(lambda: (f"{added()[2].max():.2f}", added()))
    assert len(cautions(trace)) == 1


def test_a_grid_from_an_output_is_reported():
    def run():
        gather(ints([0] * (1 + int(added()[2].sum()))))

    with pytest.warns(RuntimeWarning):
        trace, _ = traced(run)
    assert "then launched gather_rows" in cautions(trace)[-1]


@pytest.mark.parametrize("check", ["assert_close", "allclose"])
def test_a_check_of_outputs_is_skipped_aloud_unless_they_are_computed(check):
    def run(error):
        x, y, out = added()
        if check == "allclose":
            assert torch.allclose(out, x + y + error)
        else:
            torch.testing.assert_close(out, x + y + error)

    with pytest.warns(RuntimeWarning, match="taken as passed, unchecked"):
        traced(lambda: run(1))
    assert cautions(traced(lambda: run(0), compute="add")[0]) == []
    with pytest.raises(AssertionError):
        traced(lambda: run(1), compute="add")


@pytest.mark.parametrize(
    ("assembly", "message"),
    [
        ("v_mov_b64 $0, $1", r"an address depends on tt.elementwise_inline_asm \(v_mov_b64"),
        ("global_load_dwordx2 $0, $1, off", "does not know what tt.elementwise_inline_asm"),
    ],
)
def test_an_unknown_operation_is_named(assembly, message):
    def run():
        kernels.index_by_assembly[(1,)](floats(64), floats(64), assembly)
        added()

    with pytest.raises(InputError, match=message):
        traced(run)
    assert len(traced(run, kernel="^add$")[0].dispatches) == 1


@pytest.mark.parametrize("interpret", [False, True])
def test_an_access_outside_its_tensor_is_kept_and_reported(interpret):
    trace, _ = traced(lambda: gather(ints([0, 1, 2, 3, 2**20])), interpret=interpret)
    (warning,) = trace.warnings
    assert "in gather_rows, an access goes outside its tensor" in warning
    assert (
        trace.dispatches[0].records
        == traced(lambda: gather(ints([0] * 5)))[0].dispatches[0].records
    )


def test_what_the_interpreter_gets_wrong_is_computed_without_it():
    def run():
        x, out = (floats(40, dtype=torch.bfloat16) for _ in range(2))
        kernels.add[(1,)](x, x, out, 40, BLOCK=1024)
        assert torch.equal(out, x + x)
        kernels.best_of_rows[(5,)](scores := floats(5, 8), best := ints([0] * 5), E=8)
        assert best.tolist() == scores.argmax(1).tolist()

    first, second = cautions(traced(run, interpret=True)[0])
    assert first.startswith("add uses bf16")
    assert second.startswith("best_of_rows uses libdevice")


def test_a_launch_past_a_limit_is_refused_at_once():
    with pytest.raises(LimitError, match="past the limit"):
        traced(lambda: kernels.add[(2**30,)](floats(4), floats(4), floats(4), 40, BLOCK=1024))
    with pytest.raises(LimitError, match="a loop runs over"):
        traced(lambda: kernels.count_down[(1,)](floats(64), floats(12), 2**29 + 1))


def test_captures_do_not_nest():
    with numaloc.capture(), pytest.raises(InputError, match="already running"):
        traced(added)
