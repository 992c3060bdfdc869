"""Exact nearest-neighbor search by cosine similarity."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kg.utils.arrays import Floats, Ints, compute_row_norms, normalize_rows
from kg.utils.knn import build_knn_graph, find_nearest_neighbors

if TYPE_CHECKING:
    from encoders.retrieval.quantized import QuantizedScanner

_MAX_PAIRS_PER_NODE = 50


@dataclass(frozen=True)
class NeighborResults:
    """Flat result columns, grouped by query and sorted by descending cosine within each."""

    queries: Ints  # the index of each result's query
    nodes: Ints
    scores: Floats


@dataclass(frozen=True)
class CosineIndex:
    """An index of `vectors`, shape (node count, dim). Searches are limited to `rows`."""

    vectors: Floats
    scanner: QuantizedScanner | None = None  # speeds up a few queries over many rows

    def query_nodes(self, nodes: Ints, k: int, rows: slice | Ints) -> NeighborResults:
        """Find the `k` nearest neighbors of each of `nodes`, excluding the node itself."""
        if (
            isinstance(rows, slice)
            and len(nodes) == rows.stop - rows.start
            and np.array_equal(nodes, np.arange(rows.start, rows.stop))
        ):
            unit_vectors = self.vectors[rows] * self._inverse_norms[rows, None]
            neighbors, scores = find_nearest_neighbors(unit_vectors, unit_vectors, k + 1)
            neighbors += rows.start
        else:
            neighbors, scores = self._find_neighbors(self.vectors[nodes], k + 1, rows)
        is_other = neighbors != nodes[:, None]
        mask = is_other & (is_other.cumsum(axis=1) <= k)
        return NeighborResults(np.nonzero(mask)[0], neighbors[mask], scores[mask])

    def query_vectors(self, queries: Floats, k: int, rows: slice | Ints) -> NeighborResults:
        """Find the `k` nearest nodes to each row of `queries`, shape (query count, dim)."""
        neighbors, scores = self._find_neighbors(queries, k, rows)
        return NeighborResults(
            np.indices(scores.shape)[0].ravel(), neighbors.ravel(), scores.ravel()
        )

    def find_closest_pairs(self, k: int, rows: slice) -> NeighborResults:
        """Find the `k` most similar pairs. In the result, `queries` is each pair's lower node."""
        unit_vectors = self.vectors[rows] * self._inverse_norms[rows, None]
        neighbors, scores = build_knn_graph(unit_vectors, min(k, _MAX_PAIRS_PER_NODE))
        top = np.argsort(-scores, axis=None, kind="stable")[: 2 * k]  # a pair may occur twice
        pairs = np.sort(np.column_stack([top // scores.shape[1], neighbors.take(top)])) + rows.start
        distinct = np.sort(np.unique(pairs, axis=0, return_index=True)[1])[:k]
        return NeighborResults(pairs[distinct, 0], pairs[distinct, 1], scores.take(top[distinct]))

    def _find_neighbors(self, queries: Floats, k: int, rows: slice | Ints) -> tuple[Ints, Floats]:
        if (
            self.scanner
            and isinstance(rows, slice)
            and rows.stop - rows.start > len(self.vectors) / 8
        ):
            return self.scanner.find_neighbors(normalize_rows(queries), k, rows)
        neighbors, scores = find_nearest_neighbors(
            normalize_rows(queries), self.vectors[rows], k, self._inverse_norms[rows]
        )
        return neighbors + rows.start if isinstance(rows, slice) else rows[neighbors], scores

    @cached_property
    def _inverse_norms(self) -> Floats:
        return 1 / np.maximum(compute_row_norms(self.vectors), 1e-12)
