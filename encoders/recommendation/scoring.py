"""The next-lecture scorer interface, batched ranking, and baselines."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from encoders.metrics import compute_mean_ranks
from kg.utils.arrays import Bools, Floats, Ints
from kg.utils.knn import select_top_k
from kg.utils.parallel import get_memory_bound_thread_count, map_in_threads
from kg.utils.sparse import build_sparse_matrix
from kg.views import Views

CONTEXT_LENGTH = 20  # the number of most recent views that a model reads
_SCORES_PER_BATCH = 8_000_000
_MIN_VIEWS_FOR_THREADS = 100_000

# Maps `Views.build_contexts`, shape (query, CONTEXT_LENGTH), to scores of shape (query, lecture).
type NextLectureScorer = Callable[[Ints], Floats]


class NextLectureRanks(NamedTuple):
    """The rank of the true next lecture, for each transition."""

    among_all: Floats
    among_negatives: Floats


class LectureFilter(NamedTuple):
    """What to omit for a learner: viewed lectures, and a mask of shape (lecture count,)."""

    new_only: bool = False
    is_excluded: Bools | None = None


def iterate_batches(views: Views, view_indices: Ints, lecture_count: int) -> list[Ints]:
    """Split positions in `view_indices` into batches, sorted by lecture to share work."""
    batch_size = int(np.clip(_SCORES_PER_BATCH // lecture_count, 1, 512))
    order = np.argsort(views.lectures[view_indices], kind="stable")
    return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]


def score_batches(
    scorer: NextLectureScorer, views: Views, view_indices: Ints, lecture_count: int
) -> Iterator[tuple[Ints, Floats]]:
    """Yield each batch with its next-lecture scores. The current lecture scores -inf."""

    def score_batch(batch: Ints) -> tuple[Ints, Floats]:
        scores = scorer(views.build_contexts(view_indices[batch], CONTEXT_LENGTH))
        scores[np.arange(len(batch)), views.lectures[view_indices[batch]]] = -np.inf
        return batch, scores

    return map_in_threads(
        score_batch,
        iterate_batches(views, view_indices, lecture_count),
        get_memory_bound_thread_count(),
    )


def select_next_lectures(
    scorer: NextLectureScorer,
    views: Views,
    lecture_count: int,
    k: int,
    filters: Sequence[LectureFilter],
) -> tuple[Ints, Ints, Floats]:
    """Return each learner's `k` best next lectures, as flat (learner, lecture, score) columns.

    `filters` has an entry for each learner.
    """
    starts, stops, shape = (
        views.offsets[:-1],
        views.offsets[1:],
        (len(views), min(k, lecture_count)),
    )
    top_lectures, top_scores = np.empty(shape, np.int64), np.empty(shape, np.float32)
    for learners, scores in score_batches(scorer, views, stops - 1, lecture_count):
        for row, learner in enumerate(learners.tolist()):
            new_only, is_excluded = filters[learner]
            if new_only:
                scores[row, views.lectures[starts[learner] : stops[learner]]] = -np.inf
            if is_excluded is not None:
                scores[row, is_excluded] = -np.inf
        top_lectures[learners], top_scores[learners] = select_top_k(scores, shape[1])
    is_allowed = np.isfinite(top_scores)
    return np.nonzero(is_allowed)[0], top_lectures[is_allowed], top_scores[is_allowed]


def compute_next_lecture_ranks(
    scorer: NextLectureScorer,
    views: Views,
    view_indices: Ints,
    lecture_count: int,
    negatives: Ints | None = None,
) -> NextLectureRanks:
    """Rank the lecture that follows each of `view_indices`; `negatives` has a row for each."""
    targets = views.lectures[view_indices + 1]
    candidates = targets[:, None] if negatives is None else np.column_stack([targets, negatives])
    ranks = NextLectureRanks(*np.empty((2, len(view_indices))))
    for batch, scores in score_batches(scorer, views, view_indices, lecture_count):
        ranks.among_all[batch] = compute_mean_ranks(scores, targets[batch])
        candidate_scores = np.take_along_axis(scores, candidates[batch], axis=1)
        ranks.among_negatives[batch] = compute_mean_ranks(candidate_scores, np.zeros_like(batch))
    return ranks


def count_transitions(views: Views, lecture_count: int, max_gap: int = 1) -> list[sparse.csr_array]:
    """Return a lectures x lectures transition count matrix for each gap from 1 to `max_gap`."""
    learners = np.repeat(np.arange(len(views), dtype=np.int32), np.diff(views.offsets))
    key_dtype = np.min_scalar_type(lecture_count**2)  # narrow keys sort faster
    lectures = views.lectures.astype(key_dtype)

    def count_at_gap(gap: int) -> sparse.csr_array:
        keys = lectures[:-gap] * key_dtype.type(lecture_count) + lectures[gap:]
        keys, counts = np.unique(keys[learners[:-gap] == learners[gap:]], return_counts=True)
        pairs = np.column_stack(np.divmod(keys, lecture_count)).astype(np.int32)
        return build_sparse_matrix(pairs, lecture_count, lecture_count, counts.astype(np.float32))

    thread_count = get_memory_bound_thread_count() if len(lectures) > _MIN_VIEWS_FOR_THREADS else 1
    return list(map_in_threads(count_at_gap, range(1, max_gap + 1), thread_count))


def fit_popularity_baseline(train: Views, lecture_count: int) -> NextLectureScorer:
    """Return a scorer that ranks lectures by view count."""
    frequencies = np.bincount(train.lectures, minlength=lecture_count) / (len(train.lectures) + 1)
    return lambda contexts: np.tile(frequencies, (len(contexts), 1))


def fit_syllabus_baseline(train: Views, lecture_count: int) -> NextLectureScorer:
    """Return a scorer that ranks lectures in teaching order, starting after the last view."""
    distances = np.arange(2 * lecture_count, dtype=np.float32) % lecture_count
    rotations = sliding_window_view(-distances, lecture_count)
    return lambda contexts: rotations[lecture_count - 1 - contexts[:, -1]]


def fit_markov_baseline(train: Views, lecture_count: int) -> NextLectureScorer:
    """Return a scorer that ranks by first-order transition count, then by popularity."""
    (counts,) = count_transitions(train, lecture_count)
    tie_breaker = fit_popularity_baseline(train, lecture_count)
    return lambda contexts: counts[contexts[:, -1]].toarray() + tie_breaker(contexts)


BASELINES = {
    "popularity": fit_popularity_baseline,
    "next in the syllabus": fit_syllabus_baseline,
    "Markov": fit_markov_baseline,
}
