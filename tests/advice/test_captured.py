"""Advice on captured kernels, which show their waits, scopes, shapes and spills."""

from pathlib import Path

import pytest

import numaloc

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
kernels = pytest.importorskip("tests.advice.kernels")


def traced(run):
    with numaloc.capture() as recording:
        run()
    return recording.trace


def halves(*shape):
    return torch.zeros(*shape, device="cuda", dtype=torch.float16)


def remap_of(kernel):
    def run():
        x, out = torch.zeros(8 * 4096, device="cuda"), torch.zeros(65, device="cuda")
        kernel[(64,)](x, out, torch.zeros(64, device="cuda", dtype=torch.int32), 4096)

    return numaloc.advise(traced(run)).dispatches[0].remap


@pytest.mark.parametrize(
    ("name", "mark", "message"),
    [
        ("chain", "# waits", "could hang the kernel"),
        ("narrow", "# narrow", "less than device scope"),
        ("last_one_sums", "# gathers", "in the same dispatch"),
        ("queue", "# counts", "the order in which they arrive"),
    ],
)
def test_the_remap_is_withheld_and_the_line_is_named(name, mark, message):
    lines = Path(kernels.__file__).read_text().splitlines()
    (line,) = (at for at, text in enumerate(lines, 1) if text.endswith(mark))
    remap = remap_of(getattr(kernels, name))
    assert not remap.helps
    assert message in remap.withheld
    assert f"line {line} of kernels.py" in remap.withheld


@pytest.mark.parametrize("name", ["wide", "shared_scalar"])
def test_what_holds_in_any_order_gets_its_remap(name):
    remap = remap_of(getattr(kernels, name))
    assert (remap.helps, remap.withheld, remap.caution) == (True, None, None)


def test_a_tiling_that_repeats_and_drops_tiles():
    trace = traced(lambda: kernels.double_write[(20,)](halves(40960), halves(40960), 2048))
    result = numaloc.analyze(trace)
    stores = result.dispatches[0].operand("y").stores
    assert (stores.racing_bytes, stores.unwritten_bytes) == (16384, 16384)
    assert "The tiling looks broken" in result.dispatches[0].verdict[0]
    assert "tiling looks broken" in numaloc.advise(trace).dispatches[0].remap.withheld


def product(m, n, k, pad=0, tile=128, **options):
    def run():
        a, b = (halves(rows, k + pad)[:, :k] for rows in (m, n))
        grid, strides = (m // tile, n // tile), (a.stride(0), b.stride(0))
        kernels.product[grid](a, b, halves(m, n), k, n, *strides, tile, tile, **options)

    return traced(run)


def head_sums(order):
    def run():
        kv = halves(2048, 32, 128).permute(order).contiguous().permute(order)
        out = torch.zeros(32, 128, device="cuda")
        kernels.head_sums[(32,)](kv, out, 2048, *kv.stride()[:2])

    return traced(run)


@pytest.mark.parametrize(
    ("make", "before", "after", "layout"),
    [
        (lambda pad: product(1024, 1024, 2048, pad), 0, 64, ["a=pad:128", "b=pad:128"]),
        (head_sums, (0, 1, 2), (1, 0, 2), "kv=order:1,0,2"),
    ],
)
def test_a_predicted_layout_equals_a_capture_with_it(make, before, after, layout):
    captured = make(after)
    predicted = numaloc.analyze(make(before), layout=layout)
    found = numaloc.analyze(captured)
    ours, theirs = (each.dispatches[0] for each in (predicted, found))
    assert [each.strides for each in ours.operands] == [each.strides for each in theirs.operands]
    assert ours.simulation.line_requests == theirs.simulation.line_requests
    assert "about as long" in numaloc.compare(predicted, found).verdict[0]


def test_a_product_of_few_tiles_is_told_to_split_its_loop():
    trace = product(512, 512, 8192)
    verdict = " ".join(numaloc.analyze(trace).dispatches[0].verdict)
    assert "Only 16 of the 304 compute units" in verdict
    best = numaloc.advise(trace).dispatches[0].changes[0]
    assert best.kind == "more workgroups"
    assert 1.5 < best.speedup < 16


def test_spills_are_named_only_where_the_compiler_spills():
    small = product(512, 512, 512, num_stages=2)
    large = product(512, 512, 512, tile=256, num_warps=2, num_stages=2)
    assert "spill" not in str(numaloc.analyze(small)).lower()
    assert "Each lane spills" in str(numaloc.analyze(large))
    assert "fewer spills" in [each.kind for each in numaloc.advise(large).dispatches[0].changes]
