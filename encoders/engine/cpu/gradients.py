"""The forward and backward pass of the fused kernel, for one side of a chunk.

A side's rows are its uniform negatives followed by its edges' endpoints; the first
``uniform + in_batch`` are candidates shared by all queries. Each query has two more candidates,
scored in the last two rows: its anchor, then its target.
"""

import numpy as np

from encoders.engine.config import (
    Comparator,
    Loss,
    TrainerConfig,
)
from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.losses import MASKED, compute_ranking_loss, compute_softmax_loss
from encoders.engine.cpu.memory import PREFETCH_DISTANCE, prefetch, prefetch_row
from encoders.engine.cpu.operators import add_n3_gradient, apply_operator, backpropagate_operator
from encoders.engine.cpu.products import backpropagate_product, is_quantized, score_candidates
from encoders.engine.cpu.quantized import MAX_RELATIVE_ERROR
from encoders.engine.cpu.row_ops import (
    ONE,
    ZERO,
    add,
    assign,
    dot,
    f32,
    fill,
    lower_bound,
)
from encoders.engine.cpu.sparse import sample_weights
from encoders.engine.cpu.workspace import Parameters, SideBuffers, Workspace
from encoders.engine.edges import EdgeIndex, TargetIndex
from kg.utils.arrays import Floats, Ints

MIN_SQUARED_DISTANCE = f32(1e-6)  # about the rounding error of |q|² + |x|² - 2 q.x


@jit_helper
def get_pool_range(index: EdgeIndex, edges: Ints, side: int) -> tuple[int, int]:
    """Return the offset and the size of the chunk's candidate pool for `side`."""
    offsets, pool = index.candidates.offsets, index.candidates.pool_indices[edges[0, 1], side]
    return offsets[pool], offsets[pool + 1] - offsets[pool]


@jit_helper
def accumulate_side_gradients(
    parameters: Parameters,
    index: EdgeIndex,
    config: TrainerConfig,
    workspace: Workspace,
    edges: Ints,
    side: int,
) -> float:
    """Accumulate the gradients of predicting `side` of each edge, and return the loss."""
    targets, anchors = workspace.sides[side], workspace.sides[1 - side]
    edge_count, dim, uniform = len(edges), parameters.nodes.shape[1], config.uniform
    shared_count = uniform + min(config.in_batch, edge_count)
    products, scores, relations = workspace.products, workspace.scores, parameters.relations
    queries = products.queries

    for j in range(shared_count * config.correct_sampling):
        prefetch(index.endpoint_frequencies, side, targets.nodes[j])
    for i in range(edge_count):
        _prefetch_relation(relations, index.directed, edges, i + PREFETCH_DISTANCE, side)
        relation = relations[index.directed[edges[i, 1], side]]
        apply_operator(config.operator, queries[i], anchors.vectors[uniform + i], relation, dim)
    shape = shared_count, dim, edge_count
    score_candidates(config, scores, targets.vectors, shape, products, workspace.prefetch_queue)
    for i in range(edge_count):
        anchor = anchors.vectors[uniform + i]
        scores[shared_count, i] = dot(queries[i], anchor, dim) if config.anchor_negative else ZERO
        scores[shared_count + 1, i] = dot(queries[i], targets.vectors[uniform + i], dim)
    if config.comparator == Comparator.DISTANCE:
        _convert_to_distances(config, workspace, targets, anchors, shared_count, edge_count, dim)
    _adjust_scores(index, config, workspace, edges, side, shared_count)
    if config.exclude_true:
        _mask_true_targets(index.targets, index.directed, workspace, edges, side, shared_count)

    if config.loss == Loss.RANKING:
        loss = compute_ranking_loss(
            scores, shared_count + 1, edge_count, config.margin, workspace.temporaries
        )
    else:
        loss = compute_softmax_loss(scores, shared_count + 1, edge_count, workspace.temporaries)
    if config.gradient_samples:
        seed = np.int64(targets.nodes[0]) + targets.nodes[uniform] + anchors.nodes[uniform]
        sample_weights(
            scores, (shared_count, edge_count), config.gradient_samples, seed, workspace.temporaries
        )

    _backpropagate_scores(config, workspace, targets, anchors, shared_count, edge_count, dim)
    for i in range(edge_count):
        for matrix in (relations, workspace.relation_gradients):
            _prefetch_relation(matrix, index.directed, edges, i + PREFETCH_DISTANCE, side)
        directed = index.directed[edges[i, 1], side]
        workspace.relation_touched[edges[i, 1]] = True
        relation, d_relation = relations[directed], workspace.relation_gradients[directed]
        anchor, d_anchor = anchors.vectors[uniform + i], anchors.gradients[uniform + i]
        backpropagate_operator(
            config.operator,
            products.query_gradients[i],
            anchor,
            relation,
            d_anchor,
            d_relation,
            dim,
        )
        if config.cubic_penalty > 0:
            # Each endpoint counts twice: as this side's anchor and as the other side's target.
            add_n3_gradient(config.operator, d_anchor, anchor, 2 * config.cubic_penalty, dim)
            if config.operator.regularizes_relations:
                add_n3_gradient(config.operator, d_relation, relation, config.cubic_penalty, dim)
    return loss


