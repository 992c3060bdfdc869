import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from kg.construction import implicit_edges
from kg.construction.implicit_edges import compute_implicit_edges
from kg.construction.splits import split_edges
from kg.graph import ImplicitRule, Split
from pipelines.build import build

LECTURES = (
    "id,course,module,title\n" + "a1,A,m,t\nb1,B,m,t\na2,A,m,t\na3,A,n,t\na4,A,n,t\nb2,B,,t\n"
)
TAGS = "lecture,course,concept\n" + "a1,,x\na4,,x\nb2,,x\na1,,y\na2,,y\na4,,y\nb1,,z\n,B,w\n"


def get_id_pairs(graph, relation):
    edges = graph.edges[graph.edges[:, 1] == graph.relations.index(relation)]
    return {f"{graph.ids[head]}-{graph.ids[tail]}" for head, _, tail in edges}


@pytest.fixture
def source(write_source):
    return write_source(lectures_csv=LECTURES, tags_csv=TAGS)


def test_build_derives_edges_modules_and_order(source):
    graph = build(source)
    assert graph.ids == [*"wxyz", "a1", "a2", "a3", "a4", "b1", "b2", "A", "B"]
    assert graph.curriculum.lecture_module.tolist() == [0, 0, 1, 1, 2, -1]
    assert get_id_pairs(graph, "course-concept") == {"A-x", "A-y", "B-x", "B-z", "B-w"}
    assert get_id_pairs(graph, "concept-concept") == {"x-y"}
    assert get_id_pairs(graph, "lecture-lecture") == {"a1-a2", "a1-a4", "a2-a4", "a1-b2", "a4-b2"}
    assert get_id_pairs(graph, "course-course") == {"A-B"}


@pytest.mark.parametrize("weighting", ["count", "rarity"])
def test_implicit_rule_applies_min_shared(source, weighting):
    graph = build(source, implicit=ImplicitRule(weighting, min_shared=2))
    assert get_id_pairs(graph, "lecture-lecture") == {"a1-a4"}
    assert get_id_pairs(graph, "course-course") == set()


def test_concept_complexity_matches_manual_computation(source):
    # x: coverage 2/4 and 1/2, survival 4/4 and 1/2. y: 3/4 and 4/4. z: 1/2 and 1/2.
    expected = [math.nan, (0.5 + 0.75) / 2, (0.75 + 1) / 2, 0.5]
    np.testing.assert_allclose(build(source).complexity, expected)


def test_compute_implicit_edges_prefers_rare_neighbors():
    incidence = sparse.csr_array(np.array([[1, 1], [1, 0], [1, 0], [0, 1]]))
    edges, weights = compute_implicit_edges(incidence, ImplicitRule(max_degree=1))
    common, rare = math.log(1 + 4 / 3), math.log(1 + 4 / 2)
    assert edges.tolist() == [[0, 3], [1, 2]]
    np.testing.assert_allclose(weights, [rare / math.hypot(common, rare), 1], rtol=1e-6)


def test_compute_implicit_edges_breaks_ties_by_index_distance():
    edges, _ = compute_implicit_edges(
        sparse.csr_array(np.ones((50, 1))), ImplicitRule(max_degree=2)
    )
    assert edges.tolist() == [[i, i + 1] for i in range(49)]


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_compute_implicit_edges_matches_dense_counts(seed, threshold):
    dense = np.random.default_rng(seed).random((25, 10)) < 0.3
    shared = dense.astype(int) @ dense.T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(implicit_edges, "_BLOCK_ENTRIES", 60)
        count_edges, _ = compute_implicit_edges(
            sparse.csr_array(dense), ImplicitRule("count", threshold)
        )
        rarity_edges, _ = compute_implicit_edges(
            sparse.csr_array(dense), ImplicitRule(max_degree=threshold)
        )
    assert count_edges.tolist() == np.argwhere(np.triu(shared >= threshold, 1)).tolist()
    assert np.bincount(rarity_edges.ravel()).max() <= threshold
    assert all(i < j and shared[i, j] for i, j in rarity_edges)


@given(st.integers(0, 10**6), st.integers(1, 200))
def test_split_edges_keeps_every_node_and_relation_in_training(seed, edge_count):
    edges = np.unique(np.random.default_rng(seed).integers(0, [60, 4, 60], (edge_count, 3)), axis=0)
    splits = split_edges(edges, seed)
    train = edges[splits == Split.TRAIN]
    assert set(train[:, ::2].flat) == set(edges[:, ::2].flat)
    assert set(train[:, 1]) == set(edges[:, 1])
    assert (splits == Split.TEST).any() or edge_count < 100
