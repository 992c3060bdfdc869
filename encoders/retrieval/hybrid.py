"""Hybrid retrieval of lectures and passages: BM25, the graph and the text model."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from encoders.retrieval.bm25 import KeywordQuery
from encoders.retrieval.search_index import SearchIndex
from kg.graph import CourseGraph
from kg.passages import Passage, build_passage
from kg.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from encoders.retrieval.semantic import SemanticScorer

# These bound the work for one query. Each retriever proposes this many lectures, or k.
_CANDIDATE_COUNT, _PASSAGES_PER_CANDIDATE = 25, 4
_MAX_SCORED_PASSAGES, _MAX_SPELL_CHECKED_TERMS = 5000, 8
_RERANK_COUNT, _RERANK_MARGIN = 4, 0.7  # only lectures this close to the best can overtake it
_MIN_PROPOSAL_COSINE = 0.3
_CHUNK_BYTES, _CHUNKS_PER_EXCERPT = 90, 4  # in UTF-8, so that a Chinese excerpt is shorter


@dataclass(frozen=True)
class FusionWeights:
    """The weight of each signal. All but the cosines are first scaled to a maximum of 1."""

    passage_bm25: float = 1.0
    lecture_bm25: float = 1.0
    teaching: float = 0.15
    lookup_teaching: float = 1.5  # replaces `teaching` if the query is one concept's name
    lecture_cosine: float = 1.5
    excerpt_cosine: float = 1.5


class ScoredPassage(NamedTuple):
    """The best passage of a lecture, and the lecture's score, which is at most 1."""

    passage: Passage
    score: float


