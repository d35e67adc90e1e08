"""What each kernel touches, against closed forms and against Triton's interpreter."""

from functools import partial

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

from triton.tools.tensor_descriptor import TensorDescriptor

from numaloc import InputError
from numaloc.sources.triton import fast_route
from numaloc.trace.model import Operation
from tests.programs import accesses_of
from tests.sources.triton import kernels
from tests.sources.triton.helpers import floats, ints, touched, traced


def on_both_routes(run, **options):
    """The fast route's trace and result, once the interpreter has given the same records."""
    (slow, _), (fast, returned) = (traced(run, interpret=each, **options) for each in (True, False))
    for ours, theirs in zip(fast.dispatches, slow.dispatches, strict=True):
        # As sets, because the interpreter repeats loads that the compiler moves out of loops.
        assert set(accesses_of(ours)) == set(accesses_of(theirs))
    return fast, returned


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "sm_90"])
@pytest.mark.parametrize("n", [2048 + 16, 1003])
def test_a_masked_tail(target, n):
    def run():
        kernels.add[(triton.cdiv(n, 1024),)](floats(n), floats(n), floats(n), n, BLOCK=1024)

    (dispatch,) = on_both_routes(run, target=target)[0].dispatches
    expected = {at // 1024: set(range(at, min(at + 1024, n))) for at in range(0, n, 1024)}
    assert touched(dispatch, "y") == touched(dispatch, "out", Operation.WRITE) == expected
    assert [(each.name, each.size_bytes) for each in dispatch.operands] == [
        (name, 4 * n) for name in ("x", "y", "out")
    ]
    assert all(2**32 <= each.base < 2**47 and each.base % 512 == 0 for each in dispatch.operands)


@pytest.mark.parametrize("batch", [1, 3, 1024])
def test_ragged_loops_branches_and_early_exit(monkeypatch, batch):
    monkeypatch.setattr(fast_route, "_LARGEST_BATCH", batch)
    starts = [0, 200, 200, 264, 271, 900, 1000, 1100]

    def run():
        kernels.ragged_sums[(9,)](floats(1100), ints(starts), ints([6]), floats(9), BLOCK=64)

    (dispatch,) = on_both_routes(run)[0].dispatches
    assert touched(dispatch, "values") == {
        row: set(range(starts[row], starts[row + 1])) for row in (0, 2, 3, 4, 5)
    }
    assert touched(dispatch, "out", Operation.WRITE) == {row: {row} for row in range(6)}
    assert dispatch.workgroups == 9


def test_while_loops_through_a_function_that_is_not_inlined():
    links = [at * 5 // 8 for at in range(40)]

    def run():
        kernels.walk_lists[(40,)](ints(links), ends := ints([0] * 40))
        return ends

    trace, ends = on_both_routes(run)
    visited = touched(trace.dispatches[0], "links")
    for start in range(40):
        node, path = start, set()
        while node >= 4:
            path.add(node & ~1)
            node = links[node & ~1]
        assert (visited.get(start, set()), ends[start]) == (path, node)


def test_negative_steps_and_division_towards_zero():
    trace, _ = on_both_routes(lambda: kernels.count_down[(2, 3, 2)](floats(64), floats(12), 20))
    assert touched(trace.dispatches[0], "x") == {
        me: {32 + int(d / 4) + d - 5 * int(d / 5) for d in range(20 - me, -20 - me, -3)}
        for me in range(12)
    }


def test_sums_wrap_at_32_bits():
    trace, _ = on_both_routes(lambda: kernels.wrap_around[(4,)](floats(32), floats(256), BLOCK=64))
    read = touched(trace.dispatches[0], "x")
    for me in range(4):
        wrapped = [(me * 0x3FFFFFFF + 0x7FFFFFF0 + at + 2**31) % 2**32 - 2**31 for at in range(64)]
        assert read.get(me, set()) == {(at >> 28) + 8 + at % 2**32 % 7 for at in wrapped if at > -5}


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.uint32, torch.int64])
def test_integer_arithmetic_agrees_with_the_interpreter(dtype):
    def run(largest):
        given = torch.randint(-largest, largest, (3, 3, 8), device="cuda") | 1
        kernels.arithmetic[(3,)](given.to(dtype), out := given.new_zeros(3, 16, 8, 8))
        return out.tolist()

    for largest in (4, 100, 2**30, 2**62):
        ours, theirs = (traced(partial(run, largest), interpret=each)[1] for each in (False, True))
        assert ours == theirs


def test_scalar_arguments_have_their_compiled_types():
    def run():
        kernels.step_by_scalars[(4,)](floats(64), 2.6, 3)

    (dispatch,) = on_both_routes(run)[0].dispatches
    assert touched(dispatch, "out", Operation.WRITE) == {me: {2 * me + 3} for me in range(4)}


def test_integer_outputs_are_computed():
    def run():
        keys = torch.randint(32, (3, 32), dtype=torch.int32, device="cuda")
        kernels.integer_tools[(3,)](keys, out := keys.new_empty(3, 8, 32), N=32)
        return keys, out

    _, (keys, out) = traced(run)
    expected = [
        keys.sort().values,
        keys.flip(1).cumsum(1).flip(1),
        keys.cummax(1).values,
        torch.stack([row.bincount(minlength=32) for row in keys]),
        keys.flip(1),
        torch.arange(32) + keys.argmax(1, keepdim=True),
        keys.reshape(3, 16, 2).flip(2).reshape(3, 32),
        keys.reshape(3, 4, 8).transpose(1, 2).reshape(3, 32),
    ]
    assert out.tolist() == torch.stack(expected, 1).tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_an_address_that_depends_on_floats(dtype):
    def run():
        scores = (torch.rand(6, 8, device="cuda").argsort(1) / 4 - 1).to(dtype)
        kernels.route_to_best[(6,)](scores, floats(8, 64), floats(6, 64), E=8, WIDTH=64)
        return scores.argmax(1).tolist()

    trace, best = on_both_routes(run)
    assert touched(trace.dispatches[0], "experts") == {
        token: set(range(64 * expert, 64 * expert + 64)) for token, expert in enumerate(best)
    }


