"""Separate corrections, which change only their own pairs, from labels that train the model.

A user who corrects a graph labels the model's errors and nothing else. A classifier that takes
those labels for a sample learns the opposite of the model.
"""

from collections.abc import Callable

import numpy as np

from encoders.prerequisites.features import PairFeatureExtractor
from encoders.prerequisites.label_free import LabelFreeModel
from encoders.prerequisites.selection import sample_uncertain_pairs
from encoders.prerequisites.supervised import PairProbabilities, SupervisedModel
from kg.utils.arrays import Bools, Floats, Ints
from kg.utils.sparse import build_sparse_matrix, gather_values

MIN_TRAINING_LABELS = 20
MIN_POSITIVE_LIST_SIZE = 100
_MIN_SUGGESTION_ROUND_SIZE, _MAX_SUGGESTION_ROUNDS, _MAX_SUGGESTED_LABELS = 8, 4, 2000


def fit_prerequisite_model(
    features: PairFeatureExtractor, labels: Ints, seed: int = 0, source_ids: Ints | None = None
) -> PairProbabilities:
    """Fit the default model, which returns its own label for a labelled pair.

    Args:
        features: Features of the graph's concept pairs.
        labels: Distinct (prerequisite, concept, label) rows; may be empty.
        seed: Seed of the classifiers, and of the suggestions that the labels may answer.
        source_ids: For each label, the index of its file. By default all share one.
    """
    base_model = LabelFreeModel(features)
    if not len(labels):
        return base_model

    def fit_subset(mask: Bools) -> PairProbabilities:
        has_enough = mask.sum() >= MIN_TRAINING_LABELS
        return SupervisedModel(features, labels[mask], seed) if has_enough else base_model

    is_suggested, model = _find_suggested_labels(features, labels, fit_subset, seed)
    is_training = is_suggested.copy()
    source_ids = np.zeros(len(labels), int) if source_ids is None else source_ids
    for indices in _group_by_source(np.flatnonzero(~is_suggested), labels, source_ids):
        if model is base_model:
            model = fit_subset(is_training)
        # The user may have corrected either graph: that with no labels, or that with the others.
        scores = np.maximum(base_model(labels[indices]), model(labels[indices]))
        is_training[indices] = select_training_labels(labels[indices, 2], scores)
    if (is_training != is_suggested).any():
        model = fit_subset(is_training)
    return override_labelled_pairs(model, labels, features.concept_count)


def select_training_labels(targets: Ints, scores: Floats) -> Bools:
    """Return the mask of one source's labels that can be fitted as a sample.

    `targets` holds the labels, and `scores` the model's probabilities for the same pairs. Nobody
    corrects a pair that the model rejects by labelling it 0, so such labels mark a sample.
    Without them, only a long list of positives is fitted.
    """
    is_positive = targets == 1
    positive_count, negative_count = is_positive.sum(), (~is_positive).sum()
    true_negative_count = (~is_positive & (scores < 0.5)).sum()
    if true_negative_count >= max(negative_count / 3, len(targets) / 10):
        return np.ones(len(targets), bool)
    return is_positive & (positive_count >= max(MIN_POSITIVE_LIST_SIZE, 4 * negative_count))


def _find_suggested_labels(
    features: PairFeatureExtractor,
    labels: Ints,
    fit_subset: Callable[[Bools], PairProbabilities],
    seed: int,
) -> tuple[Bools, PairProbabilities]:
    """Return the mask of the labels that answer suggestions, and the model fitted on them.

    Suggestions are seeded, so each round is drawn again. That identifies them in any file.
    """
    is_suggested = np.zeros(len(labels), bool)
    model = fit_subset(is_suggested)
    if not MIN_TRAINING_LABELS <= len(labels) <= _MAX_SUGGESTED_LABELS:
        return is_suggested, model
    candidates = features.generate_candidates()
    row_numbers = build_sparse_matrix(
        labels, features.concept_count, features.concept_count, np.arange(len(labels)) + 1.0
    )
    for _ in range(_MAX_SUGGESTION_ROUNDS):
        suggested_indices = sample_uncertain_pairs(
            candidates, model(candidates), labels[is_suggested], 2 * len(labels), seed
        )
        indices = gather_values(row_numbers, *candidates[suggested_indices].T).astype(int) - 1
        # The round is the prefix with the most answers; a user may have skipped some rows.
        gains = np.append(0, np.cumsum(np.where(indices >= 0, 1, -0.5)))
        if gains.max() < _MIN_SUGGESTION_ROUND_SIZE:
            break
        indices = indices[: gains.argmax()]
        is_suggested[indices[indices >= 0]] = True
        model = fit_subset(is_suggested)
        if is_suggested.all():
            break
    return is_suggested, model


def _group_by_source(indices: Ints, labels: Ints, source_ids: Ints) -> list[Ints]:
    """Split `indices` by source, largest first. Sources of one class form one group together."""
    source_ids, targets = source_ids[indices], labels[indices, 2]
    has_both_classes = np.isin(
        source_ids, np.intersect1d(*(source_ids[targets == t] for t in (0, 1)))
    )
    group_ids = np.where(has_both_classes, source_ids, -1)
    groups = [indices[group_ids == group_id] for group_id in np.unique(group_ids)]
    return sorted(groups, key=len, reverse=True)


def override_labelled_pairs(
    model: PairProbabilities, labels: Ints, concept_count: int
) -> PairProbabilities:
    """Wrap `model`: a labelled pair scores its label, and the reverse of a positive scores 0."""
    codes = build_sparse_matrix(labels, concept_count, concept_count, labels[:, 2] + np.float32(1))

    def score_pairs(pairs: Ints) -> Floats:
        forward = gather_values(codes, pairs[:, 0], pairs[:, 1])
        backward = gather_values(codes, pairs[:, 1], pairs[:, 0])
        return np.where(forward > 0, forward - 1, model(pairs) * (backward != 2))

    return score_pairs
