"""``kg report``: analyze a course graph and write the HTML page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from kg.graph import COURSE, require_course_graph
from kg.io.files import PathLike
from kg.io.output_guard import OutputGuard
from kg.utils.progress import Progress, ignore_progress
from kg.utils.text import format_count
from pipelines.context import QueryContext
from pipelines.inputs import (
    GraphLike,
    TableLike,
    collect_input_paths,
    get_display_name,
    resolve_graph,
)
from pipelines.prerequisites.graph import PrerequisiteGraph
from pipelines.report.content import PageDataBuilder
from pipelines.report.coverage import ConceptCoverage
from pipelines.report.findings import collect_findings
from pipelines.report.page import render_page
from pipelines.report.selection import select_courses, select_nodes

_PROGRESS_LABEL = "Writing the report"
_EDGE_SCHEMA = {"concept": int, "dependent": int, "score": float, "labelled": bool, "direct": bool}


@dataclass(frozen=True)
class Report:
    """The path of a written report, its findings, and warnings about omitted input."""

    path: Path
    findings: list[dict[str, Any]]  # from `Findings.to_records`
    notes: list[str]

    def summary(self) -> str:
        """Return one line with the number of findings of each kind."""
        counts = Counter(finding["kind"] for finding in self.findings)
        return (
            f"Wrote {self.path}: {format_count(counts['early use'], 'concept')} used too early, "
            f"{format_count(counts['gap'], 'prerequisite')} not covered, "
            f"{format_count(counts['overlap'], 'overlap')} between courses."
        )


@dataclass(frozen=True)
class ReportContent:
    """The argument of `render_page`, the findings, and warnings about omitted input."""

    data: dict[str, Any]
    findings: list[dict[str, Any]]
    warnings: list[str]


def write_report(
    graph: GraphLike,
    table: TableLike,
    output: PathLike,
    labels: PathLike | Sequence[PathLike] | None = None,
    *,
    reviewed: PathLike | None = None,
    courses: Sequence[str] = (),
    force: bool = False,
    progress: Progress = ignore_progress,
    context: QueryContext | None = None,
) -> Report:
    """Write the page to `output`. `labels` and `reviewed` choose the DAG, as for ``kg path``.

    `courses` holds the names or ids to show; by default all, up to the page's size limits.
    `force` replaces an `output` that was edited or is not a report. `context` is an existing
    context of `graph` and `table`, whose indexes are reused.
    """
    label_files = labels if isinstance(labels, list | tuple) else [labels]
    guard = OutputGuard("report", force)
    guard.check_file(output, collect_input_paths(graph, table, reviewed, *label_files))
    graph = require_course_graph(resolve_graph(graph), get_display_name(graph))
    context = context or QueryContext(graph, table)
    content = build_report_content(
        context, labels, reviewed=reviewed, courses=courses, progress=progress
    )
    with guard.write_file(output) as temporary_path:
        temporary_path.write_bytes(render_page(content.data).encode())
    progress(_PROGRESS_LABEL, 3, 3)
    return Report(Path(output), content.findings, content.warnings)


def build_report_content(
    context: QueryContext,
    labels: PathLike | Sequence[PathLike] | None = None,
    *,
    reviewed: PathLike | None = None,
    courses: Sequence[str] = (),
    progress: Progress = ignore_progress,
) -> ReportContent:
    """Analyze the graph of `context`. The parameters are those of `write_report`."""
    graph = context.course_graph
    requested = list(dict.fromkeys(map(context.get_node_finder(COURSE), courses)))

    progress(_PROGRESS_LABEL, 0, 3)
    prerequisites = context.get_prerequisites(labels, reviewed=reviewed, allow_trivial=True)
    edges = _tabulate_edges(prerequisites)
    progress(_PROGRESS_LABEL, 1, 3)
    coverage, course_nodes = ConceptCoverage(context), select_courses(graph, requested)
    findings = collect_findings(coverage, course_nodes, edges, prerequisites.path_planner)
    selection = select_nodes(coverage, course_nodes, findings, is_filtered=bool(requested))
    warnings = prerequisites.warnings + selection.warnings
    progress(_PROGRESS_LABEL, 2, 3)
    builder = PageDataBuilder(coverage, selection, findings)
    data = builder.build_data(context.similarity, prerequisites, edges, warnings)
    return ReportContent(data, findings.to_records(), warnings)


def _tabulate_edges(prerequisites: PrerequisiteGraph) -> pl.DataFrame:
    """Return a row for each DAG edge, in which `dependent` requires `concept`."""
    direct_edges = set(prerequisites.direct_edges)
    rows = [
        (concept, dependent, data["score"], data["labelled"], (concept, dependent) in direct_edges)
        for concept, dependent, data in prerequisites.dag.edges.data()
    ]
    return pl.DataFrame(rows, _EDGE_SCHEMA, orient="row")