@jit_helper
def _prefetch_relation(matrix: Floats, directed: Ints, edges: Ints, edge: int, side: int) -> None:
    if edge < len(edges):
        prefetch_row(matrix, directed[edges[edge, 1], side], min(matrix.shape[1], 128))


@jit_helper
def _convert_to_distances(
    config: TrainerConfig,
    workspace: Workspace,
    targets: SideBuffers,
    anchors: SideBuffers,
    shared_count: int,
    edge_count: int,
    dim: int,
) -> None:
    """Convert the dot products in `workspace.scores` to negative Euclidean distances."""
    query_squares, per_query_squares = workspace.temporaries[0], workspace.temporaries[1]
    for i in range(edge_count):
        query = workspace.products.queries[i]
        query_squares[i] = dot(query, query, dim)
    for j in range(shared_count + 2):
        squares, candidate_square, min_squared = query_squares, ZERO, MIN_SQUARED_DISTANCE
        if j < shared_count:
            candidate_square = targets.squared_norms[j]
            if is_quantized(config):  # the gradient is divided by the distance
                min_squared += f32(2) * MAX_RELATIVE_ERROR * candidate_square
        else:
            squares = per_query_squares
            endpoints = anchors if j == shared_count else targets
            assign(squares, endpoints.squared_norms[config.uniform :], ONE, edge_count)
            add(squares, query_squares, ONE, edge_count)
        row, inverses = workspace.scores[j], workspace.inverse_distances[j]
        for i in range(edge_count):
            squared = max(squares[i] + candidate_square - f32(2) * row[i], min_squared)
            inverse = ONE / np.sqrt(squared)
            inverses[i] = inverse
            row[i] = -squared * inverse


@jit_helper
def _adjust_scores(
    index: EdgeIndex,
    config: TrainerConfig,
    workspace: Workspace,
    edges: Ints,
    side: int,
    shared_count: int,
) -> None:
    """Add the biases and the log-Q correction, and mask each query's own endpoints."""
    uniform, pool_size = config.uniform, get_pool_range(index, edges, side)[1]
    nodes = workspace.sides[side].nodes
    targets, anchors = nodes[uniform:], workspace.sides[1 - side].nodes[uniform:]
    biases = workspace.sides[side].biases
    offsets = workspace.score_offsets
    assign(offsets, biases, ONE, shared_count)
    if config.correct_sampling:
        for j in range(shared_count):
            frequency = index.endpoint_frequencies[side, nodes[j]]
            offsets[j] -= np.log(f32(uniform / pool_size + (shared_count - uniform) * frequency))
    for j in range(shared_count):
        node, row, bias = nodes[j], workspace.scores[j], offsets[j]
        for i in range(len(edges)):
            row[i] = MASKED if (node == targets[i]) | (node == anchors[i]) else row[i] + bias
    pools = index.candidates.pool_indices[edges[0, 1]]
    can_use_anchor = config.anchor_negative and pools[0] == pools[1]
    add(workspace.scores[shared_count], workspace.sides[1 - side].biases[uniform:], ONE, len(edges))
    add(workspace.scores[shared_count + 1], biases[uniform:], ONE, len(edges))
    for i in range(len(edges)):
        if not can_use_anchor or anchors[i] == targets[i]:
            workspace.scores[shared_count, i] = MASKED


