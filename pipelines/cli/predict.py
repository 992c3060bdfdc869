"""``kg predict``."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kg.errors import InputError
from pipelines.cli import formatting
from pipelines.cli.common import (
    AsJson,
    GraphFile,
    TableFile,
    print_matches,
    print_rows,
    print_warnings,
)

if TYPE_CHECKING:
    from pipelines.matches import LinkMatch


def predict(
    graph: GraphFile,
    table: TableFile,
    relation: Annotated[str | None, Option(metavar="NAME", help="Relation of the query.")] = None,
    head: Annotated[
        str | None, Option(metavar="NAME_OR_ID", help="Predict the tails of this head.")
    ] = None,
    tail: Annotated[
        str | None, Option(metavar="NAME_OR_ID", help="Predict the heads of this tail.")
    ] = None,
    queries: Annotated[
        Path | None, Option(help="Table of head, relation and tail, with one end empty.")
    ] = None,
    triples: Annotated[
        Path | None, Option(help="Table of head, relation and tail to score.")
    ] = None,
    k: Annotated[int, Option("-k", min=1, help="Number of answers per query.")] = 10,
    evidence: Annotated[
        int | None, Option(min=0, help="Supporting paths per answer. Default: 3, or 0 for a table.")
    ] = None,
    keep_held_out: Annotated[
        bool, Option("--keep-held-out", help="Allow answers from splits that were not trained on.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="With --queries or --triples: the CSV to write.")
    ] = None,
    as_json: AsJson = False,
    force: bool = False,
) -> None:
    """Predict the missing end of a triple, or score triples, with probabilities and paths.

    Example: kg predict graph.h5 table.h5 --relation lecture-concept --head limits
    """
    from kg.io.output_guard import OutputGuard
    from pipelines.context import QueryContext
    from pipelines.predict import DEFAULT_PATH_COUNT

    source, guard = queries or triples, OutputGuard("predictions", force)
    is_single = relation is not None and (head is None) != (tail is None)
    has_query_option = (relation, head, tail) != (None, None, None)
    if (queries and triples) or (has_query_option if source else not is_single or output):
        raise InputError(
            "Give one of: --relation with either --head or --tail; --queries FILE -o CSV; "
            "--triples FILE -o CSV."
        )
    if output and source:
        guard.check_file(output, [graph, table, source])
    links = QueryContext(graph, table).links
    print_warnings(links.warnings)
    if queries:
        rows = links.answer_query_table(queries, k, evidence or 0, keep_held_out)
        print_rows(rows, output, guard, as_json)
    elif triples:
        print_rows(links.score_triple_table(triples, evidence or 0), output, guard, as_json)
    else:
        path_count = DEFAULT_PATH_COUNT if evidence is None else evidence
        query = links.resolve_query(relation or "", head, tail)
        query = query._replace(k=k, path_count=path_count, keeps_held_out=keep_held_out)
        [matches] = links.answer_queries([query])
        print_matches(matches, as_json, _format_answers(matches))


def _format_answers(matches: Sequence[LinkMatch]) -> str:
    """Format one row per answer, with its paths and their rules' confidences below it."""
    if not matches:
        return "The graph already holds every candidate."
    has_mixed_types = len({match.type for match in matches}) > 1
    return "\n".join(
        line
        for match in matches
        for line in (
            formatting.format_matches([match]) + f"  ({match.type})" * has_mixed_types,
            *(f"       {path.confidence:4.0%}  {path.text}" for path in match.evidence),
        )
    )