@dataclass(frozen=True)
class HybridRetriever:
    """A thread-safe search. Without `semantic`, it uses keywords and the graph alone."""

    graph: CourseGraph
    index: SearchIndex
    semantic: SemanticScorer | None
    weights: FusionWeights = FusionWeights()

    def search_lectures(self, text: str, k: int, courses: Collection[int]) -> list[ScoredPassage]:
        """Return up to `k` lectures of the course indices `courses`; if empty, of all courses."""
        query, weights = self.parse_query(text), self.weights
        lecture_courses = self.graph.curriculum.lecture_course
        is_allowed = np.isin(lecture_courses, list(courses)) if courses else True
        teaching = self.index.teaching.sum_concepts(query.concepts, len(lecture_courses))
        vector, cosines = None, np.zeros(len(lecture_courses), np.float32)
        if self.semantic and (vector := self.semantic.encode_query(text)) is not None:
            cosines = self.semantic.score_lectures(vector)

        count = max(k, _CANDIDATE_COUNT)
        proposals = [
            *self._retrieve_by_keywords(query, count, courses),
            *_select_top(teaching * is_allowed, count, 0),
            *_select_top(cosines * is_allowed, count, _MIN_PROPOSAL_COSINE),
        ]
        if not (lectures := sorted(set(map(int, proposals)))):
            return []
        lecture_scores = self.index.lecture_keywords.score_rows(query, len(lectures), lectures)
        passage_scores, best_rows = self._score_passages(query, lectures)
        teaching_weight = weights.lookup_teaching if query.is_concept_lookup else weights.teaching
        scores = (
            weights.passage_bm25 * _scale_to_max(passage_scores)
            + weights.lecture_bm25
            * _scale_to_max(np.array([lecture_scores.get(lecture, 0.0) for lecture in lectures]))
            + teaching_weight * _scale_to_max(teaching[lectures])
            + weights.lecture_cosine * cosines[lectures]
        )
        order = np.argsort(-scores, kind="stable")[: max(k, _RERANK_COUNT)]
        passages = [self._get_passage(lectures[i], best_rows.get(lectures[i])) for i in order]
        scores = scores[order]
        total_weight = weights.passage_bm25 + weights.lecture_bm25 + teaching_weight
        if vector is not None:
            scores += weights.excerpt_cosine * self._score_excerpts(query, vector, passages, scores)
            total_weight += weights.lecture_cosine + weights.excerpt_cosine
        return [
            ScoredPassage(passages[i], float(scores[i] / total_weight))
            for i in np.argsort(-scores, kind="stable")[:k]
        ]

    def parse_query(self, text: str) -> KeywordQuery:
        """Return the terms, synonyms and concepts of `text`. A corrected spelling is a synonym."""
        index = self.index
        query = index.thesaurus.parse_query(text, index.analyzer, len(self.graph.concept_nodes))
        for terms, synonyms in query.groups[:_MAX_SPELL_CHECKED_TERMS]:
            if not synonyms and (term := index.lecture_keywords.correct_spelling(terms[0])):
                synonyms.append((term, *terms[1:]))
        return query

    def select_excerpt(self, query: KeywordQuery, text: str) -> str:
        """Return the 60 or so consecutive words of `text` with the highest IDF of query terms."""
        length = _CHUNK_BYTES * len(text) // len(text.encode()) if text else 1
        chunks = re.findall(rf".{{{length // 2},{length}}}\s|.{{1,{length}}}", text, re.DOTALL)
        terms = query.collect_terms()
        matches = [terms.intersection(self.index.analyzer.extract_terms(part)) for part in chunks]
        idf = {term: self.index.passage_keywords.sum_idf((term,)) for term in set().union(*matches)}

        def score_window(start: int) -> tuple[float, int]:
            window = matches[start : start + _CHUNKS_PER_EXCERPT]
            return sum(map(idf.__getitem__, sorted(set().union(*window)))), sum(
                map(len, window[:2])
            )

        start = max(range(max(len(chunks) - _CHUNKS_PER_EXCERPT, 0) + 1), key=score_window)
        return "".join(chunks[start : start + _CHUNKS_PER_EXCERPT]).strip()

    def _retrieve_by_keywords(
        self, query: KeywordQuery, count: int, courses: Collection[int]
    ) -> list[int]:
        """Return the top `count` lectures by their whole text, and by their best passage."""
        index = self.index
        rows = index.passage_keywords.retrieve_rows(query, _PASSAGES_PER_CANDIDATE * count, courses)
        by_passage = list(dict.fromkeys(self._find_lectures(rows)))[:count]
        return by_passage + index.lecture_keywords.retrieve_rows(query, count, courses)

    def _score_passages(
        self, query: KeywordQuery, lectures: list[int]
    ) -> tuple[Floats, dict[int, int]]:
        """Return the passage score of each of `lectures`, and the best passage row by lecture."""
        scores = self.index.passage_keywords.score_rows(query, _MAX_SCORED_PASSAGES, lectures)
        rows = list(reversed(scores))  # a lecture's best row comes last
        best_rows = dict(zip(self._find_lectures(rows), rows, strict=True))
        totals = [scores[best_rows[index]] if index in best_rows else 0.0 for index in lectures]
        return np.array(totals), best_rows

    def _score_excerpts(
        self, query: KeywordQuery, vector: Floats, passages: list[Passage], scores: Floats
    ) -> Floats:
        """Return the cosine of each leading passage's excerpt; the others get the lowest of them.

        `passages` are sorted by descending `scores`.
        """
        assert self.semantic
        count = min(_RERANK_COUNT, int((scores >= scores[0] - _RERANK_MARGIN).sum()))
        texts = [
            f"{self.graph.names[passage.lecture_node]}. {self.select_excerpt(query, passage.text)}"
            for passage in passages[:count]
        ]
        cosines = [float(self.semantic.encode_text(text) @ vector) for text in texts]
        return np.array(cosines + [min(cosines)] * (len(passages) - count))

    def _find_lectures(self, rows: list[int]) -> list[int]:
        """Return the lecture index of each passage row."""
        return list((self.index.passages.lecture_offsets.searchsorted(rows, "right") - 1).tolist())

    def _get_passage(self, lecture: int, row: int | None) -> Passage:
        """Return passage `row`; for None the lecture's first, which is empty if it has no text."""
        first_row, stop_row = self.index.passages.lecture_offsets[lecture : lecture + 2]
        if first_row == stop_row:
            return build_passage(self.graph, self.graph.get_lecture_node(lecture), 0, 0)
        return self.index.passages.get_passage(self.graph, first_row if row is None else row)


def _select_top(scores: Floats, count: int, threshold: float) -> Ints:
    """Return the indices of the `count` highest `scores` above `threshold`."""
    indices = np.flatnonzero(scores > threshold)
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


def _scale_to_max(scores: Floats) -> Floats:
    return scores / max(float(scores.max()), 1e-12)
