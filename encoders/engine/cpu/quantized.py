"""Dot products in int16, for which x86 has twice the multiply-adds per instruction of float32.

Each row is scaled to a Euclidean norm just below 2**15, so no sum overflows int32. The error of
``q.x`` has a standard deviation of 1.3e-5 ``|q| |x|``, at any dimension. Entries k and
``k + pair_count`` of a row share one 32-bit word.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.matmul import TILE_COLUMNS, TILE_ROWS, allocate_tiled_zeros, transpose
from encoders.engine.cpu.memory import PrefetchQueue, prefetch_next_rows
from encoders.engine.cpu.row_ops import ONE, dot, f32
from encoders.engine.cpu.simd import CPU_FEATURES, FLOAT, INT32, VectorBuilder
from kg.utils.arrays import Floats

HAS_FAST_INT16 = "+avx2" in CPU_FEATURES
MAX_RELATIVE_ERROR = f32(5e-5)  # four standard deviations
_QUANTIZED_NORM = f32(32700)
_MIN_SQUARED_NORM = f32(1e-30)
_ROUNDING_OFFSET = 1.5 * 2**23  # adding it leaves a float32's nearest integer in the low bits
_PACK_WIDTH = 16


class QuantizedBuffers(NamedTuple):
    """The packed operands, as bit patterns in float32 arrays, and the scale of each row."""

    candidates: Floats
    queries: Floats
    scales: Floats  # row 0 for the candidates, row 1 for the queries


def allocate_quantized_buffers(
    candidate_count: int, query_count: int, dim: int
) -> QuantizedBuffers:
    """Allocate the buffers of `multiply_quantized`."""
    return QuantizedBuffers(
        allocate_tiled_zeros(candidate_count, _count_pairs.py_func(dim)),  # type: ignore[attr-defined]
        allocate_tiled_zeros(query_count, _count_pairs.py_func(dim)),  # type: ignore[attr-defined]
        allocate_tiled_zeros(2, max(candidate_count + TILE_ROWS, query_count)),
    )


@jit_helper
def multiply_quantized(
    scores: Floats,
    candidates: Floats,
    queries: Floats,
    query_columns: Floats,
    shape: tuple[int, int, int],
    buffers: QuantizedBuffers,
    queue: PrefetchQueue,
) -> None:
    """Store ``candidates @ queries.T``. `shape` is (candidates, dim, queries).

    The operands must come from `allocate_tiled_zeros`, and be zero past column `dim`.
    """
    candidate_count, dim, query_count = shape
    pair_count = _count_pairs(dim)
    _quantize_rows(buffers.queries, buffers.scales[1], queries, query_count, dim)
    transpose(query_columns, buffers.queries, query_count, pair_count)
    _quantize_rows(buffers.candidates, buffers.scales[0], candidates, candidate_count, dim)
    for row in range(0, candidate_count, TILE_ROWS):
        for column in range(0, query_count, TILE_COLUMNS):
            prefetch_next_rows(queue)
            bounds = row, column, pair_count
            _multiply_tile(scores, buffers.candidates, query_columns, buffers.scales, bounds)


@jit_helper
def _count_pairs(dim: int) -> int:
    return -(-dim // (2 * _PACK_WIDTH)) * _PACK_WIDTH


@jit_helper
def _quantize_rows(packed: Floats, scales: Floats, rows: Floats, row_count: int, dim: int) -> None:
    pair_count = _count_pairs(dim)
    for i in range(row_count):
        scales[i] = np.sqrt(dot(rows[i], rows[i], dim) + _MIN_SQUARED_NORM) / _QUANTIZED_NORM
    for i in range(row_count):
        factor = ONE / scales[i]
        for k in range(0, pair_count, _PACK_WIDTH):
            _pack_pairs(packed, rows, (i, k, k + pair_count), factor)


@intrinsic
def _pack_pairs(_: Any, packed: Any, rows: Any, indices: Any, factor: Any) -> Any:
    """Scale and round a vector at each of two columns of a row, and store them at the first."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vectors = VectorBuilder(context, builder, signature, values, _PACK_WIDTH)
        row, *columns = cgutils.unpack_tuple(builder, values[2])
        words, halves = ir.VectorType(INT32, _PACK_WIDTH), []
        for column in columns:
            total = cgutils.alloca_once_value(builder, vectors.broadcast(FLOAT(_ROUNDING_OFFSET)))
            vectors.add_product(total, values[3], vectors.load(1, [row, column]))
            halves.append(builder.bitcast(builder.load(total), words))
        low = builder.and_(halves[0], vectors.broadcast(INT32(0xFFFF)))
        high = builder.shl(halves[1], vectors.broadcast(INT32(16)))
        vectors.store(0, [row, columns[0]], builder.or_(low, high))

    return types.void(packed, rows, types.UniTuple(types.intp, 3), types.float32), generate_code


@intrinsic
def _multiply_tile(_: Any, out: Any, left: Any, right: Any, scales: Any, bounds: Any) -> Any:
    """Store one tile of the scaled product of ``left[row:, :depth]`` and ``right[:, column:]``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vectors = VectorBuilder(context, builder, signature, values, TILE_COLUMNS)
        row, column, depth = cgutils.unpack_tuple(builder, values[4])
        rows = [builder.add(row, row.type(offset)) for offset in range(TILE_ROWS)]
        words, lanes = ir.VectorType(INT32, TILE_COLUMNS), list(range(2 * TILE_COLUMNS))

        def unpack_pairs(packed: Any) -> Any:
            halves = builder.bitcast(packed, ir.VectorType(ir.IntType(16), len(lanes)))
            return builder.sext(halves, ir.VectorType(INT32, len(lanes)))

        sums = [cgutils.alloca_once_value(builder, words(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            panel = unpack_pairs(vectors.load(2, [loop.index, column], words))
            for total, i in zip(sums, rows, strict=True):
                factor = unpack_pairs(vectors.broadcast(vectors.load(1, [i, loop.index], INT32)))
                products = builder.mul(factor, panel)
                # LLVM compiles this sum of adjacent products to pmaddwd.
                even, odd = (vectors.shuffle(products, products, lanes[k::2]) for k in range(2))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        column_scales = vectors.load(3, [row.type(1), column])
        for total, i in zip(sums, rows, strict=True):
            row_scale = vectors.broadcast(vectors.load(3, [row.type(0), i], FLOAT))
            products = builder.sitofp(builder.load(total), vectors.float_vector)
            vectors.store(
                0, [i, column], builder.fmul(builder.fmul(products, row_scale), column_scales)
            )

    return types.void(out, left, right, scales, types.UniTuple(types.intp, 3)), generate_code
