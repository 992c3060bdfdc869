"""Evaluation results and their aggregation over folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class EvaluationResult:
    """The metrics of one embedding table or baseline."""

    name: str
    baseline: bool
    metrics: dict[str, float]
    protocol: dict[str, Any]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95%, over folds
    breakdown: dict[str, dict[str, float]] = field(default_factory=dict)  # by test subset


def aggregate_folds(
    name: str, baseline: bool, folds: Sequence[Mapping[str, float]], protocol: dict[str, Any]
) -> EvaluationResult:
    """Return each metric's mean, with a 95% Student's t interval if there are several folds."""
    from scipy.special import stdtrit

    metrics, intervals = {}, {}
    for metric in folds[0]:
        values = np.array([fold[metric] for fold in folds])
        metrics[metric] = mean = float(values.mean())
        if len(folds) > 1:
            margin = float(stdtrit(len(folds) - 1, 0.975) * values.std(ddof=1) / len(folds) ** 0.5)
            intervals[metric] = (mean - margin, mean + margin)
    return EvaluationResult(name, baseline, metrics, protocol, intervals)