@pytest.mark.parametrize("kernel", [None, "gather"])
def test_indices_from_an_earlier_kernel_even_one_left_out(kernel):
    def run():
        scores, best = floats(5, 8), ints([0] * 5)
        kernels.best_of_rows[(5,)](scores, best, E=8)
        kernels.gather_rows[(5,)](floats(8, 64), best, floats(5, 64), WIDTH=64)
        return scores.argmax(1).tolist()

    trace, best = traced(run, kernel=kernel)
    assert len(trace.dispatches) == (1 if kernel else 2)
    assert [min(row) // 64 for row in touched(trace.dispatches[-1], "table").values()] == best


def test_a_kernel_that_reads_back_its_own_floats():
    def run():
        kernels.through_scratch[(3,)](ints([3, 0, 5]).float(), floats(3), floats(16))

    (dispatch,) = on_both_routes(run)[0].dispatches
    assert touched(dispatch, "out", Operation.WRITE) == {0: {6}, 1: {0}, 2: {10}}


def test_atomics_give_each_lane_its_own_slot():
    def run():
        keys = torch.randint(5, (200,), device="cuda")
        counts, slots = ints([0] * 5), ints([[-1] * 200] * 5)
        kernels.bucket[(4,)](keys, counts, slots, 200, CAPACITY=200, BLOCK=64)
        return keys, counts, slots

    trace, (keys, counts, slots) = on_both_routes(run)
    assert counts.tolist() == keys.bincount().tolist()
    for key, row in enumerate(slots):
        assert row[: counts[key]].tolist() == (keys == key).nonzero().flatten().tolist()
    assert "one possible order" in trace.warnings[0]


def test_a_spin_lock():
    def run():
        x, totals, locks = floats(6, 64), floats(2, 64), ints([0] * 4)
        kernels.sum_under_lock[(6,)](x, totals, locks, N=64)
        return x, totals, locks

    trace, (_, _, locks) = on_both_routes(run)
    assert set(touched(trace.dispatches[0], "totals")) == {2, 3, 4, 5}
    assert locks.tolist() == [0, 0, 1, 1]
    _, (x, totals, _) = traced(run, compute="lock")
    torch.testing.assert_close(totals, x.reshape(3, 2, 64).sum(0))


def test_waiting_for_a_later_workgroup():
    def run(last_flag):
        kernels.wait_for_next[(5,)](ints([0] * 5 + [last_flag]), order := ints([0] * 6))
        return order

    assert traced(lambda: run(1))[1].tolist() == [5, 4, 3, 2, 1, 0]
    with pytest.raises(InputError, match=r"kernels.py:\d+: in wait_for_next, workgroup 0 waits"):
        traced(lambda: run(0))


def test_a_work_queue_is_shared_out():
    trace, _ = traced(lambda: kernels.take_from_queue[(4,)](ints([0]), floats(10), 10))
    assert touched(trace.dispatches[0], "out", Operation.WRITE) == {
        me: set(range(me, 10, 4)) for me in range(4)
    }


def tiles_of(rows, columns, across):
    """The elements in each 16-row tile of a matrix that is cut every `across` columns."""
    corners = [(r, c) for c in range(0, columns, across) for r in range(0, rows, 16)]
    return {
        at: {
            row * columns + column
            for row in range(top, min(top + 16, rows))
            for column in range(left, min(left + across, columns))
        }
        for at, (top, left) in enumerate(corners)
    }


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_descriptors_made_on_the_host_and_in_the_kernel(target):
    def run():
        source = TensorDescriptor.from_tensor(floats(20, 40), [16, 32])
        kernels.copy_by_descriptors[(2, 2)](source, floats(20, 40), 20, 40)

    (dispatch,) = on_both_routes(run, target=target)[0].dispatches
    assert touched(dispatch, "source") == tiles_of(20, 40, 32)
    assert touched(dispatch, "out", Operation.WRITE) == tiles_of(20, 40, 32)


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="later releases drop them")
def test_block_pointers():
    def run():
        kernels.copy_by_block_pointers[(2,)](floats(20, 72), floats(20, 72), 20, 72)

    (dispatch,) = on_both_routes(run)[0].dispatches
    assert (
        touched(dispatch, "x") == touched(dispatch, "out", Operation.WRITE) == tiles_of(20, 72, 72)
    )


def test_pointers_held_in_a_tensor_and_arguments_in_a_tuple():
    def run():
        second, first = floats(128), floats(64)  # they are numbered in the table's order
        addresses = torch.tensor([first.data_ptr(), second[64:].data_ptr()], device="cuda")
        kernels.sum_pointees[(2,)](addresses, (floats(2), 0.5), N=64)

    (dispatch,) = on_both_routes(run)[0].dispatches
    assert [each.name for each in dispatch.operands] == [
        "addresses",
        "outs.0",
        "pointee0",
        "pointee1",
    ]
    assert touched(dispatch, "pointee0") == {0: set(range(64))}
    assert touched(dispatch, "pointee1") == {1: set(range(64, 128))}
