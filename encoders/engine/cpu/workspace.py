"""The fused kernel's parameters and scratch buffers."""

from typing import Any, NamedTuple

import numpy as np

from encoders.engine.config import TrainerConfig
from encoders.engine.cpu.matmul import allocate_tiled_zeros
from encoders.engine.cpu.memory import PrefetchQueue
from encoders.engine.cpu.products import ProductBuffers, allocate_product_buffers
from kg.utils.arrays import Bools, Floats, Ints


class Parameters(NamedTuple):
    """Vectors, and each row's Adagrad accumulators and bias: arrays, or tensors on a GPU."""

    nodes: Any
    node_state: Any
    relations: Any
    relation_state: Any


class SideBuffers(NamedTuple):
    """The gathered rows of a chunk for one side: uniform negatives, then the edges' endpoints."""

    nodes: Ints
    vectors: Floats
    squared_norms: Floats
    inverse_norms: Floats  # before normalization, for the cosine
    gradients: Floats
    biases: Floats
    bias_gradients: Floats


class RelationBuffers(NamedTuple):
    """The candidates of relation prediction."""

    vectors: Floats
    gradients: Floats
    scores: Floats
    scratch: Floats


class Workspace(NamedTuple):
    """One thread's scratch memory."""

    sides: tuple[SideBuffers, SideBuffers]
    products: ProductBuffers
    scores: Floats
    score_offsets: Floats  # each shared candidate's bias and log-Q correction
    inverse_distances: Floats
    temporaries: Floats
    relation_gradients: Floats
    relation_touched: Bools
    relation_candidates: RelationBuffers
    score_rows: Ints  # each node's row of scores; the last row for a non-candidate
    prefetch_queue: PrefetchQueue
    accumulated_gradients: Floats  # of the last nodes, whose vectors another model computes


def allocate_workspace(
    parameters: Parameters, config: TrainerConfig, accumulated_count: int
) -> Workspace:
    """Allocate a workspace that accumulates the gradients of the last `accumulated_count` nodes."""
    row_count, chunk_size = config.uniform + config.chunk, config.chunk
    dim = parameters.nodes.shape[1]
    scores = allocate_tiled_zeros(row_count + 2, chunk_size)
    candidate_count = config.relation_negatives if config.relation_weight else 0

    def allocate_side() -> SideBuffers:
        squared_norms, inverse_norms, biases, bias_gradients = np.zeros((4, row_count), np.float32)
        vectors, gradients = (
            allocate_tiled_zeros(row_count, dim),
            allocate_tiled_zeros(row_count, dim),
        )
        return SideBuffers(
            np.zeros(row_count, np.int32),
            vectors,
            squared_norms,
            inverse_norms,
            gradients,
            biases,
            bias_gradients,
        )

    return Workspace(
        sides=(allocate_side(), allocate_side()),
        products=allocate_product_buffers(max(row_count, candidate_count), dim, chunk_size),
        scores=scores,
        score_offsets=np.zeros(row_count, np.float32),
        inverse_distances=allocate_tiled_zeros(row_count + 2, chunk_size),
        temporaries=allocate_tiled_zeros(2, chunk_size),
        relation_gradients=allocate_tiled_zeros(*parameters.relations.shape),
        relation_touched=np.zeros(len(parameters.relations), bool),
        relation_candidates=RelationBuffers(
            allocate_tiled_zeros(candidate_count, dim),
            allocate_tiled_zeros(candidate_count, dim),
            allocate_tiled_zeros(candidate_count + 1, chunk_size),
            allocate_tiled_zeros(1, dim),
        ),
        score_rows=np.full(len(parameters.nodes) * config.exclude_true, len(scores) - 1, np.uint16),
        prefetch_queue=PrefetchQueue(
            parameters.nodes,
            parameters.node_state,
            np.zeros(2 * row_count, np.int32),
            np.zeros(1, np.int64),
        ),
        accumulated_gradients=np.zeros((accumulated_count, dim), np.float32),
    )
