"""The findings of a report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from encoders.ontology.guide import OntologyGuide
from encoders.prerequisites.path_planner import PathPlanner
from pipelines.report.coverage import ConceptCoverage
from pipelines.report.external_gaps import find_external_gaps
from pipelines.report.moments import MomentLocator
from pipelines.report.overlap import CourseOverlap, find_overlaps
from pipelines.report.review import MAX_FINDINGS, ConceptFinding, CourseReviewer

_NON_NODE_FIELDS = ("named_in", "quote", "share")


@dataclass(frozen=True)
class Findings:
    """Findings by kind. They refer to concepts, lectures and courses by node."""

    early_uses: list[ConceptFinding]
    gaps: list[ConceptFinding]
    overlaps: list[CourseOverlap]
    guide: OntologyGuide  # names the nodes, as a gap may be a concept that only the ontology has
    moments: MomentLocator

    def to_records(self) -> list[dict[str, Any]]:
        """Return each finding as a dict with its ``kind``, and with ids in place of nodes."""

        def convert_to_ids(nodes: Any) -> Any:
            if isinstance(nodes, list | tuple):
                return list(map(convert_to_ids, nodes))
            return None if nodes is None else self.guide.get_id_and_name(nodes)[0]

        by_kind: Mapping[str, Sequence[ConceptFinding | CourseOverlap]]
        by_kind = {"early use": self.early_uses, "gap": self.gaps, "overlap": self.overlaps}
        return [
            {"kind": kind}
            | {
                key: value if key in _NON_NODE_FIELDS else convert_to_ids(value)
                for key, value in asdict(finding).items()
            }
            | (self._locate_finding(finding) if isinstance(finding, ConceptFinding) else {})
            for kind, findings in by_kind.items()
            for finding in findings
        ]

    def _locate_finding(self, finding: ConceptFinding) -> dict[str, Any]:
        lesson = self.moments.locate_lesson(finding.concept, finding.taught_in)
        return self.moments.locate_use(finding) | {f"taught_{k}": v for k, v in lesson.items()}


def collect_findings(
    coverage: ConceptCoverage, courses: list[int], edges: pl.DataFrame, planner: PathPlanner
) -> Findings:
    """Review `courses` against the prerequisite `edges`; see `CourseReviewer` for the columns."""
    reviews = list(map(CourseReviewer(coverage, edges, planner.guide).review_course, courses))
    return Findings(
        [finding for early_uses, _ in reviews for finding in early_uses],
        [
            finding
            for course, (_, gaps) in zip(courses, reviews, strict=True)
            for finding in [*gaps, *find_external_gaps(coverage, planner, course)][:MAX_FINDINGS]
        ],
        find_overlaps(coverage, courses),
        planner.guide,
        MomentLocator(coverage.graph, planner.guide),
    )
