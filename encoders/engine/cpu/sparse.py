"""The sparse backward pass: sampling of small softmax weights, and products with the rest."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.matmul import ROW_PADDING
from encoders.engine.cpu.memory import PrefetchQueue, prefetch_next_rows
from encoders.engine.cpu.row_ops import ONE, ZERO, add, f32, fill
from encoders.engine.cpu.simd import FLOAT, INT32, VectorBuilder
from kg.utils.arrays import Floats, Ints

_GOLDEN_RATIO_FRACTION = 0x9E3779B9  # of 2**32; its multiples are evenly distributed
_MIN_THRESHOLD = f32(1e-20)


class SparseRows(NamedTuple):
    """A sparse matrix. Row r has `counts[r]` entries, at the start of its row in each array."""

    counts: Ints
    columns: Ints
    values: Floats


def allocate_sparse_rows(row_count: int, column_count: int) -> SparseRows:
    """Allocate a matrix in which every entry may be nonzero."""
    shape = row_count, column_count + 8  # a stride of a power of two would use few cache sets
    return SparseRows(
        np.zeros(row_count, np.uint32), np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
    )


@jit_helper
def sample_weights(
    weights: Floats, shape: tuple[int, int], sample_count: int, seed: int, temporaries: Floats
) -> None:
    """Sparsify each column of the non-negative `weights`, and preserve every expected value.

    A column's threshold is its sum over `sample_count`. A weight below it becomes the threshold,
    with probability weight / threshold, or else 0. The sampling is systematic, so a column keeps at
    most `sample_count` weights, and its sum changes by less than the threshold.
    """
    row_count, column_count = shape
    thresholds, remainders = temporaries[0], temporaries[1]
    fill(thresholds, _MIN_THRESHOLD, column_count)
    for j in range(row_count):
        add(thresholds, weights[j], ONE / f32(sample_count), column_count)
    for i in range(column_count):
        bits = ((seed * column_count + i) * _GOLDEN_RATIO_FRACTION >> 8) & (2**24 - 1)
        remainders[i] = thresholds[i] * f32(bits) * f32(2**-24)
    for j in range(row_count):
        row = weights[j]
        for i in range(column_count):
            weight, threshold = row[i], thresholds[i]
            total = remainders[i] + min(weight, threshold)
            is_dropped = total < threshold
            remainders[i] = total if is_dropped else total - threshold
            row[i] = ZERO if is_dropped else max(weight, threshold)


@jit_helper
def compress_weights(
    weights: Floats, shape: tuple[int, int], by_row: SparseRows, by_column: SparseRows
) -> None:
    """Store the nonzero `weights` in `by_row`, and their transpose in `by_column`."""
    row_count, column_count = shape
    fill(by_column.counts, 0, column_count)
    for j in range(row_count):
        count = 0
        for start in range(0, column_count, ROW_PADDING):
            mask = _find_nonzeros(weights, j, start)
            if column_count - start < ROW_PADDING:
                mask &= (1 << (column_count - start)) - 1
            while mask:
                i = np.uint64(start + trailing_zeros(mask))
                mask &= mask - 1
                weight, position = weights[j, i], by_column.counts[i]
                by_row.columns[j, np.uint64(count)], by_row.values[j, np.uint64(count)] = i, weight
                by_column.columns[i, position], by_column.values[i, position] = j, weight
                by_column.counts[i] = position + 1
                count += 1
        by_row.counts[j] = count


@jit_helper
def multiply_sparse(
    out: Floats,
    left: SparseRows,
    right: Floats,
    row_count: int,
    dim: int,
    accumulate: bool,
    queue: PrefetchQueue,
) -> None:
    """Store or accumulate ``left[:row_count] @ right[:, :dim]``, on tiled arrays as `matmul`."""
    for row in range(row_count):
        if row % 2:
            prefetch_next_rows(queue)
        for column in range(0, dim, ROW_PADDING):
            bounds = row, column, np.int64(left.counts[row])
            _multiply_row(out, left.columns, left.values, right, bounds, accumulate)


@intrinsic
def _find_nonzeros(_: Any, matrix: Any, row: Any, start: Any) -> Any:
    """Return a bit for each of 64 entries from ``matrix[row, start]``: set unless it is 0."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = VectorBuilder(context, builder, signature, values, ROW_PADDING)
        entries = vectors.load(0, list(values[1:]))
        flags = builder.fcmp_unordered("!=", entries, vectors.float_vector(None))
        return builder.bitcast(flags, ir.IntType(ROW_PADDING))

    return types.int64(matrix, types.intp, types.intp), generate_code


@intrinsic
def _multiply_row(
    _: Any, out: Any, columns: Any, weights: Any, right: Any, bounds: Any, accumulate: Any
) -> Any:
    """Store or accumulate 64 entries from ``out[row, column]``, a sum of `count` scaled rows."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vectors = VectorBuilder(context, builder, signature, values, ROW_PADDING)
        row, column, count = cgutils.unpack_tuple(builder, values[4])
        total = vectors.allocate_sum(0, [row, column], values[5])
        with cgutils.for_range(builder, count) as loop:
            source = builder.zext(vectors.load(1, [row, loop.index], INT32), row.type)
            weight = vectors.load(2, [row, loop.index], FLOAT)
            vectors.add_product(total, weight, vectors.load(3, [source, column]))
        vectors.store(0, [row, column], builder.load(total))

    bounds_type = types.UniTuple(types.intp, 3)
    return types.void(out, columns, weights, right, bounds_type, types.boolean), generate_code
