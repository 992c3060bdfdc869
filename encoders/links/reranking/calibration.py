"""Fitting the scale of a table's scores, and the logistic calibrations."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from encoders.links.reranking.model import compute_sigmoid
from encoders.recommendation.reranker import compute_softmax
from kg.utils.arrays import Bools, Floats, Ints

_MAX_SCALE_ROWS, _LOG_SCALE_BOUNDS = 2000, (-4.0, 5.0)
_PRIOR_STRENGTH, _MIN_SLOPE = 1.0, 0.01


def fit_score_scale(scores: Floats, target_columns: Ints) -> float:
    """Return the inverse temperature at which the softmax of `scores` best predicts the targets."""
    scores, columns = scores[:_MAX_SCALE_ROWS], target_columns[:_MAX_SCALE_ROWS]

    def compute_loss(log_scale: float) -> float:
        probabilities = compute_softmax(scores * np.exp(log_scale))[np.arange(len(scores)), columns]
        return float(-np.log(probabilities + 1e-30).sum())

    result = minimize_scalar(compute_loss, bounds=_LOG_SCALE_BOUNDS, options={"xatol": 0.01})
    return float(np.exp(result.x))


def fit_calibration(inputs: Floats, labels: Bools, prior: Floats) -> Floats:
    """Fit a logistic regression, with an L2 penalty on the distance from the weights `prior`.

    The weights of the first two columns of `inputs` stay positive, which preserves the ranking.
    The last column is constant.
    """
    means = np.append(inputs[:, :-1].mean(axis=0), 0)
    centered = inputs - means  # for the condition number

    def restore_intercept(weights: Floats) -> Floats:
        return np.append(weights[:-1], weights[-1] - means @ weights)

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        log_odds, offset = centered @ weights, weights - start
        probabilities = compute_sigmoid(log_odds)
        loss = -np.log(np.where(labels, probabilities, 1 - probabilities) + 1e-300).sum()
        gradient = (probabilities - labels) @ centered + _PRIOR_STRENGTH * offset
        return float(loss + _PRIOR_STRENGTH * offset @ offset / 2), gradient

    start = np.append(prior[:-1], prior[-1] + means @ prior)
    bounds = [(_MIN_SLOPE, None), (0, None)] + [(None, None)] * (len(prior) - 2)
    result = minimize(compute_loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6})
    return restore_intercept(result.x)
