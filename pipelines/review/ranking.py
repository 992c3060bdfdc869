"""Ranking of prerequisites, concepts and duplicates by uncertainty times affected paths."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kg.utils.dag import Edge
from kg.utils.text import format_count
from pipelines.context import QueryContext
from pipelines.report.passages import PassageAnalyzer
from pipelines.review.duplicates import find_duplicates

type ItemKind = Literal["prerequisite", "duplicate", "concept"]
_MAX_GOALS = 5000  # with more concepts, path counts are estimated from evenly spaced goals
_MAX_DUPLICATE_CANDIDATES = 10_000
_MIN_MENTIONS = 3
# Heuristic probabilities that a concept is none, combined as independent causes.
_ORIGIN_UNCERTAINTY = {"mined": 0.25, "ontology": 0.01}
_SIGNAL_UNCERTAINTY = {"mined": 0.2, "ontology": 0.02}
_ORIGIN_DESCRIPTIONS = {
    "mined": "mined from the text; not in the ontology",
    "ontology": "a term of the ontology that the text uses",
}


@dataclass(frozen=True)
class ReviewItem:
    """One decision. `concepts` is (prerequisite, dependent), (duplicate, original) or (concept,).

    `uncertainty` is the probability that the graph is wrong here. `path_count` is the number of
    concepts whose learning path contains the item. A prerequisite's `reason` is empty, as its
    evidence is computed on demand.
    """

    kind: ItemKind
    concepts: tuple[int, ...]
    uncertainty: float
    path_count: int
    reason: str = ""

    @property
    def priority(self) -> float:
        """The expected number of wrong paths."""
        return self.uncertainty * self.path_count


class QueueRanker:
    """Finds the review items of a graph. Labelled edges and listed concepts are not in doubt."""

    def __init__(self, context: QueryContext, passages: PassageAnalyzer) -> None:
        self._context, self._graph, self._passages = context, context.course_graph, passages
        self._prerequisites = context.get_prerequisites(allow_trivial=True)
        self._origins = self._graph.curriculum.concept_origins
        self._mention_counts = context.mention_index.tags.sum(axis=0)
        self._concept_paths, self._edge_paths = self._count_paths()

    def rank_items(self) -> list[ReviewItem]:
        """Return the items by descending priority, then uncertainty."""
        duplicates = list(self._generate_duplicates())
        # A duplicate's item also offers to keep or remove it, so it needs no second item.
        duplicated = {item.concepts[0] for item in duplicates}
        concepts = (
            item for item in self._generate_concepts() if item.concepts[0] not in duplicated
        )
        items = [*duplicates, *concepts, *self._generate_prerequisites()]
        return sorted(items, key=lambda item: (-item.priority, -item.uncertainty, item.concepts))

    def _count_paths(self) -> tuple[Counter[int], Counter[Edge]]:
        """Count, for each concept and each edge, the learning paths that contain it."""
        concepts, dag = self._graph.concept_nodes, self._prerequisites.dag
        stride = math.ceil(len(concepts) / _MAX_GOALS) or 1
        concept_paths: Counter[int] = Counter()
        edge_paths: Counter[Edge] = Counter()
        for goal in concepts[::stride]:
            steps = {step for step, *_ in self._prerequisites.path_planner.plan_route(goal, set())}
            edges = [(p, step) for step in steps for p in dag.pred.get(step, ()) if p in steps]
            concept_paths.update(dict.fromkeys(steps, stride))
            edge_paths.update(dict.fromkeys(edges, stride))
        return concept_paths, edge_paths

    def _get_path_count(self, concept: int) -> int:
        return max(1, self._concept_paths[concept])  # its own path, if that was not sampled

    def _generate_prerequisites(self) -> Iterator[ReviewItem]:
        for edge in self._prerequisites.direct_edges:
            if not (data := self._prerequisites.dag.edges[edge])["labelled"]:
                yield ReviewItem("prerequisite", edge, 1 - data["score"], self._edge_paths[edge])

    def _generate_concepts(self) -> Iterator[ReviewItem]:
        index = self._context.mention_index
        lecture_counts = np.bincount(index.tags.indices, minlength=len(self._origins))
        titled = set(index.title_mentions.indices.tolist())
        for concept, origin in enumerate(self._origins):
            if origin not in _ORIGIN_UNCERTAINTY:
                continue
            mention_count = round(self._mention_counts[concept])
            is_common = concept not in titled and self._passages.is_common_word(concept)
            signals = [
                *["no definition found"] * (not self._graph.texts[concept]),
                *["also an everyday word"] * is_common,
                *["rarely named"] * (mention_count < _MIN_MENTIONS),
            ]
            signal_factor = (1 - _SIGNAL_UNCERTAINTY[origin]) ** len(signals)
            uncertainty = 1 - (1 - _ORIGIN_UNCERTAINTY[origin]) * signal_factor
            usage = (
                f"named {format_count(mention_count, 'time')} in "
                f"{format_count(int(lecture_counts[concept]), 'lecture')}"
            )
            reason = "; ".join([_ORIGIN_DESCRIPTIONS[origin], *signals, usage])
            path_count = self._get_path_count(concept)
            yield ReviewItem("concept", (concept,), uncertainty, path_count, reason)

    def _generate_duplicates(self) -> Iterator[ReviewItem]:
        """Yield each concept at most once as the duplicate, with its likeliest original."""
        table = self._context.table
        concepts = sorted(self._graph.concept_nodes, key=self._get_path_count, reverse=True)
        pairs = find_duplicates(
            self._graph,
            table.vectors[:, : table.semantic_dim],
            concepts[:_MAX_DUPLICATE_CANDIDATES],
        )
        duplicated = set()
        for pair in sorted(pairs, key=lambda pair: -pair.probability):
            duplicate, original = sorted((pair.first, pair.second), key=self._rank_as_original)
            if duplicate not in duplicated:
                duplicated.add(duplicate)
                path_count = self._get_path_count(duplicate) + self._get_path_count(original)
                yield ReviewItem(
                    "duplicate", (duplicate, original), pair.probability, path_count, pair.reason
                )

    def _rank_as_original(self, concept: int) -> tuple[bool, float]:
        """Prefer a name from a table or the ontology to a mined one, then the more frequent."""
        is_mined = bool(self._origins) and self._origins[concept] == "mined"
        return not is_mined, self._mention_counts[concept]
