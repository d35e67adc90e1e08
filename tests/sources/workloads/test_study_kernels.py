"""The study's kernels against footprints and traces taken from the real ones."""

import json
from collections import Counter
from itertools import takewhile

import numpy as np
import pytest

from numaloc.sources.logs.load import load
from numaloc.sources.workloads.registry import workload
from numaloc.trace.instructions import MatrixType
from numaloc.trace.ops import OpKind
from tests.programs import accesses_of, executed_ops
from tests.sources.workloads.sharing import sharing_of

PRIVATE_KV = {"Q": (256, 1), "K": (262144, 1), "V": (262144, 1)}
GROUPED_KV = {"Q": (256, 1), "K": (262144, 4), "V": (262144, 4)}
MLA = {"Q": (18432, 4), "K": (294912, 8), "mid": (32832, 1)}


@pytest.mark.parametrize(
    ("name", "dispatch", "parameters", "grid", "measured"),
    [
        ("projection", 0, {}, (43, 1, 1), {"W": (2097152, 1), "A": (32768, 43), "C": (2048, 1)}),
        ("mha-decode", 0, {}, (1, 32, 4), PRIVATE_KV),
        ("gqa-decode", 0, {}, (1, 32, 4), GROUPED_KV),
        ("paged-decode", 0, {}, (4, 32, 1), PRIVATE_KV | {"mid": (516, 1)}),
        ("paged-decode", 0, {"kv_heads": 8, "shuffle": True}, (4, 32, 1), GROUPED_KV),
        ("paged-decode", 1, {"stage2": True}, (4, 32, 1), {"mid": (516, 1), "O": (256, 1)}),
        ("mla-decode", 0, {}, (4, 8, 4), MLA | {"V": (262144, 8)}),
        ("mla-decode", 0, {"v_aliases_k": True}, (4, 8, 4), MLA),
        ("mla-decode", 1, {}, (4, 128, 1), {"mid": (8208, 1), "O": (1024, 1), "lse": (4, 1)}),
        ("prefill", 0, {}, (1, 32, 8), {"Q": (32768, 1), "K": (262144, 8), "V": (262144, 8)}),
        ("moe", 0, {}, (1024, 1, 1), {"W": (917504, 1), "A": (57344, 256), "C": (512, 1)}),
        (
            "moe",
            0,
            {"routing": "disjoint"},
            (1024, 1, 1),
            {"W": (917504, 1), "A": (14336, 256), "C": (128, 1)},
        ),
    ],
)
def test_full_size_footprints_and_sharers(name, dispatch, parameters, grid, measured):
    assert workload(name, **parameters).dispatches[dispatch].grid == grid
    found = sharing_of(name, dispatch, **parameters)
    for tensor, (size_bytes, sharers) in measured.items():
        used = found[tensor].reads if found[tensor].reads.num_wgs else found[tensor].writes
        assert (used.per_wg_min, used.per_wg_max) == (size_bytes, size_bytes), tensor
        assert list(used.sharing_histogram) == [sharers], tensor


def test_causal_prefill_reads_a_triangle():
    keys = sharing_of("prefill", causal=True)["K"].reads
    assert (keys.per_wg_min, keys.per_wg_max) == (32768, 262144)
    assert keys.sharing_histogram == dict.fromkeys(range(1, 9), 32 * 32768)


PAGED_NAMES = {"Q": "Q", "K_Buffer": "K", "V_Buffer": "V", "Att_Out": "mid"}
FLASH_NAMES = {"Q": "Q", "K": "K", "V": "V", "Out": "O"}
GROUPED = {"batch": 2, "heads": 16, "kv_heads": 4, "seq_len": 256}
REAL = {
    "projection": ("projection", {"k": 256}, {"A": "A", "B": "W", "C": "C"}),
    "mha": ("paged-decode", {"heads": 8, "seq_len": 128}, PAGED_NAMES),
    "gqa": ("paged-decode", GROUPED, PAGED_NAMES),
    "gqa_fa": ("gqa-decode", GROUPED, FLASH_NAMES),
    "mla": (
        "mla-decode",
        {"batch": 2, "heads": 64, "seq_len": 256, "v_aliases_k": True},
        PAGED_NAMES | {"o": "O"},
    ),
    "prefill": ("prefill", {"heads": 4, "causal": True}, FLASH_NAMES),
    "moe_shared": ("moe", {"n": 256, "k": 768}, {"a_ptr": "A", "b_ptr": "W", "c_ptr": "C"}),
}


