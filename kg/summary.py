"""Counts and warnings that summarize a graph."""

from typing import Any

import numpy as np

from kg.correction_rows import override_labels
from kg.diagnostics import decode_notes
from kg.graph import CONCEPT, COURSE, LECTURE, TAGGED, CourseGraph, Graph, Split
from kg.utils.text import format_count, format_examples

# The summary key, node type and wording of each check. Their warnings follow the graph's notes.
_CHECKS = (
    ("untagged_lectures", LECTURE, "with no concept"),
    ("unmentioned_concepts", CONCEPT, "that no lecture mentions"),
    ("lectures_without_text", LECTURE, "with a title but no text"),
    ("courses_without_lectures", COURSE, "with no lecture"),
)


def summarize_graph(graph: Graph) -> dict[str, Any]:
    """Return the counts and warnings of `graph` as a JSON-serializable dict."""
    edge_counts = np.bincount(graph.edges[:, 1], minlength=len(graph.relations)).tolist()
    read_texts, warnings = decode_notes(graph.notes)
    summary: dict[str, Any] = {
        "kind": "graph",
        "nodes": {name: len(nodes) for name, nodes in graph.types.items()},
        "edges": dict(zip(graph.relations, edge_counts, strict=True)),
        "modules": len(graph.curriculum.module_titles) if graph.curriculum else 0,
        "splits": {split.name.lower(): int((graph.splits == split).sum()) for split in Split},
        "fingerprint": graph.fingerprint,
        "read": read_texts,
        "warnings": warnings,
    }
    if not isinstance(graph, CourseGraph):
        return summary

    tags = graph.edges[graph.edges[:, 1] == TAGGED]
    nodes = np.arange(len(graph.ids))
    is_untagged = ~np.isin(nodes, tags[:, [0, 2]])
    lacks_text = np.array([not text for text in graph.texts], bool)
    lacks_lectures = ~np.isin(nodes, graph.lecture_course_nodes)
    masks = is_untagged, is_untagged, lacks_text, lacks_lectures
    for (key, node_type, problem), mask in zip(_CHECKS, masks, strict=True):
        ids = [graph.ids[node] for node in graph.types[node_type] if mask[node]]
        summary[key] = len(ids)
        if ids:
            warnings.append(
                f"{format_count(len(ids), node_type)} {problem}: {format_examples(ids)}"
            )
    verdicts = graph.curriculum.corrections.resolve_verdicts(
        graph.ids[graph.get_node_slice(CONCEPT)]
    )
    return summary | {
        "prerequisite_labels": len(override_labels(graph.curriculum.prerequisites, verdicts)),
        "learners": len(graph.curriculum.views),
        "views": len(graph.curriculum.views.lectures),
    }


def prefix_graph_warnings(summary: dict[str, Any], graph_name: str) -> list[str]:
    """Return the warnings, with `graph_name` before those about the graph as a whole.

    The others name their source file. A stored summary omits the name, as files can be renamed.
    """
    warnings = summary["warnings"]
    note_count = len(warnings) - sum(bool(summary.get(key)) for key, *_ in _CHECKS)
    return [*warnings[:note_count], *(f"{graph_name}: {text}" for text in warnings[note_count:])]
