from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numaloc.trace.remaps import Bands, DieChunks, Remap, permute_axes
from tests.policies.samples import remaps


def ids_of(steps, size, dies=8):
    return Remap(tuple(steps)).apply(np.arange(size), size, dies).tolist()


@settings(max_examples=200)
@given(remaps, st.integers(1, 3000), st.integers(1, 16))
def test_any_chain_of_steps_is_one_to_one(remap, size, dies):
    assert sorted(ids_of(remap.steps, size, dies)) == list(range(size))


@given(st.integers(1, 300), st.integers(1, 9), st.integers(1, 5))
def test_contiguous_blocks_follow_the_hardware_dealing(size, dies, dealt):
    ids = ids_of([DieChunks(dealt=dealt)], size, dies)
    by_die = sorted(range(size), key=lambda pid: pid // dealt % dies)
    assert [ids[pid] for pid in by_die] == list(range(size))


@given(st.integers(1, 600), st.integers(1, 9), st.integers(1, 20))
def test_chunks_match_the_published_formula(size, dies, chunk):
    block = dies * chunk
    expected = [
        i // block * block + i % dies * chunk + i // dies % chunk if i < size - size % block else i
        for i in range(size)
    ]
    assert ids_of([DieChunks(chunk, keep_tail=True)], size, dies) == expected


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 9))
def test_bands_walk_down_the_columns(rows, columns, window):
    expected = [
        row * columns + column
        for top in range(0, rows, window)
        for column in range(columns)
        for row in range(top, min(top + window, rows))
    ]
    assert ids_of([Bands(columns, window)], rows * columns) == expected


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("grid", [(2, 3, 5), (1, 4, 3), (4, 1, 3), (6, 1, 1), (3, 3, 3)])
def test_permuted_axes_are_a_transposition(grid, order):
    ids = np.arange(np.prod(grid)).reshape(grid, order="F")
    expected = ids.transpose(order).ravel(order="F").tolist()
    assert ids_of(permute_axes(grid, order), ids.size) == expected
