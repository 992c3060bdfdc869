"""Baselines for prerequisite classification. Each returns test scores and a decision threshold."""

import numpy as np

from encoders.metrics import find_best_threshold
from kg.pair_splits import Fold
from kg.utils.arrays import Floats


def score_all_positive(fold: Fold, seed: int) -> tuple[Floats, float]:
    """Classify every pair as a prerequisite pair."""
    return np.ones(len(fold.test)), 0.0


def score_by_complexity(complexity: Floats, fold: Fold, seed: int) -> tuple[Floats, float]:
    """Score a pair by its difference in complexity level. NaN (never taught) counts as 0."""
    levels = np.nan_to_num(complexity)
    train, test = (levels[pairs[:, 0]] - levels[pairs[:, 1]] for pairs in (fold.train, fold.test))
    return test, find_best_threshold(fold.train[:, 2], train)
