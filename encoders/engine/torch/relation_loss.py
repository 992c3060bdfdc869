"""Relation prediction in plain torch: the reference for `engine.cpu.relation_loss`."""

from math import log

import torch
from torch import Tensor

from encoders.engine.config import TrainerConfig


def select_candidate_relations(config: TrainerConfig, anchors: Tensor, row_count: int) -> Tensor:
    """Return consecutive relation rows, cyclically, from the sum of each chunk's `anchors`."""
    offsets = torch.arange(min(config.relation_negatives, row_count), device=anchors.device)
    return (anchors.sum(-1, keepdim=True) + offsets) % row_count


def compute_relation_loss(
    config: TrainerConfig,
    endpoints: tuple[Tensor, Tensor],
    relations: Tensor,
    candidates: Tensor,
    is_masked: Tensor,
    row_count: int,
) -> Tensor:
    """Return the weighted softmax loss of `relations` against `candidates`, for bilinear scores.

    `endpoints` are the anchor and target vectors. The `candidates` are a sample of `row_count`.
    """
    anchors, targets = endpoints
    if config.operator.is_complex:
        (a, b), (c, d) = anchors.chunk(2, -1), targets.chunk(2, -1)
        pairs = torch.cat([a * c + b * d, a * d - b * c], -1)
    else:
        pairs = anchors * targets
    negatives = (pairs @ candidates.mT).masked_fill(is_masked, -torch.inf)
    positives = (pairs * relations).sum(-1, keepdim=True) + log(candidates.shape[-2] / row_count)
    logits = torch.cat([positives, negatives], -1)
    return -config.relation_weight * logits.log_softmax(-1)[..., 0].sum()
