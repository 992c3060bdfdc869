"""Dense linear algebra."""

import numpy as np

from kg.utils.arrays import Floats


def solve_ridge(features: Floats, targets: Floats, l2_strength: float) -> Floats:
    """Fit ridge regression without an intercept, by the normal equations.

    `features` has shape (n, d) and `targets` (n,) or (n, k). The coefficients are float64, of
    shape (d,) or (d, k).
    """
    gram = features.T @ features + l2_strength * np.eye(features.shape[1])
    return np.linalg.solve(gram, features.T @ targets)
