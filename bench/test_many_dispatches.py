"""A long trace in which every dispatch has a tensor of its own."""

import json

import numpy as np

import numaloc
from bench.timing import race_seconds

DISPATCHES = 3000
BASE = 0x7F00_0000_0000
TENSOR_BYTES = 1024


def test_naming_the_tensors(benchmark, report_ratio, log):
    addresses = BASE + 4 * np.arange(DISPATCHES * TENSOR_BYTES // 4).reshape(-1, 64)
    dispatch, x = np.divmod(np.arange(len(addresses)), len(addresses) // DISPATCHES)
    builder = numaloc.TraceBuilder()
    builder.add(addresses, x=x, dispatch=dispatch)
    numaloc.save(builder.build(), log)
    names = [f"t{at}" for at in range(DISPATCHES)]
    entries = [
        {"name": name, "base": BASE + at * TENSOR_BYTES, "size_bytes": TENSOR_BYTES}
        for at, name in enumerate(names)
    ]
    operands = log.with_name("operands.json")
    operands.write_text(json.dumps(entries))

    def analyze(operands=None):
        return numaloc.analyze(numaloc.load(log, operands=operands), simulate=False)

    assert [x.name for each in analyze(operands).dispatches for x in each.operands] == names
    named, unnamed = race_seconds(benchmark, lambda: analyze(operands), analyze, rounds=3)
    report_ratio(
        "3,000 dispatches with named tensors, against unnamed",
        named / unnamed,
        target=2,
        ours=f"{named:.2f} s",
        peer=f"{unnamed:.2f} s",
        at_most=True,
    )
