"""Selection of the nodes that fit within the page's size limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kg.graph import CONCEPT, COURSE, LECTURE, CourseGraph
from pipelines.report.coverage import ConceptCoverage
from pipelines.report.findings import Findings

MAX_COURSES, MAX_LECTURES, MAX_CONCEPTS = 200, 3000, 4000


@dataclass(frozen=True)
class NodeSelection:
    """The nodes that have a view and a map position, in catalogue order."""

    concepts: list[int]
    lectures: list[int]
    courses: list[int]
    warnings: list[str]


def select_courses(graph: CourseGraph, requested: Sequence[int]) -> list[int]:
    """Select whole courses greedily, from `requested` or else in catalogue order."""
    courses, capacity = [], MAX_LECTURES
    for course in requested or graph.course_nodes:
        lecture_count = min(len(graph.get_lectures_of_course(course)), MAX_LECTURES)
        if lecture_count <= capacity:
            courses.append(course)
            capacity -= lecture_count
    return sorted(courses[:MAX_COURSES])


def select_nodes(
    coverage: ConceptCoverage, courses: list[int], findings: Findings, *, is_filtered: bool
) -> NodeSelection:
    """Select the lectures of `courses`, and the concepts with the highest weight in them.

    If `is_filtered`, the user chose the courses, and concepts outside them are omitted.
    """
    graph = coverage.graph
    lectures = [
        node for course in courses for node in graph.get_lectures_of_course(course)[:MAX_LECTURES]
    ]
    rows = coverage.by_course.filter(pl.col("course").is_in(courses))
    weights = np.zeros(graph.count_nodes(CONCEPT))
    np.add.at(weights, rows["concept"].to_numpy(), rows["weight"].to_numpy())
    flagged = (finding.concept for finding in (*findings.early_uses, *findings.gaps))
    weights[[concept for concept in flagged if concept in graph.concept_nodes]] = np.inf
    max_count = min(MAX_CONCEPTS, np.count_nonzero(weights)) if is_filtered else MAX_CONCEPTS
    concepts = np.argsort(-weights, kind="stable")[:max_count].tolist()

    counts = [
        f"{len(nodes):,} of {graph.count_nodes(node_type):,} {node_type}s"
        for node_type, nodes in {COURSE: courses, LECTURE: lectures, CONCEPT: concepts}.items()
        if len(nodes) < graph.count_nodes(node_type)
    ]
    hint = ". Choose courses with --course" if not is_filtered and courses else ""
    warning = f"the report shows {', '.join(counts)}{hint}"
    return NodeSelection(sorted(concepts), lectures, courses, [warning] * bool(counts))
