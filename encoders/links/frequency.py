"""The baseline that ranks a node by its frequency on that side of the relation."""

import numpy as np

from encoders.engine.config import HEAD, TAIL
from encoders.engine.edges import RankingTask
from kg.utils.arrays import Floats, Ints, compute_offsets


def compute_frequency_ranks(training_edges: Ints, task: RankingTask, edges: Ints) -> Floats:
    """Return filtered ranks of shape (len(edges), 2). Ties share their mean rank."""
    node_count, keys = len(task.targets.offsets) - 1, task.targets.keys
    pool_sizes = np.diff(task.candidates.offsets)[task.candidates.pool_indices]
    training_edges = training_edges[np.argsort(training_edges[:, 1])]
    bounds = compute_offsets(np.bincount(training_edges[:, 1], minlength=len(task.directed)))
    ranks, counts = np.empty((len(edges), 2)), np.zeros(node_count, np.int64)
    for relation in np.unique(edges[:, 1]):
        edge_indices = np.flatnonzero(edges[:, 1] == relation)
        for side in (HEAD, TAIL):
            seen_nodes, frequencies = np.unique(
                training_edges[bounds[relation] : bounds[relation + 1], 2 * side],
                return_counts=True,
            )
            counts[seen_nodes] = frequencies
            target_scores = counts[edges[edge_indices, 2 * side]]
            unseen_count = pool_sizes[relation, side] - len(seen_nodes)
            ranks[edge_indices, side] = (
                1
                + _count_outranking(frequencies, target_scores)
                + (target_scores == 0) * unseen_count / 2
            )

            # Filter out the query's true targets, including that of the edge itself.
            key_offset = task.directed[relation, side] * node_count
            anchors = edges[edge_indices, 2 - 2 * side]
            order = np.argsort(anchors)
            for group in np.split(order, np.flatnonzero(np.diff(anchors[order])) + 1):
                key_start, key_stop = task.targets.offsets[anchors[group[0]] :][:2]
                true_keys = keys[key_start:key_stop] - key_offset
                start, stop = true_keys.searchsorted((0, node_count))
                ranks[edge_indices[group], side] -= _count_outranking(
                    counts[true_keys[start:stop]], target_scores[group]
                )
            counts[seen_nodes] = 0
    return ranks


def _count_outranking(scores: Ints, target_scores: Ints) -> Floats:
    """Count the `scores` above each of `target_scores`, plus half of those that equal it."""
    scores = np.sort(scores)
    left, right = scores.searchsorted(target_scores), scores.searchsorted(target_scores, "right")
    return len(scores) - (left + right) / 2
