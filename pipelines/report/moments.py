"""The positions in lectures that findings and path steps link to."""

from functools import cache
from typing import Any

from encoders.ontology.guide import OntologyGuide
from kg.graph import CourseGraph
from kg.passages import Position
from pipelines.concept_location import get_spellings, locate_concept, locate_quote
from pipelines.report.review import ConceptFinding

type Moment = dict[str, Any]  # start (seconds), page and url, each None where unknown


class MomentLocator:
    """Locates concepts and quotes in lectures. Concepts and lectures are nodes."""

    def __init__(self, graph: CourseGraph, guide: OntologyGuide) -> None:
        self._graph, self._guide = graph, guide
        self.locate_lesson = cache(self._locate_lesson)

    def locate_use(self, finding: ConceptFinding) -> Moment:
        """Return the position of the quote, or without one, of the first of `needed_by`."""
        if not finding.quote:
            return self.locate_lesson(finding.needed_by[0], finding.used_in)
        return _serialize_position(locate_quote(self._graph, finding.used_in, finding.quote))

    def _locate_lesson(self, concept: int, lecture: int | None) -> Moment:
        if lecture is None:
            return _serialize_position(Position())
        spellings = get_spellings(self._graph, concept, self._guide.get_id_and_name(concept)[1])
        return _serialize_position(locate_concept(self._graph, lecture, spellings))


def _serialize_position(position: Position) -> Moment:
    return {"start": position.start, "page": position.page, "url": position.url}
