"""Cache-aligned allocation and software prefetching."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from encoders.engine.cpu.jit import jit_helper
from kg.utils.arrays import Floats, Ints

CACHE_LINE_FLOATS = 16  # float32 values
PREFETCH_DISTANCE = 3  # rows ahead of the one in use
_CACHE_LINES_PER_CALL = 8
_LARGE_MATRIX_SIZE = 2**23  # values


def allocate_aligned_zeros(row_count: int, column_count: int) -> Floats:
    """Allocate a float32 matrix of zeros that starts on a cache line."""
    buffer = np.zeros(row_count * column_count + CACHE_LINE_FLOATS, np.float32)
    offset = -(buffer.ctypes.data // buffer.itemsize) % CACHE_LINE_FLOATS
    return buffer[offset : offset + row_count * column_count].reshape(row_count, column_count)


class PrefetchQueue(NamedTuple):
    """The rows that the next chunk will read and write.

    They are in main memory or in another core's cache. Prefetching a few at a time during the
    current chunk's matrix products hides the latency.
    """

    vectors: Floats
    state: Floats
    rows: Ints
    remaining: Ints  # shape (1,): rows[:remaining] are still to be fetched


@jit_helper
def begin_prefetch(queue: PrefetchQueue, row_count: int) -> None:
    """Queue the first `row_count` entries of `queue.rows` for prefetching."""
    queue.remaining[0] = row_count
    if queue.vectors.size > _LARGE_MATRIX_SIZE:
        # A TLB miss takes longer than the fetch itself, but page walks can overlap.
        for row in queue.rows[:row_count]:
            prefetch(queue.state, row, 0)
            prefetch(queue.vectors, row, 0)


@jit_helper
def prefetch_next_rows(queue: PrefetchQueue) -> None:
    """Prefetch the next few rows of `queue`."""
    line_count, dim = 0, queue.vectors.shape[1]
    while line_count < _CACHE_LINES_PER_CALL and queue.remaining[0] > 0:
        queue.remaining[0] -= 1
        row = queue.rows[queue.remaining[0]]
        prefetch(queue.state, row, 0)
        prefetch_row(queue.vectors, row, dim)
        line_count += 1 + dim // CACHE_LINE_FLOATS


@jit_helper
def prefetch_row(matrix: Floats, row: int, size: int) -> None:
    """Prefetch the first `size` values of ``matrix[row]``."""
    for column in range(0, size, CACHE_LINE_FLOATS):
        prefetch(matrix, row, column)


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Prefetch the cache line of ``array[row, column]``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array_type, int32 = signature.args[0], ir.IntType(32)
        view = context.make_array(array_type)(context, builder, values[0])
        pointer = cgutils.get_item_pointer(context, builder, array_type, view, values[1:])
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        prefetch = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32]),
            "llvm.prefetch.p0",
        )
        write_access, max_locality, data_cache = int32(1), int32(3), int32(1)
        builder.call(prefetch, [address, write_access, max_locality, data_cache])

    return types.void(array, types.intp, types.intp), generate_code
