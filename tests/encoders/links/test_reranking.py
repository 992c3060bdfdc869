from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from encoders.engine.edges import infer_candidate_ranges
from encoders.links.config import LINK_MODELS
from encoders.links.reranking.adjacency import TripleSet, build_adjacency
from encoders.links.reranking.calibration import fit_calibration, fit_score_scale
from encoders.links.reranking.candidates import create_scorer, select_top_candidates
from encoders.links.reranking.features import CANDIDATE_COUNT, CandidateGenerator
from encoders.links.reranking.model import Reranker
from encoders.links.reranking.paths import MAX_PATH_COUNT, allocate_path_tree, score_paths
from encoders.links.reranking.rules import build_rule_table, find_supporting_paths, mine_rules
from encoders.links.reranking.scoring import compute_encoded_ranks, decode_ranks


def sample_edges(rng, node_count, edge_count):
    return np.unique(rng.integers([node_count, 2, node_count], size=(edge_count, 3)), axis=0)


def list_paths(adjacency, anchor):
    tree, rules = allocate_path_tree(), build_rule_table(Reranker().rules)
    count = score_paths(adjacency, rules, anchor, 0, tree, np.zeros(MAX_PATH_COUNT, np.float32))
    paths = [(anchor,)]
    for index in range(1, count):
        paths.append((*paths[tree.parents[index]], tree.relations[index], tree.nodes[index]))
    return paths[1:]


@given(st.integers(0, 10**6))
def test_paths_of_a_small_graph_are_all_its_simple_paths(seed):
    edges = sample_edges(np.random.default_rng(seed), 9, 14)
    steps = [*edges.tolist(), *([t, r + 2, h] for h, r, t in edges.tolist())]
    expected, frontier = [], [(0,)]
    for _ in range(4):
        frontier = [
            (*path, r, t)
            for path in frontier
            for h, r, t in steps
            if h == path[-1] and t not in path[::2]
        ]
        expected += frontier
    assert Counter(list_paths(build_adjacency(edges, 9, ["a", "b"]), 0)) == Counter(expected)


def test_paths_through_hubs_are_bounded_and_leave_room_for_specific_ones():
    hubs, leaves = range(1, 101), range(200, 1200)
    edges = [(0, 0, hub) for hub in hubs] + [(hub, 0, leaf) for hub in hubs for leaf in leaves]
    adjacency = build_adjacency(np.array([*edges, (100, 1, 150)]), 1200, ["a", "b"])
    paths = list_paths(adjacency, 0)
    assert len(paths) < MAX_PATH_COUNT and (0, 0, 100, 1, 150) in paths


def test_rule_confidence_is_the_smoothed_fraction_of_closed_paths():
    # Ten people have a parent and a grandparent. For two of the eight with a "grandparent" edge,
    # it leads elsewhere.
    edges = [(i, 0, i + 10) for i in range(20)] + [(i, 1, i + 20) for i in range(6)]
    adjacency = build_adjacency(
        np.array([*edges, (6, 1, 30), (7, 1, 31)]), 32, ["parent", "grandparent"]
    )
    rules = build_rule_table(mine_rules(adjacency, np.random.default_rng(0)))
    [path], none = find_supporting_paths(adjacency, rules, 9, 1, np.array([29, 19]), 3)
    assert (path.nodes, path.relations, none) == ([9, 19, 29], [0, 0], [])
    assert path.confidence == pytest.approx(6 / (8 + 2))


@pytest.mark.parametrize("model", ["transe", "distmult"])
def test_top_candidates_match_brute_force(model):
    rng = np.random.default_rng(0)
    nodes, relations = rng.normal(size=(5000, 8)), rng.normal(size=(4, 8))
    biases = rng.normal(size=5000) * (model == "transe")
    edges, pool = np.array([(3, 1, tail) for tail in range(0, 5000, 3)]), np.r_[0:2100, 2500:5000]
    scores = nodes @ (nodes[3] * relations[1])
    if model == "transe":
        scores = biases - np.linalg.norm(nodes[3] + relations[1] - nodes, axis=1)
    expected = [node for node in np.argsort(-scores) if node % 3 and not 2100 <= node < 2500][:20]
    scorer = create_scorer(LINK_MODELS[model], nodes, relations, biases)
    adjacency = build_adjacency(edges, 5000, ["a", "b"])
    actual = select_top_candidates(scorer, adjacency, np.array([[3, 1]]), pool.astype(np.int32), 20)
    assert actual[0].tolist() == expected


def test_reranked_ranks_match_the_order_of_candidates_and_then_of_the_table():
    rng = np.random.default_rng(1)
    edges = rng.permutation(sample_edges(rng, 300, 1500))
    held_out, adjacency = edges[:100], build_adjacency(edges[100:], 300, ["a", "b"])
    nodes, relations = rng.normal(size=(300, 8)), rng.normal(size=(4, 8))
    generator = CandidateGenerator(
        create_scorer(LINK_MODELS["distmult"], nodes, relations, None),
        adjacency,
        infer_candidate_ranges({"entity": range(300)}, edges, 2),
        build_rule_table(mine_rules(adjacency, rng)),
    )
    reranker = Reranker(score_scale=np.array([0.5], np.float32))
    expected, table_ranks = [], []
    for head, relation, tail in held_out:
        scores = nodes @ (nodes[head] * relations[relation])
        is_negative = ~np.isin(np.arange(300), edges[(edges[:, :2] == (head, relation)).all(1), 2])
        table_ranks.append(1 + (is_negative & (scores > scores[tail])).sum())
        candidates = generator.generate_block(np.array([[head, relation]])).nodes[0]
        scores[candidates[candidates >= 0]] += 1000
        expected.append(1 + (is_negative & (scores > scores[tail])).sum())
    encoded = compute_encoded_ranks(generator, reranker, held_out, TripleSet(edges, 300, 2))
    assert decode_ranks(encoded[:, 1], np.array(table_ranks)).tolist() == expected
    assert expected != table_ranks and min(expected) < CANDIDATE_COUNT < max(expected)


def test_calibration_recovers_the_generating_parameters():
    rng = np.random.default_rng(0)
    inputs = np.column_stack([rng.normal(2, 1, (8000, 2)), np.ones(8000)])
    labels = rng.logistic(size=8000) < inputs @ [2, 0.5, -4]
    assert fit_calibration(inputs, labels, np.eye(3)[0]) == pytest.approx([2, 0.5, -4], rel=0.15)
    scores = rng.normal(size=(2000, 10))
    targets = (3 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert fit_score_scale(scores, targets) == pytest.approx(3, rel=0.1)
