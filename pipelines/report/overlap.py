"""Detection of courses with near-duplicate lectures."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from encoders.engine.cpu.overlap import compute_row_dot_products
from kg.construction.tagging import WORD_PATTERN
from kg.graph import COURSE, LECTURE, CourseGraph
from kg.utils.arrays import Floats, Ints
from kg.utils.knn import build_knn_graph
from kg.utils.sparse import build_sparse_matrix, normalize_rows_l2
from pipelines.report.coverage import ConceptCoverage

_CANDIDATES_PER_LECTURE = 10
_MIN_EMBEDDING_COSINE, _MIN_TFIDF_COSINE = 0.6, 0.5
_MIN_TEXT_LENGTH, _MAX_TEXT_LENGTH = 100, 6000  # characters
_IDF_SAMPLE_SIZE, _HASH_BUCKETS = 2000, 2**20
_MIN_SHARE = 0.15  # fraction of a course's lectures
_MAX_OVERLAPS_PER_COURSE = 3


@dataclass(frozen=True)
class CourseOverlap:
    """The lectures of `course` with a near-duplicate in `other`; `course` has the larger share."""

    course: int
    other: int
    share: float  # fraction of the lectures of `course`
    lectures: list[tuple[int, int]]


def find_overlaps(coverage: ConceptCoverage, courses: list[int]) -> list[CourseOverlap]:
    """Return the overlaps of `courses` with any course, by descending share."""
    graph = coverage.graph
    if graph.count_nodes(COURSE) < 2 or graph.count_nodes(LECTURE) < 2:
        return []
    matches_by_pair = _match_lectures(coverage, courses).group_by("course", "other")
    candidates = [
        CourseOverlap(course, other, len(pairs) / len(graph.get_lectures_of_course(course)), pairs)
        for (course, other), matches in matches_by_pair
        for pairs in [matches.select("lecture", "match").sort("lecture").rows()]
    ]
    overlaps: dict[frozenset[int], CourseOverlap] = {}
    counts: Counter[int] = Counter()
    for overlap in sorted(candidates, key=lambda item: (-item.share, item.course, item.other)):
        pair = frozenset((overlap.course, overlap.other))
        is_large = overlap.share >= _MIN_SHARE and (len(overlap.lectures) > 1 or overlap.share == 1)
        if is_large and pair not in overlaps and counts[overlap.course] < _MAX_OVERLAPS_PER_COURSE:
            overlaps[pair] = overlap
            counts[overlap.course] += 1
    return list(overlaps.values())


def _match_lectures(coverage: ConceptCoverage, selected_courses: list[int]) -> pl.DataFrame:
    """Return each lecture's best match in each other course, by embedding and TF-IDF cosine."""
    graph = coverage.graph
    lectures, courses = graph.get_node_slice(LECTURE), graph.lecture_course_nodes
    vectors = coverage.semantic_vectors[lectures]
    neighbors, cosines = build_knn_graph(vectors, _CANDIDATES_PER_LECTURE)
    # Lectures without content, such as "Welcome" and "Summary", match in every course.
    has_text = np.array([len(text) >= _MIN_TEXT_LENGTH for text in graph.texts[lectures]])
    has_content = has_text | (np.diff(coverage.mention_index.tags.indptr) > 0)
    is_selected = np.isin(courses, selected_courses)
    mask = (cosines >= _MIN_EMBEDDING_COSINE) & (courses[neighbors] != courses[:, None])
    mask &= has_content[:, None] & (is_selected[:, None] | is_selected[neighbors])
    pairs = np.column_stack([np.nonzero(mask)[0], neighbors[mask]])
    candidates = pl.DataFrame(
        {
            "lecture": graph.get_lecture_node(pairs[:, 0]),
            "match": graph.get_lecture_node(pairs[:, 1]),
            "course": courses[pairs[:, 0]],
            "other": courses[pairs[:, 1]],
            "tfidf_cosine": _compute_tfidf_cosines(graph, pairs),
        }
    )
    return (
        candidates.filter(pl.col("tfidf_cosine") >= _MIN_TFIDF_COSINE)
        .sort("tfidf_cosine", "match", descending=True)
        .unique(["lecture", "other"], keep="first")
    )


def _compute_tfidf_cosines(graph: CourseGraph, pairs: Ints) -> Floats:
    """Return the cosine of each pair of lecture indices. The IDF is estimated from a sample."""
    if not len(pairs):
        return np.zeros(0, np.float32)
    lecture_count = graph.count_nodes(LECTURE)
    sample = np.arange(0, lecture_count, 1 + lecture_count // _IDF_SAMPLE_SIZE)
    indices = np.union1d(sample, pairs)
    batches = np.array_split(graph.get_lecture_node(indices), 1 + len(indices) // 500)
    counts = sparse.vstack([_count_hashed_words(graph, batch) for batch in batches], "csr")
    sampled_words = counts[np.searchsorted(indices, sample)].indices
    document_frequency = np.bincount(sampled_words, minlength=_HASH_BUCKETS)
    idf = np.log((1 + len(sample)) / np.maximum(document_frequency, 1), dtype=np.float32)
    counts.data = np.log1p(counts.data) * idf[counts.indices]
    weights = normalize_rows_l2(counts)
    return compute_row_dot_products(weights, weights, *np.searchsorted(indices, pairs).T)


def _count_hashed_words(graph: CourseGraph, nodes: Ints) -> sparse.csr_array:
    texts = pl.Series([graph.get_document(node)[:_MAX_TEXT_LENGTH].lower() for node in nodes])
    words = texts.str.extract_all(WORD_PATTERN)
    rows = np.repeat(np.arange(len(nodes), dtype=np.int32), words.list.len())
    buckets = (words.explode().drop_nulls().hash() % _HASH_BUCKETS).cast(pl.Int32)
    return build_sparse_matrix(np.column_stack([rows, buckets]), len(nodes), _HASH_BUCKETS)
