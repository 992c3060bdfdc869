"""A single-threaded product of small float32 matrices, for use inside kernels.

Unlike a BLAS call, it takes no lock and uses no thread pool. It also sums every entry in the same
order, so equal rows get bit-identical scores and ties are exact.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.memory import (
    CACHE_LINE_FLOATS,
    PrefetchQueue,
    allocate_aligned_zeros,
    prefetch_next_rows,
)
from encoders.engine.cpu.simd import CPU_FEATURES, FLOAT, VectorBuilder
from kg.utils.arrays import Floats

# One tile of sums fills most of the vector registers.
TILE_ROWS = 6
TILE_COLUMNS = 64 if "+avx512f" in CPU_FEATURES else 16
ROW_PADDING = 64  # rows are padded to a multiple of this, the widest vector of any intrinsic
_TRANSPOSE_WIDTH = 8
_PANEL_DEPTH = 128  # keeps a panel of the right operand in the L1 cache


@intrinsic
def _multiply_tile(_: Any, out: Any, left: Any, right: Any, bounds: Any, accumulate: Any) -> Any:
    """Store or accumulate one tile of ``left[row:, start:stop] @ right[start:stop, column:]``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vectors = VectorBuilder(context, builder, signature, values, TILE_COLUMNS)
        row, column, start, stop = cgutils.unpack_tuple(builder, values[3])
        rows = [builder.add(row, row.type(offset)) for offset in range(TILE_ROWS)]
        sums = [vectors.allocate_sum(0, [i, column], values[4]) for i in rows]
        with cgutils.for_range(builder, stop, start=start) as loop:
            panel = vectors.load(2, [loop.index, column])
            for total, i in zip(sums, rows, strict=True):
                vectors.add_product(total, vectors.load(1, [i, loop.index], FLOAT), panel)
        for total, i in zip(sums, rows, strict=True):
            vectors.store(0, [i, column], builder.load(total))

    return types.void(out, left, right, types.UniTuple(types.intp, 4), types.boolean), generate_code


@jit_helper
def matmul(
    out: Floats,
    left: Floats,
    right: Floats,
    shape: tuple[int, int, int],
    accumulate: bool,
    prefetch_queue: PrefetchQueue | None,
) -> None:
    """Store or accumulate ``left[:rows, :depth] @ right[:depth, :columns]`` in `out`.

    `shape` is (rows, depth, columns). Whole tiles are read and written, so every operand must come
    from `allocate_tiled_zeros`. `left` may be transposed.
    """
    row_count, depth, column_count = shape
    for start in range(0, depth, _PANEL_DEPTH):
        stop = min(start + _PANEL_DEPTH, depth)
        for column in range(0, column_count, TILE_COLUMNS):
            for row in range(0, row_count, TILE_ROWS):
                if prefetch_queue is not None:
                    prefetch_next_rows(prefetch_queue)
                _multiply_tile(
                    out, left, right, (row, column, start, stop), accumulate or start > 0
                )


@intrinsic
def _transpose_block(_: Any, target: Any, source: Any, row: Any, column: Any) -> Any:
    """Store the transpose of the square block at ``source[row, column]``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vectors = VectorBuilder(context, builder, signature, values, _TRANSPOSE_WIDTH)
        row, column = values[2:]
        offsets = [row.type(offset) for offset in range(_TRANSPOSE_WIDTH)]
        block = [vectors.load(1, [builder.add(row, offset), column]) for offset in offsets]
        for bit in (1, 2, 4):  # exchange this bit of the row index and of the column index
            lanes = [k - bit + len(block) if k & bit else k for k in range(len(block))]
            block = [
                vectors.shuffle(block[i & ~bit], block[i | bit], [k + (i & bit) for k in lanes])
                for i in range(len(block))
            ]
        for offset, vector in zip(offsets, block, strict=True):
            vectors.store(0, [builder.add(column, offset), row], vector)

    return types.void(target, source, types.intp, types.intp), generate_code


@jit_helper
def transpose(target: Floats, source: Floats, row_count: int, column_count: int) -> None:
    """Store the transpose of ``source[:row_count, :column_count]``, on tiled arrays."""
    for row in range(0, row_count, _TRANSPOSE_WIDTH):
        for column in range(0, column_count, _TRANSPOSE_WIDTH):
            _transpose_block(target, source, row, column)


def allocate_tiled_zeros(row_count: int, column_count: int) -> Floats:
    """Allocate zeros padded to whole tiles, with each row aligned to a cache line."""
    row_count += max(TILE_ROWS, _TRANSPOSE_WIDTH)
    # An odd number of cache lines per row spreads a column over all cache sets.
    line_count = (-(-column_count // ROW_PADDING) * ROW_PADDING // CACHE_LINE_FLOATS + 1) | 1
    return allocate_aligned_zeros(row_count, line_count * CACHE_LINE_FLOATS)
