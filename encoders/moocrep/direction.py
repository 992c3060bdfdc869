"""Directed columns, which encode what a cosine cannot: which of two concepts is the prerequisite.

They are appended to the trained vector. One block encodes a concept's generality; two factorize the
edges that the label-free model predicts between concepts. No label is read.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from encoders.moocrep.config import MoocrepConfig
from encoders.prerequisites.features import PairFeatureExtractor
from encoders.prerequisites.label_free import LabelFreeModel
from encoders.projection import project_vectors
from kg.construction.edges import (
    build_tag_matrix,
    compute_course_pooling_weights,
    compute_lecture_pooling_weights,
)
from kg.graph import CONCEPT, CourseGraph, Split
from kg.ontology.matches import MeaningMatches
from kg.utils.arrays import Floats, normalize_rows, standardize_values
from kg.utils.sparse import build_sparse_matrix

# Generality's fraction of a row's squared norm, and the edge factors' fraction of the remainder.
_GENERALITY_FRACTION, _EDGE_FRACTION = 0.6, 0.4
# The increase of the generality columns, and of the row's norm, per standard deviation.
_GENERALITY_COLUMN_SLOPE, _GENERALITY_NORM_SLOPE = 0.3, 0.25
_TEXT_LEVEL_WEIGHT = 0.5  # the score saturates, and the level does not
_MAX_BLOCK_DIM = 32


def append_directed_columns(
    graph: CourseGraph,
    vectors: Floats,
    text: Floats,
    config: MoocrepConfig,
    dim: int | None,
    seed: int,
    matches: MeaningMatches | None = None,
) -> Floats:
    """Append directed columns to `vectors`, for a total of `dim` columns.

    Generality is encoded mostly in a row's norm, which a head can use and the cosine ignores, so a
    concept's nearest neighbors remain those of its topic and not those of its generality.
    """
    rng, block_dim = np.random.default_rng(seed), compute_block_dim(dim)
    base_dim = vectors.shape[1] if dim is None else dim - 3 * block_dim
    vectors = normalize_rows(project_vectors(vectors, base_dim, rng))
    if not block_dim:
        return vectors
    generalities: Floats = np.zeros(0)
    factors: Floats = np.zeros((0, 2 * block_dim))
    if graph.count_nodes(CONCEPT):
        extractor = PairFeatureExtractor(
            _apply_ablations(graph, config), text[graph.get_node_slice(CONCEPT)], matches=matches
        )
        generalities = LabelFreeModel(extractor).compute_generalities(rng)
        generalities = standardize_values(generalities + _TEXT_LEVEL_WEIGHT * extractor.levels)
        factors = _factorize_predicted_edges(extractor, 2 * block_dim, rng)
    tags = build_tag_matrix(graph, Split.TRAIN)
    generalities, factors = (
        _pool_to_all_nodes(graph, tags, values) for values in (generalities[:, None], factors)
    )
    generality_columns = (
        np.tile(1 + _GENERALITY_COLUMN_SLOPE * generalities, block_dim)
        * (_GENERALITY_FRACTION / block_dim) ** 0.5
    )
    base_weight, edge_weight = (
        ((1 - _GENERALITY_FRACTION) * s) ** 0.5 for s in (1 - _EDGE_FRACTION, _EDGE_FRACTION)
    )
    rows = normalize_rows(
        np.hstack(
            [vectors * base_weight, factors * edge_weight, generality_columns], dtype=np.float32
        )
    )
    rows *= np.maximum(1 + _GENERALITY_NORM_SLOPE * generalities, 0.3)
    return rows


def compute_block_dim(dim: int | None) -> int:
    """Return the size of each of the three directed blocks for the requested dimension `dim`."""
    return _MAX_BLOCK_DIM if dim is None else min(_MAX_BLOCK_DIM, dim // 8)


def _apply_ablations(graph: CourseGraph, config: MoocrepConfig) -> CourseGraph:
    """Remove from `graph` what `config` ablates: texts and links, tags, or complexity."""
    if not (config.implicit and config.graph_loss):
        concept_lists = {"aliases": graph.curriculum.concept_lists["aliases"]}
        curriculum = replace(graph.curriculum, concept_lists=concept_lists)
        graph = replace(graph, texts=[""] * len(graph.ids), curriculum=curriculum)
    if not (config.explicit and config.graph_loss):
        graph = replace(graph, splits=np.full_like(graph.splits, Split.TEST))
    if not config.complexity_loss:
        graph = replace(graph, complexity=np.full(graph.count_nodes(CONCEPT), np.nan))
    return graph


def _factorize_predicted_edges(
    extractor: PairFeatureExtractor, dim: int, rng: np.random.Generator
) -> Floats:
    """Compute concept vectors whose inner product is high for a likely prerequisite edge.

    The factors are symmetric. Generality gives the direction, so a linear head can use both.
    """
    pairs, factors = extractor.generate_candidates(), np.zeros((extractor.concept_count, dim))
    if not len(pairs):
        return factors
    edges = build_sparse_matrix(
        pairs, extractor.concept_count, extractor.concept_count, LabelFreeModel(extractor)(pairs)
    )
    adjacency = (edges + edges.T).astype(float)
    scale = (adjacency.sum(axis=1) + 1) ** -0.5
    adjacency = sparse.csr_array(adjacency * scale * scale[:, None])
    if extractor.concept_count > 4 * dim:
        eigenvalues, eigenvectors = eigsh(
            adjacency, dim, which="LA", v0=rng.random(extractor.concept_count), tol=1e-3
        )
    else:
        eigenvalues, eigenvectors = (
            array[..., -dim:] for array in np.linalg.eigh(adjacency.toarray())
        )
    factors[:, : len(eigenvalues)] = normalize_rows(
        eigenvectors * np.maximum(eigenvalues, 0) ** 0.5
    )
    factors -= factors.mean(axis=0)
    return factors / max(np.sqrt(np.square(factors).sum(axis=1).mean()), 1e-12)


def _pool_to_all_nodes(
    graph: CourseGraph, tags: sparse.csr_array, concept_values: Floats
) -> Floats:
    """Give each lecture the mean of its concepts, and each course the mean of its lectures."""
    lecture_values = compute_lecture_pooling_weights(tags) @ concept_values
    return np.vstack(
        [concept_values, lecture_values, compute_course_pooling_weights(graph) @ lecture_values]
    )
