"""A linear head: logistic regression on the vectors of two concepts."""

import numpy as np

from encoders.metrics import find_best_threshold
from kg.pair_splits import Fold
from kg.utils.arrays import Floats, Ints
from kg.utils.parallel import limit_blas_threads

# (Inverse L2 strength, scale of the two vectors' sum.) A small scale keeps the head from learning
# a domain's positive rate; a large one lets it memorize single concepts.
_HYPERPARAMETERS = ((1.0, 0.2), (3.0, 1.0))
_PRODUCT_SCALE = 4


def score_with_linear_head(vectors: Floats, fold: Fold, seed: int) -> tuple[Floats, float]:
    """Return the logits of the fold's test pairs, and the decision threshold."""
    validation_logits, test_logits = compute_linear_logits(vectors, fold)
    if not fold.inner:
        return test_logits, 0.0
    return test_logits, find_best_threshold(fold.get_validation_labels(), validation_logits)


def compute_linear_logits(vectors: Floats, fold: Fold) -> tuple[Floats, Floats]:
    """Tune on the inner splits; return the logits of their validation pairs and of the test."""
    from sklearn.metrics import average_precision_score

    # One scale for all dimensions preserves the table's own weighting of them.
    centered = vectors - vectors.mean(axis=0)
    inputs = centered / max(np.sqrt(np.square(centered).sum(axis=1).mean()), 1e-12)
    if not fold.inner:
        return np.zeros(0), _fit_and_score(inputs, fold.train, fold.test, *_HYPERPARAMETERS[0])
    labels = fold.get_validation_labels()
    validation_logits = {
        setting: np.concatenate([_fit_and_score(inputs, *part, *setting) for part in fold.inner])
        for setting in _HYPERPARAMETERS
    }
    best_setting = max(
        validation_logits,
        key=lambda setting: average_precision_score(labels, validation_logits[setting]),
    )
    return validation_logits[best_setting], _fit_and_score(
        inputs, fold.train, fold.test, *best_setting
    )


def _fit_and_score(
    inputs: Floats, train: Ints, test: Ints, inverse_l2_strength: float, sum_scale: float
) -> Floats:
    from sklearn.linear_model import LogisticRegression

    def build_features(pairs: Ints) -> Floats:
        first, second = inputs[pairs[:, 0]], inputs[pairs[:, 1]]
        product = first * second
        parts = [(first - second) / 2**0.5, (first + second) * sum_scale / 2**0.5]
        return np.column_stack([*parts, _PRODUCT_SCALE * product, product.sum(axis=1)])

    with limit_blas_threads():
        model = LogisticRegression(alpha=1 / inverse_l2_strength, max_iter=500)
        model.fit(build_features(train), train[:, 2])
    return model.decision_function(build_features(test))
