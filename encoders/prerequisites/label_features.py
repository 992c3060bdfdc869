"""Features of a concept pair that derive from the labels of other pairs."""

from itertools import product

import numpy as np
from scipy import sparse

from encoders.engine.cpu.overlap import compute_row_dot_products
from kg.utils.arrays import Floats, Ints
from kg.utils.knn import find_nearest_neighbors
from kg.utils.sparse import binarize_matrix, build_sparse_matrix, gather_values

_NEIGHBOR_COUNT = 12
_CLOSURE_SQUARINGS = 3  # chains of up to eight labels are followed
_L2_STRENGTH = 4.0


class LabelFeatureExtractor:
    """Computes features from label chains and from the labels of neighboring concepts."""

    def __init__(self, labels: Ints, vectors: Floats, query_concepts: Ints | None = None) -> None:
        """If `query_concepts` is given, only pairs of those concepts may be queried."""
        concept_count = len(vectors)
        positives, negatives = (
            build_sparse_matrix(labels[labels[:, 2] == label], concept_count, concept_count)
            for label in (1, 0)
        )
        closure = positives
        for _ in range(_CLOSURE_SQUARINGS):
            closure = binarize_matrix(closure + closure @ closure)
        self._relations = [positives, negatives, closure]
        self._hop_matrices = [
            hop for matrix in (closure, negatives) for hop in (matrix, matrix.T.tocsr())
        ]

        query_concepts = (
            np.arange(concept_count) if query_concepts is None else np.unique(query_concepts)
        )
        self._neighbors = neighbors = _find_labelled_neighbors(
            query_concepts, np.unique(labels[:, :2]), vectors
        )
        self._neighbor_matrices = [
            (matrix, matrix.T.tocsr(), neighbors @ matrix) for matrix in (positives, negatives)
        ]
        counts = np.column_stack(
            [matrix.sum(axis=axis) for matrix in self._relations for axis in (1, 0)]
        )
        log_odds = np.log((counts[:, :2] + 1) / (counts[:, 2:4] + 1))
        self._role_effects = _fit_role_effects(labels, vectors)
        self._concept_features = np.column_stack(
            [np.log1p(counts), log_odds, neighbors @ log_odds, self._role_effects]
        )

    def compute_features(self, pairs: Ints) -> Floats:
        """Compute a feature row for each (prerequisite, concept) row, which must be unlabelled."""
        first, second, neighbors = pairs[:, 0], pairs[:, 1], self._neighbors
        columns = [gather_values(matrix, second, first) for matrix in self._relations]
        columns.append(gather_values(self._relations[2], first, second))
        columns += [
            np.log1p(compute_row_dot_products(left, right, first, second))
            for left, right in product(self._hop_matrices, repeat=2)
        ]
        positives, negatives = (
            np.array(
                [
                    compute_row_dot_products(by_first, neighbors, first, second),
                    compute_row_dot_products(neighbors, by_second, first, second),
                    compute_row_dot_products(by_first_neighbors, neighbors, first, second),
                    compute_row_dot_products(by_first_neighbors, neighbors, second, first),
                ]
            )
            for by_first, by_second, by_first_neighbors in self._neighbor_matrices
        )
        columns += [
            *positives,
            *negatives,
            *((positives - negatives) / (positives + negatives + 0.05)),
        ]
        columns.append(self._role_effects[first, 0] + self._role_effects[second, 1])
        return np.column_stack(
            [*columns, self._concept_features[first], self._concept_features[second]]
        )


def _find_labelled_neighbors(
    query_concepts: Ints, labelled: Ints, vectors: Floats
) -> sparse.csr_array:
    """Return weights from each query concept to its nearest other labelled concepts."""
    indices, cosines = find_nearest_neighbors(
        vectors[query_concepts], vectors[labelled], _NEIGHBOR_COUNT
    )
    pairs = np.column_stack(
        [np.repeat(query_concepts, indices.shape[1]), labelled[indices].ravel()]
    )
    weights = np.exp(6 * cosines) * (labelled[indices] != query_concepts[:, None])
    weights /= weights.sum(axis=1, keepdims=True) + 1
    return build_sparse_matrix(pairs, len(vectors), len(vectors), weights.ravel())


def _fit_role_effects(labels: Ints, vectors: Floats) -> Floats:
    """Fit each concept's effect on the label in either role, shape (concept count, 2).

    This is a ridge regression, solved matrix-free because the design has a row for each label.
    """
    from scipy.sparse.linalg import LinearOperator, lsqr

    if not len(labels):
        return np.zeros((len(vectors), 2))
    labelled, inverse = np.unique(labels[:, :2], return_inverse=True)
    labelled_vectors, rows = vectors[labelled], np.repeat(np.arange(len(labels)), 2)
    entries = np.column_stack([rows, 2 * inverse.ravel() + np.arange(inverse.size) % 2])
    selector = build_sparse_matrix(entries, len(labels), 2 * len(labelled))
    design = LinearOperator(
        (len(labels), 2 * vectors.shape[1]),
        lambda weights: selector @ (labelled_vectors @ weights.astype("f").reshape(-1, 2)).ravel(),
        lambda residuals: (
            labelled_vectors.T @ (selector.T @ residuals).astype("f").reshape(-1, 2)
        ).ravel(),
        dtype=float,
    )
    weights = lsqr(design, labels[:, 2] - labels[:, 2].mean(), _L2_STRENGTH**0.5, iter_lim=25)[0]
    return vectors @ weights.reshape(-1, 2).astype(np.float32)