@jit_helper
def _mask_true_targets(
    target_index: TargetIndex,
    directed: Ints,
    workspace: Workspace,
    edges: Ints,
    side: int,
    shared_count: int,
) -> None:
    nodes, score_rows, scores = workspace.sides[side].nodes, workspace.score_rows, workspace.scores
    node_count, keys = len(score_rows), target_index.keys
    sentinel_row = len(scores) - 1  # absorbs the writes for non-candidates, which avoids a branch
    for j in range(shared_count):
        score_rows[nodes[j]] = j
    for i in range(len(edges)):
        anchor, base = edges[i, 2 - 2 * side], directed[edges[i, 1], side] * node_count
        start = lower_bound(
            keys, target_index.offsets[anchor], target_index.offsets[anchor + 1], base
        )
        stop = lower_bound(keys, start, target_index.offsets[anchor + 1], base + node_count)
        if scores[shared_count, i] != MASKED and _contains(keys, start, stop, base + anchor):
            scores[shared_count, i] = MASKED
        if stop - start > 64 * shared_count:  # a hub: search its targets instead
            for j in range(shared_count):
                if _contains(keys, start, stop, base + nodes[j]):
                    scores[j, i] = MASKED
        else:
            for key in keys[start:stop]:
                scores[score_rows[np.uint64(key - base)], i] = MASKED
    for j in range(shared_count):  # a node that was sampled twice is masked in its last row only
        if score_rows[nodes[j]] != j:
            assign(scores[j], scores[score_rows[nodes[j]]], ONE, len(edges))
    for j in range(shared_count):
        score_rows[nodes[j]] = sentinel_row


@jit_helper
def _contains(sorted_values: Ints, start: int, stop: int, value: int) -> bool:
    position = lower_bound(sorted_values, start, stop, value)
    return position < stop and sorted_values[position] == value


@jit_helper
def _backpropagate_scores(
    config: TrainerConfig,
    workspace: Workspace,
    targets: SideBuffers,
    anchors: SideBuffers,
    shared_count: int,
    edge_count: int,
    dim: int,
) -> None:
    """Compute the query gradients, and accumulate the candidate gradients."""
    weights, products = workspace.scores, workspace.products
    queries, d_queries = products.queries, products.query_gradients
    if config.bias_rate > 0:
        for j in range(shared_count):
            row, total = weights[j], ZERO
            for i in range(edge_count):
                total += row[i]
            targets.bias_gradients[j] += total
        add(anchors.bias_gradients[config.uniform :], weights[shared_count], ONE, edge_count)
        add(targets.bias_gradients[config.uniform :], weights[shared_count + 1], ONE, edge_count)
    # The gradient of -|q - x| is that of q.x over the distance, minus a multiple of q or of x.
    is_distance = config.comparator == Comparator.DISTANCE
    weight_sums = workspace.temporaries[0]
    if is_distance:
        fill(weight_sums, ZERO, edge_count)
        for j in range(shared_count + 2):
            row, inverses, self_weight = weights[j], workspace.inverse_distances[j], ZERO
            for i in range(edge_count):
                row[i] *= inverses[i]
                weight_sums[i] += row[i]
                self_weight += row[i]
            if j < shared_count:
                add(targets.gradients[j], targets.vectors[j], -self_weight, dim)

    shape, queue = (shared_count, dim, edge_count), workspace.prefetch_queue
    backpropagate_product(
        config, weights, targets.vectors, targets.gradients, shape, products, queue
    )
    for j in range(shared_count if config.anchor_negative else shared_count + 1, shared_count + 2):
        endpoints, is_last = anchors if j == shared_count else targets, j > shared_count
        for i in range(edge_count):
            vector = endpoints.vectors[config.uniform + i]
            gradient = endpoints.gradients[config.uniform + i]
            query, d_query, weight = queries[i], d_queries[i], weights[j, i]
            self_weight = weight if is_distance else ZERO
            query_weight = weight_sums[i] if is_distance and is_last else ZERO
            for k in range(dim):
                query_value, value = query[k], vector[k]
                d_query[k] += weight * value - query_weight * query_value
                gradient[k] += weight * query_value - self_weight * value
