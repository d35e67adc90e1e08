"""What a capture keeps beside addresses: the target, tensors' layouts, and each site's meaning."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl

from numaloc.trace.instructions import AtomicKind, CachePolicy, Eviction, Known, Ordering, Scope
from tests.sources.triton import kernels
from tests.sources.triton.helpers import floats, halves, ints, traced


def sites_with(dispatch, text, *fields):
    """The given fields of the sites on the source lines that hold `text`."""
    lines = Path(dispatch.source_file).read_text().split("\n")
    sites = dispatch.program.columns["sites"]
    (found,) = {
        tuple(site[each] for each in fields) for site in sites if text in lines[site["line"] - 1]
    }
    return found if len(fields) > 1 else found[0]


@triton.jit
def hinted(x, flags):
    at = tl.arange(0, 64)
    total = tl.load(x + at, cache_modifier=".cg", eviction_policy="evict_last")
    total += tl.load(x + 64 + at, volatile=True)
    tl.store(x + at, total, cache_modifier=".wt", eviction_policy="evict_first")
    tl.atomic_add(flags, 1, sem="relaxed", scope="cta")
    seen = tl.atomic_cas(flags + 1, 1, 2, sem="acquire", scope="sys")
    tl.atomic_xchg(flags + 2, seen)


@pytest.mark.parametrize("interpret", [False, True])
def test_cache_hints_scopes_and_orderings(interpret):
    trace, _ = traced(lambda: hinted[(1,)](floats(128), ints([0] * 3)), interpret=interpret)
    (dispatch,) = trace.dispatches
    caching = ("cache_policy", "eviction", "ordering")
    assert [sites_with(dispatch, text, *caching) for text in (".cg", "volatile", ".wt")] == [
        (CachePolicy.CG, Eviction.LAST, Ordering.PLAIN),
        (CachePolicy.DEFAULT, Eviction.NORMAL, Ordering.VOLATILE),
        (CachePolicy.WT, Eviction.FIRST, Ordering.PLAIN),
    ]
    atomic = ("atomic_kind", "scope", "ordering", "result_used")
    assert [sites_with(dispatch, text, *atomic) for text in ("_add", "_cas", "_xchg")] == [
        (AtomicKind.REDUCTION, Scope.WORKGROUP, Ordering.RELAXED, Known.NO),
        (AtomicKind.COMPARE_AND_SWAP, Scope.SYSTEM, Ordering.ACQUIRE, Known.YES),
        (AtomicKind.EXCHANGE, Scope.DEVICE, Ordering.ACQUIRE_RELEASE, Known.NO),
    ]


@triton.jit
def loops(flags, links, out):
    while tl.atomic_cas(flags, 1, 1) != 1:  # waits: swap
        pass
    while tl.atomic_add(flags + 1, 0) == 0:  # waits: add nothing
        pass
    seen = 0
    while seen == 0:
        seen = tl.load(flags + 2)  # waits: plain
    done = 0
    for _ in range(9):
        if done == 0:
            done = tl.load(flags + 3, volatile=True)  # waits: bounded
    node = 3
    while node > 0:
        node = tl.load(links + node)  # goes on: walk
    count = 0
    while count < tl.load(links + 3):  # goes on: count
        count += 1
    while tl.atomic_add(flags + 4, 1) < 3:  # goes on: queue
        count += tl.load(flags + 5, volatile=True)  # goes on: data
    tl.store(out, count + node + done + seen)


@pytest.mark.parametrize("interpret", [False, True])
def test_only_a_wait_for_others_is_polling(interpret):
    def run():
        loops[(1,)](ints([1] * 6), ints([0, 0, 1, 2]), ints([0]))

    (dispatch,) = traced(run, interpret=interpret)[0].dispatches
    assert sites_with(dispatch, "# waits", "polled") == Known.YES
    assert sites_with(dispatch, "# goes on", "polled") == Known.NO


@triton.jit
def repeats(x, a, b, c, d, e, f):
    row, part = tl.program_id(0), tl.program_id(1)
    tl.store(a + row + part, 1.0)  # constant
    of_row, of_part, before = tl.load(x + row), tl.load(x + part), tl.load(e)
    tl.store(b + row, of_row)  # repeated
    tl.store(c + row, of_part)  # differs
    tl.store(d + row + part, of_row)  # cannot tell: overlap
    wrapped = (row + 2 * part) % 3
    at_place = tl.load(x + wrapped)
    tl.store(f + wrapped, at_place * 2)  # repeated, from its own place
    tl.store(e, before + 1)  # cannot tell: update


def test_whether_workgroups_store_the_same_value():
    (dispatch,) = traced(lambda: repeats[(2, 2)](*(floats(4) for _ in range(7))))[0].dispatches
    lines = ("# constant", "# repeated", "# differs", "# cannot tell: overlap")
    found = [sites_with(dispatch, text, "same_value") for text in lines]
    assert found == [Known.YES, Known.YES, Known.NO, Known.UNKNOWN]
    assert sites_with(dispatch, "# cannot tell: update", "same_value") == Known.UNKNOWN


def test_the_target_and_the_layouts_of_the_touched_tensors():
    def run():
        rows = halves(6, 128)
        kernels.gather_rows[(2,)](rows[:, :64], ints([0, 1]), floats(64, 2).t(), WIDTH=64)
        kernels.add[(1,)](rows[:2], rows, halves(8), 0, BLOCK=1024)
        kernels.add[(1,)](rows[:2], rows, rows[3:], 16, BLOCK=1024)
        kernels.ragged_sums[(1,)](floats(9), ints([0, 0]), ints([0]), floats(9), BLOCK=64)

    gathered, added, exited = traced(run, target="sm_90")[0].dispatches
    assert (gathered.target, gathered.origin) == ("sm_90", "capture")
    assert [(each.dtype, each.shape, each.strides) for each in gathered.operands] == [
        ("fp16", (6, 64), (128, 1)),
        ("int32", (2,), (1,)),
        ("fp32", (2, 64), (1, 2)),
    ]
    assert [(each.name, each.shape) for each in added.operands] == [("x", (6, 128))]
    assert [each.name for each in exited.operands] == ["live"]
