"""Compare pairs of sparse rows, in time that scales with the shorter row."""

import numpy as np
from scipy import sparse

from encoders.engine.cpu.jit_cache import compile_cached
from kg.utils.arrays import Floats, Ints


def compute_row_dot_products(
    left: sparse.csr_array, right: sparse.csr_array, left_rows: Ints, right_rows: Ints
) -> Floats:
    """Compute the dot product of `left[left_rows[i]]` and `right[right_rows[i]]` for each i."""
    return _compare_rows(left, right, left_rows, right_rows)[0]


def count_row_orderings(matrix: sparse.csr_array, left_rows: Ints, right_rows: Ints) -> Floats:
    """Count each row pair's shared columns, shape (3, pair count).

    The rows count all shared columns, those where the left value is lower, and those where the
    right value is lower.
    """
    return _compare_rows(matrix, matrix, left_rows, right_rows)[1:]


def _compare_rows(
    left: sparse.csr_array, right: sparse.csr_array, left_rows: Ints, right_rows: Ints
) -> Floats:
    arguments = []
    for matrix, rows in ((left, left_rows), (right, right_rows)):
        matrix.sort_indices()
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype("i", copy=False)
        arguments += [starts[rows], starts[rows + 1], columns, matrix.data.astype("f", copy=False)]
    return _intersect_rows(*arguments)


@compile_cached
def _intersect_rows(
    starts: Ints,
    stops: Ints,
    columns: Ints,
    values: Floats,
    other_starts: Ints,
    other_stops: Ints,
    other_columns: Ints,
    other_values: Floats,
) -> Floats:
    totals = np.zeros((4, len(starts)), np.float32)
    for pair in range(len(starts)):
        position, stop, other_position, other_stop = (
            starts[pair],
            stops[pair],
            other_starts[pair],
            other_stops[pair],
        )
        while position < stop and other_position < other_stop:
            if columns[position] < other_columns[other_position]:
                position = _gallop_to_column(columns, position, stop, other_columns[other_position])
            elif columns[position] > other_columns[other_position]:
                other_position = _gallop_to_column(
                    other_columns, other_position, other_stop, columns[position]
                )
            else:
                totals[0, pair] += values[position] * other_values[other_position]
                totals[1, pair] += 1
                totals[2, pair] += values[position] < other_values[other_position]
                totals[3, pair] += values[position] > other_values[other_position]
                position, other_position = position + 1, other_position + 1
    return totals


@compile_cached
def _gallop_to_column(columns: Ints, position: int, stop: int, target: int) -> int:
    """Advance `position` by exponential search, without passing a column >= `target`."""
    stride = 1
    while position + 2 * stride < stop and columns[position + 2 * stride] < target:
        stride *= 2
    return position + stride
