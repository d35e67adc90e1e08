import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numaloc._core.hypergraph import ReuseModel, pack
from numaloc.policies.grouping import find_clusters
from tests.policies.samples import requests_by_page, scattered_surveys, survey_of


@given(scattered_surveys(), st.sampled_from([64, 256, 4096]))
def test_each_page_has_the_edge_of_its_requests(survey, page_bytes):
    surveyed = survey.dispatches[0]
    graph = surveyed.page_graph(page_bytes)
    members, amounts = graph.members.tolist(), graph.member_bytes.tolist()
    edges = [
        dict(zip(members[start:end], amounts[start:end], strict=True))
        for start, end in zip(graph.starts[:-1], graph.starts[1:], strict=True)
    ]
    found = dict(zip(graph.pages.tolist(), (edges[e] for e in graph.edge_of_page), strict=True))
    assert found == requests_by_page(surveyed.dispatch, page_bytes)
    assert len({tuple(edge.items()) for edge in edges}) == len(edges)
    assert np.bincount(graph.edge_of_page).tolist() == graph.num_pages.tolist()


def test_a_page_of_token_major_keys_mixes_16_heads_that_share_no_line():
    surveyed = survey_of("mha-decode", seq_len=64).dispatches[0]
    for graph, sharers in ((surveyed.line_graph, 1), (surveyed.page_graph(4096), 16)):
        assert np.average(graph.sizes == sharers, weights=graph.num_pages) > 0.99


@pytest.mark.parametrize("columns", [5, 16, 57])
def test_the_row_length_of_a_flat_gemm_grid_is_discovered(columns):
    surveyed = survey_of("gemm", m=192 * 11, n=256 * columns, k=1024).dispatches[0]
    assert set(surveyed.lattices) == {(1, columns), (columns, 11)}
    assert surveyed.columns == columns


def test_a_sample_of_edges_keeps_the_total_size():
    graph = survey_of("prefill", causal=True, seq_len=2048, head_dim=32).dispatches[0].line_graph
    _, members, size_bytes = graph.sample(len(graph.members) // 2)
    assert len(members) < 0.6 * len(graph.members)
    assert size_bytes.sum() == pytest.approx(graph.num_pages.sum() * graph.page_bytes, rel=0.1)


def test_clusters_are_the_heads():
    surveyed = survey_of("prefill", heads=8, seq_len=512).dispatches[0]
    starts, workgroups = find_clusters(surveyed, surveyed.line_graph, 4, 1.1)
    clusters = sorted(sorted(each.tolist()) for each in np.split(workgroups, starts[1:-1]))
    assert clusters == [list(range(head, 32, 8)) for head in range(8)]


def test_packing_pairs_long_clusters_with_short_and_splits_only_when_it_must():
    work, no_pull = np.repeat([9, 8, 2, 1], 2), np.zeros((8, 2))
    assert pack([0, 2, 4, 6, 8], range(8), work, no_pull, [4, 4]).tolist() == [
        0,
        0,
        1,
        1,
        1,
        1,
        0,
        0,
    ]
    assert pack([0, 6, 8], range(8), work, no_pull, [4, 4]).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("dies", "order", "cache_bytes", "expected"),
    [
        ([0, 0, 1, 1], [0, 1, 2, 3], 1, (200, 200)),
        ([0, 1, 0, 1], [0, 1, 2, 3], 1, (400, 200)),
        ([0, 0, 0, 0], [0, 2, 1, 3], 1, (400, 400)),
        ([0, 0, 0, 0], [0, 2, 1, 3], 1000, (200, 200)),
    ],
)
def test_the_reuse_model_on_two_pairs_of_sharers(dies, order, cache_bytes, expected):
    model = ReuseModel([0, 2, 4], range(4), [100, 100], np.ones(4), 2, cache_bytes, 1, 2)
    assert model.estimate(dies, order) == expected
