"""Type-constrained filtered ranks of edge endpoints, in bounded memory."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from encoders.distributed import get_thread_count
from encoders.engine.config import HEAD, TAIL, Comparator, Operator
from encoders.engine.cpu.jit import jit_kernel
from encoders.engine.cpu.matmul import allocate_tiled_zeros, matmul, transpose
from encoders.engine.cpu.operators import apply_operator
from encoders.engine.cpu.row_ops import ONE, assign, dot, f32, lower_bound
from encoders.engine.edges import RankingTask, TargetIndex
from encoders.hardware import to_numpy
from kg.utils.arrays import Floats, Ints, normalize_rows

_QUERY_BLOCK_SIZE, _CANDIDATE_BLOCK_SIZE = 256, 240  # a block of scores fits the L2 cache


class _RankingModel(NamedTuple):
    nodes: Floats
    relations: Floats
    operator: Operator
    offsets: Floats  # subtracted from each dot product: |x|² / 2 to rank by distance
    biases: Floats


class _RankingBuffers(NamedTuple):
    queries: Floats
    query_columns: Floats
    candidates: Floats
    scores: Floats
    target_terms: Floats  # each target's score without its bias, its distance, and its bias
    counts: Ints  # candidates that score higher than the target, and tied ones
    cursors: Ints  # each query's remaining true targets, as a range of keys


def compute_filtered_ranks(
    nodes: Any,
    relations: Any,
    operator: Operator,
    comparator: Comparator,
    task: RankingTask,
    edges: Ints,
    biases: Any = None,
    device: str = "cpu",
) -> Floats:
    """Rank each edge's head and tail: shape (len(edges), 2). Ties get their mean rank.

    `nodes`, `relations` and `biases` are arrays or tensors. `biases` require `Comparator.DISTANCE`.
    """
    model = nodes, relations, np.zeros(len(nodes), np.float32) if biases is None else biases
    if device == "cpu" or device.startswith("mps"):  # MPS has no float64
        nodes, relations, biases = map(to_numpy, model)
        return _compute_ranks_on_cpu(nodes, relations, biases, operator, comparator, task, edges)
    from encoders.engine.torch.ranking import QUERY_BLOCK_SIZE, compute_ranks_on_device

    blocks = _iterate_blocks(task, edges, QUERY_BLOCK_SIZE)
    return compute_ranks_on_device(model, operator, comparator, task, edges, blocks, device)


def _iterate_blocks(
    task: RankingTask, edges: Ints, block_size: int
) -> Iterator[tuple[int, Ints, Ints]]:
    """Yield a side, a candidate pool, and the indices of up to `block_size` edges that use it."""
    for side in (HEAD, TAIL):
        pools = task.candidates.pool_indices[edges[:, 1], side]
        for pool in np.unique(pools):
            candidates = task.candidates.nodes[slice(*task.candidates.offsets[pool : pool + 2])]
            edge_indices = np.flatnonzero(pools == pool)
            for start in range(0, len(edge_indices), block_size):
                yield side, candidates, edge_indices[start : start + block_size]


def _compute_ranks_on_cpu(
    nodes: Floats,
    relations: Floats,
    biases: Floats,
    operator: Operator,
    comparator: Comparator,
    task: RankingTask,
    edges: Ints,
) -> Floats:
    if comparator == Comparator.COSINE:
        nodes = normalize_rows(nodes)
    offsets = np.zeros(len(nodes), np.float32)
    if comparator == Comparator.DISTANCE:
        offsets = np.einsum("ij,ij->i", nodes, nodes) / 2
    model = _RankingModel(nodes, relations, operator, offsets, np.ascontiguousarray(biases))
    ranks = np.empty((len(edges), 2))
    thread_count = get_thread_count()
    free_buffers: SimpleQueue[_RankingBuffers] = SimpleQueue()
    for _ in range(thread_count):
        free_buffers.put(_allocate_buffers(nodes.shape[1]))

    def rank_block(side: int, candidates: Ints, block: Ints) -> None:
        buffers = free_buffers.get()
        try:
            _count_higher_and_tied(
                model, task.directed, task.targets, candidates, edges[block], side, buffers
            )
            higher_counts, tie_counts = buffers.counts[:, : len(block)]
            ranks[block, side] = 1 + higher_counts + tie_counts / 2
        finally:
            free_buffers.put(buffers)

    with ThreadPoolExecutor(thread_count) as executor:
        blocks = _iterate_blocks(task, edges, _QUERY_BLOCK_SIZE)
        list(executor.map(lambda block: rank_block(*block), blocks))
    return ranks


def _allocate_buffers(dim: int) -> _RankingBuffers:
    return _RankingBuffers(
        allocate_tiled_zeros(_QUERY_BLOCK_SIZE, dim),
        allocate_tiled_zeros(dim, _QUERY_BLOCK_SIZE),
        allocate_tiled_zeros(max(_QUERY_BLOCK_SIZE, _CANDIDATE_BLOCK_SIZE), dim),
        allocate_tiled_zeros(max(_QUERY_BLOCK_SIZE, _CANDIDATE_BLOCK_SIZE), _QUERY_BLOCK_SIZE),
        np.zeros((3, _QUERY_BLOCK_SIZE), np.float32),
        np.zeros((2, _QUERY_BLOCK_SIZE), np.int32),
        np.zeros((_QUERY_BLOCK_SIZE, 3), np.int64),
    )


@jit_kernel
def _count_higher_and_tied(
    model: _RankingModel,
    directed: Ints,
    targets: TargetIndex,
    pool: Ints,
    edges: Ints,
    side: int,
    buffers: _RankingBuffers,
) -> None:
    query_count, dim, keys = len(edges), model.nodes.shape[1], targets.keys
    scores, higher_counts, tie_counts = buffers.scores, buffers.counts[0], buffers.counts[1]
    target_scores, target_distances, target_biases = (
        buffers.target_terms[0],
        buffers.target_terms[1],
        buffers.target_terms[2],
    )
    for i in range(query_count):
        anchor, relation = edges[i, 2 - 2 * side], directed[edges[i, 1], side]
        apply_operator(
            model.operator, buffers.queries[i], model.nodes[anchor], model.relations[relation], dim
        )
        assign(buffers.candidates[i], model.nodes[edges[i, 2 * side]], ONE, dim)
        base, end = relation * len(model.nodes), targets.offsets[anchor + 1]
        buffers.cursors[i, 0] = lower_bound(keys, targets.offsets[anchor], end, base)
        buffers.cursors[i, 1], buffers.cursors[i, 2] = end, base
    transpose(buffers.query_columns, buffers.queries, query_count, dim)
    # Targets go through the same product as the candidates, so that equal vectors tie exactly.
    matmul(
        scores,
        buffers.candidates,
        buffers.query_columns,
        (query_count, dim, query_count),
        False,
        None,
    )
    for i in range(query_count):
        target_scores[i] = scores[i, i] - model.offsets[edges[i, 2 * side]]
        squared = dot(buffers.queries[i], buffers.queries[i], dim) - 2 * target_scores[i]
        target_distances[i] = np.sqrt(max(squared, 1e-12))
        target_biases[i] = model.biases[edges[i, 2 * side]]
        higher_counts[i] = tie_counts[i] = 0

    for start in range(0, len(pool), _CANDIDATE_BLOCK_SIZE):
        block = pool[start : start + _CANDIDATE_BLOCK_SIZE]
        for j in range(len(block)):
            assign(buffers.candidates[j], model.nodes[block[j]], ONE, dim)
        matmul(
            scores,
            buffers.candidates,
            buffers.query_columns,
            (len(block), dim, query_count),
            False,
            None,
        )
        for i in range(query_count):
            cursor, end, base = buffers.cursors[i, 0], buffers.cursors[i, 1], buffers.cursors[i, 2]
            while cursor < end and keys[cursor] - base <= block[-1]:
                scores[lower_bound(block, 0, len(block), keys[cursor] - base), i] = -np.inf
                cursor += 1
            buffers.cursors[i, 0] = cursor
        for j in range(len(block)):
            row, offset, bias = scores[j], model.offsets[block[j]], model.biases[block[j]]
            for i in range(query_count):
                # A candidate ranks higher if its distance < the target's distance + bias_gap.
                # Squaring gives a score threshold: the target's score if the biases are equal.
                bias_gap = bias - target_biases[i]
                threshold = target_scores[i] - bias_gap * (
                    target_distances[i] + f32(0.5) * bias_gap
                )
                score, is_reachable = row[i] - offset, target_distances[i] + bias_gap > 0
                higher_counts[i] += (score > threshold) & is_reachable
                tie_counts[i] += (score == threshold) & is_reachable
