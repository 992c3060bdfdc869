"""Relation prediction, compiled: a softmax over the relations that could join an edge's endpoints.

A bilinear score is the dot product of the relation vector with a product of the two endpoints, the
pair vector. One matrix product therefore scores all candidate relations for a chunk.
"""

import numpy as np

from encoders.engine.config import TrainerConfig
from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.losses import MASKED, compute_softmax_loss
from encoders.engine.cpu.operators import apply_operator, backpropagate_operator
from encoders.engine.cpu.products import backpropagate_product, score_candidates
from encoders.engine.cpu.row_ops import ONE, ZERO, add, assign, dot, f32, fill
from encoders.engine.cpu.sparse import sample_weights
from encoders.engine.cpu.workspace import Workspace
from kg.utils.arrays import Floats, Ints


@jit_helper
def accumulate_relation_gradients(
    relations: Floats,
    directed: Ints,
    config: TrainerConfig,
    workspace: Workspace,
    edges: Ints,
    side: int,
) -> float:
    """Accumulate the gradients of predicting each edge's relation, and return the weighted loss.

    The candidates are `config.relation_negatives` consecutive rows of `relations`, cyclically. The
    sum of the chunk's anchors serves as the random first row.
    """
    targets, anchors = workspace.sides[side], workspace.sides[1 - side]
    candidates, d_candidates, scores, scratch = workspace.relation_candidates
    products = workspace.products
    pairs, d_pairs, uniform = products.queries, products.query_gradients, config.uniform
    edge_count, dim, operator = len(edges), relations.shape[1], config.operator
    candidate_count = min(config.relation_negatives, len(relations))
    first_row = np.int64(0)

    for i in range(edge_count):
        first_row += edges[i, 2 - 2 * side]
        anchor, target = anchors.vectors[uniform + i], targets.vectors[uniform + i]
        relation = relations[directed[edges[i, 1], side]]
        fill(pairs[i], ZERO, dim)
        fill(scratch[0], ZERO, dim)
        backpropagate_operator(operator, target, anchor, relation, scratch[0], pairs[i], dim)
    for j in range(candidate_count):
        assign(candidates[j], relations[(first_row + j) % len(relations)], ONE, dim)
        fill(d_candidates[j], ZERO, dim)
    queue = workspace.prefetch_queue
    shape = candidate_count, dim, edge_count
    score_candidates(config, scores, candidates, shape, products, queue)
    log_sampling_rate = f32(np.log(candidate_count / len(relations)))
    for i in range(edge_count):
        row = directed[edges[i, 1], side]
        scores[candidate_count, i] = dot(pairs[i], relations[row], dim) + log_sampling_rate
        position = (row - first_row) % len(relations)
        if position < candidate_count:
            scores[position, i] = MASKED

    loss = compute_softmax_loss(scores, candidate_count, edge_count, workspace.temporaries)
    if config.gradient_samples:
        sample_weights(
            scores,
            (candidate_count, edge_count),
            config.gradient_samples,
            int(first_row),
            workspace.temporaries,
        )
    for j in range(candidate_count + 1):
        assign(scores[j], scores[j], f32(config.relation_weight), edge_count)

    backpropagate_product(config, scores, candidates, d_candidates, shape, products, queue)
    for j in range(candidate_count):
        row = (first_row + j) % len(relations)
        add(workspace.relation_gradients[row], d_candidates[j], ONE, dim)
        workspace.relation_touched[row % len(directed)] = True
    for i in range(edge_count):
        row, d_score = directed[edges[i, 1], side], scores[candidate_count, i]
        add(workspace.relation_gradients[row], pairs[i], d_score, dim)
        add(d_pairs[i], relations[row], d_score, dim)
        # The endpoints' gradients are those of a score with `d_pairs[i]` as the relation vector.
        anchor, target = anchors.vectors[uniform + i], targets.vectors[uniform + i]
        apply_operator(operator, scratch[0], anchor, d_pairs[i], dim)
        add(targets.gradients[uniform + i], scratch[0], ONE, dim)
        d_anchor = anchors.gradients[uniform + i]
        backpropagate_operator(operator, target, anchor, d_pairs[i], d_anchor, scratch[0], dim)
    return config.relation_weight * loss
