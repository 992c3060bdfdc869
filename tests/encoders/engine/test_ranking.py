import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from encoders.engine.edges import build_ranking_task
from encoders.engine.ranking import compute_filtered_ranks
from encoders.links.config import LINK_MODELS
from encoders.links.frequency import compute_frequency_ranks
from kg.graph import Graph

TYPES = {"a": range(10), "b": range(10, 280), "c": range(280, 300)}


def create_random_graph(rng, count=400):
    """Relation 0 goes from a to b; relation 1 from b to a or c."""
    first = np.column_stack([rng.integers(0, 10, count), [0] * count, rng.integers(10, 280, count)])
    second = np.column_stack(
        [rng.integers(10, 40, 60), [1] * 60, rng.choice([*range(10), *range(280, 300)], 60)]
    )
    edges = rng.permutation(np.unique(np.concatenate([first, second]), axis=0)).astype(np.int32)
    ids = list(map(str, range(300)))
    return Graph(TYPES, ids, ids, ids, ["r", "s"], edges, np.zeros(0), np.zeros(len(edges)))


def rank_by_brute_force(graph, edges, score):
    """Rank `edges` by ``score(anchor, relation, side)``, which returns every node's score."""
    true_edges = set(map(tuple, graph.edges.tolist()))
    pools = {
        (0, 0): TYPES["a"],
        (0, 1): TYPES["b"],
        (1, 0): TYPES["b"],
        (1, 1): [*TYPES["a"], *TYPES["c"]],
    }
    ranks = np.zeros((len(edges), 2))
    for row, (head, relation, tail) in enumerate(edges.tolist()):
        for side, (anchor, target) in enumerate([(tail, head), (head, tail)]):
            scores = score(anchor, relation, side)
            negative_scores = scores[
                [
                    n
                    for n in pools[relation, side]
                    if ((head, relation, n) if side else (n, relation, tail)) not in true_edges
                ]
            ]
            ranks[row, side] = (
                1
                + (negative_scores > scores[target]).sum()
                + (negative_scores == scores[target]).sum() / 2
            )
    return ranks


def to_complex(vectors):
    real, imaginary = np.split(vectors, 2, -1)
    return real + 1j * imaginary


FORMULAS = {
    "transe": lambda h, r, t: -np.linalg.norm(h + r - t, axis=1),
    "distmult": lambda h, r, t: (h * r * t).sum(1),
    "complex": lambda h, r, t: (to_complex(h) * to_complex(r) * to_complex(t).conj()).sum(1).real,
    "rotate": lambda h, r, t: (
        -np.linalg.norm(
            to_complex(h) * np.exp(1j * np.angle(to_complex(r))) - to_complex(t), axis=1
        )
    ),
    "rote": lambda h, r, t: FORMULAS["rotate"](h, r[:6], t - r[6:]),
}


@given(st.integers(0, 10**6), st.sampled_from(list(LINK_MODELS)))
@pytest.mark.parametrize("device", ["cpu", "cpu:0"])  # any other name takes the torch path
def test_compute_filtered_ranks_matches_brute_force(device, seed, model):
    rng = np.random.default_rng(seed)
    graph = create_random_graph(rng)
    rows = rng.normal(size=(40, 7))[rng.integers(40, size=300)]  # many exact ties
    nodes, biases = rows[:, :6], rows[:, 6] * 3 * (model == "rote")
    relations = rng.normal(size=(4, 12 if model == "rote" else 6))
    expected = rank_by_brute_force(
        graph,
        graph.edges,
        lambda anchor, r, side: (
            FORMULAS[model](nodes[anchor], relations[r + 2 * (1 - side)], nodes) + biases
        ),
    )
    ranks = compute_filtered_ranks(
        nodes.astype("f"),
        relations.astype("f"),
        *LINK_MODELS[model],
        build_ranking_task(graph, graph.edges),
        graph.edges,
        biases.astype("f"),
        device,
    )
    np.testing.assert_array_equal(ranks, expected)


@pytest.mark.parametrize("model", LINK_MODELS)
def test_compute_filtered_ranks_gives_a_constant_model_the_middle_rank(model):
    graph = create_random_graph(np.random.default_rng(0))
    nodes = np.tile(np.random.default_rng(0).normal(size=200).astype("f"), (300, 1))
    ranks = compute_filtered_ranks(
        nodes,
        np.tile(nodes[:4], 2),
        *LINK_MODELS[model],
        build_ranking_task(graph, graph.edges),
        graph.edges,
    )
    np.testing.assert_array_equal(
        ranks, rank_by_brute_force(graph, graph.edges, lambda *_: np.zeros(300))
    )


@given(st.integers(0, 10**6))
def test_compute_frequency_ranks_matches_brute_force(seed):
    graph = create_random_graph(np.random.default_rng(seed))
    test, train = graph.edges[:100], graph.edges[100:]
    expected = rank_by_brute_force(
        graph,
        test,
        lambda _, r, side: np.bincount(train[train[:, 1] == r, 2 * side], minlength=300),
    )
    np.testing.assert_array_equal(
        compute_frequency_ranks(train, build_ranking_task(graph, graph.edges), test), expected
    )
