"""The supervised prerequisite model: classifiers, calibrated against the label-free score."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from encoders.prerequisites.features import PairFeatureExtractor
from encoders.prerequisites.label_features import LabelFeatureExtractor
from encoders.prerequisites.label_free import compute_label_free_logits
from kg.pair_splits import filter_unimplied_pairs
from kg.utils.arrays import Bools, Floats, Ints, map_in_blocks
from kg.utils.parallel import limit_blas_threads

# Maps (prerequisite, concept) rows to their probabilities.
type PairProbabilities = Callable[[Ints], Floats]

_PAIR_GROUPS, _CONCEPT_GROUPS, _CALIBRATION_FOLDS = 20, 8, 4
_MIN_CLASS_SIZE = 8  # below this, labels only shift and scale the label-free score
_MAX_EXAMPLES = 100_000
_MAX_POSITIVE_FRACTION = 0.9  # above this, the labels are a list of positives and not a sample


class SupervisedModel:
    """One classifier scores pairs of two labelled (seen) concepts, and another all other pairs.

    Training features match those at inference: a pair's own label is masked or, for the second
    classifier, all labels of one of its concepts.
    """

    def __init__(self, pair_features: PairFeatureExtractor, labels: Ints, seed: int) -> None:
        self._pair_features, self._labels, self._seed = pair_features, labels, seed
        self._label_features = LabelFeatureExtractor(labels, pair_features.vectors)
        self._levels = np.column_stack(
            [pair_features.levels, *pair_features.level_features.values()]
        )
        self._is_labelled = np.isin(np.arange(pair_features.concept_count), labels[:, :2])
        rng = np.random.default_rng(seed)
        lacks_negatives = labels[:, 2].mean() > _MAX_POSITIVE_FRACTION
        examples = _add_pseudo_negatives(pair_features, labels, rng) if lacks_negatives else labels
        self._examples = examples[rng.permutation(len(examples))[:_MAX_EXAMPLES]]

    def __call__(self, pairs: Ints) -> Floats:
        is_seen, scores = self._is_labelled[pairs[:, :2]].all(axis=1), np.zeros(len(pairs))
        if is_seen.any():
            scores[is_seen] = self._predict_probabilities(self._seen_classifier, pairs[is_seen])
        if not is_seen.all():
            scores[~is_seen] = self._predict_probabilities(self._unseen_classifier, pairs[~is_seen])
        return scores

    def _predict_probabilities(self, classifier: _StackedClassifier, pairs: Ints) -> Floats:
        return map_in_blocks(
            lambda rows: classifier(self._build_features(self._label_features, rows)), pairs, 2**16
        )

    @cached_property
    def _seen_classifier(self) -> _StackedClassifier:
        rng = np.random.default_rng(self._seed)
        first, second = (
            rng.integers(2**31, size=self._pair_features.concept_count) for _ in range(2)
        )

        def assign_groups(pairs: Ints) -> Ints:
            return ((first[pairs[:, 0]] ^ second[pairs[:, 1]]) % 997 % _PAIR_GROUPS)[:, None]

        return self._fit_classifier(assign_groups, inverse_l2_strength=0.2)

    @cached_property
    def _unseen_classifier(self) -> _StackedClassifier:
        concept_groups = (
            np.random.default_rng(self._seed).permutation(self._pair_features.concept_count)
            % _CONCEPT_GROUPS
        )
        return self._fit_classifier(
            lambda pairs: concept_groups[pairs[:, :2]], inverse_l2_strength=0.02
        )

    def _fit_classifier(
        self, assign_groups: Callable[[Ints], Ints], inverse_l2_strength: float
    ) -> _StackedClassifier:
        """Train on each group's pairs, with features computed while its labels are masked."""
        parts = []
        for group in np.unique(assign_groups(self._examples)):
            held_out = self._examples[(assign_groups(self._examples) == group).any(axis=1)]
            visible = self._labels[(assign_groups(self._labels) != group).all(axis=1)]
            features = self._build_features(
                LabelFeatureExtractor(visible, self._pair_features.vectors, held_out[:, :2]),
                held_out,
            )
            parts.append(
                (features, held_out[:, 2], np.full(len(held_out), group % _CALIBRATION_FOLDS))
            )
        features, targets, folds = map(np.concatenate, zip(*parts, strict=True))
        return _StackedClassifier(features, targets, folds, inverse_l2_strength, self._seed)

    def _build_features(self, label_features: LabelFeatureExtractor, pairs: Ints) -> Floats:
        """Stack the label-free logit (column 0), the pair features and the label features."""
        features = self._pair_features.compute_features(pairs)
        first, second = self._levels[pairs[:, 0]], self._levels[pairs[:, 1]]
        columns = [
            compute_label_free_logits(self._pair_features, features),
            *features.values(),
            first,
            first - second,
            label_features.compute_features(pairs),
        ]
        return np.column_stack(columns).astype(np.float32)


