"""Repeated launches share their program and their analysis; near repeats must not."""

from dataclasses import replace

import numpy as np
import pytest

import numaloc
from numaloc.sharing import dispatches
from numaloc.sharing.operands import with_operands

BASE = 1 << 32
ROW = 4 * np.arange(64)


def chain(buffers, last_offset=0):
    """Launch i reads the first of `buffers[i]` and writes the second, 300 workgroups of 1 KB."""
    builder = numaloc.TraceBuilder()
    x = np.arange(300)
    for id, pair in enumerate(buffers):
        for line, (operation, buffer) in enumerate(zip(("read", "write"), pair, strict=True), 1):
            addresses = BASE + (buffer << 24) + 1024 * x[:, None] + ROW
            addresses[-1] += last_offset * id
            builder.add(addresses, x=x, line=line, operation=operation, dispatch=id, width_bytes=4)
    return builder.build()


def test_only_equal_programs_are_shared():
    first, other, again = with_operands(chain([(0, 1), (1, 0), (0, 1)])).dispatches
    assert first.program is again.program
    assert first.program is not other.program
    first, moved = with_operands(chain([(0, 1), (0, 1)], last_offset=256)).dispatches
    assert first.program is not moved.program


@pytest.mark.parametrize(("batch_records", "kept_records"), [(1 << 18, 0), (1, 0), (1, 1 << 19)])
def test_each_repeat_has_its_own_producer(monkeypatch, batch_records, kept_records):
    monkeypatch.setattr(dispatches, "_BATCH_RECORDS", batch_records)
    monkeypatch.setattr(dispatches, "_KEPT_RECORDS", kept_records)
    result = numaloc.analyze(chain([(0, 1), (1, 0)] * 2 + [(0, 0)] * 3), simulate=False)
    assert [each.id for each in result.dispatches] == list(range(7))
    assert [
        [(handoff.producer_id, handoff.size_bytes) for handoff in each.handoffs]
        for each in result.dispatches
    ] == [[]] + [[(id, 300 * 256)] for id in range(6)]


def test_a_repeat_with_other_operands_is_analysed_for_them():
    first, second = chain([(0, 1), (0, 1)]).dispatches
    halves = numaloc.Operand("low", BASE, 1024), numaloc.Operand("high", BASE + 1024, 1 << 20)
    trace = numaloc.Trace((first, replace(second, operands=halves)))
    sizes = [
        [operand.touched_bytes for operand in each.operands]
        for each in numaloc.analyze(trace, simulate=False).dispatches
    ]
    assert sizes == [[300 * 256] * 2, [256, 299 * 256, 300 * 256]]
