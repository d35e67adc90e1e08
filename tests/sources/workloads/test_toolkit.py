"""The toolkit against the same kernels written as plain loops over every lane."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numaloc.errors import InputError, LimitError
from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind
from tests.programs import accesses_of, executed_ops


def elements_touched(trace, tensor):
    """How often each (workgroup, wave, element number) is touched."""
    touched = Counter()
    for access in accesses_of(trace.dispatches[0]):
        for address in access.addresses:
            assert address % access.width_bytes == 0
            for byte in range(address, address + access.width_bytes, tensor.element_bytes):
                element = (byte - tensor.operand.base) // tensor.element_bytes
                touched[access.workgroup, access.wave, element] += 1
    return touched


def widths(trace):
    return [access.width_bytes for access in accesses_of(trace.dispatches[0])]


@given(
    rows=st.integers(1, 9),
    columns=st.integers(1, 70),
    spans=st.lists(st.tuples(st.integers(-9, 20), st.integers(-9, 70)), min_size=1, max_size=3),
    step=st.integers(1, 17),
    direction=st.sampled_from([1, -1]),
    items=st.sampled_from([1, 2, 3, 4, 8]),
    limit=st.integers(0, 80),
    transposed=st.booleans(),
)
def test_a_loop_touches_what_plain_loops_touch(
    rows, columns, spans, step, direction, items, limit, transposed
):
    starts, stops = np.array(spans).T
    shift = 0 if direction == 1 else 40
    build = WorkloadBuilder()
    x = build.tensor("x", rows, columns, order=(1, 0) if transposed else (0, 1))
    kernel = build.kernel("k", len(spans), waves=2, lanes_per_wave=4)
    kernel.load(x[0, 0])
    for i in kernel.loop(starts, stops, step):
        column = shift + direction * i + kernel.lane * items + kernel.items(items)
        kernel.load(x[2 * kernel.x + kernel.wave, column], column < limit)

    expected = Counter({(group, wave, 0): 4 for group in range(len(spans)) for wave in range(2)})
    for group, (start, stop) in enumerate(spans):
        for i in range(start, stop, step):
            for wave, place in np.ndindex(2, 4 * items):
                row, column = 2 * group + wave, shift + direction * i + place
                if row < rows and 0 <= column < min(columns, limit):
                    element = column * rows + row if transposed else row * columns + column
                    expected[group, wave, element] += 1
    assert elements_touched(build.finish(), x) == expected


@given(
    page_size=st.integers(1, 9),
    spans=st.lists(st.tuples(st.integers(0, 5), st.integers(6, 40)), min_size=1, max_size=3),
    shuffle=st.booleans(),
    slots_missing=st.integers(0, 3),
)
def test_a_paged_loop_follows_its_table(page_size, spans, shuffle, slots_missing):
    starts, stops = np.array(spans).T
    columns = -(-40 // page_size)
    pages = np.arange(len(spans) * columns)
    pages = np.random.default_rng(page_size).permutation(pages) if shuffle else pages
    slots = len(pages) * page_size - slots_missing
    build = WorkloadBuilder()
    cache = build.tensor("cache", slots, 8)
    kernel = build.kernel("k", len(spans), waves=2, lanes_per_wave=4)
    row, dim = kernel.tile(4, 8, vector=2)
    for first in kernel.loop(starts, stops, 4):
        token = first + row
        page = (kernel.x * columns + token // page_size).look_up(pages)
        kernel.load(cache[page * page_size + token % page_size, dim], token < stops)
    kernel.load(cache[0, 0])

    expected = Counter({(group, wave, 0): 4 for group in range(len(spans)) for wave in range(2)})
    for group, (start, stop) in enumerate(spans):
        for token in range(start, stop):
            slot = pages[group * columns + token // page_size] * page_size + token % page_size
            if slot < slots:
                expected.update((group, (token - start) % 2, slot * 8 + d) for d in range(8))
    assert elements_touched(build.finish(), cache) == expected


@given(rows=st.integers(1, 40), columns=st.integers(1, 40), waves=st.integers(1, 3))
def test_a_stored_tile_writes_each_element_once(rows, columns, waves):
    build = WorkloadBuilder()
    x = build.tensor("x", rows, columns)
    kernel = build.kernel("k", 1, waves=waves)
    kernel.store(x[kernel.tile(rows, columns)])
    written = [element for *_, element in elements_touched(build.finish(), x).elements()]
    assert sorted(written) == list(range(rows * columns))


@pytest.mark.parametrize(("columns", "width_bytes"), [(512, 16), (508, 8), (510, 4), (511, 2)])
def test_loads_are_as_wide_as_the_rows_alignment_allows(columns, width_bytes):
    build = WorkloadBuilder()
    x = build.tensor("x", 2, columns)
    kernel = build.kernel("k", 2, waves=1)
    kernel.load(x[kernel.x, kernel.tile(1, 512)[1]])
    assert widths(build.finish()) == [width_bytes] * (2 * 16 // width_bytes)


def test_memory_does_not_grow_with_the_trip_count():
    def columns(length):
        build = WorkloadBuilder()
        x = build.tensor("x", length)
        kernel = build.kernel("k", 3)
        for first in kernel.loop(0, length, 256):
            kernel.load(x[first + kernel.thread])
        dispatch = build.finish().dispatches[0]
        assert dispatch.records == 3 * -(-length // 64)
        return {name: len(column) for name, column in dispatch.program.columns.items()}

    assert columns(1024 + 100) == columns(2**38 + 100)


def test_ops_keep_their_order_and_exited_workgroups_stop():
    build = WorkloadBuilder()
    x = build.tensor("x", 64, element_bytes=4)
    kernel = build.kernel("k", 2, waves=1)
    kernel.load(x[0])
    kernel.exit(kernel.x == 1)
    for _ in kernel.loop(0, 2):
        kernel.wait(in_flight=1)
        kernel.compute(vector=5, matrix_flops=7, barriers=2)
    kernel.atomic(x[kernel.lane])
    columns = build.finish().dispatches[0].program.columns
    first, second = columns["streams"]
    ops = [op for op, _ in executed_ops(columns["ops"][: first["num_ops"]])]
    body = [OpKind.WAIT, *[OpKind.COMPUTE, OpKind.BARRIER] * 2]
    assert [op["kind"] for op in ops] == [OpKind.ACCESS, *body, *body, OpKind.ACCESS]
    assert second["num_ops"] == 1
    works = columns["works"][[op["argument"] for op in ops if op["kind"] == OpKind.COMPUTE]]
    assert (works["vector_instructions"].sum(), works["matrix_flops"].sum()) == (10, 14)
    assert columns["sites"][["operation", "scalar"]].tolist() == [
        (Operation.READ, 1),
        (Operation.ATOMIC, 0),
    ]


def test_a_mask_may_pick_one_lane_and_some_workgroups():
    build = WorkloadBuilder()
    x = build.tensor("x", 256)
    kernel = build.kernel("k", 4)
    kernel.load(x[kernel.thread], (kernel.x % 2 == 1) & (kernel.thread == 64 + kernel.x))
    assert elements_touched(build.finish(), x) == {(1, 1, 65): 1, (3, 1, 67): 1}


def test_tensors_lie_where_a_gpu_allocator_would_put_them():
    build = WorkloadBuilder()
    small, packed, large = (build.tensor(f"t{n}", n).operand for n in (3, 5, 2**20))
    assert 2**32 <= small.base < large.end < 2**47
    assert packed.base == small.base + 512
    assert large.base % (2 << 20) == 0


def nested(build, kernel, x):
    for _ in kernel.loop(0, 2):
        for _ in kernel.loop(0, 2):
            pass


def stale_index(build, kernel, x):
    (i,) = kernel.loop(0, 2)
    kernel.load(x[i])


def left_early(build, kernel, x):
    next(kernel.loop(0, 2))


@pytest.mark.parametrize(
    ("describe", "message"),
    [
        (nested, "does not nest"),
        (stale_index, "outside that loop"),
        (left_early, "left early"),
        (lambda build, kernel, x: x[0, 0], "give it 1 ind"),
        (lambda build, kernel, x: x[0.5], "whole number"),
        (lambda build, kernel, x: kernel.load(x[np.arange(3)]), "each of the 2 workgroups"),
        (lambda build, kernel, x: kernel.load(x[64]), "touches no memory"),
        (lambda build, kernel, x: 0 <= kernel.lane < 3, "join masks with &"),
        (lambda build, kernel, x: kernel.lane * kernel.x, "multiplied by a number"),
        (lambda build, kernel, x: kernel.lane % 0, "a divisor must be"),
        (lambda build, kernel, x: kernel.compute(vector=1.5), "whole number"),
        (lambda build, kernel, x: kernel.tile(0, 8), "tile's size"),
        (lambda build, kernel, x: build.tensor("x", 1), "two tensors"),
        (lambda build, kernel, x: build.kernel("k", 0), "grid"),
    ],
)
def test_mistakes_are_named(describe, message):
    def run():
        build = WorkloadBuilder()
        describe(build, build.kernel("k", 2), build.tensor("x", 64))
        build.finish()

    with pytest.raises(InputError, match=message):
        run()


def test_too_many_operations_are_refused_before_they_are_stored():
    kernel = WorkloadBuilder().kernel("k", 1 << 18)
    with pytest.raises(LimitError, match="operations"):
        kernel.compute(vector=1000, barriers=1000)
