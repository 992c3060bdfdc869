"""``kg search``: the lectures that answer a question, each with its best passage."""

from collections.abc import Sequence

from kg.errors import InputError
from kg.graph import COURSE, LECTURE
from kg.utils.progress import Progress, ignore_progress
from pipelines.context import QueryContext
from pipelines.matches import PassageMatch, validate_k, validate_query_text

MAX_QUERY_LENGTH = 2000  # characters


def search_passages(
    context: QueryContext,
    query: str,
    k: int = 10,
    courses: Sequence[str] = (),
    progress: Progress = ignore_progress,
) -> list[PassageMatch]:
    """Return up to `k` lectures for `query`, the best first. Thread-safe.

    `courses` holds the ids or names of the courses to search; by default, all are searched.
    """
    graph = context.course_graph
    validate_k(k)
    if len(validate_query_text(query)) > MAX_QUERY_LENGTH:
        raise InputError(
            f"The query must have at most {MAX_QUERY_LENGTH:,} characters, got {len(query):,}."
        )
    indices = {graph.get_course_index(context.get_node_finder(COURSE)(name)) for name in courses}
    retriever = context.passage_search.warm_up(progress)
    return [
        PassageMatch(
            graph.ids[passage.lecture_node],
            LECTURE,
            graph.names[passage.lecture_node],
            round(score, 6),
            passage.text,
            passage.position.start,
            passage.position.end,
            passage.position.page,
            passage.position.url,
        )
        for passage, score in retriever.search_lectures(query, k, indices)
    ]
