"""The product of candidates and queries, and its gradients: exact, or approximate and faster.

`shape` is (candidate count, dim, query count), and `scores` has one column per query.
"""

from typing import NamedTuple

from encoders.engine.config import TrainerConfig
from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.matmul import TILE_ROWS, allocate_tiled_zeros, matmul, transpose
from encoders.engine.cpu.memory import PrefetchQueue
from encoders.engine.cpu.quantized import (
    HAS_FAST_INT16,
    QuantizedBuffers,
    allocate_quantized_buffers,
    multiply_quantized,
)
from encoders.engine.cpu.row_ops import add
from encoders.engine.cpu.sparse import (
    SparseRows,
    allocate_sparse_rows,
    compress_weights,
    multiply_sparse,
)
from kg.utils.arrays import Floats


class ProductBuffers(NamedTuple):
    """The queries, their gradients, and the scratch memory of the products."""

    queries: Floats
    query_gradients: Floats
    query_columns: Floats
    quantized: QuantizedBuffers
    weights_by_candidate: SparseRows
    weights_by_query: SparseRows


def allocate_product_buffers(candidate_count: int, dim: int, query_count: int) -> ProductBuffers:
    """Allocate the buffers for products of at most this shape."""
    return ProductBuffers(
        allocate_tiled_zeros(query_count, dim),
        allocate_tiled_zeros(query_count, dim),
        allocate_tiled_zeros(dim + 16, query_count),
        allocate_quantized_buffers(candidate_count, query_count, dim),
        allocate_sparse_rows(candidate_count, query_count),
        allocate_sparse_rows(query_count, candidate_count),
    )


@jit_helper
def is_quantized(config: TrainerConfig) -> bool:
    """Return whether `score_candidates` computes in int16."""
    return HAS_FAST_INT16 and config.quantize_scores


@jit_helper
def score_candidates(
    config: TrainerConfig,
    scores: Floats,
    candidates: Floats,
    shape: tuple[int, int, int],
    buffers: ProductBuffers,
    queue: PrefetchQueue,
) -> None:
    """Store ``candidates @ buffers.queries.T`` in `scores`."""
    queries, columns = buffers.queries, buffers.query_columns
    if is_quantized(config):
        multiply_quantized(scores, candidates, queries, columns, shape, buffers.quantized, queue)
    else:
        transpose(columns, queries, shape[2], shape[1])
        matmul(scores, candidates, columns, shape, False, queue)


@jit_helper
def backpropagate_product(
    config: TrainerConfig,
    weights: Floats,
    candidates: Floats,
    d_candidates: Floats,
    shape: tuple[int, int, int],
    buffers: ProductBuffers,
    queue: PrefetchQueue,
) -> None:
    """Store `buffers.query_gradients` and add to `d_candidates`, from the scores' gradients."""
    candidate_count, dim, query_count = shape
    queries, d_queries = buffers.queries, buffers.query_gradients
    if config.gradient_samples:
        by_candidate, by_query = buffers.weights_by_candidate, buffers.weights_by_query
        compress_weights(weights, (candidate_count, query_count), by_candidate, by_query)
        multiply_sparse(d_candidates, by_candidate, queries, candidate_count, dim, True, queue)
        multiply_sparse(d_queries, by_query, candidates, query_count, dim, False, queue)
        return
    matmul(d_queries, weights.T, candidates, (query_count, candidate_count, dim), False, queue)
    # The last tile would add to rows of `d_candidates` that belong to no candidate.
    tiled_count = candidate_count // TILE_ROWS * TILE_ROWS
    matmul(d_candidates, weights, queries, (tiled_count, query_count, dim), True, queue)
    for j in range(tiled_count, candidate_count):
        for i in range(query_count):
            add(d_candidates[j], queries[i], weights[j, i], dim)
