"""The test protocol of next-lecture prediction: query sampling and ranks by test subset."""

from collections.abc import Iterable, Iterator

import numpy as np

from encoders.recommendation.scoring import NextLectureScorer, compute_next_lecture_ranks
from kg.utils.arrays import Floats, Ints
from kg.views import Views

ALL_STEPS = "all steps"
_NEGATIVE_COUNT = 100


def rank_test_steps(
    scorers: Iterable[NextLectureScorer],
    train: Views,
    test: Views,
    lecture_count: int,
    max_steps: int,
    seed: int,
) -> Iterator[dict[str, Floats]]:
    """Yield, for each scorer, the target ranks by subset name, on at most `max_steps` steps."""
    steps, negatives = _sample_queries(test, lecture_count, max_steps, seed)
    targets = test.lectures[steps + 1]
    masks = {
        "off the syllabus": targets != test.lectures[steps] + 1,
        "unviewed lectures": ~np.isin(targets, train.lectures),
    }
    for scorer in scorers:
        ranks, sampled = compute_next_lecture_ranks(scorer, test, steps, lecture_count, negatives)
        subsets = {name: ranks[mask] for name, mask in masks.items()}
        yield {ALL_STEPS: ranks, f"{_NEGATIVE_COUNT} sampled": sampled, **subsets}


def _sample_queries(
    test: Views, lecture_count: int, max_steps: int, seed: int
) -> tuple[Ints, Ints]:
    """Sample steps, and for each distinct negatives that exclude its source and target lecture."""
    rng = np.random.default_rng(seed)
    steps = np.sort(rng.permutation(test.find_transition_indices())[:max_steps])
    size = min(_NEGATIVE_COUNT + 2, lecture_count)
    samples = np.array([rng.choice(lecture_count, size, replace=False) for _ in steps])
    excluded = (samples == test.lectures[steps, None]) | (samples == test.lectures[steps + 1, None])
    return steps, np.take_along_axis(samples, np.argsort(excluded, kind="stable")[:, :-2], axis=1)
