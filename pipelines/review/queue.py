"""The open review items and the saved corrections, as records for a page."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from kg.correction_rows import Correction
from kg.utils.sparse import gather_values
from kg.utils.text import normalize_name
from pipelines.concept_location import locate_quote
from pipelines.context import QueryContext
from pipelines.report.passages import PassageAnalyzer, truncate_text
from pipelines.review.decisions import Decisions
from pipelines.review.ranking import ItemKind, QueueRanker, ReviewItem

_MAX_DEFINITION_LENGTH, _MAX_EVIDENCE_LENGTH = 200, 400
_MAX_LISTED_ROWS, _MAX_SUGGESTIONS = 30, 8


@dataclass(frozen=True)
class ConceptRecord:
    """A concept, under the name that it will have after the next build."""

    id: str
    name: str
    definition: str


@dataclass(frozen=True)
class Quotation:
    """A sentence of a lecture, with its position where that is known."""

    text: str
    lecture: str
    lecture_name: str
    start: float | None
    page: int | None
    url: str | None


@dataclass(frozen=True)
class ItemRecord:
    """A review item with its evidence. `concepts` is in the order of the correction's cells."""

    kind: ItemKind
    concepts: list[ConceptRecord]
    uncertainty: float
    path_count: int
    evidence: str
    quotations: list[Quotation]


@dataclass(frozen=True)
class RowRecord:
    """A row of the table, with names for its ids. `request_id` is set if it can be undone."""

    row: int
    action: str
    subject_name: str
    object_name: str
    status: Literal["pending", "applied", "stale"]
    cause: str
    request_id: str | None


@dataclass(frozen=True)
class QueuePage:
    """The first open items, the open count of each kind, and the latest rows, newest first."""

    graph_version: str
    items: list[ItemRecord]
    open_counts: dict[str, int]
    rows: list[RowRecord]
    row_count: int
    pending_count: int


class ReviewQueue:
    """The ranked items of one graph. It holds no state of the corrections table."""

    def __init__(self, context: QueryContext) -> None:
        self._context, self._graph = context, context.course_graph
        self._prerequisites = context.get_prerequisites(allow_trivial=True)
        self._passages = PassageAnalyzer(self._graph, context.mention_index.matcher)
        self._items = QueueRanker(context, self._passages).rank_items()
        self._get_evidence = cache(self._collect_evidence)
        self._graph_version = compute_graph_version(context)

    def build_page(
        self,
        rows: Sequence[Correction],
        own_requests: Mapping[Correction, str],
        kind: ItemKind | None = None,
        limit: int = 20,
    ) -> QueuePage:
        """Return the first `limit` items of `kind` that `rows` leave open."""
        decisions = Decisions(self._context, rows)
        items = [item for item in self._items if not decisions.find_deciding_row(item)]
        selected = [item for item in items if kind in (None, item.kind)][:limit]
        return QueuePage(
            self._graph_version,
            [self._describe_item(item, decisions) for item in selected],
            dict(Counter[str](item.kind for item in items)),
            self._describe_rows(rows, decisions, own_requests),
            len(rows),
            decisions.outcomes.count(None),
        )

    def suggest_concepts(self, rows: Sequence[Correction], query: str) -> list[ConceptRecord]:
        """Return the concepts whose name has every word of `query`, shortest first."""
        decisions, words = Decisions(self._context, rows), normalize_name(query).split()
        names = ((normalize_name(decisions.get_name(c)), c) for c in self._graph.concept_nodes)
        matches = sorted(
            (len(name), concept)
            for name, concept in names
            if all(word in name for word in words) and not decisions.is_deleted(concept)
        )
        return [self._describe_concept(c, decisions) for _, c in matches[:_MAX_SUGGESTIONS]]

    def _describe_concept(self, concept: int, decisions: Decisions) -> ConceptRecord:
        definition = truncate_text(self._graph.texts[concept], _MAX_DEFINITION_LENGTH)
        return ConceptRecord(self._graph.ids[concept], decisions.get_name(concept), definition)

    def _describe_item(self, item: ReviewItem, decisions: Decisions) -> ItemRecord:
        concepts = [self._describe_concept(concept, decisions) for concept in item.concepts]
        if len({concept.name for concept in concepts}) < len(concepts):  # homonyms
            concepts = [replace(c, name=f"{c.name} [{c.id}]") for c in concepts]
        uncertainty = round(item.uncertainty, 3)
        return ItemRecord(
            item.kind, concepts, uncertainty, item.path_count, *self._get_evidence(item)
        )

    def _collect_evidence(self, item: ReviewItem) -> tuple[str, list[Quotation]]:
        if item.kind != "prerequisite":
            quotations = [self._find_quotation(concept, concept) for concept in item.concepts]
            return item.reason, list(filter(None, quotations))
        prerequisite, concept = item.concepts
        pairs, scores = np.array([item.concepts]), np.array([1 - item.uncertainty])
        [evidence] = self._prerequisites.explain_pairs(pairs, scores)
        quotation = self._find_quotation(prerequisite, concept) or self._find_quotation(
            concept, concept
        )
        return truncate_text(evidence, _MAX_EVIDENCE_LENGTH), [quotation] if quotation else []

    def _find_quotation(self, concept: int, topic: int) -> Quotation | None:
        """Quote a mention of `concept` in the best of the lectures on `topic` that have one."""
        graph, tags = self._graph, self._context.mention_index.tags
        lectures, scores = self._prerequisites.path_planner.lectures.get_lecture_scores(topic)
        if not len(lectures):
            return None
        has_mention = gather_values(tags, lectures, np.full(len(lectures), concept)) > 0
        if not has_mention.any():
            return None
        lecture = graph.get_lecture_node(int(lectures[has_mention][scores[has_mention].argmax()]))
        if not (text := self._passages.extract_quote(concept, lecture)):
            return None
        position, lecture_id = locate_quote(graph, lecture, text), graph.ids[lecture]
        name = graph.names[lecture] or lecture_id
        return Quotation(text, lecture_id, name, position.start, position.page, position.url)

    def _describe_rows(
        self,
        rows: Sequence[Correction],
        decisions: Decisions,
        own_requests: Mapping[Correction, str],
    ) -> list[RowRecord]:
        """Describe the latest rows, and the reviewer's own latest however old they are."""

        def get_name(cell: str) -> str:
            node = decisions.find_node(cell)
            is_id = node is not None and cell.removeprefix("lecture:") == self._graph.ids[node]
            return (node is not None and is_id and self._graph.names[node]) or cell

        records, requests, own_count = list[RowRecord](), dict(own_requests), 0
        for row, outcome in zip(reversed(rows), reversed(decisions.outcomes), strict=True):
            request_id = requests.pop(row, None)  # of equal rows, undo removes the last
            own_count += bool(request_id)
            if len(records) < _MAX_LISTED_ROWS or (request_id and own_count <= _MAX_LISTED_ROWS):
                is_rename = row.action == "rename"
                names = (
                    row.subject.removeprefix("lecture:")
                    if is_rename and outcome == ""
                    else get_name(row.subject),
                    row.object if is_rename else get_name(row.object),
                )
                status: Literal["pending", "applied", "stale"] = (
                    "pending" if outcome is None else "stale" if outcome else "applied"
                )
                records.append(
                    RowRecord(row.row, row.action, *names, status, outcome or "", request_id)
                )
        return records


def compute_graph_version(context: QueryContext) -> str:
    """Return a digest that changes when the graph, or the rows that it was built with, change."""
    graph = context.course_graph
    inputs = graph.fingerprint, graph.curriculum.corrections.rows
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]
