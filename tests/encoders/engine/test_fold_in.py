from unittest.mock import patch

import numpy as np

from encoders.engine.edges import build_relation_directions, index_edges, infer_candidate_ranges
from encoders.engine.fold_in import fold_in_nodes
from encoders.engine.trainer import Trainer
from encoders.moocrep.config import MoocrepConfig
from kg.utils.arrays import normalize_rows


def test_fold_in_nodes_subsamples_the_edges_of_hubs_only():
    node_count, rng = 20_000, np.random.default_rng(0)
    # Node 0 has the even nodes as neighbors, and they lie along the first axis.
    nodes = rng.normal(size=(node_count, 8)).astype(np.float32)
    nodes[::2, 0] += 3
    nodes[0] = np.eye(8)[1]
    edges = np.array([(0, 0, end) for end in range(2, node_count, 2)] + [(1, 0, 3), (5, 0, 1)])
    candidates = infer_candidate_ranges({"node": range(node_count)}, edges, 1)
    index = index_edges(
        edges, candidates, build_relation_directions(1, reciprocal=False), node_count
    )
    initial_model = (
        normalize_rows(nodes),
        np.zeros((1, 8), np.float32),
        np.zeros(node_count, np.float32),
    )
    config = MoocrepConfig(learning_rate=0.1).build_trainer_config()

    with patch.object(
        Trainer, "train_round", autospec=True, side_effect=Trainer.train_round
    ) as train:
        vectors, _ = fold_in_nodes(*initial_model, np.array([0, 1]), index, config, epochs=10)

    trained_edges = np.concatenate(
        [index.edges[initial_model:stop] for initial_model, stop in train.call_args.args[1]]
    )
    assert 900 < (trained_edges[:, 0] == 0).sum() < 1100
    assert sorted(trained_edges[trained_edges[:, 0] != 0].tolist()) == [[1, 0, 3], [5, 0, 1]]
    assert normalize_rows(vectors)[0, 0] > 0.95
