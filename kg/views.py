"""Learners' view histories, in CSR layout."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kg.utils.arrays import Ints, compute_offsets


@dataclass(frozen=True)
class Views:
    """Learner i viewed ``lectures[offsets[i] : offsets[i + 1]]``, in order. No ids are stored."""

    lectures: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))

    @classmethod
    def from_histories(cls, histories: Sequence[Sequence[int] | Ints]) -> Views:
        """Create views from one sequence of lecture indices for each learner."""
        lectures = np.concatenate([np.zeros(0), *histories]).astype(np.int32)
        return cls(lectures, compute_offsets([len(history) for history in histories]))

    @classmethod
    def concatenate(cls, parts: Sequence[Views]) -> Views:
        """Concatenate the learners of `parts`."""
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(np.concatenate([part.lectures for part in parts]), compute_offsets(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def select_learners(self, learners: Ints) -> Views:
        """Return the views of the learner indices `learners`."""
        offsets = compute_offsets(counts := np.diff(self.offsets)[learners])
        shifts = np.repeat(self.offsets[learners] - offsets[:-1], counts)
        return Views(self.lectures[shifts + np.arange(offsets[-1])], offsets)

    def drop_lectures(self, lectures: Ints) -> Views:
        """Return a copy without any view of `lectures`."""
        if not len(lectures):
            return self
        mask = ~np.isin(self.lectures, lectures)
        return Views(self.lectures[mask], compute_offsets(mask)[self.offsets])

    def find_transition_indices(self) -> Ints:
        """Return the index of every view that has a successor in the same history."""
        has_successor = np.ones(len(self.lectures), bool)
        has_successor[self.offsets[self.offsets > 0] - 1] = False
        return np.flatnonzero(has_successor)

    def build_contexts(self, view_indices: Ints, length: int) -> Ints:
        """Return the last `length` lectures up to each of `view_indices`, left-padded with -1."""
        starts = self.offsets[np.searchsorted(self.offsets, view_indices, side="right") - 1]
        window = view_indices[:, None] + np.arange(1 - length, 1)
        return np.where(window >= starts[:, None], self.lectures[np.maximum(window, 0)], -1)


def split_learners(views: Views, seed: int, min_views: int = 3) -> tuple[Views, Views, Views]:
    """Split learners with at least `min_views` views 80/10/10: training, validation, test."""
    active_learners = np.random.default_rng(seed).permutation(
        np.flatnonzero(np.diff(views.offsets) >= min_views)
    )
    held_out_count = max(1, round(len(active_learners) / 10))
    test, valid, train = map(
        views.select_learners, np.split(active_learners, [held_out_count, 2 * held_out_count])
    )
    return train, valid, test
