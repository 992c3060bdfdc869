"""Shared operations on CSR matrices."""

import numpy as np
from scipy import sparse

from kg.utils.arrays import Floats, Ints


def build_sparse_matrix(
    pairs: Ints, row_count: int, column_count: int, values: Floats | None = None
) -> sparse.csr_array:
    """Build a matrix with `values` (default 1) at the (row, column) `pairs`, summing duplicates."""
    values = np.ones(len(pairs), np.float32) if values is None else values
    return sparse.csr_array((values, (pairs[:, 0], pairs[:, 1])), shape=(row_count, column_count))


def build_membership_matrix(groups: Ints, group_count: int) -> sparse.csr_array:
    """Build the (group_count, len(groups)) indicator matrix from each member's group index."""
    return build_sparse_matrix(
        np.column_stack([groups, np.arange(len(groups))]), group_count, len(groups)
    )


def get_nonzero_entries(matrix: sparse.csr_array) -> tuple[Ints, Floats]:
    """Return the stored (row, column) pairs in row-major order, and their values."""
    entries = matrix.sorted_indices().tocoo()
    return np.column_stack([entries.row, entries.col]), entries.data


def get_row_entries(matrix: sparse.csr_array, row: int) -> tuple[Ints, Floats]:
    """Return the stored columns of `row`, and their values."""
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[entries], matrix.data[entries]


def gather_values(matrix: sparse.csr_array, rows: Ints, columns: Ints) -> Floats:
    """Return ``matrix[rows[i], columns[i]]`` for each i."""
    return matrix[rows, columns] if len(rows) else np.zeros(0, np.float32)


def binarize_matrix(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return a float32 matrix with 1 at each nonzero entry."""
    return sparse.csr_array(matrix != 0, dtype=np.float32)


def remove_diagonal(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return a copy of `matrix` with a zero diagonal."""
    return sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal(), dtype=matrix.dtype))


def normalize_rows_l1(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to sum to 1."""
    return sparse.csr_array(matrix / np.maximum(matrix.sum(axis=1), 1e-12)[:, None], dtype="f")


def normalize_rows_l2(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to unit L2 norm."""
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    return sparse.csr_array(matrix / np.maximum(norms, 1e-12)[:, None], dtype=np.float32)


def keep_top_k_per_row(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """Keep the `k` largest entries of each row, in place."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > k):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argsort(-values, kind="stable")[k:]] = 0
    matrix.eliminate_zeros()
    return matrix