@pytest.mark.parametrize("real", REAL)
def test_sharing_equals_the_real_traces(corpus, real):
    name, parameters, names = REAL[real]
    names = names | {"sorted_token_ids_ptr": "sorted_ids"}
    expected = json.loads((corpus / "kernels" / f"{real}.expected.json").read_text())["dispatches"]
    ours = workload(name, **parameters).dispatches
    assert [list(each.grid) for each in ours] == [each["grid"] for each in expected]
    for number, dispatch in enumerate(expected):
        found = sharing_of(name, number, **parameters)
        compared = [each for each in dispatch["operands"] if each["name"] in names]
        assert len(compared) >= 2
        for operand in compared:
            sharing = found[names[operand["name"]]]
            assert sharing.reads.to_dict() == operand["reads"]
            assert sharing.writes.to_dict() == operand["writes"]


def instructions_of(dispatch, names):
    """The first two workgroups' records, with addresses counted from their tensors."""
    tensors = [each for each in dispatch.operands if each.name in names]
    return Counter(
        (
            names[tensor.name],
            access._replace(line=0, addresses=tuple(at - tensor.base for at in access.addresses)),
        )
        for access in takewhile(lambda each: each.workgroup < 2, accesses_of(dispatch))
        for tensor in tensors
        if tensor.base <= access.addresses[0] < tensor.end
    )


@pytest.mark.parametrize("real", REAL)
def test_every_lane_of_every_instruction_equals_the_real_traces(corpus, real):
    name, parameters, names = REAL[real]
    folder = corpus / "kernels"
    theirs = load(folder / f"{real}.jsonl.zst", operands=folder / f"{real}.operands.json")
    own_names = {each: each for each in names.values()}
    for ours, log in zip(workload(name, **parameters).dispatches, theirs.dispatches, strict=True):
        expected = instructions_of(log, names)
        assert expected
        assert instructions_of(ours, own_names) == expected


@pytest.mark.parametrize(
    ("name", "parameters", "rows"),
    [
        ("projection", {"batch": 32, "n": 512, "k": 192}, 1),
        ("projection", {"batch": 4, "n": 512, "k": 192}, 16 // 4),
        ("moe", {"batch": 64, "experts": 2, "top_k": 2, "n": 128, "k": 96}, 1),
        ("mha-decode", {"batch": 1, "heads": 2, "seq_len": 128}, 128),
        ("attention", {"heads": 2, "seq_len": 256}, 1),
        ("gemm", {"m": 384, "n": 256, "k": 192}, 1),
    ],
)
def test_the_waves_matrix_work_adds_up_to_the_product(name, parameters, rows):
    """A tile has `rows` times as many rows as are useful, and the matrix units do them all."""
    (dispatch,) = workload(name, **parameters).dispatches
    columns = dispatch.program.columns
    steps = [op for op, _ in executed_ops(columns["ops"]) if op["kind"] == OpKind.COMPUTE]
    works = columns["works"][[op["argument"] for op in steps]]
    assert works["matrix_flops"].sum() * dispatch.resources.waves == rows * dispatch.flops
    products = works[works["matrix_flops"] > 0]
    assert set(products["matrix_type"]) == {MatrixType[dispatch.operands[0].dtype.upper()]}


def test_tensors_have_the_shapes_and_strides_that_numpy_gives():
    (dispatch,) = workload("gqa-decode", batch=2, seq_len=96, kv_layout="head-major").dispatches
    keys = next(each for each in dispatch.operands if each.name == "K")
    array = np.empty((2, 8, 96, 128), np.float16).transpose(0, 2, 1, 3)
    assert (keys.dtype, keys.shape, keys.size_bytes) == ("fp16", array.shape, array.nbytes)
    assert keys.strides == tuple(each // 2 for each in array.strides)
    assert (dispatch.origin, dispatch.target) == ("workload", None)
