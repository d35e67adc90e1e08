"""What the built-in workloads' parameters do, at sizes that fit no tile."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numaloc.errors import InputError
from numaloc.sharing.maps import map_operands
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.registry import workload
from tests.sources.workloads.sharing import sharing_of

few = settings(max_examples=15)


def tiles(extent, tile):
    return -(-extent // tile)


def first_elements(name, tensor, **parameters):
    """The lowest fp16 element of a tensor that each workgroup touches."""
    dispatch = with_operands(workload(name, **parameters)).dispatches[0]
    (found,) = (each for each in map_operands(dispatch) if each.operand.name == tensor)
    return (found.workgroup_extents()["start"].astype(np.int64) - found.operand.base) // 2


@few
@given(st.integers(1, 40), st.integers(1, 600), st.integers(1, 150), st.sampled_from(["nk", "kn"]))
def test_projection_covers_its_tensors(batch, n, k, layout):
    found = sharing_of("projection", batch=batch, n=n, k=k, weight_layout=layout)
    assert found["C"].histogram == {1: 2 * batch * n}
    assert found["A"].touched_bytes == 2 * batch * k
    assert found["W"].touched_bytes == 2 * n * k


@few
@given(*[st.integers(1, 200)] * 3, st.integers(0, 5), st.integers(0, 3))
def test_gemm_shares_rows_and_columns_in_any_order(m, n, k, window, chunk):
    sizes = {"m": m, "n": n, "k": k, "tile_m": 24, "tile_n": 32, "tile_k": 16}
    found = sharing_of("gemm", **sizes, window=window, chunk=chunk)
    assert found["A"].histogram == {tiles(n, 32): 2 * m * k}
    assert found["B"].histogram == {tiles(m, 24): 2 * n * k}
    assert found["C"].histogram == {1: 2 * m * n}


def test_gemm_orders_its_tiles_by_chunk_and_then_window():
    def order(**parameters):
        sizes = {"m": 3 * 16, "n": 4 * 16, "k": 16, "tile_m": 16, "tile_n": 16, "dies": 2}
        row, column = np.divmod(first_elements("gemm", "C", **sizes, **parameters), 64)
        return (row // 16 * 4 + column // 16).tolist()

    assert order() == order(chunk=7) == list(range(12))
    assert order(window=2) == [0, 4, 1, 5, 2, 6, 3, 7, 8, 9, 10, 11]
    assert order(chunk=4) == [0, 4, 1, 5, 2, 6, 3, 7, 8, 9, 10, 11]
    assert order(chunk=2, window=2) == [0, 1, 4, 5, 2, 3, 6, 7, 8, 10, 9, 11]


def test_prefill_orders():
    def order(name):
        sizes = {"heads": 4, "seq_len": 256, "dies": 2}
        block, head = np.divmod(first_elements("prefill", "Q", **sizes, order=name) // 128, 512)
        return " ".join(f"{'abcd'[h]}{b}" for h, b in zip(head, block, strict=True))

    assert order("block-first") == "a0 b0 c0 d0 a1 b1 c1 d1"
    assert order("naive-head-first") == "a0 a1 b0 b1 c0 c1 d0 d1"
    assert order("swizzled-head-first") == "a0 c0 a1 c1 b0 d0 b1 d1"


@few
@given(
    st.sampled_from(["gqa-decode", "paged-decode", "prefill"]),
    st.integers(1, 300),
    st.sampled_from([1, 20, 64, 80, 256]),
    st.sampled_from(["token-major", "head-major"]),
)
def test_attention_reads_each_key_once_for_each_query_tile(name, seq_len, head_dim, layout):
    sizes = {"batch": 2, "heads": 6, "kv_heads": 2, "seq_len": seq_len, "head_dim": head_dim}
    found = sharing_of(name, **sizes, kv_layout=layout)
    queries = seq_len if name == "prefill" else 1
    expected = {3 * tiles(queries, 128): 2 * 2 * 2 * seq_len * head_dim}
    assert found["K"].histogram == found["V"].histogram == expected
    assert found["Q"].histogram == {1: 2 * 2 * 6 * queries * head_dim}


@few
@given(st.integers(1, 70), st.integers(1, 40), st.integers(1, 9), st.sampled_from([1, 5, 16, 64]))
def test_mla_splits_cover_the_sequence_once(seq_len, heads, splits, page_size):
    sizes = {"batch": 2, "seq_len": seq_len, "heads": heads, "splits": splits}
    first, second = (
        sharing_of("mla-decode", each, **sizes, page_size=page_size, shuffle=True)
        for each in (0, 1)
    )
    assert first["K"].histogram == {tiles(heads, 16): 2 * seq_len * 576 * 2}
    filled = tiles(seq_len, tiles(seq_len, splits))
    assert first["mid"].histogram == second["mid"].histogram == {1: 2 * heads * filled * 513 * 4}


def test_a_shared_prefix_is_shared_in_whole_pages():
    found = sharing_of("paged-decode", heads=2, seq_len=100, shared_prefix=40, shuffle=True)
    assert found["K"].histogram == {1: 4 * 68 * 512, 4: 32 * 512}


def test_ragged_lengths_and_shuffled_pages_follow_the_seed():
    def starts(seed):
        return first_elements("paged-decode", "K", heads=1, shuffle=True, seed=seed).tolist()

    assert starts(1) == starts(1) != starts(2)
    keys = sharing_of("paged-decode", heads=1, ragged=True)["K"].reads
    assert keys.per_wg_min < keys.per_wg_max == 1024 * 256


def test_an_expert_with_many_tokens_takes_several_blocks():
    found = sharing_of("moe", batch=130, experts=4, top_k=2, n=100, k=40)
    assert found["W"].histogram == {3: 2 * 100 * 40 * 2}
    assert found["A"].histogram == {2 * 2: 130 * 40 * 2}
    assert found["C"].histogram == {1: 130 * 2 * 100 * 2}


def test_random_routing_picks_distinct_experts():
    assert sharing_of("moe", routing="random", n=64, k=32)["A"].histogram == {8: 4 * 32 * 2}


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 5\n",
        "0.0e+00 1.0\n1 5 # last",
        "\ufeff# a, b\r\n0,1\r\n\r\n1;5",
        '"0"\t"1"\n1\t5',
        "[[0, 1],\n [1, 5]]",
    ],
)
def test_routing_from_a_file(tmp_path, text):
    path = tmp_path / "my routing.txt"
    path.write_text(text, encoding="utf-8")
    found = sharing_of("moe", routing=path, n=64, k=32)
    assert found["W"].histogram == {1: 3 * 64 * 32 * 2}
    assert found["A"].histogram == {2: 2 * 32 * 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1\n2\n", "line 2: 1 expert, where line 1 has 2"),
        ("sep=,\n0,1", "line 1: 'sep='"),
        ("0 1\n2 32\n", "line 2: '32' is not an expert"),
        ("first,second\n0,1", "line 1: 'first'"),
        ("#N/A,1\n2,3", "line 1: '#N/A'"),
        ("", "names no token"),
        ("[[0, 1.5]]", "'1.5' is not an expert"),
        ("[0, 1]", "list of lists"),
    ],
)
def test_a_bad_routing_file_is_explained(tmp_path, text, message):
    path = tmp_path / "routing.txt"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        workload("moe", routing=path)
