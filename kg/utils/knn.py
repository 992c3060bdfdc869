"""Exact and approximate k-nearest-neighbor search by inner product."""

from itertools import combinations_with_replacement, pairwise

import numpy as np

from kg.utils.arrays import Floats, Ints, normalize_rows
from kg.utils.parallel import get_memory_bound_thread_count, limit_blas_threads, map_in_threads

_SCORES_PER_BLOCK = 2**22
_PAIRS_PER_BLOCK = 256  # their vectors fit in the CPU cache
_GROUP_SIZE, _TILE_SIZE = 8, 1200
_MAX_EXACT_ROW_COUNT, _MAX_CELL_SIZE, _PROBE_COUNT = 20_000, 500, 12


def find_nearest_neighbors(
    queries: Floats, items: Floats, k: int, scales: Floats | None = None
) -> tuple[Ints, Floats]:
    """Return the indices and scores of each query's top `k` items, in descending order.

    The search is exact, in bounded memory. `scales`, of shape (len(items),), multiplies each item's
    scores, which avoids a scaled copy of `items`.
    """
    k = min(k, len(items))
    if queries is items and scales is None and len(items) > _TILE_SIZE >= 8 * k:
        return _search_symmetric(items, k)
    neighbors, scores = (
        np.empty((len(queries), k), np.int64),
        np.empty((len(queries), k), np.float32),
    )
    block_size = max(256, _SCORES_PER_BLOCK // max(1, len(items)))
    blocks = [
        slice(start, start + block_size) for start in range(0, len(queries) if k else 0, block_size)
    ]

    def search_block(block: slice) -> tuple[Ints, Floats]:
        products = queries[block] @ items.T
        if scales is not None:
            products *= scales
        return select_top_k(products, k)

    thread_count = (
        get_memory_bound_thread_count() if block_size * len(items) > _SCORES_PER_BLOCK else None
    )
    for block, top_k in zip(
        blocks, map_in_threads(search_block, blocks, thread_count), strict=True
    ):
        neighbors[block], scores[block] = top_k
    return neighbors, scores


def _search_symmetric(items: Floats, k: int) -> tuple[Ints, Floats]:
    """Search `items` against themselves. Each tile serves its transpose too, halving the work."""
    neighbors = np.zeros((len(items), k), np.int64)
    scores = np.full((len(items), k), -np.inf, np.float32)
    bounds = np.linspace(0, len(items), 2 + len(items) // _TILE_SIZE).astype(int)
    parts = [slice(start, stop) for start, stop in pairwise(bounds)]

    def search_tile(pair: tuple[slice, slice]) -> list[tuple[slice, Ints, Floats]]:
        rows, columns = pair
        tile = items[rows] @ items[columns].T
        sides = [(rows, columns, tile), (columns, rows, tile.T)][: 1 if rows == columns else 2]
        top_k = [
            (query_rows, item_rows, *select_top_k(values, k))
            for query_rows, item_rows, values in sides
        ]
        return [
            (query_rows, indices + item_rows.start, values)
            for query_rows, item_rows, indices, values in top_k
        ]

    for sides in map_in_threads(search_tile, combinations_with_replacement(parts, 2)):
        for side in sides:
            _merge_top_k(neighbors, scores, *side)
    return neighbors, scores


def _merge_top_k(
    neighbors: Ints, scores: Floats, rows: Ints | slice, items: Ints, values: Floats
) -> None:
    top_indices, scores[rows] = select_top_k(np.hstack([scores[rows], values]), neighbors.shape[1])
    neighbors[rows] = np.take_along_axis(np.hstack([neighbors[rows], items]), top_indices, 1)


def select_top_k(scores: Floats, k: int) -> tuple[Ints, Floats]:
    """Return the column indices and values of each row's `k` largest entries, descending."""
    row_count, column_count = scores.shape
    group_count = column_count // _GROUP_SIZE
    if group_count < 4 * k:
        indices, values = np.broadcast_to(np.arange(column_count), scores.shape), scores
    else:
        # The k largest lie in the k groups with the largest maxima, which are cheap to compute.
        maxima = (
            scores[:, : group_count * _GROUP_SIZE]
            .reshape(row_count, _GROUP_SIZE, group_count)
            .max(axis=1)
        )
        members = _partition_top_k(maxima, k)[:, :, None] + group_count * np.arange(_GROUP_SIZE)
        remainder = np.tile(np.arange(group_count * _GROUP_SIZE, column_count), (row_count, 1))
        indices = np.hstack([members.reshape(row_count, -1), remainder])
        values = np.take_along_axis(scores, indices, 1)
    top_indices = _partition_top_k(values, k)
    top_indices = np.take_along_axis(
        top_indices, np.argsort(-np.take_along_axis(values, top_indices, 1)), 1
    )
    return np.take_along_axis(indices, top_indices, 1), np.take_along_axis(values, top_indices, 1)


def _partition_top_k(scores: Floats, k: int) -> Ints:
    return np.argpartition(scores, -k, axis=1)[:, -k:]


def compute_pair_dot_products(vectors: Floats, pairs: Ints) -> Floats:
    """Return ``vectors[pairs[i, 0]] @ vectors[pairs[i, 1]]`` for each i."""
    products = np.empty(len(pairs), vectors.dtype)
    for start in range(0, len(pairs), _PAIRS_PER_BLOCK):
        endpoints = vectors.take(pairs[start : start + _PAIRS_PER_BLOCK, :2].T, axis=0)
        products[start : start + _PAIRS_PER_BLOCK] = np.vecdot(*endpoints)
    return products


def build_knn_graph(vectors: Floats, k: int) -> tuple[Ints, Floats]:
    """Return the indices and scores of each row's `k` nearest other rows.

    Above 20,000 rows the search is approximate.
    """
    k = min(k, max(len(vectors) - 1, 0))
    neighbors, scores = (
        find_nearest_neighbors(vectors, vectors, k + 1)
        if len(vectors) <= _MAX_EXACT_ROW_COUNT
        else _search_inverted_file(vectors, k + 1)
    )
    is_self = neighbors == np.arange(len(neighbors))[:, None]
    columns = np.argsort(is_self, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(neighbors, columns, 1), np.take_along_axis(scores, columns, 1)


def _search_inverted_file(vectors: Floats, k: int) -> tuple[Ints, Floats]:
    """Partition the rows into cells, and search the cells with the nearest centroids (IVF)."""
    with limit_blas_threads():
        cells = _partition_rows(vectors, np.arange(len(vectors)), np.random.default_rng(0))
    centroids = normalize_rows(np.array([vectors[cell].mean(axis=0) for cell in cells]))
    probes = find_nearest_neighbors(vectors, centroids, _PROBE_COUNT)[0].ravel()
    cell_queries = np.split(
        np.argsort(probes, kind="stable") // min(_PROBE_COUNT, len(cells)),
        np.cumsum(np.bincount(probes, minlength=len(cells)))[:-1],
    )
    neighbors = np.zeros((len(vectors), k), np.int64)
    scores = np.full((len(vectors), k), -np.inf, np.float32)

    def search_cell(cell_index: int) -> tuple[Ints, Ints, Floats]:
        indices, values = find_nearest_neighbors(
            vectors[cell_queries[cell_index]], vectors[cells[cell_index]], k
        )
        return cell_queries[cell_index], cells[cell_index][indices], values

    for top_k in map_in_threads(search_cell, range(len(cells))):
        _merge_top_k(neighbors, scores, *top_k)
    return neighbors, scores


def _partition_rows(vectors: Floats, rows: Ints, rng: np.random.Generator) -> list[Ints]:
    """Bisect `rows` recursively by 2-means into cells of bounded size."""
    if len(rows) <= _MAX_CELL_SIZE:
        return [rows]
    members = vectors[rows]
    direction = rng.standard_normal(vectors.shape[1:]).astype(vectors.dtype)
    for _ in range(5):
        projections = members @ direction
        upper = (projections > projections.mean()).astype(vectors.dtype)
        direction = (upper - upper.mean()) @ members
    order = np.argsort(members @ direction, kind="stable")
    split_index = int(np.clip(len(rows) - upper.sum(), len(rows) // 4, 3 * len(rows) // 4))
    return [
        cell
        for half in np.split(rows[order], [split_index])
        for cell in _partition_rows(vectors, half, rng)
    ]
