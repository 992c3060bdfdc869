"""``kg report``."""

import json
from typing import Annotated

from typer import Option

from pipelines.cli.common import (
    AsJson,
    GraphFile,
    Output,
    TableFile,
    print_warnings,
    progress_bars,
)
from pipelines.cli.prerequisites import LabelFiles, NoLabels, Reviewed, resolve_label_options


def report(
    graph: GraphFile,
    table: TableFile,
    output: Output,
    courses: Annotated[
        list[str] | None,
        Option("--course", metavar="NAME_OR_ID", help="Show only this course. Repeatable."),
    ] = None,
    labels: LabelFiles = None,
    no_labels: NoLabels = False,
    reviewed: Reviewed = None,
    as_json: AsJson = False,
    force: bool = False,
) -> None:
    """Write an offline HTML report: embedding map, learning paths and curriculum findings.

    Example: kg report graph.h5 table.h5 -o report.html
    """
    from pipelines.report.writer import write_report

    label_files = resolve_label_options(labels, no_labels, reviewed)
    result = write_report(
        graph,
        table,
        output,
        label_files,
        reviewed=reviewed,
        courses=courses or (),
        force=force,
        progress=progress_bars,
    )
    print_warnings(result.notes)
    print(json.dumps(result.findings, indent=2) if as_json else result.summary())
