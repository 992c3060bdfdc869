"""``kg recommend``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kg.errors import InputError
from pipelines.cli import formatting
from pipelines.cli.common import (
    AsJson,
    CourseFilter,
    GraphFile,
    TableFile,
    print_matches,
    print_rows,
    print_warnings,
)


def recommend(
    graph: GraphFile,
    table: TableFile,
    lectures: Annotated[
        list[str] | None, Argument(metavar="[ID...]", help="With --history.")
    ] = None,
    history: Annotated[
        bool, Option("--history", help="Recommend after these lectures, oldest first.")
    ] = False,
    views: Annotated[
        Path | None, Option(help="Recommend for each learner in this table or log.")
    ] = None,
    k: Annotated[int, Option("-k", min=1, help="Number of results per learner.")] = 10,
    new_only: Annotated[bool, Option("--new-only", help="Exclude watched lectures.")] = False,
    course: CourseFilter = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="With --views: the CSV to write.")
    ] = None,
    as_json: AsJson = False,
    force: bool = False,
) -> None:
    """Recommend the next lectures for a view history.

    Example: kg recommend graph.h5 table.h5 --history intro limits
    """
    from kg.io.output_guard import OutputGuard
    from pipelines.recommend import Recommender

    if not views:
        if not (history and lectures) or output:
            raise InputError("Give --history ID..., or --views FILE with -o CSV.")
        matches = Recommender(graph, table).after(lectures, k, new_only, course or ())
        print_matches(matches, as_json, formatting.format_matches(matches))
        return
    if history or lectures:
        raise InputError("Give --history or --views, not both.")
    guard = OutputGuard("recommendations", force)
    if output:
        guard.check_file(output, [graph, table, views])
    rows, warnings = Recommender(graph, table).recommend_for_learners(
        views, k, new_only, course or ()
    )
    print_warnings(warnings)
    print_rows(rows, output, guard, as_json)
