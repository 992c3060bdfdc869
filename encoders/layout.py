"""Neighbour-preserving 2-D layout of embeddings, for the report's map."""

import numpy as np
from scipy.cluster.vq import kmeans, vq

from kg.utils.arrays import Floats, Ints, normalize_rows
from kg.utils.knn import build_knn_graph

_NEIGHBOR_COUNT, _NEGATIVE_COUNT, _ITERATIONS = 10, 12, 300
_REPULSION_STRENGTH, _MAX_REPULSION = 2.0, 4.0
_MAX_CLUSTERS, _MIN_POINTS_PER_CLUSTER = 10, 15


def compute_layout(vectors: Floats, node_types: Ints) -> Floats:
    """Return positions of shape (len(vectors), 2), each coordinate in [0, 1].

    As in UMAP, k-nearest neighbours attract and sampled negatives repel.
    ``benchmarks.quality.layout`` compares this with t-SNE and UMAP libraries.
    """
    if len(vectors) < 3:
        return np.linspace(0, 1, 2 * len(vectors)).reshape(-1, 2)
    centered, rng = center_by_type(vectors, node_types), np.random.default_rng(0)
    neighbors = build_knn_graph(centered, min(_NEIGHBOR_COUNT, 1 + len(centered) // 16))[0]
    initial = _project_pca(centered) + rng.normal(0, 1e-3, (len(centered), 2))
    points = _optimize_points(initial @ [1, 1j] * 5 / initial.std(), neighbors, rng)
    positions = _project_pca(np.column_stack([points.real, points.imag]))
    return (positions - positions.min(axis=0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)


def center_by_type(vectors: Floats, node_types: Ints) -> Floats:
    """Return unit vectors without their node type's mean, so that types do not form clusters."""
    centered = normalize_rows(vectors)
    for node_type in np.unique(node_types):
        if (mask := node_types == node_type).sum() > _NEIGHBOR_COUNT:
            centered[mask] -= centered[mask].mean(axis=0)
    return normalize_rows(centered)


def cluster_positions(positions: Floats) -> Ints:
    """Return the k-means cluster index of each row of `positions`."""
    count = min(_MAX_CLUSTERS, len(np.unique(positions, axis=0)) // _MIN_POINTS_PER_CLUSTER)
    if count < 2:
        return np.zeros(len(positions), np.int64)
    return vq(positions, kmeans(positions, count, iter=3, rng=0)[0])[0]


def _project_pca(vectors: Floats) -> Floats:
    """Project `vectors` onto their first two principal components."""
    centered = vectors - vectors.mean(axis=0)
    return centered @ np.linalg.eigh(centered.T @ centered)[1][:, :-3:-1]


def _optimize_points(points: Floats, neighbors: Ints, rng: np.random.Generator) -> Floats:
    """Run gradient descent on `points` (complex, x + iy) with a linearly decaying step size."""
    count, rank_weights = len(points), 1 / np.sqrt(1 + np.arange(neighbors.shape[1]))
    for learning_rate in np.linspace(0.5, 0, _ITERATIONS, endpoint=False):
        offsets = points[neighbors] - points[:, None]
        attraction = rank_weights * offsets / (1 + np.abs(offsets) ** 2)
        offsets = points[:, None] - points[rng.integers(count, size=(count, _NEGATIVE_COUNT))]
        squared = np.abs(offsets) ** 2
        repulsion = offsets / ((1 / _MAX_REPULSION**2 + squared) * (1 + squared))
        forces = attraction.sum(axis=1) + _REPULSION_STRENGTH * repulsion.sum(axis=1)
        np.subtract.at(forces, neighbors.ravel(), attraction.ravel())
        points = points + learning_rate * forces
    return points
