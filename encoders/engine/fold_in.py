"""Fold-in: training the vectors of new nodes while all other vectors are frozen."""

import numpy as np

from encoders.engine.config import ACCUMULATOR, BIAS, BIAS_ACCUMULATOR, TrainerConfig
from encoders.engine.cpu.memory import allocate_aligned_zeros
from encoders.engine.edges import EdgeIndex
from encoders.engine.trainer import Trainer
from kg.construction.edges import (
    build_tag_matrix,
    compute_course_pooling_weights,
    compute_lecture_pooling_weights,
)
from kg.graph import CourseGraph
from kg.utils.arrays import Bools, Floats, Ints, compute_row_norms, normalize_rows
from kg.utils.knn import find_nearest_neighbors
from kg.utils.linalg import solve_ridge
from kg.utils.sparse import build_sparse_matrix, normalize_rows_l1

_MAX_REGRESSION_SAMPLES, _NEIGHBOR_COUNT = 3000, 30
_MAX_EDGES_PER_NODE = 1000  # a sample gives a hub nearly the vector that all its edges give
_FROZEN_ACCUMULATOR = 1e30  # makes Adagrad's step size effectively 0


def fold_in_nodes(
    nodes: Floats,
    relations: Floats,
    biases: Floats,
    new_nodes: Ints,
    index: EdgeIndex,
    config: TrainerConfig,
    epochs: int,
    seed: int = 0,
    background_edges: int = 0,
) -> tuple[Floats, Floats]:
    """Train on the edges incident to `new_nodes`, and return those nodes' vectors and biases.

    About `background_edges` other edges are sampled too. In those, a new node is only a negative,
    which keeps it from outranking their true targets.
    """
    copies = [allocate_aligned_zeros(*rows.shape) for rows in (nodes, relations)]
    copies[0][:], copies[1][:] = nodes, relations
    trainer = Trainer(copies[0], copies[1], index, config, np.random.default_rng(seed))
    _, state, _, relation_state = trainer.step.parameters
    is_frozen = ~np.isin(np.arange(len(nodes)), new_nodes)
    state[:, BIAS] = biases
    state[is_frozen, ACCUMULATOR] = state[is_frozen, BIAS_ACCUMULATOR] = relation_state[
        :, ACCUMULATOR
    ] = _FROZEN_ACCUMULATOR
    degrees = np.bincount(index.edges[:, ::2].ravel(), minlength=len(nodes))
    background_probability = background_edges / max(len(index.edges), 1)
    chunks = trainer.sample_chunks(
        np.where(is_frozen, background_probability, _MAX_EDGES_PER_NODE / np.maximum(degrees, 1))
    )
    for _ in range(epochs):
        trainer.train_round(chunks)
    vectors, _, trained_biases = trainer.get_parameters()
    return vectors[new_nodes], trained_biases[new_nodes]


def initialize_from_neighbors(nodes: Floats, new_nodes: Ints, edges: Ints) -> Floats:
    """Initialize `new_nodes` with the mean of their old neighbors, or else of all old nodes."""
    is_old = ~np.isin(np.arange(len(nodes)), new_nodes)
    pairs = np.concatenate([edges[:, ::2], edges[:, ::-2]])
    adjacency = build_sparse_matrix(pairs[is_old[pairs[:, 1]]], len(nodes), len(nodes))[new_nodes]
    is_isolated = np.diff(adjacency.indptr) == 0
    return normalize_rows_l1(adjacency) @ nodes + is_isolated[:, None] * nodes[is_old].mean(axis=0)


def predict_directed_columns(
    graph: CourseGraph, rows: Floats, base_vectors: Floats, new_nodes: Ints, has_old_row: Bools
) -> Floats:
    """Predict the full MOOCRep rows of `new_nodes` from `base_vectors` and the old `rows`.

    `base_vectors` are the rows without directed columns. A concept keeps its directed columns if it
    `has_old_row`. Otherwise they are regressed on its base vector, because computing them as
    training does would read the whole graph. A lecture takes the mean of its concepts, and a course
    that of its lectures.
    """
    base_dim, is_new = base_vectors.shape[1], np.isin(np.arange(len(rows)), new_nodes)
    directed = (
        rows[:, base_dim:] / np.maximum(compute_row_norms(rows[:, :base_dim]), 1e-12)[:, None]
    )
    # The last column determines the generality, which determines the row's norm.
    generality_order = np.flatnonzero(has_old_row)[np.argsort(directed[has_old_row, -1])]
    generalities, norms = directed[generality_order, -1], compute_row_norms(rows)[generality_order]
    mean_directed = directed[generality_order].mean(axis=0)
    directed -= mean_directed
    directed[~has_old_row] = 0

    type_starts = [graph.lecture_nodes.start, graph.course_nodes.start]
    concepts, lectures, courses = np.split(directed, type_starts)
    _, new_lectures, new_courses = np.split(is_new, type_starts)
    new_concepts = ~has_old_row[: len(concepts)]
    if new_concepts.any() and not new_concepts.all():
        concepts[new_concepts] = _regress_unknown_rows(
            base_vectors[: len(concepts)], concepts, new_concepts
        )
    lectures[new_lectures] = (
        compute_lecture_pooling_weights(build_tag_matrix(graph))[new_lectures] @ concepts
    )
    courses[new_courses] = compute_course_pooling_weights(graph)[new_courses] @ lectures
    full_rows = np.hstack([base_vectors[new_nodes], directed[new_nodes] + mean_directed])
    return normalize_rows(full_rows) * np.interp(full_rows[:, -1], generalities, norms)[:, None]


def _regress_unknown_rows(vectors: Floats, values: Floats, is_unknown: Bools) -> Floats:
    """Predict ``values[is_unknown]`` by ridge regression on `vectors` and neighbors' values."""
    known, centered = np.flatnonzero(~is_unknown), normalize_rows(vectors - vectors.mean(axis=0))
    sample = known[:: 1 + len(known) // _MAX_REGRESSION_SAMPLES]
    queries = np.concatenate([sample, np.flatnonzero(is_unknown)])
    neighbors, cosines = find_nearest_neighbors(centered[queries], centered[known], _NEIGHBOR_COUNT)
    weights = np.exp(8 * cosines) * (known[neighbors] != queries[:, None])
    pairs = np.column_stack([np.indices(neighbors.shape)[0].ravel(), known[neighbors].ravel()])
    neighbor_means = (
        normalize_rows_l1(build_sparse_matrix(pairs, len(queries), len(values), weights.ravel()))
        @ values
    )
    features = np.hstack([centered[queries], neighbor_means])
    train_features, query_features = np.split(
        features - features[: len(sample)].mean(axis=0), [len(sample)]
    )
    return values[sample].mean(axis=0) + query_features @ solve_ridge(
        train_features, values[sample], 1.0
    )
