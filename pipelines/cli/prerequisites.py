"""``kg prerequisites`` and ``kg path``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kg.errors import InputError
from pipelines.cli import formatting
from pipelines.cli.common import (
    AsJson,
    GraphFile,
    Seed,
    TableFile,
    print_matches,
    print_rows,
    print_warnings,
)

LabelFiles = Annotated[
    list[Path] | None,
    Option("--labels", help="Labelled pairs that replace the graph's own. Repeatable."),
]
NoLabels = Annotated[bool, Option("--no-labels", help="Ignore the graph's own labels.")]
Reviewed = Annotated[
    Path | None, Option("--prerequisites", help="Use only the pairs in this reviewed file.")
]


def prerequisites(
    graph: GraphFile,
    table: TableFile,
    labels: LabelFiles = None,
    no_labels: NoLabels = False,
    pairs: Annotated[Path | None, Option(help="Score the pairs in this file, unpruned.")] = None,
    closure: Annotated[bool, Option("--closure", help="Add indirect prerequisites.")] = False,
    suggest: Annotated[
        int | None, Option(metavar="N", min=1, help="Sample N uncertain pairs to label.")
    ] = None,
    max_direct: Annotated[
        int, Option("--most", min=0, help="Maximum inferred direct prerequisites per concept.")
    ] = 3,
    output: Annotated[Path | None, Option("--output", "-o", help="The CSV to write.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    force: bool = False,
) -> None:
    """Infer the prerequisite graph of the concepts. Labels are optional.

    Example: kg prerequisites graph.h5 table.h5 -o prerequisites.csv
    """
    from kg.io.output_guard import OutputGuard
    from kg.utils.text import format_count
    from pipelines.context import QueryContext
    from pipelines.prerequisites.queries import PrerequisiteQueries

    guard = OutputGuard("prerequisites", force)
    if output:
        guard.check_file(output, [graph, table, *(labels or ()), *filter(None, [pairs])])
    if sum(map(bool, (pairs, closure, suggest))) > 1:
        raise InputError("Give only one of --pairs, --closure and --suggest.")
    label_paths = resolve_label_options(labels, no_labels)
    relation = QueryContext(graph, table).get_prerequisites(
        label_paths, max_direct=max_direct, seed=seed
    )
    rows = PrerequisiteQueries(relation).query_rows(pairs=pairs, closure=closure, suggest=suggest)
    print_warnings(relation.warnings)
    print_rows(rows, output, guard, as_json)
    if output and not as_json:
        print(
            f"{output}: {format_count(len(rows), 'pair')}, from "
            f"{format_count(len(relation.labels), 'label')}"
        )


def path(
    graph: GraphFile,
    table: TableFile,
    goal: Annotated[str, Argument(metavar="CONCEPT", help="A concept's name or id, or a lecture.")],
    more_known: Annotated[list[str] | None, Argument(metavar="[KNOWN...]", hidden=True)] = None,
    known: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Known concepts or watched lectures to omit."),
    ] = None,
    labels: LabelFiles = None,
    no_labels: NoLabels = False,
    reviewed: Reviewed = None,
    as_json: AsJson = False,
) -> None:
    """List the learning path to a concept, with the lecture that teaches each step.

    Example: kg path graph.h5 table.h5 "gradient descent" --known derivative vector
    """
    from pipelines.context import QueryContext
    from pipelines.paths import find_path

    if more_known and not known:
        raise InputError("Give one concept. Put quotes around a name of several words.")
    label_paths = resolve_label_options(labels, no_labels, reviewed)
    context = QueryContext(graph, table)
    relation = context.get_prerequisites(label_paths, reviewed=reviewed)
    steps = find_path(context, relation, goal, [*(known or ()), *(more_known or ())])
    print_warnings(relation.warnings)
    print_matches(steps, as_json, formatting.format_path(steps))


def resolve_label_options(
    labels: list[Path] | None, no_labels: bool, reviewed: Path | None = None
) -> list[Path] | None:
    """Return the label files that the options select; None means the graph's own labels."""
    if sum(map(bool, (labels, no_labels, reviewed))) > 1:
        raise InputError("Give only one of --labels, --no-labels and --prerequisites.")
    return [] if no_labels else labels or None
