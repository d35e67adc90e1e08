"""The classic trades against their closed forms. Traffic is what the lanes ask for, in words."""

from collections import Counter

import numpy as np
import pytest

from numaloc.policies.plan import Placement
from numaloc.sharing.maps import map_operands
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.registry import workload
from numaloc.trace.ops import OpKind
from tests.programs import accesses_of, executed_ops

WORD_BYTES = 2


def words_moved(name, **parameters):
    words = Counter()
    placement = Placement.interleaved(1, 4096).native()
    for dispatch in with_operands(workload(name, **parameters)).dispatches:
        for each in map_operands(dispatch):
            requested = each.locality(np.zeros(dispatch.workgroups, np.uint32), placement).requested
            words[each.operand.name] += requested // WORD_BYTES
    return words


def flops(name, **parameters):
    return sum(dispatch.flops for dispatch in workload(name, **parameters).dispatches)


def test_an_fp16_add_has_intensity_one_sixth():
    n = 100_003
    assert flops("elementwise", n=n) * 6 == words_moved("elementwise", n=n).total() * WORD_BYTES


@pytest.mark.parametrize("ops", [1, 2, 5])
def test_fusion_spares_the_intermediate_sums(ops):
    n = 10_000
    assert words_moved("elementwise", n=n, ops=ops, fused=True).total() == (ops + 2) * n
    assert words_moved("elementwise", n=n, ops=ops, fused=False).total() == 3 * ops * n
    assert flops("elementwise", n=n, ops=ops, fused=False) == ops * n


@pytest.mark.parametrize("columns", [512, 5000])
@pytest.mark.parametrize(("variant", "reads"), [("three-pass", 3), ("online", 2)])
def test_an_online_softmax_reads_its_input_twice_not_three_times(variant, reads, columns):
    words = words_moved("softmax", rows=3, columns=columns, variant=variant)
    assert words == {"x": reads * 3 * columns, "y": 3 * columns}


@pytest.mark.parametrize("tile", [16, 32, 64, 128, 256])
def test_gemm_moves_two_n_cubed_over_b_words(tile):
    n = 512
    words = words_moved("gemm", m=n, n=n, k=n, tile_m=tile, tile_n=tile)
    assert words["A"] + words["B"] == 2 * n**3 // tile
    assert words["C"] == n * n


@pytest.mark.parametrize(("n", "d", "tile_m"), [(512, 64, 64), (1024, 64, 256), (1024, 32, 128)])
def test_flash_attention_moves_n_squared_d_squared_over_m_words(n, d, tile_m):
    sizes = {"seq_len": n, "heads": 1, "head_dim": d, "tile_m": tile_m}
    fast_store_words = tile_m * d
    flash = words_moved("attention", **sizes, variant="flash")
    assert flash.total() == 2 * n * d + 2 * n**2 * d**2 // fast_store_words
    # S is written once and read twice; P is written and read once.
    assert words_moved("attention", **sizes, variant="plain") == {
        **flash,
        "S": 3 * n**2,
        "P": 2 * n**2,
    }


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_pointer_chase_waits_for_each_link(shuffle):
    sizes = {"size_bytes": 4096, "stride_bytes": 256, "passes": 2}
    (dispatch,) = workload("pointer-chase", **sizes, shuffle=shuffle).dispatches
    links = [
        at - dispatch.operands[0].base for (at,) in (a.addresses for a in accesses_of(dispatch))
    ]
    assert links[:16] == links[16:]
    assert sorted(links[:16]) == list(range(0, 4096, 256))
    assert (links[:16] != sorted(links[:16])) == shuffle
    ops = [(op["kind"], op["argument"]) for op, _ in executed_ops(dispatch.program.columns["ops"])]
    assert ops[1::2] == [(OpKind.WAIT, 0)] * 32


@pytest.mark.parametrize(("stride_bytes", "width_bytes"), [(4, 4), (16, 16), (24, 8), (4096, 16)])
def test_a_cyclic_sweep_repeats_its_stride(stride_bytes, width_bytes):
    size_bytes = 100 * stride_bytes
    (dispatch,) = workload(
        "cyclic-sweep", size_bytes=size_bytes, stride_bytes=stride_bytes, passes=3
    ).dispatches
    accesses = list(accesses_of(dispatch))
    offsets = [at - dispatch.operands[0].base for each in accesses for at in each.addresses]
    assert offsets == 3 * list(range(0, size_bytes, stride_bytes))
    assert {each.width_bytes for each in accesses} == {width_bytes}


@pytest.mark.parametrize(("n", "d", "tile_n"), [(512, 64, 128), (1024, 32, 64)])
def test_attention_backward_trades_the_scores_for_a_fifth_product(n, d, tile_n):
    sizes = {"seq_len": n, "heads": 1, "head_dim": d, "tile_n": tile_n}
    passes, row_words = n // tile_n, 2 * n  # a row's number has four bytes
    common = dict.fromkeys(("K", "V", "O", "dK", "dV"), n * d)
    common |= {"Q": passes * n * d, "dQ": passes * n * d, "dO": (passes + 1) * n * d}
    common["D"] = (passes + 1) * row_words
    for variant, own, products in (
        ("stored", {"P": n**2}, 4),
        ("recomputed", {"logsumexp": passes * row_words}, 5),
    ):
        assert words_moved("attention-backward", **sizes, variant=variant) == common | own
        expected = 2 * products * n**2 * d + 2 * n * d
        assert flops("attention-backward", **sizes, variant=variant) == expected
