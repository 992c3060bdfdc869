"""Choose the lecture that teaches a concept."""

from collections.abc import Collection
from functools import cache

import numpy as np

from encoders.ontology.guide import OntologyGuide
from kg.construction.mention_index import MentionIndex
from kg.graph import LECTURE
from kg.utils.arrays import Bools, Floats, Ints, enumerate_within_groups, normalize_rows
from kg.utils.sparse import get_row_entries

_REPETITION_PENALTY, _SEQUEL_PENALTY = 0.15, 0.12
_UNPREPARED_PENALTY = 0.3
_SUBJECT_BONUS, _HIGHER_LEVEL_PENALTY = 0.3, 0.2
# A lecture teaches a concept from one weighted mention per this many characters, up to a cap.
_CHARACTERS_PER_MENTION, _MAX_REQUIRED_MENTIONS = 2000, 3
_MIN_SAME_COURSE_RATIO = 0.6  # of the score of the best lecture of any course


class LectureSelector:
    """Scores and selects lectures, by index, for concept nodes and external nodes."""

    def __init__(self, vectors: Floats, mention_index: MentionIndex, guide: OntologyGuide) -> None:
        """`vectors` has a semantic vector for each node of the graph."""
        self._graph = graph = mention_index.graph
        self._vectors, self._guide, self._courses = vectors, guide, graph.curriculum.lecture_course
        self._mentions = mention_index.weighted_mentions.T.tocsr()
        self._titles = mention_index.title_mentions.T.tocsr()
        lengths = np.array([len(text) for text in graph.texts[graph.get_node_slice(LECTURE)]])
        is_counted = (mention_index.tags > 1).sum(axis=1) > 0  # a tag that an author gave is 1
        self._min_mentions = is_counted * np.minimum(
            lengths / _CHARACTERS_PER_MENTION, _MAX_REQUIRED_MENTIONS
        )
        self.get_lecture_scores = cache(self._compute_lecture_scores)
        self._get_lessons = cache(self._find_lessons)

    def select_goal_lecture(self, concept: int, parents: Collection[int]) -> int | None:
        """Return the best lecture that teaches `concept`, or else the best that mentions it.

        A lecture ranks lower for each of `parents` that its course teaches best, but later: an
        overview names the concept, but cannot explain it yet.
        """
        lectures, scores = self._get_lessons(concept)
        if not len(lectures):
            lectures, scores = self.get_lecture_scores(concept)
        for parent in parents:
            lessons, lesson_scores = self._get_lessons(parent)
            if len(lessons):
                course = self._courses[lessons[lesson_scores.argmax()]]
                first_lesson = lessons[self._courses[lessons] == course][0]
                is_early = (self._courses[lectures] == course) & (lectures < first_lesson)
                scores = scores - _UNPREPARED_PENALTY * is_early
        return int(lectures[scores.argmax()]) if len(lectures) else None

    def select_step_lecture(self, concept: int, goal: int | None) -> int | None:
        """Return a lecture that teaches `concept` and is not after the lecture `goal`.

        It is in the course of `goal` if that teaches the concept; else easier courses rank first.
        """
        lectures, scores = self._get_lessons(concept)
        if goal is not None and len(lectures):
            courses, levels = self._courses[lectures], self._guide.course_levels
            is_same_course = courses == self._courses[goal]
            is_close = scores >= _MIN_SAME_COURSE_RATIO * scores.max()
            level_gaps = np.nan_to_num(levels[courses] - levels[self._courses[goal]]).clip(0)
            scores = scores + 2 * (is_same_course & is_close) - _HIGHER_LEVEL_PENALTY * level_gaps
            is_allowed = ~is_same_course | (lectures <= goal)
            lectures, scores = lectures[is_allowed], scores[is_allowed]
        return int(lectures[scores.argmax()]) if len(lectures) else None

    def is_taught_in(self, concept: int, course: int) -> bool:
        """Return whether a lecture of the course with index `course` teaches `concept`."""
        return course in self._courses[self._get_lessons(concept)[0]]

    def has_own_lecture(self, concept: int, course: int) -> bool:
        """Return whether a lecture of that course has `concept` in its title."""
        is_node = not self._guide.is_external(concept)
        return is_node and course in self._courses[get_row_entries(self._titles, concept)[0]]

    def compute_cosines(self, nodes: Ints, other_node: int) -> Floats:
        """Return the cosine of each of `nodes` with `other_node`."""
        return normalize_rows(self._vectors[nodes]) @ normalize_rows(self._vectors[other_node])

    def _get_mentions(self, concept: int) -> tuple[Ints, Floats]:
        if self._guide.is_external(concept):
            return self._guide.get_external_mentions(concept)
        return get_row_entries(self._mentions, concept)

    def _compute_lecture_scores(self, concept: int) -> tuple[Ints, Floats]:
        """Score the lectures that mention `concept` by mention weight, cosine and position."""
        lectures, mentions = self._get_mentions(concept)
        scores = np.log1p(mentions) / np.log1p(mentions.max(initial=1)) / 2
        if not self._guide.is_external(concept):
            scores += np.maximum(
                self.compute_cosines(self._graph.get_lecture_node(lectures), concept), 0
            )
            # After the first lecture that has the concept in its title, others only build on it.
            titled = get_row_entries(self._titles, concept)[0]
            course_starts = self._courses.searchsorted(self._courses[lectures])
            is_sequel = titled.searchsorted(lectures) > titled.searchsorted(course_starts)
            scores *= 1 - _SEQUEL_PENALTY * is_sequel
        earlier_counts = enumerate_within_groups(self._courses[lectures])
        return lectures, scores / (1 + _REPETITION_PENALTY * np.log1p(earlier_counts))

    def _find_lessons(self, concept: int) -> tuple[Ints, Floats]:
        """Return the lectures that teach `concept` in its sense, and their scores."""
        lectures, scores = self.get_lecture_scores(concept)
        fits = self._guide.compute_course_fits(concept)[self._courses[lectures]]
        is_lesson: Bools = (self._get_mentions(concept)[1] >= self._min_mentions[lectures]) & (
            fits >= 0
        )
        return lectures[is_lesson], (scores + _SUBJECT_BONUS * fits)[is_lesson]
