"""Real kernels' traces, against footprints that were computed without this project."""

import json

import pytest

import numaloc

KERNELS = ["gqa", "gqa_fa", "mha", "mla", "moe_shared", "prefill", "projection", "rmsnorm"]
FORMS = [
    "bracketed.json",
    "clean.jsonl",
    "console-csv.log",
    "console-json.log",
    "cut-short.jsonl",
    "hex-no-dispatch.log",
    "joined-lines.jsonl",
    "lds-and-scratch.jsonl",
    "phantom-lanes.jsonl",
    "reformatted.json.gz",
]


def restricted(found, expected, key=""):
    """`found` with only the fields that `expected` has, rounded as it is."""
    if isinstance(expected, dict) and key != "sharing_histogram":
        return {name: restricted(found[name], value, name) for name, value in expected.items()}
    if isinstance(expected, list):
        return [restricted(*pair) for pair in zip(found, expected, strict=True)]
    return round(found, 6) if isinstance(expected, float) else found


def check(log, operands, expected):
    result = numaloc.analyze(numaloc.load(log, operands=operands), "mcm4")
    assert restricted(result.to_dict(), expected) == expected
    assert "Simulated slowdown" in str(result)
    assert all(each.simulation.slowdown > 0.95 for each in result.dispatches)
    return result


@pytest.mark.parametrize("name", KERNELS)
def test_kernels(corpus, name):
    stem = corpus / "kernels" / name
    expected = json.loads(stem.with_suffix(".expected.json").read_text())
    check(stem.with_suffix(".jsonl.zst"), stem.with_suffix(".operands.json"), expected)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_one_log(corpus, name):
    folder = corpus / "omniprobe"
    expected = json.loads((folder / "expected.json").read_text())
    if name == "hex-no-dispatch.log":
        expected["dispatches"][0] |= {"id": 0, "kernel": "unknown"}
    result = check(folder / name, folder / "operands.json", expected)
    assert bool(result.warnings) == (name == "cut-short.jsonl")


@pytest.mark.parametrize("name", KERNELS)
def test_inference_separates_each_tensor_over_4_kb(corpus, name):
    stem = corpus / "kernels" / name
    tensors = [
        each
        for each in json.loads(stem.with_suffix(".operands.json").read_text())
        if each["size_bytes"] > 4096 and (name, each["name"]) != ("gqa_fa", "V")
    ]
    expected = json.loads(stem.with_suffix(".expected.json").read_text())["dispatches"]
    result = numaloc.analyze(stem.with_suffix(".jsonl.zst"), simulate=False)
    for dispatch, truth in zip(result.dispatches, expected, strict=True):
        sizes = {
            each["name"]: each["reads"]["unique_bytes"] + each["writes"]["unique_bytes"]
            for each in truth["operands"]
        }
        if name == "gqa_fa":  # K and V are adjacent, and one site reads both
            sizes["K"] += sizes["V"]
        for tensor in (each for each in tensors if each["name"] in sizes):
            start, end = tensor["base"], tensor["base"] + tensor["size_bytes"]
            (found,) = [each for each in dispatch.operands if start <= each.start < end]
            assert found.touched_bytes == sizes[tensor["name"]]


def test_each_mla_consumer_reads_from_four_producers(corpus):
    first, second = numaloc.analyze(corpus / "kernels/mla.jsonl.zst", simulate=False).dispatches
    (handoff,) = second.handoffs
    assert (handoff.producer_id, handoff.fan_in, handoff.fan_out) == (1, (4, 4), (16, 16))
    assert first.operand(handoff.operand).writes.unique_bytes == handoff.size_bytes == 1050624
