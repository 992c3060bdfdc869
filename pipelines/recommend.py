"""``kg recommend``: next-lecture recommendation."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from encoders.recommendation.candidates import ContentPrior
from encoders.recommendation.ranker import RANKER_VERSION, build_ranker, train_ranker
from encoders.recommendation.scoring import LectureFilter, select_next_lectures
from kg.catalogue import NodeEntries
from kg.errors import InputError
from kg.graph import COURSE, LECTURE
from kg.io.cache import ArrayCache
from kg.utils.arrays import Ints, enumerate_within_groups
from kg.views import Views
from pipelines.context import QueryContext
from pipelines.inputs import FileLike, GraphLike, TableLike, resolve_file
from pipelines.matches import Match, validate_k

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class HistoryQuery:
    """A validated request for the `k` next lectures after the lecture indices `lectures`."""

    lectures: Ints
    k: int
    filter: LectureFilter


class Recommender:
    """Ranks next lectures. The ranker is trained on the graph's views, and cached on disk."""

    def __init__(
        self, graph: GraphLike, table: TableLike, context: QueryContext | None = None
    ) -> None:
        """`context`, if given, holds `graph` and `table`, and shares its indexes."""
        self._context = context = context or QueryContext(graph, table)
        self._graph = graph = context.course_graph
        vectors, views = context.table.get_type_vectors(LECTURE), graph.curriculum.views
        if len(vectors) < 2:
            raise InputError(
                f"{context.graph_name}: has fewer than two lectures. Add a lectures table."
            )
        self._lectures, self._courses = (
            NodeEntries(graph.ids[rows], graph.names[rows])
            for rows in map(graph.get_node_slice, (LECTURE, COURSE))
        )
        self._find_node = context.get_node_finder(LECTURE)
        digest = hashlib.sha256(graph.fingerprint.encode())
        for array in (vectors, views.lectures, views.offsets):
            digest.update(np.ascontiguousarray(array).data)
        cache, key = ArrayCache("ranker", RANKER_VERSION), digest.hexdigest()
        prior, weights = ContentPrior(vectors, graph.curriculum), cache.get([key]).get(key)
        if weights is None:
            weights = train_ranker(prior, views)
            cache.put({key: weights})
        self._scorer = build_ranker(prior, views, weights)

    def after(
        self,
        history: Sequence[str],
        k: int = 10,
        new_only: bool = False,
        courses: Sequence[str] = (),
    ) -> list[Match]:
        """Return the `k` likeliest lectures after `history`: ids or titles, oldest first.

        `new_only` excludes the lectures in `history`. `courses`, if any, limits the results.
        """
        return self.recommend_for_queries([self.resolve_query(history, k, new_only, courses)])[0]

    def resolve_query(
        self, history: Sequence[str], k: int, new_only: bool, courses: Sequence[str]
    ) -> HistoryQuery:
        """Validate the arguments of `after`, and look up their names."""
        if not len(history):
            raise InputError("history is empty. Pass the id of at least one lecture.")
        lectures = [lecture for lecture, _ in groupby(map(self._find_lecture_index, history))]
        return HistoryQuery(
            np.array(lectures), validate_k(k), self._build_filter(new_only, courses)
        )

    def recommend_for_queries(self, queries: Sequence[HistoryQuery]) -> list[list[Match]]:
        """Answer `queries` in one batch."""
        views = Views.from_histories([query.lectures for query in queries])
        columns = select_next_lectures(
            self._scorer,
            views,
            len(self._lectures),
            max(query.k for query in queries),
            [query.filter for query in queries],
        )
        ids, names = self._lectures.ids, self._lectures.names
        matches: list[list[Match]] = [[] for _ in queries]
        for learner, lecture, score in zip(*(column.tolist() for column in columns), strict=True):
            if len(matches[learner]) < queries[learner].k:
                matches[learner].append(Match(ids[lecture], LECTURE, names[lecture], score))
        return matches

    def recommend_for_learners(
        self, views: FileLike, k: int = 10, new_only: bool = False, courses: Sequence[str] = ()
    ) -> tuple[pl.DataFrame, list[str]]:
        """Return (learner, rank, lecture, score) rows for a views table or a log, and warnings."""
        import polars as pl

        from kg.readers.logs.learners import read_learners

        learner_ids, histories, warnings = read_learners(
            resolve_file(views), self._lectures, self._courses, self._graph.curriculum
        )
        learners, lectures, scores = select_next_lectures(
            self._scorer,
            histories,
            len(self._lectures),
            validate_k(k),
            [self._build_filter(new_only, courses)] * len(histories),
        )
        frame = pl.DataFrame(
            {
                "learner": pl.Series(learner_ids).gather(learners),
                "rank": enumerate_within_groups(learners) + 1,
                "lecture": pl.Series(self._lectures.ids).gather(lectures),
                "score": scores,
            }
        )
        return frame, warnings

    def _build_filter(self, new_only: bool, courses: Sequence[str]) -> LectureFilter:
        if not (nodes := self._context.find_course_nodes(courses)):
            return LectureFilter(new_only)
        return LectureFilter(
            new_only, np.isin(self._graph.lecture_course_nodes, nodes, invert=True)
        )

    def _find_lecture_index(self, query: str) -> int:
        # CSV outputs prefix an apostrophe to an id that a spreadsheet would read as a formula.
        has_prefix = query.startswith(("'=", "'+", "'-", "'@"))
        is_escaped = has_prefix and not self._find_node.find_matches(query)
        return self._graph.get_lecture_index(self._find_node(query[is_escaped:]))
