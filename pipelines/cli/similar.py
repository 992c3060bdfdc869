"""``kg similar``."""

from typing import Annotated

from typer import Argument, Option

from kg.errors import InputError
from pipelines.cli import formatting
from pipelines.cli.common import (
    AsJson,
    CourseFilter,
    GraphFile,
    MovedEncoder,
    TableFile,
    print_matches,
    print_warnings,
)


def similar(
    graph: GraphFile,
    table: TableFile,
    words: Annotated[
        list[str] | None,
        Argument(metavar="NAME_OR_ID", help="A node; with --text, a free-text query."),
    ] = None,
    text: Annotated[bool, Option("--text", help="Search by free text.")] = False,
    node_type: Annotated[
        str | None, Option("--type", help="Return only this node type, such as lecture.")
    ] = None,
    duplicates: Annotated[
        bool, Option("--duplicates", help="List the closest pairs of lectures, or of --type.")
    ] = False,
    k: Annotated[int, Option("-k", min=1, help="Number of results.")] = 10,
    course: CourseFilter = None,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
) -> None:
    """Find the nearest neighbors of a node or of a text query, by cosine similarity.

    Example: kg similar graph.h5 table.h5 "chain rule" --type lecture
    """
    from kg.graph import LECTURE
    from pipelines.context import QueryContext
    from pipelines.matches import PairMatch
    from pipelines.similar import NodeQuery

    if bool(words) == duplicates:
        raise InputError("Give a name or an id, or --text WORDS, or --duplicates.")
    if duplicates and course:
        raise InputError("Give --duplicates or --course, not both.")
    context, query = QueryContext(graph, table, encoder), " ".join(words or ())
    index, ids, names = context.similarity, context.graph.ids, context.graph.names
    if duplicates:
        results = index.find_closest_pairs(node_type or LECTURE, k)
        pairs = [
            PairMatch(**vars(match), other=ids[node], other_name=names[node])
            for match, node in zip(index.build_matches(results), results.queries, strict=True)
        ]
        print_matches(pairs, as_json, formatting.format_pairs(pairs))
        return
    courses = context.find_course_nodes(course or ())
    if text:
        matches = index.build_matches(index.query_texts([query], k, node_type, courses))
    else:
        find_node = context.get_node_finder()
        node_query = NodeQuery(find_node(query), k, node_type, courses)
        print_warnings(find_node.describe_ambiguities([query], graph.name))
        (matches,) = index.find_similar_nodes([node_query])
    print_matches(matches, as_json, formatting.format_matches(matches))
