"""A loop that is logged whole gives exactly what stepping through it gives."""

import random

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl

from numaloc.sources.triton import evaluator
from numaloc.sources.triton.recorder import Recorder
from tests.programs import accesses_of
from tests.sources.triton.helpers import floats, traced

_NUMBERS = ["first", "trips", "more", "step", "pitch", "low", "high", "far"]


@triton.jit(do_not_specialize=_NUMBERS)
def walk(x, out, first, trips, more, step, pitch, low, high, far):
    me, lanes = tl.program_id(0), tl.arange(0, 16)
    moving, count, total = x + 2048 + lanes, me, tl.zeros((16,), tl.float32)
    for at in range(first, first + 3 * (trips + more * me), 3):
        total += tl.load(moving, (at + lanes >= low) & (count < high), 0.0)
        total += tl.load(x + 2048 + (at + count) * pitch + lanes, at + far > 0, 0.0)  # it may wrap
        moving += step * (me - 1)
        count += 2
    tl.store(out + count, tl.sum(total + tl.load(moving)))


@triton.jit
def spread(x, out, n):
    """Its lanes do not move together."""
    total = tl.zeros((16,), tl.float32)
    for at in range(n):
        total += tl.load(x + at * tl.arange(0, 16))
    tl.store(out, tl.sum(total))


def test_random_loops(monkeypatch):
    generator = random.Random(0)
    choices = [(0, -7, 5), (0, 7, 20), (0, 0, 3), (0, 16, -5, 900), (0, 1, -3), (-99, -99, 2, 30)]
    choices += [(999, 999, 39, 14), (99, 99, 99, 2**31 - 30)]
    launches = [[generator.choice(each) for each in choices] for _ in range(60)]

    def run():
        for numbers in launches:
            walk[(4,)](floats(4096), floats(128), *numbers)
        spread[(1,)](floats(256), floats(1), 12)

    whole, loop = [], Recorder.loop
    monkeypatch.setattr(Recorder, "loop", lambda *given: (whole.append(1), loop(*given))[1])
    ours, _ = traced(run)
    assert 10 < len(whole) < 60
    monkeypatch.setattr(evaluator, "_FEWEST_AFFINE_TRIPS", 10**9)
    theirs, _ = traced(run)
    assert ours.warnings == theirs.warnings
    for a, b in zip(ours.dispatches, theirs.dispatches, strict=True):
        assert (list(accesses_of(a)), a.flops, a.operands) == (
            list(accesses_of(b)),
            b.flops,
            b.operands,
        )
