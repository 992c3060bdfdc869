"""``kg search``."""

from typing import Annotated

from typer import Argument, Option

from pipelines.cli import formatting
from pipelines.cli.common import (
    AsJson,
    GraphFile,
    MovedEncoder,
    TableFile,
    print_matches,
    progress_bars,
)


def search(
    graph: GraphFile,
    table: TableFile,
    words: Annotated[list[str], Argument(metavar="WORDS", help="A question or keywords.")],
    k: Annotated[int, Option("-k", min=1, help="Number of lectures.")] = 10,
    courses: Annotated[
        list[str] | None,
        Option("--course", metavar="NAME_OR_ID", help="Search only this course; repeatable."),
    ] = None,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
) -> None:
    """Find the lectures that answer a question, each with its best passage and a link to it.

    Example: kg search graph.h5 table.h5 why does the learning rate matter
    """
    from pipelines.context import QueryContext
    from pipelines.search import search_passages

    context, text = QueryContext(graph, table, encoder), " ".join(words)
    matches = search_passages(context, text, k, courses or (), progress_bars)
    retriever = context.passage_search.warm_up()
    query = retriever.parse_query(text)
    excerpts = [retriever.select_excerpt(query, match.text) for match in matches]
    print_matches(matches, as_json, formatting.format_passages(matches, excerpts))
