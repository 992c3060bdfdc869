"""Filtered ranks in torch, for a GPU.

Scores are in float64. A GPU may round the products of equal vectors differently, and may compute
float32 products at reduced precision; in float64, the error is far below any real difference.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from encoders.engine.config import Comparator, Operator
from encoders.engine.edges import RankingTask
from encoders.engine.torch.step import DeviceTargetIndex, apply_operator, compute_scores
from kg.utils.arrays import Floats, Ints

QUERY_BLOCK_SIZE, _CANDIDATE_BLOCK_SIZE = 1024, 16384  # one block of scores: 128 MB
_TIE_TOLERANCE = 1e-10  # relative to the target's score
_MIN_SQUARED_DISTANCE = 1e-12


def compute_ranks_on_device(
    model: tuple[Any, Any, Any],
    operator: Operator,
    comparator: Comparator,
    task: RankingTask,
    edges: Ints,
    blocks: Iterable[tuple[int, Ints, Ints]],
    device: str,
) -> Floats:
    """Compute ranks of shape (len(edges), 2).

    `model` is (nodes, relations, biases). Each block is (side, candidate pool, edge indices).
    """
    nodes, relations, biases = (torch.as_tensor(array, device=device) for array in model)
    target_index = DeviceTargetIndex(task.targets, task.directed, device)
    triples, directions = (
        torch.as_tensor(array, device=device).long() for array in (edges, task.directed)
    )
    ranks = torch.ones(len(edges), 2, dtype=torch.float64, device=device)

    def gather_vectors(rows: torch.Tensor) -> torch.Tensor:
        vectors = nodes[rows].double()
        return normalize(vectors) if comparator == Comparator.COSINE else vectors

    for side, pool, block in blocks:
        rows = torch.as_tensor(block, device=device)
        anchors, targets = triples[rows, 2 - 2 * side], triples[rows, 2 * side]
        directed = directions[triples[rows, 1], side]
        queries = apply_operator(operator, gather_vectors(anchors), relations[directed].double())
        target_scores = compute_scores(
            comparator, queries[:, None], gather_vectors(targets)[:, None], _MIN_SQUARED_DISTANCE
        )
        target_scores = target_scores[:, 0] + biases[targets, None]
        tolerance = _TIE_TOLERANCE * target_scores.abs()
        for candidates in torch.as_tensor(pool, device=device).long().split(_CANDIDATE_BLOCK_SIZE):
            scores = compute_scores(
                comparator, queries, gather_vectors(candidates), _MIN_SQUARED_DISTANCE
            )
            margins = scores.add_(biases[candidates]).sub_(target_scores)
            margins.masked_fill_(
                target_index.contains(anchors[:, None], directed[:, None], candidates), -np.inf
            )
            ranks[rows, side] += (
                (margins > tolerance).sum(1) + (margins >= -tolerance).sum(1)
            ).double() / 2
    return ranks.cpu().numpy()
