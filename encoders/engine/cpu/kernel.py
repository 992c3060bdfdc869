"""The fused CPU training step: gather, score, differentiate and update, one chunk at a time.

Threads share the parameters without locks (Hogwild).
"""

import numpy as np

from encoders.engine.config import (
    BIAS,
    BIAS_ACCUMULATOR,
    BIAS_INITIAL_ACCUMULATOR,
    Comparator,
    TrainerConfig,
)
from encoders.engine.cpu.gradients import accumulate_side_gradients, get_pool_range
from encoders.engine.cpu.jit import jit_helper, jit_kernel
from encoders.engine.cpu.memory import (
    PREFETCH_DISTANCE,
    PrefetchQueue,
    begin_prefetch,
    prefetch,
    prefetch_row,
)
from encoders.engine.cpu.relation_loss import accumulate_relation_gradients
from encoders.engine.cpu.row_ops import (
    EPSILON,
    ONE,
    ZERO,
    add,
    apply_adagrad,
    dot,
    fill,
)
from encoders.engine.cpu.workspace import Parameters, SideBuffers, Workspace
from encoders.engine.edges import EdgeIndex
from kg.utils.arrays import Ints


@jit_kernel
def train_chunks(
    parameters: Parameters,
    index: EdgeIndex,
    config: TrainerConfig,
    workspace: Workspace,
    chunks: Ints,
    draws: Ints,
    chunks_per_step: int,
) -> float:
    """Train on (start, stop) chunks of edges, and return the summed loss without the N3 penalty.

    ``draws[chunk, side]`` are random uint32 values that select the uniform negatives. Relation
    vectors are updated after every `chunks_per_step` chunks.
    """
    loss, queue = 0.0, workspace.prefetch_queue
    _sample_nodes(index, chunks[0], draws[0], queue)
    for c in range(len(chunks)):
        edges, is_last = index.edges[chunks[c, 0] : chunks[c, 1]], c + 1 == len(chunks)
        row_count = config.uniform + len(edges)
        for side in range(2):
            nodes = queue.rows[side * row_count :]
            _gather_rows(parameters, nodes, row_count, config, workspace.sides[side])
        if not is_last:
            _sample_nodes(index, chunks[c + 1], draws[c + 1], queue)
        if c + 2 < len(chunks):
            for edge in range(chunks[c + 2, 0], chunks[c + 2, 1], 4):
                prefetch(index.edges, edge, 0)
        for side in range(2):
            loss += accumulate_side_gradients(parameters, index, config, workspace, edges, side)
            if config.relation_weight > 0:
                loss += accumulate_relation_gradients(
                    parameters.relations, index.directed, config, workspace, edges, side
                )
        _update_nodes(parameters, config, workspace, row_count)
        if config.operator.has_parameters and (is_last or (c + 1) % chunks_per_step == 0):
            _update_relations(parameters, index, config, workspace)
    return loss


@jit_helper
def _sample_nodes(index: EdgeIndex, chunk: Ints, draws: Ints, queue: PrefetchQueue) -> None:
    """Queue the chunk's nodes for prefetching: the head side's rows, then the tail side's."""
    edges, row_count = index.edges[chunk[0] : chunk[1]], 0
    for side in range(2):
        start, pool_size = get_pool_range(index, edges, side)
        pool = index.candidates.nodes[start : start + pool_size]
        is_contiguous = pool[-1] - pool[0] < pool_size  # true of a single type; avoids a lookup
        for draw in draws[side]:
            position = (np.int64(draw) * pool_size) >> 32
            queue.rows[row_count] = pool[0] + position if is_contiguous else pool[position]
            row_count += 1
        for i in range(len(edges)):
            queue.rows[row_count] = edges[i, 2 * side]
            row_count += 1
    begin_prefetch(queue, row_count)


@jit_helper
def _prefetch_node(parameters: Parameters, nodes: Ints, position: int, row_count: int) -> None:
    if position < row_count:
        prefetch(parameters.node_state, nodes[position], 0)
        prefetch_row(parameters.nodes, nodes[position], min(parameters.nodes.shape[1], 128))


@jit_helper
def _gather_rows(
    parameters: Parameters, nodes: Ints, row_count: int, config: TrainerConfig, buffers: SideBuffers
) -> None:
    node_vectors, dim = parameters.nodes, parameters.nodes.shape[1]
    for j in range(row_count):
        _prefetch_node(parameters, nodes, j + PREFETCH_DISTANCE, row_count)
        buffers.nodes[j] = nodes[j]
        source, vector, gradient = node_vectors[nodes[j]], buffers.vectors[j], buffers.gradients[j]
        squared_norm = ZERO
        for k in range(dim):
            value = source[k]
            vector[k], gradient[k] = value, ZERO
            squared_norm += value * value
        buffers.squared_norms[j] = squared_norm
        buffers.biases[j], buffers.bias_gradients[j] = parameters.node_state[nodes[j], BIAS], ZERO
    if config.comparator == Comparator.COSINE:
        for j in range(row_count):
            vector = buffers.vectors[j]
            inverse_norm = ONE / np.sqrt(buffers.squared_norms[j] + EPSILON)
            buffers.inverse_norms[j] = inverse_norm
            for k in range(dim):
                vector[k] *= inverse_norm


@jit_helper
def _update_nodes(
    parameters: Parameters, config: TrainerConfig, workspace: Workspace, row_count: int
) -> None:
    nodes, learning_rate = parameters.nodes, config.learning_rate
    dim, first_accumulated = nodes.shape[1], len(nodes) - len(workspace.accumulated_gradients)
    for side in range(2):
        buffers = workspace.sides[side]
        for j in range(row_count):
            _prefetch_node(parameters, buffers.nodes, j + PREFETCH_DISTANCE, row_count)
            node, gradient = buffers.nodes[j], buffers.gradients[j]
            if config.comparator == Comparator.COSINE:
                unit_vector, inverse_norm = buffers.vectors[j], buffers.inverse_norms[j]
                radial = dot(gradient, unit_vector, dim)
                for k in range(dim):
                    gradient[k] = (gradient[k] - radial * unit_vector[k]) * inverse_norm
            if config.bias_rate > 0:
                state, d_bias = parameters.node_state[node], buffers.bias_gradients[j]
                state[BIAS_ACCUMULATOR] += d_bias * d_bias
                state[BIAS] -= (
                    config.bias_rate
                    * d_bias
                    / np.sqrt(state[BIAS_ACCUMULATOR] + BIAS_INITIAL_ACCUMULATOR)
                )
            if node >= first_accumulated:
                add(workspace.accumulated_gradients[node - first_accumulated], gradient, ONE, dim)
            else:
                apply_adagrad(nodes, parameters.node_state, node, gradient, learning_rate)


@jit_helper
def _update_relations(
    parameters: Parameters, index: EdgeIndex, config: TrainerConfig, workspace: Workspace
) -> None:
    relations, state = parameters.relations, parameters.relation_state
    for relation in range(len(index.directed)):
        if workspace.relation_touched[relation]:
            workspace.relation_touched[relation] = False
            for row in index.directed[relation]:
                gradient = workspace.relation_gradients[row]
                apply_adagrad(relations, state, row, gradient, config.learning_rate)
                fill(gradient, ZERO, relations.shape[1])
