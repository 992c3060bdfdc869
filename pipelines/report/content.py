"""The JSON payload of the page, keyed by node.

This module never reads `Curriculum.views`, so the page holds no learner data.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from encoders.layout import cluster_positions, compute_layout
from kg import __version__
from kg.graph import CONCEPT, COURSE, LECTURE
from kg.passages import get_lecture_url
from pipelines.prerequisites.graph import PrerequisiteGraph
from pipelines.report.coverage import ConceptCoverage
from pipelines.report.findings import Findings
from pipelines.report.passages import extract_quote_context, get_module_title, truncate_text
from pipelines.report.qualifiers import NameQualifier
from pipelines.report.review import ConceptFinding
from pipelines.report.selection import MAX_LECTURES, NodeSelection
from pipelines.similar import SimilarityIndex

type JsonObject = dict[str, Any]
_MAX_NAME_LENGTH, _MAX_TEXT_LENGTH, _MAX_EVIDENCE_LENGTH = 160, 280, 400
_MAX_PATH_STEPS, _MAX_EDGES, _MAX_LIST_ITEMS, _MAX_SIMILAR = 60, 12, 8, 5
_MAX_TIMELINE_CONCEPTS, _MAX_TIMELINE_MARKERS, _MAX_OVERLAP_PAIRS = 40, 60, 100
_MAX_ALIASES = 20


class PageDataBuilder:
    """Builds the payload. A node outside the selection has a name in it, but no position."""

    def __init__(
        self, coverage: ConceptCoverage, selection: NodeSelection, findings: Findings
    ) -> None:
        self._coverage, self._graph = coverage, coverage.graph
        self._selection, self._findings, self._guide = selection, findings, findings.guide
        self._selected_nodes = [*selection.concepts, *selection.lectures, *selection.courses]
        self._mentions = coverage.by_lecture.filter(pl.col("lecture").is_in(selection.lectures))
        self._nodes: dict[int, JsonObject] = {}
        self._step_moments: dict[str, JsonObject] = {}  # by "concept lecture"
        self._qualifier = NameQualifier(self._graph)
        for node in map(self._register_node, self._selected_nodes):
            self._nodes[node]["text"] = truncate_text(self._graph.texts[node], _MAX_TEXT_LENGTH)

    def build_data(
        self,
        similarity: SimilarityIndex,
        prerequisites: PrerequisiteGraph,
        edges: pl.DataFrame,
        warnings: list[str],
    ) -> JsonObject:
        """Return the selected nodes, the findings, and the names of the nodes they refer to.

        `edges` is the DAG of `prerequisites`, with the columns that `CourseReviewer` reads.
        """
        self._add_positions()
        self._add_similar_nodes(similarity)
        self._add_concepts(prerequisites, edges.filter("direct"))
        self._add_lectures()
        self._add_courses()
        return {
            "version": __version__,
            "counts": {name: self._graph.count_nodes(name) for name in (COURSE, LECTURE, CONCEPT)},
            "warnings": warnings,
            "findings": self._serialize_findings(),
            "moments": self._step_moments,
            "nodes": self._nodes,
        }

    def _add_positions(self) -> None:
        nodes = self._selected_nodes
        node_types = np.array([self._graph.get_node_type(node) for node in nodes])
        positions = compute_layout(self._coverage.semantic_vectors[nodes], node_types)
        clusters = cluster_positions(positions).tolist()
        # Cubed, so that a few lectures about a concept outweigh many incidental mentions.
        weights = dict(self._mentions.group_by("concept").agg((pl.col("weight") ** 3).sum()).rows())
        for node, position, cluster in zip(nodes, positions, clusters, strict=True):
            self._nodes[node] |= {
                "position": position.astype(float).round(4).tolist(),
                "cluster": cluster,
                "weight": round(weights.get(node, 0), 1),
            }

    def _add_similar_nodes(self, similarity: SimilarityIndex) -> None:
        selection = self._selection
        for node_type, nodes in {CONCEPT: selection.concepts, LECTURE: selection.lectures}.items():
            if not nodes:
                continue
            results = similarity.query_nodes(np.array(nodes), _MAX_SIMILAR, node_type)
            for node in nodes:
                self._nodes[node]["similar"] = []
            for query, other in zip(results.queries.tolist(), results.nodes.tolist(), strict=True):
                self._nodes[nodes[query]]["similar"].append(self._register_node(other))

    def _add_concepts(self, prerequisites: PrerequisiteGraph, edges: pl.DataFrame) -> None:
        concepts, register_node = self._selection.concepts, self._register_node
        mentions = self._coverage.by_lecture.filter(pl.col("concept").is_in(concepts))
        incoming = edges.filter(pl.col("dependent").is_in(concepts))
        outgoing = edges.filter(pl.col("concept").is_in(concepts))
        pairs, scores = incoming["concept", "dependent"].to_numpy(), incoming["score"].to_numpy()
        explanations = pl.Series(prerequisites.explain_pairs(pairs, scores), dtype=pl.String)
        incoming = incoming.with_columns(evidence=explanations)
        top_rows = (
            _select_top_rows(incoming, "dependent", "score", ("concept", "score", "evidence")),
            _select_top_rows(outgoing, "concept", "score", ("dependent",)),
            _select_top_rows(
                mentions, "concept", "weight", ("lecture", "mention_count"), _MAX_LIST_ITEMS
            ),
        )
        for concept in concepts:
            steps = prerequisites.path_planner.plan_route(concept, set())
            for step, _, lecture in steps[-_MAX_PATH_STEPS:]:
                moment = self._findings.moments.locate_lesson(step, lecture)
                if any(value is not None for value in moment.values()):
                    self._step_moments[f"{step} {lecture}"] = moment
            aliases = self._graph.curriculum.concept_lists["aliases"][concept][:_MAX_ALIASES]
            (parents, parent_count), (children, child_count), (lectures, lecture_count) = (
                groups.get(concept, ([], 0)) for groups in top_rows
            )
            self._nodes[concept] |= {
                "aliases": [truncate_text(alias, _MAX_NAME_LENGTH) for alias in aliases],
                "prerequisites": [
                    [
                        register_node(parent),
                        round(score, 2),
                        truncate_text(text, _MAX_EVIDENCE_LENGTH),
                    ]
                    for parent, score, text in parents
                ],
                "dependents": [register_node(child) for (child,) in children],
                "path": [
                    [register_node(step), round(score, 2), lecture and register_node(lecture)]
                    for step, score, lecture in steps[-_MAX_PATH_STEPS:]
                ],
                "lectures": [[register_node(lecture), round(count)] for lecture, count in lectures],
                "totals": [parent_count, child_count, len(steps), lecture_count],
            }

    def _add_lectures(self) -> None:
        groups = self._mentions.sort("weight", "concept", descending=True).group_by("lecture")
        main_concepts = dict(groups.agg(pl.col("concept").head(_MAX_LIST_ITEMS)).rows())
        for lecture in self._selection.lectures:
            self._nodes[lecture] |= {
                "url": get_lecture_url(self._graph, lecture),
                "module": truncate_text(get_module_title(self._graph, lecture), _MAX_NAME_LENGTH),
                "concepts": list(map(self._register_node, main_concepts.get(lecture, ()))),
            }

    def _add_courses(self) -> None:
        for course in self._selection.courses:
            lectures = self._graph.get_lectures_of_course(course)[:MAX_LECTURES]
            timeline = self._build_timeline(course, lectures)
            self._nodes[course] |= {"lectures": list(lectures), "timeline": timeline}

    def _serialize_findings(self) -> JsonObject:
        findings = self._findings
        overlaps = [
            {
                "course": self._register_node(overlap.course),
                "other": self._register_node(overlap.other),
                "match_count": len(overlap.lectures),
                "lecture_count": len(self._graph.get_lectures_of_course(overlap.course)),
                "lectures": [
                    list(map(self._register_node, pair))
                    for pair in overlap.lectures[:_MAX_OVERLAP_PAIRS]
                ],
            }
            for overlap in findings.overlaps
        ]
        return {
            "early": list(map(self._serialize_finding, findings.early_uses)),
            "gaps": list(map(self._serialize_finding, findings.gaps)),
            "overlaps": overlaps,
        }

    def _serialize_finding(self, finding: ConceptFinding) -> JsonObject:
        lessons, moments = filter(None, [finding.taught_in]), self._findings.moments
        for node in (finding.concept, finding.used_in, *finding.needed_by, *lessons):
            self._register_node(node)
        return asdict(finding) | {
            "context": extract_quote_context(self._graph.texts[finding.used_in], finding.quote),
            "moment": moments.locate_use(finding),
            "taught_moment": moments.locate_lesson(finding.concept, finding.taught_in),
        }

    def _build_timeline(self, course: int, lectures: range) -> list[JsonObject]:
        """Return the main concepts in teaching order, sampled evenly over `lectures`."""
        is_selected, offset = pl.col("lecture") < lectures.stop, pl.col("lecture") - lectures.start
        bucket = offset * _MAX_TIMELINE_CONCEPTS // max(1, len(lectures))
        rows = (
            self._coverage.by_course.filter(is_selected, course=course)
            .sort("is_taught", "weight", "concept", descending=True)
            .sort(~pl.col("is_taught"), pl.int_range(pl.len()).over(bucket), maintain_order=True)
            .head(_MAX_TIMELINE_CONCEPTS)
        )
        lecture_by_concept = {
            concept: self._coverage.find_introduction(concept, lecture)
            for concept, lecture in rows.select("concept", "lecture").rows()
        }
        taught = set(rows.filter("is_taught")["concept"])
        # Findings override the coverage statistics.
        taught -= {gap.concept for gap in self._findings.gaps if gap.course == course}
        for early_use in self._findings.early_uses:
            if early_use.course == course and early_use.taught_in is not None:
                lecture_by_concept[early_use.concept] = early_use.taught_in
                taught.add(early_use.concept)
        mentions = (
            self._coverage.get_lecture_rows(course)
            .filter(is_selected)
            .sort("emphasis", "lecture", descending=True)
            .select("concept", "lecture", pl.col("mention_count").round().cast(int))
            .rows_by_key("concept")
        )
        return [
            {
                "concept": self._register_node(concept),
                "taught": self._register_node(lecture) if concept in taught else None,
                "mentions": mentions[concept][:_MAX_TIMELINE_MARKERS],
            }
            for concept, lecture in sorted(lecture_by_concept.items(), key=lambda item: item[::-1])
        ]

    def _register_node(self, node: int) -> int:
        """Add the type, id and name of `node` to `nodes`, and return `node`."""
        if node not in self._nodes:
            graph, (id_, name) = self._graph, self._guide.get_id_and_name(node)
            node_type = CONCEPT if self._guide.is_external(node) else graph.get_node_type(node)
            name = truncate_text(name or id_, _MAX_NAME_LENGTH)
            self._nodes[node] = {"type": node_type, "id": id_, "name": name}
            if qualifier := self._qualifier.get_qualifier(node):
                self._nodes[node]["qualifier"] = qualifier
            if self._guide.is_external(node) and (entry := self._guide.get_ontology_entry(node)):
                definition = truncate_text(entry[1], _MAX_TEXT_LENGTH)
                self._nodes[node] |= {"external": True, "text": definition}
            if node_type == LECTURE:
                self._nodes[node]["course"] = self._register_node(graph.get_course_of_lecture(node))
        return node


def _select_top_rows(
    frame: pl.DataFrame, key: str, by: str, columns: tuple[str, ...], max_count: int = _MAX_EDGES
) -> dict[int, tuple[list[tuple[Any, ...]], int]]:
    """Map each `key` value to the `columns` of its top rows by `by`, and to its total row count."""
    ranked = frame.sort(by, columns[0], descending=[True, False])
    groups = ranked.group_by(key).agg(pl.len(), pl.col(*columns).head(max_count))
    return {node: (list(zip(*lists, strict=True)), count) for node, count, *lists in groups.rows()}