class _StackedClassifier:
    """Logistic regression and boosted trees, stacked with feature 0 on out-of-fold logits."""

    def __init__(
        self, features: Floats, targets: Ints, folds: Ints, inverse_l2_strength: float, seed: int
    ) -> None:
        def fit_rows(rows: Bools) -> list[Any]:
            has_both_classes = np.bincount(targets[rows], minlength=2).min() >= _MIN_CLASS_SIZE
            return (
                _fit_base_classifiers(features[rows], targets[rows], inverse_l2_strength, seed)
                if has_both_classes
                else []
            )

        held_out = np.zeros((len(targets), 3))
        with _limit_to_one_thread():
            for fold in np.unique(folds):
                held_out[folds == fold] = _compute_base_logits(
                    fit_rows(folds != fold), features[folds == fold]
                )
            self._weights = _fit_stacking_weights(held_out, targets)
            self._classifiers = fit_rows(folds >= 0)

    def __call__(self, features: Floats) -> Floats:
        # Each tree reads every row, so a block must fit in the processor's cache.
        blocks = np.array_split(features, 1 + len(features) // 4096)
        with _limit_to_one_thread():
            base_logits = np.concatenate(
                [_compute_base_logits(self._classifiers, block) for block in blocks]
            )
            return expit(base_logits @ self._weights)


@contextmanager
def _limit_to_one_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP threads: more give no speedup, and stall when a core is busy."""
    import sklearn.ensemble  # noqa: F401  (only a library that is loaded can be limited)

    with limit_blas_threads(), threadpool_limits(1, "openmp"):
        yield


def _fit_base_classifiers(
    features: Floats, targets: Ints, inverse_l2_strength: float, seed: int
) -> list[Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    trees = HistGradientBoostingClassifier(
        max_leaf_nodes=8, max_bins=32, max_features=0.3, l2_regularization=1, random_state=seed
    )
    linear = make_pipeline(
        StandardScaler(), LogisticRegression(alpha=1 / inverse_l2_strength, max_iter=500)
    )
    return [model.fit(features, targets) for model in (linear, trees)]


def _compute_base_logits(classifiers: list[Any], features: Floats) -> Floats:
    """Return three columns: 1, the label-free logit, and the classifiers' mean logit."""
    logits = [model.decision_function(features) for model in classifiers] or [0 * features[:, 0]]
    return np.column_stack([np.ones(len(features)), features[:, 0], np.mean(logits, axis=0)])


def _fit_stacking_weights(base_logits: Floats, targets: Ints) -> Floats:
    """Fit logistic weights for `base_logits`, with a Gaussian prior at the label-free score."""
    from scipy.optimize import minimize

    prior, precision = np.array([0.0, 1.0, 0.0]), np.array([1.0, 8.0, 8.0])

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        logits, prior_gradient = base_logits @ weights, precision * (weights - prior)
        penalty = prior_gradient @ (weights - prior) / 2
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + penalty
        return loss, (expit(logits) - targets) @ base_logits + prior_gradient

    bounds = [(None, None), (0, None), (0, None)]
    return minimize(compute_loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x


def _add_pseudo_negatives(
    pair_features: PairFeatureExtractor, labels: Ints, rng: np.random.Generator
) -> Ints:
    """Add reversed, related and random pairs that the positives do not imply, with label 0.

    They are training targets only. As label features, the reversed pairs would leak every positive.
    """
    positives = labels[labels[:, 2] == 1]
    concepts, count = np.unique(positives[:, :2]), len(positives)
    related = pair_features.generate_candidates()
    related = related[np.isin(related, concepts).all(axis=1)]
    samples = [
        rng.permutation(positives[:, 1::-1])[: 1 + count // 2],
        rng.permutation(related)[:count],
        rng.choice(concepts, (count, 2)),
    ]
    negatives = filter_unimplied_pairs(np.concatenate(samples), positives)
    return np.concatenate([labels, np.insert(negatives, 2, 0, axis=1)])
