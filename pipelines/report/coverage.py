"""Which concepts each course teaches, and which it only mentions."""

import numpy as np
import polars as pl

from kg.graph import LECTURE
from kg.utils.arrays import normalize_rows
from kg.utils.knn import compute_pair_dot_products
from kg.utils.sparse import gather_values, get_nonzero_entries
from pipelines.context import QueryContext
from pipelines.report.passages import PassageAnalyzer

_MIN_RELATIVE_EMPHASIS = 0.4  # fraction of the concept's maximum emphasis over all lectures
_MIN_EMPHASIS = 10  # weighted mentions
_MIN_RELATIVE_COSINE = 0.75  # fraction of the concept's maximum cosine with a lecture
_MAX_INTRODUCTION_DISTANCE = 3  # lectures before a lesson
_MIN_INTRODUCTION_MENTIONS, _MIN_INTRODUCTION_RATIO = 3, 0.4  # the ratio is to the lesson's count


class ConceptCoverage:
    """Mention statistics as two data frames, whose concepts, lectures and courses are nodes.

    `by_lecture` has a row for each mentioned (lecture, concept) pair, sorted by lecture.
    `by_course` has a row for each (course, concept) pair, with the `lecture` that introduces it.
    """

    def __init__(self, context: QueryContext) -> None:
        self.graph, self.mention_index = context.course_graph, context.mention_index
        vectors = context.table.vectors[:, : context.table.semantic_dim]
        self.semantic_vectors = normalize_rows(vectors)
        self.passages = PassageAnalyzer(self.graph, self.mention_index.matcher)
        self.by_lecture = self._build_lecture_rows()
        self.by_course = self._build_course_rows()

    def _build_lecture_rows(self) -> pl.DataFrame:
        graph, curriculum, index = self.graph, self.graph.curriculum, self.mention_index
        pairs, mention_counts = get_nonzero_entries(index.tags)
        lectures, concepts = pairs.astype(np.int64).T
        modules, courses = curriculum.lecture_module[lectures], curriculum.lecture_course[lectures]
        # Module index -1 selects the last row, which is empty.
        module_mentions = index.matcher.count_mentions([*curriculum.module_titles, ""])
        node_pairs = np.column_stack([graph.get_lecture_node(lectures), concepts])
        rows = pl.DataFrame(
            {
                "course": graph.lecture_course_nodes[lectures],
                "lecture": node_pairs[:, 0],
                "concept": concepts,
                "mention_count": mention_counts,
                "emphasis": gather_values(index.weighted_mentions, lectures, concepts),
                "in_module_title": gather_values(module_mentions, modules, concepts) > 0,
                "introduces": gather_values(index.first_taught, concepts, courses) == lectures + 1,
                "cosine": compute_pair_dot_products(self.semantic_vectors, node_pairs),
            }
        )
        cosine, emphasis = pl.col("cosine"), pl.col("emphasis")
        max_cosine, in_title = cosine.max().over("concept"), emphasis > pl.col("mention_count")
        idf = (1 + graph.count_nodes(LECTURE) / pl.len().over("concept")).log()
        return rows.with_columns(
            in_title=in_title,
            in_heading=in_title | pl.col("in_module_title"),
            is_emphasized=emphasis / emphasis.max().over("concept") >= _MIN_RELATIVE_EMPHASIS,
            is_same_sense=max_cosine - cosine <= (1 - _MIN_RELATIVE_COSINE) * max_cosine.abs(),
            weight=emphasis.log1p() * idf * cosine.clip(0.01) ** 2,
        )

    def _build_course_rows(self) -> pl.DataFrame:
        is_frequent, introduces = pl.col("emphasis") >= _MIN_EMPHASIS, pl.col("introduces")
        is_topic = pl.col("is_emphasized") | is_frequent | pl.col("in_title")
        return self.by_lecture.group_by("course", "concept", maintain_order=True).agg(
            pl.col("lecture").filter(introduces).first(),
            pl.col("weight").max(),
            is_taught=(is_topic & pl.col("is_same_sense") & introduces).any(),
        )

    def get_lecture_rows(self, course: int) -> pl.DataFrame:
        """Return the rows of `by_lecture` that belong to `course`."""
        start, stop = self.by_lecture["course"].search_sorted(pl.Series([course, course + 1]))
        return self.by_lecture[start:stop]

    def find_introduction(self, concept: int, lesson: int) -> int:
        """Return the first lecture shortly before `lesson` that teaches `concept`, or `lesson`.

        The lecture that dwells on a concept most often follows the one that introduces it.
        """
        graph, passages = self.graph, self.passages
        rows = self.get_lecture_rows(graph.get_course_of_lecture(lesson)).filter(
            pl.col("lecture").is_between(lesson - _MAX_INTRODUCTION_DISTANCE, lesson),
            concept=concept,
        )
        lesson_count = float(rows.filter(lecture=lesson)["mention_count"].sum())
        for lecture, count, in_title in rows.select("lecture", "mention_count", "in_title").rows():
            if count < _MIN_INTRODUCTION_MENTIONS or passages.is_overview(lecture):
                continue
            is_frequent = count >= _MIN_INTRODUCTION_RATIO * lesson_count
            if in_title or is_frequent or passages.has_definition(concept, lecture):
                return int(lecture)
        return lesson

    def find_covered_concepts(self, course: int) -> set[int]:
        """Return the concepts that `course` has in a heading, emphasizes, or is tagged with."""
        tags = self.graph.curriculum.course_tags
        tagged = tags[tags[:, 0] == self.graph.get_course_index(course), 1]
        rows = self.get_lecture_rows(course).filter(pl.col("in_heading") | pl.col("is_emphasized"))
        return {*tagged.tolist(), *rows["concept"]}
