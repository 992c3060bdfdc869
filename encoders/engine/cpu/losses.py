"""The losses, compiled. Each returns the summed loss and overwrites `scores` with its gradient.

`scores` has one column per query and one row per candidate. `target_row` is the last row in use.
"""

import numpy as np

from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.row_ops import (
    ONE,
    ZERO,
    add,
    assign,
    compute_fast_exp,
    compute_max,
    f32,
    fill,
)
from kg.utils.arrays import Floats

MASKED = f32(-1e30)  # the score of a candidate that is excluded from the negatives


@jit_helper
def compute_ranking_loss(
    scores: Floats, target_row: int, query_count: int, margin: float, temporaries: Floats
) -> float:
    violation_counts, hinge_sums, target_scores = temporaries[0], temporaries[1], scores[target_row]
    fill(violation_counts, ZERO, query_count)
    fill(hinge_sums, ZERO, query_count)
    for j in range(target_row):
        row = scores[j]
        for i in range(query_count):
            hinge = f32(margin) - target_scores[i] + row[i]
            hinge_sums[i] += max(hinge, ZERO)
            row[i] = ONE if hinge > ZERO else ZERO
        add(violation_counts, row, ONE, query_count)
    assign(target_scores, violation_counts, -ONE, query_count)
    loss = 0.0
    for i in range(query_count):
        loss += hinge_sums[i]
    return loss


@jit_helper
def compute_softmax_loss(
    scores: Floats, target_row: int, query_count: int, temporaries: Floats
) -> float:
    max_scores, normalizers, target_scores = temporaries[0], temporaries[1], scores[target_row]
    assign(max_scores, target_scores, ONE, query_count)
    for j in range(target_row):
        row = scores[j]
        for i in range(query_count):
            max_scores[i] = compute_max(max_scores[i], row[i])
    loss = 0.0
    for i in range(query_count):
        loss += max_scores[i] - target_scores[i]
    fill(normalizers, ZERO, query_count)
    for j in range(target_row + 1):
        row = scores[j]
        for i in range(query_count):
            row[i] = compute_fast_exp(row[i] - max_scores[i])
            normalizers[i] += row[i]
    for i in range(query_count):
        loss += np.log(normalizers[i])
        normalizers[i] = ONE / normalizers[i]
    for j in range(target_row + 1):
        row = scores[j]
        for i in range(query_count):
            row[i] *= normalizers[i]
    for i in range(query_count):
        target_scores[i] -= ONE
    return loss
