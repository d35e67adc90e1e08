"""The C++ that turns broadcast terms into records, against NumPy. It needs no extra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from numaloc._core.capture import DispatchLog
from numaloc._core.trace import ProgramBuilder
from numaloc.trace.model import Dispatch, Operation
from numaloc.trace.ops import OpKind, blank_ops
from tests.programs import accesses_of

WORKGROUPS, SHAPE, ELEMENT_BYTES = 3, (4, 8), 2
ELEMENTS = np.arange(32, dtype=np.int32).reshape(2, 2, 4, 2)  # [wave, instruction, lane, vector]
AXES = st.tuples(*(st.sampled_from([1, extent]) for extent in (WORKGROUPS, *SHAPE)))


@given(st.lists(AXES, max_size=3), st.lists(AXES, max_size=2), st.integers(0, 2**32), st.booleans())
def test_each_wave_touches_the_sum_of_the_terms_where_the_masks_hold(sums, masks, seed, repeats):
    random = np.random.default_rng(seed)
    builder = ProgramBuilder()
    log = DispatchLog(builder, (1, WORKGROUPS, 1), waves=2)
    sites = [builder.add_site(Operation.READ, count * ELEMENT_BYTES) for count in (2, 1)]
    lanes = log.add_lane_map(SHAPE, ELEMENTS, ELEMENT_BYTES, *sites)
    wait = blank_ops(1)
    wait["kind"] = OpKind.WAIT
    everyone, expected = np.arange(WORKGROUPS), []
    for step in range(5):
        if step == 0 or not repeats:
            offsets = [64 * random.integers(-2, 2, axes) for axes in sums]
            active = [random.random(axes) < 0.8 for axes in masks]
        base = np.full((1, 1, 1), 2**40 + 4096 * step**2)
        terms = [base, ELEMENT_BYTES * np.arange(8)[None, None], *offsets]
        edges = log.access(everyone, lanes, terms, active)
        log.append(everyone, wait)

        whole = (WORKGROUPS, *SHAPE)
        addresses = sum(terms, np.zeros(whole, np.int64)).reshape(WORKGROUPS, 2, 16)
        kept = np.all([np.ones(whole, bool), *(np.broadcast_to(m, whole) for m in active)], 0)
        kept = kept.reshape(addresses.shape)
        expected += [(*at[:2], addresses[at]) for at in zip(*kept.nonzero(), strict=True)]
        rows = [row[mask] for row, mask in zip(addresses, kept, strict=True) if mask.any()]
        assert edges.tolist() == [e for row in rows for e in (row.min(), row.max() + ELEMENT_BYTES)]
    log.retire(everyone)

    assert log.unrolled_ops == 0
    dispatch = Dispatch(1, "kernel", builder.finish((1, WORKGROUPS, 1), fold_loops=False))
    found = [
        (access.workgroup, access.wave, address + part)
        for access in accesses_of(dispatch)
        for address in access.addresses
        for part in range(0, access.width_bytes, ELEMENT_BYTES)
    ]
    assert sorted(found) == sorted(expected)
