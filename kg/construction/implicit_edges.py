"""Implicit edges between nodes of one type that share neighbors."""

import numpy as np
from scipy import sparse

from kg.errors import InputError
from kg.graph import ImplicitRule
from kg.utils.arrays import Floats, Ints, enumerate_within_groups
from kg.utils.parallel import map_in_threads
from kg.utils.sparse import binarize_matrix, keep_top_k_per_row, normalize_rows_l2

# A neighbor of more nodes than this contributes only its highest-weighted nodes as candidates.
# Without the bound, one common concept makes the work quadratic.
MAX_CANDIDATES_PER_NEIGHBOR = 1000
MAX_COUNTED_EDGES = 50_000_000
_BLOCK_ENTRIES = 500_000


def compute_implicit_edges(incidence: sparse.csr_array, rule: ImplicitRule) -> tuple[Ints, Floats]:
    """Return the row pairs (i < j) of a nodes x neighbors `incidence`, and their weights."""
    binary = binarize_matrix(incidence)
    if not binary.nnz:
        return np.zeros((0, 2), np.int32), np.zeros(0, np.float32)
    links = (
        _link_by_count(binary, rule) if rule.weighting == "count" else _link_by_rarity(binary, rule)
    )
    links.sort_indices()
    upper = sparse.triu(links, k=1, format="coo")
    return np.column_stack([upper.row, upper.col]), upper.data


def _link_by_count(binary: sparse.csr_array, rule: ImplicitRule) -> sparse.csr_array:
    """Link every pair with at least `rule.min_shared` common neighbors, as the paper does."""
    blocks, entry_count, transposed = [], 0, binary.T.tocsr()
    for rows in _split_row_blocks(binary, transposed):
        shared_counts = binary[rows] @ transposed
        blocks.append(shared_counts * (shared_counts >= rule.min_shared))
        entry_count += blocks[-1].nnz
        if entry_count > 2 * MAX_COUNTED_EDGES:
            raise InputError(
                f"More than {MAX_COUNTED_EDGES:,} pairs share {rule.min_shared} neighbours. "
                "Increase min_shared, or use the implicit weighting 'rarity'."
            )
    return sparse.vstack(blocks, format="csr")


def _link_by_rarity(binary: sparse.csr_array, rule: ImplicitRule) -> sparse.csr_array:
    """Link mutual nearest neighbors, by the cosine similarity of the IDF-weighted rows."""
    idf = np.log1p(binary.shape[0] / np.maximum(binary.sum(axis=0), 1))
    weighted = normalize_rows_l2(binary * idf.astype(np.float32))
    candidates = keep_top_k_per_row(weighted.T.tocsr(), MAX_CANDIDATES_PER_NEIGHBOR)
    binary_candidates = binarize_matrix(candidates)

    def find_nearest(rows: slice) -> sparse.csr_array:
        cosines = weighted[rows] @ candidates
        if rule.min_shared > 1:
            cosines = cosines * (binary[rows] @ binary_candidates >= rule.min_shared)
        return _keep_nearest(cosines, rows.start, rule.max_degree)

    nearest = sparse.vstack(
        [*map_in_threads(find_nearest, _split_row_blocks(weighted, candidates))], format="csr"
    )
    return nearest.minimum(nearest.T)


def _split_row_blocks(left: sparse.csr_array, right: sparse.csr_array) -> list[slice]:
    """Split the rows into blocks whose part of ``left @ right`` has a bounded size."""
    max_entries = np.minimum((left != 0) @ np.diff(right.indptr).astype(np.int64), right.shape[1])
    block_of_row = np.cumsum(max_entries) // _BLOCK_ENTRIES
    starts = np.flatnonzero(enumerate_within_groups(block_of_row) == 0).tolist()
    return list(map(slice, starts, [*starts[1:], left.shape[0]]))


def _keep_nearest(cosines: sparse.csr_array, first_row: int, max_degree: int) -> sparse.csr_array:
    """Keep the `max_degree` largest off-diagonal entries per row of a block at `first_row`."""
    sizes = np.diff(cosines.indptr)
    distance = cosines.indices - np.repeat(first_row + np.arange(len(sizes)), sizes)
    cosines.data[distance == 0] = 0
    # Ties go to the nodes nearest in order, so that equal nodes choose each other.
    rank = np.round(cosines.data * 1e5).astype(np.int64) * 2**33 - np.abs(4 * distance + 1)
    overfull_rows = np.flatnonzero(sizes > max_degree)
    min_rank = np.full(len(sizes), np.iinfo(np.int64).min)
    min_rank[overfull_rows] = [
        np.partition(rank[start:stop], -max_degree)[-max_degree]
        for start, stop in cosines.indptr[overfull_rows[:, None] + [0, 1]].tolist()
    ]
    cosines.data[rank < np.repeat(min_rank, sizes)] = 0
    cosines.eliminate_zeros()
    return cosines.copy()  # the copy frees the dropped entries' memory
