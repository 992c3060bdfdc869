from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from encoders.engine.edges import WeightedEdgeSampler, index_edges
from encoders.links.edge_weights import compute_sampling_weights
from encoders.options import OptionError
from kg.graph import Graph
from pipelines.pretrain import pretrain
from tests.encoders.engine.test_engine import create_random_index

OPTIONS = {"dim": 16, "negatives": 20, "epochs": 40, "device": "cpu", "method": "complex"}


def create_graph(edges, weights):
    edges = np.array(edges, np.int32)
    node_count = edges[:, ::2].max() + 1
    graph = Graph.from_nodes({"entity": range(node_count)}, list(map(str, range(node_count))))
    weights, splits = np.array(weights, np.float32), np.zeros(len(edges), np.int8)
    return replace(graph, relations=["r"], edges=edges, weights=weights, splits=splits)


def create_two_choice_graph(first_weight, second_weight):
    """Node i has an edge to 40 + i % 5 with the first weight, and to 45 + i % 4 with the second."""
    edges = [[i, 0, tail] for i in range(40) for tail in (40 + i % 5, 45 + i % 4)]
    return create_graph(edges, [first_weight, second_weight] * 40)


@given(st.integers(0, 10**6))
def test_sample_edges_rounds_each_expected_count_and_keeps_pools_adjacent(seed):
    rng = np.random.default_rng(seed)
    index = create_random_index(rng)
    edges = rng.permutation(np.unique(index.edges, axis=0))
    weights = rng.exponential(size=len(edges)) * (rng.random(len(edges)) < 0.8)
    sample = WeightedEdgeSampler(edges, weights, index.candidates).sample_edges(rng)
    counts = (sample[:, None] == edges).all(axis=2).sum(axis=0)
    assert counts.sum() == len(edges) and not counts[weights == 0].any()
    assert np.abs(counts - weights / weights.mean()).max() < 1
    assert np.count_nonzero(np.diff(sample[:, 1] == 2)) == 1


def test_index_edges_counts_weights_as_repetitions():
    rng = np.random.default_rng(0)
    index = create_random_index(rng)
    edges, counts = rng.permutation(index.edges), rng.integers(4, size=len(index.edges))
    arguments = index.candidates, index.directed, 30
    np.testing.assert_allclose(
        index_edges(edges, *arguments, weights=counts / 1000).endpoint_frequencies,
        index_edges(np.repeat(edges, counts, axis=0), *arguments).endpoint_frequencies,
        rtol=1e-5,
    )


@pytest.mark.parametrize(
    ("exponent", "expected"), [(1, [100, 0.25, 0, 1, 1]), (0.5, [100, 0.5, 0, 1, 1])]
)
def test_compute_sampling_weights_scales_by_the_median_and_clips_outliers(exponent, expected):
    graph = create_graph([[300, 0, 1], [2, 0, 1], [1, 0, 2], [0, 0, 3]], [2, 8, 0, 1e9])
    weights = compute_sampling_weights(graph, graph.edges[[3, 0, 2, 1, 1]], exponent)
    np.testing.assert_allclose(weights, expected)


@pytest.mark.parametrize(("weights", "sign"), [((9, 1), 1), ((1, 9), -1)])
def test_pretrain_scores_the_edge_with_the_larger_weight_higher(weights, sign):
    graph = create_two_choice_graph(*weights)
    table = pretrain(graph, **OPTIONS)
    nodes, relations = (
        rows[:, :8] + 1j * rows[:, 8:] for rows in (table.vectors, table.relation_vectors)
    )
    scores = (nodes[graph.edges[:, 0]] * relations[0] * nodes[graph.edges[:, 2]].conj()).sum(1).real
    assert table.settings["weight_exponent"] == 1
    assert np.mean(sign * (scores[::2] - scores[1::2]) > 0) > 0.9


def test_pretrain_ignores_weights_that_are_equal_negative_or_disabled():
    expected = pretrain(replace(create_two_choice_graph(1, 1), weights=np.zeros(0, "f")), **OPTIONS)
    with pytest.warns(UserWarning, match="ignores all edge weights, because 40 of them"):
        tables = [pretrain(create_two_choice_graph(1, -1), **OPTIONS)]
    tables.append(pretrain(create_two_choice_graph(3, 3), **OPTIONS))
    tables.append(pretrain(create_two_choice_graph(9, 1), weight_exponent=0, **OPTIONS))
    for table in tables:
        assert table.settings["weight_exponent"] == 0
        np.testing.assert_array_equal(table.vectors, expected.vectors)


def test_pretrain_rejects_relation_weight_for_a_distance_model():
    with pytest.raises(OptionError, match="only complex and distmult"):
        pretrain(create_two_choice_graph(1, 1), method="rote", relation_weight=1.0)
