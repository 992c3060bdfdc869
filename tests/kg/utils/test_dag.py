from collections import Counter
from unittest.mock import patch

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.utils import knn
from kg.utils.arrays import normalize_rows
from kg.utils.dag import (
    AncestorContractor,
    add_inferred_edges,
    build_label_dag,
    compute_transitive_reduction,
    find_ancestor_scores,
    sort_topologically,
)

pairs = st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda pair: pair[0] != pair[1])


def to_pair_array(pair_list):
    return np.array(list(pair_list), int).reshape(-1, 2)


@given(st.dictionaries(pairs, st.booleans()), st.dictionaries(pairs, st.floats(0.5, 1)))
def test_add_inferred_edges_is_acyclic_and_consistent_with_labels(labels, inferred):
    positives, negatives = (
        to_pair_array(p for p in labels if labels[p] == label) for label in (True, False)
    )
    labelled, cycles = build_label_dag(positives, np.zeros(len(positives)))
    graph = add_inferred_edges(
        labelled, to_pair_array(inferred), np.array([*inferred.values()]), negatives
    )
    assert set(compute_transitive_reduction(graph)) == set(nx.transitive_reduction(graph).edges)
    removed_edges = {tuple(cycle[-2:]) for cycle in cycles}
    assert {pair for pair in labels if labels[pair]} - set(graph.edges) == removed_edges
    closure, implied = nx.transitive_closure(graph), nx.transitive_closure(labelled)
    assert all(implied.has_edge(*pair) for pair in negatives.tolist() if closure.has_edge(*pair))


@given(st.sets(pairs), st.lists(st.integers(0, 3), min_size=8, max_size=8))
def test_sort_topologically_matches_networkx(edges, ranks):
    graph = nx.DiGraph([(7, 8), *map(sorted, edges)])
    subgraph = graph.subgraph(nx.ancestors(graph, 7) | {7})
    expected = nx.lexicographical_topological_sort(subgraph, lambda node: (ranks[node], node))
    assert list(sort_topologically(graph, 7, ranks.__getitem__)) == list(expected)


@given(st.sets(pairs), st.integers(1, 4))
def test_compute_transitive_reduction_is_independent_of_pass_size(edges, nodes_per_pass):
    graph = nx.DiGraph(list(map(sorted, edges)))
    with patch("kg.utils.dag._NODES_PER_PASS", nodes_per_pass):
        assert set(compute_transitive_reduction(graph)) == set(nx.transitive_reduction(graph).edges)


def test_add_inferred_edges_cuts_the_weakest_edge_of_each_component():
    labelled, _ = build_label_dag(to_pair_array([(0, 1)]), np.zeros(1))
    edges = to_pair_array([(1, 2), (2, 0), (2, 3), (3, 4), (4, 3)])
    graph = add_inferred_edges(
        labelled, edges, np.array([0.6, 0.7, 0.51, 0.9, 0.8]), to_pair_array([])
    )
    assert set(graph.edges) == {(0, 1), (2, 0), (2, 3), (3, 4)}


def test_find_ancestor_scores_returns_the_minimum_of_each_chain():
    edges, scores = to_pair_array([(0, 1), (1, 2), (2, 0), (3, 2)]), np.array([0.7, 0.9, 0.6, 0.55])
    graph = add_inferred_edges(nx.DiGraph(), edges, scores, to_pair_array([]))
    assert find_ancestor_scores(graph, 2) == {1: (0.9, 2), 0: (0.7, 1), 3: (0.55, 2)}


@pytest.mark.parametrize(("count", "k"), [(5, 9), (100, 3), (1003, 10)])
def test_find_nearest_neighbors_matches_sorting(count, k):
    items = np.random.default_rng(0).normal(size=(count, 8)).astype(np.float32)
    neighbors, _ = knn.find_nearest_neighbors(items[:50], items, k)
    np.testing.assert_array_equal(neighbors, np.argsort(-items[:50] @ items.T)[:, :k])


def test_find_nearest_neighbors_matches_sorting_in_a_self_join(monkeypatch):
    monkeypatch.setattr(knn, "_TILE_SIZE", 150)
    items = np.random.default_rng(0).normal(size=(401, 8)).astype(np.float32)
    neighbors, _ = knn.find_nearest_neighbors(items, items, 3)
    np.testing.assert_array_equal(neighbors, np.argsort(-items @ items.T)[:, :3])


def test_build_knn_graph_has_high_approximate_recall(monkeypatch):
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(100, 32))[rng.integers(100, size=4000)]
    vectors = normalize_rows(topics + 0.6 * rng.normal(size=topics.shape)).astype(np.float32)
    exact = knn.build_knn_graph(vectors, 10)[0]
    monkeypatch.setattr(knn, "_MAX_EXACT_ROW_COUNT", 0)
    monkeypatch.setattr(knn, "_MAX_CELL_SIZE", 80)
    neighbors = knn.build_knn_graph(vectors, 10)[0]
    assert (neighbors[:, :, None] == exact[:, None]).any(axis=2).mean() > 0.9
    assert not (exact == np.arange(4000)[:, None]).any()


def test_contracted_dag_sorts_its_nodes_as_the_whole_dag_does():
    rng = np.random.default_rng(0)
    for _ in range(50):
        graph = nx.DiGraph(
            [(a, b) for a, b in np.sort(rng.integers(30, size=(70, 2))).tolist() if a < b]
        )
        goal = max(graph)
        nodes = [goal, *(node for node in sorted(nx.ancestors(graph, goal)) if rng.random() < 0.4)]
        ranks = Counter(dict(zip(nodes, rng.permutation(len(nodes)) + 1, strict=True)))
        expected = [n for n in sort_topologically(graph, goal, ranks.__getitem__) if n in nodes]
        contracted = AncestorContractor(graph, 0).contract_ancestors(goal, [*nodes, 99])
        assert list(sort_topologically(contracted, goal, ranks.__getitem__)) == expected
