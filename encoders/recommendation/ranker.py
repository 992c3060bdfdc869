"""The model of ``kg recommend``: candidate generation followed by a small reranking network."""

from functools import partial

import numpy as np

from encoders.recommendation import reranker
from encoders.recommendation.candidates import CandidateGenerator, ContentPrior
from encoders.recommendation.scoring import CONTEXT_LENGTH, NextLectureScorer, iterate_batches
from kg.utils.arrays import Floats, Ints
from kg.utils.parallel import get_memory_bound_thread_count, limit_blas_threads, map_in_threads
from kg.views import Views

RANKER_VERSION = "3"  # increment when features or training change, to invalidate cached weights
_LEARNER_GROUPS, _MASKED_FRACTIONS = 10, (0.0, 0.3)
_NEW_LECTURE_BONUS = 1.0  # an exploration bonus, in logits, for lectures without views
_MIN_TRANSITIONS, _MAX_TRANSITIONS = 100, 50_000


def build_ranker(prior: ContentPrior, views: Views, weights: Floats) -> NextLectureScorer:
    """Return a scorer of next-lecture probabilities. Empty `weights` disable reranking."""
    generator = CandidateGenerator(prior, views)

    def score_contexts(contexts: Ints) -> Floats:
        scores, candidates, features = generator.generate_candidates(contexts)
        scores /= scores.sum(axis=1, keepdims=True)
        if len(weights):
            # The network redistributes only the probability mass of the candidates.
            blend = np.take_along_axis(scores, candidates, axis=1)
            logits = np.log(blend) + reranker.compute_logit_residuals(features, weights)
            probabilities = reranker.compute_softmax(
                logits + _NEW_LECTURE_BONUS * (generator.view_counts[candidates] == 0)
            )
            np.put_along_axis(
                scores, candidates, probabilities * blend.sum(axis=1, keepdims=True), axis=1
            )
        return scores

    return score_contexts


def train_ranker(prior: ContentPrior, views: Views, seed: int = 0) -> Floats:
    """Train the reranker and return its weights, which are empty if `views` are too few."""
    if len(views.find_transition_indices()) < _MIN_TRANSITIONS or prior.count < 3:
        return np.zeros(0, np.float32)
    rng = np.random.default_rng(seed)
    with limit_blas_threads():
        logits, features, targets = _build_examples(prior, views, rng)
        if not len(targets):
            return np.zeros(0, np.float32)
        return reranker.train_reranker(logits, features, targets, rng)


def _build_examples(
    prior: ContentPrior, views: Views, rng: np.random.Generator
) -> tuple[Floats, Floats, Ints]:
    """Return logits, features and target indices of candidate lists that hold the target.

    A learner's features count only other learners' views, as at inference. The views of some
    lectures are masked, so that the network learns to rank cold-start lectures.
    """
    groups = rng.permutation(len(views)) % _LEARNER_GROUPS
    parts: list[tuple[Floats, Floats, Ints]] = []
    for group in np.unique(groups):
        group_views = views.select_learners(np.flatnonzero(groups == group))
        masked = np.flatnonzero(rng.random(prior.count) < _MASKED_FRACTIONS[group % 2])
        generator = CandidateGenerator(
            prior, views.select_learners(np.flatnonzero(groups != group)).drop_lectures(masked)
        )
        transitions = rng.permutation(group_views.find_transition_indices())[
            : _MAX_TRANSITIONS // _LEARNER_GROUPS
        ]
        batches = [
            transitions[batch] for batch in iterate_batches(group_views, transitions, prior.count)
        ]
        parts += map_in_threads(
            partial(_build_batch_examples, generator, group_views),
            batches,
            get_memory_bound_thread_count(),
        )
    logits, features, targets = map(np.concatenate, zip(*parts, strict=True))
    return logits, features, targets


def _build_batch_examples(
    generator: CandidateGenerator, views: Views, transitions: Ints
) -> tuple[Floats, Floats, Ints]:
    blend, candidates, features = generator.generate_candidates(
        views.build_contexts(transitions, CONTEXT_LENGTH)
    )
    hit_rows, targets = np.nonzero(candidates == views.lectures[transitions + 1, None])
    logits = np.log(blend[hit_rows[:, None], candidates[hit_rows]])
    return logits, np.ascontiguousarray(features[hit_rows]), targets
