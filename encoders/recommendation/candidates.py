"""Candidate generation for the next lecture, from syllabus order, vectors and view counts."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from encoders.recommendation.scoring import CONTEXT_LENGTH, count_transitions
from kg.graph import Curriculum
from kg.utils.arrays import Bools, Floats, Ints, normalize_rows
from kg.utils.knn import select_top_k
from kg.utils.sparse import build_membership_matrix
from kg.views import Views

_CANDIDATE_COUNT = 64
_RECENCY_WEIGHTS = (0.7 ** np.arange(CONTEXT_LENGTH)[::-1]).astype(np.float32)
_MIN_WEIGHT = 1e-12  # a lower bound on every lecture's weight
_MAX_GAP = 5  # the largest distance between two views that counts as a transition


class ContentPrior:
    """A next-lecture prior from syllabus order and lecture vectors, which uses no views."""

    def __init__(self, vectors: Floats, curriculum: Curriculum) -> None:
        self.count = count = len(vectors)
        self.vectors = normalize_rows(vectors - vectors.mean(axis=0))
        self.course, self.module = curriculum.lecture_course, curriculum.lecture_module
        offsets = np.arange(1 - count, count, dtype=np.float32)
        proximity = np.where(offsets > 0, 0.4, 0.06) / np.maximum(offsets**2, 1)
        self._syllabus_weights = sliding_window_view(proximity.astype(np.float32), count)[::-1]

    def predict_next(self, last_lectures: Ints) -> Floats:
        """Return prior weights of the next lecture, shape (len(last_lectures), lecture count)."""
        prior_scores = (8 * self.vectors[last_lectures]) @ self.vectors.T
        starts, stops = np.searchsorted(
            self.course, self.course[last_lectures] + np.array([[0], [1]])
        )
        # A row at a time, which stays in the processor's cache.
        for row, last, start, stop in zip(prior_scores, last_lectures, starts, stops, strict=True):
            np.exp(row, out=row)
            row[last] = 0
            row *= 0.25 / max(row.sum(), 1e-9)
            row += 0.2 * self._syllabus_weights[last]
            row[start:stop] += 0.8 * self._syllabus_weights[last, start:stop]
        return prior_scores


class CandidateGenerator:
    """Scores every lecture by a fixed blend, and computes reranking features of the top ones."""

    def __init__(self, prior: ContentPrior, views: Views) -> None:
        self.prior, count = prior, prior.count
        self.view_counts = np.bincount(views.lectures, minlength=count).astype(np.float32)
        # An unviewed lecture between two popular ones is probably new, not unpopular.
        self._unviewed = np.flatnonzero(self.view_counts == 0)
        self._adjacent = np.clip(np.add.outer([-1, 1], self._unviewed), 0, count - 1)
        self._novelty = np.zeros(count, np.float32)
        self._novelty[self._unviewed] = np.log1p(self.view_counts[self._adjacent]).mean(axis=0) / 2
        self._transitions, *gap_transitions = count_transitions(views, count, _MAX_GAP)
        self._reverse_transitions = self._transitions.T.tocsr()
        self._skip_transitions = sum(
            (counts / gap for gap, counts in enumerate(gap_transitions, 2)), self._transitions
        )
        self._co_views = (self._skip_transitions + self._skip_transitions.T).tocsr()
        self._out_counts, self._co_view_totals = (
            self._transitions.sum(axis=1),
            self._co_views.sum(axis=1),
        )
        membership = build_membership_matrix(prior.course, prior.course.max() + 1)
        self._course_transitions = (
            (membership @ self._transitions @ membership.T).tocsr().sorted_indices()
        )
        self._course_out_counts = self._course_transitions.sum(axis=1)

    def generate_candidates(self, contexts: Ints) -> tuple[Floats, Ints, Floats]:
        """Return the blend weights, the candidates and their features for each of `contexts`.

        Shapes: (query, lecture), (query, candidate) and (query, candidate, feature).
        """
        count, is_valid = self.prior.count, contexts >= 0
        weights = is_valid * _RECENCY_WEIGHTS / (is_valid @ _RECENCY_WEIGHTS)[:, None]
        entries = np.nonzero(is_valid)[0], contexts[is_valid]
        history = sparse.csr_array((weights[is_valid], entries), (len(contexts), count))
        history_co_views = _multiply_to_dense(history / (self._co_view_totals + 5), self._co_views)
        blend = self._compute_blend(contexts[:, -1], history, history_co_views)
        candidates, candidate_weights = select_top_k(
            blend, max(1, min(_CANDIDATE_COUNT, count - 1))
        )
        columns = [
            np.log(np.maximum(candidate_weights, _MIN_WEIGHT)) / 3 + 1.5,
            *self._compute_candidate_features(
                contexts, candidates, weights, history, history_co_views
            ),
            *self._compute_context_features(contexts),
        ]
        features = np.empty((len(columns), *candidates.shape), np.float32)
        for feature, values in zip(features, columns, strict=True):
            feature[:] = np.reshape(values, (len(contexts), -1))
        return blend, candidates, features.transpose(1, 2, 0)

    def _compute_blend(
        self, last: Ints, history: sparse.csr_array, history_co_views: Floats
    ) -> Floats:
        normalizer = 1 / (self._out_counts[last] + 4)
        blend = (self._transitions[last] * normalizer[:, None] + 0.1 * history).toarray()
        popularity = 0.1 * self.view_counts / (self.view_counts.sum() + 1) + _MIN_WEIGHT
        distinct, inverse = np.unique(last, return_inverse=True)
        prior_scores, unviewed = self.prior.predict_next(distinct), self._unviewed
        novelty = np.minimum(self._novelty[unviewed], 1)
        for row, co_views, index, weight in zip(
            blend, history_co_views, inverse, 4 * normalizer, strict=True
        ):
            # Back off to the content prior where the last lecture has few transitions.
            row += weight * prior_scores[index] + 0.3 * co_views + popularity
            row[unviewed] += (
                row.take(self._adjacent).sum(axis=0) / 8 + prior_scores[index][unviewed]
            ) * novelty
        blend[np.arange(len(last)), last] = 0
        return blend

    def _compute_candidate_features(
        self,
        contexts: Ints,
        candidates: Ints,
        weights: Floats,
        history: sparse.csr_array,
        history_co_views: Floats,
    ) -> list[Floats | Bools]:
        def gather_counts(
            matrix: sparse.csr_array, rows: Ints, columns: Ints = candidates
        ) -> Floats:
            distinct, inverse = np.unique(rows, return_inverse=True)
            return matrix[distinct].toarray()[inverse, columns]

        prior, last, is_valid = self.prior, contexts[:, -1:], contexts >= 0
        previous, course = _get_previous_lectures(contexts)[:, None], prior.course[last]
        offset, transition_counts = candidates - last, gather_counts(self._transitions, last)
        matches_view = candidates[:, :, None] == contexts[:, None]
        matches_course = prior.course[candidates][:, :, None] == prior.course[contexts][:, None]
        repeat_counts = np.einsum("qcv->qc", matches_view, dtype=np.uint8)
        unwatched_ahead = np.where((offset > 0) & (repeat_counts == 0), offset, np.inf)
        profiles = np.stack([prior.vectors[last[:, 0]], history @ prior.vectors], axis=2)
        cosines = np.array(
            [prior.vectors[i] @ profile for i, profile in zip(candidates, profiles, strict=True)]
        )
        return [
            np.log1p(transition_counts),
            transition_counts / (self._out_counts[last] + 1),
            np.log1p(gather_counts(self._reverse_transitions, last)),
            np.log1p(gather_counts(self._skip_transitions, last)),
            np.log1p(gather_counts(self._skip_transitions, previous)),
            np.log1p(300 * np.take_along_axis(history_co_views, candidates, axis=1)),
            np.log1p(self.view_counts[candidates]) / 2,
            self.view_counts[candidates] == 0,
            self._novelty[candidates],
            self._novelty[candidates] * (offset == 1),
            np.log1p(
                gather_counts(self._transitions, last, np.minimum(candidates + 1, prior.count - 1))
            ),
            gather_counts(self._course_transitions, course, prior.course[candidates])
            / (self._course_out_counts[course] + 1),
            2 * cosines[:, :, 0],
            2 * cosines[:, :, 1],
            *(offset == step for step in (1, 2, -1)),
            offset > 0,
            np.log1p(np.abs(offset)) / 3,
            np.log1p(np.abs(candidates - previous)) / 3,
            candidates == previous + 1,
            (offset == unwatched_ahead.min(axis=1, keepdims=True)) / np.sqrt(np.abs(offset) + 1),
            matches_course[:, :, -1],
            (prior.module[candidates] == prior.module[last]) & (prior.module[candidates] >= 0),
            matches_course @ weights[:, :, None],
            np.log1p(repeat_counts.astype(np.float32)),
            4 * matches_view.astype(np.float32) @ weights[:, :, None],
            matches_view[:, :, -2],
            (matches_view[:, :, 1:] & (contexts[:, :-1] == last)[:, None]).any(axis=2),
            ((candidates[:, :, None] - 1 == contexts[:, None]) & is_valid[:, None]).any(axis=2),
        ]

    def _compute_context_features(self, contexts: Ints) -> list[Floats | Bools]:
        last, is_valid, course = contexts[:, -1], contexts >= 0, self.prior.course
        steps = np.where(is_valid[:, :-1], np.diff(contexts), 0)
        return [
            self._novelty[last],
            np.log(is_valid.sum(axis=1)) / 2,
            np.log1p(self._out_counts[last]) / 2,
            *(steps[:, -1] == step for step in (1, -1)),
            np.sign(steps[:, -1]),
            (steps == 1) @ _RECENCY_WEIGHTS[1:] / 2,
            (steps == 1).sum(axis=1) / is_valid.sum(axis=1),
            np.sign(steps) @ _RECENCY_WEIGHTS[1:] / 2,
            (contexts[:, :-1] == last[:, None]).any(axis=1),
            course[_get_previous_lectures(contexts)] == course[last],
        ]


def _multiply_to_dense(weights: sparse.sparray, matrix: sparse.csr_array) -> Floats:
    """Compute ``weights @ matrix`` as a dense array, which is faster when it is nearly full."""
    weights = weights.tocsr()
    rows = matrix[weights.indices]
    values = rows.data * np.repeat(weights.data, np.diff(rows.indptr))
    parts = values, rows.indices, rows.indptr[weights.indptr]
    return sparse.csr_array(parts, (weights.shape[0], matrix.shape[1])).toarray()  # sums duplicates


def _get_previous_lectures(contexts: Ints) -> Ints:
    """Return each context's second-to-last lecture, or its last if it has only one."""
    return np.where(contexts[:, -2] >= 0, contexts[:, -2], contexts[:, -1])
