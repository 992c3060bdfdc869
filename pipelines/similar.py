"""``kg similar``: nearest neighbors of nodes and of free text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from encoders.retrieval.cosine import CosineIndex, NeighborResults
from kg.errors import InputError
from kg.graph import CATALOGUE_RELATIONS, Graph, require_course_graph
from kg.table import EmbeddingTable
from kg.utils.arrays import Ints
from pipelines.matches import Match, validate_k, validate_query_text

if TYPE_CHECKING:
    from encoders.retrieval.text_projection import TextProjection

_QUANTIZED_TABLE_SIZES = range(2**22, 2**30)  # an ONNX model holds under 2 GiB
_COURSE_TAGGED = CATALOGUE_RELATIONS.index("course-concept")


@dataclass(frozen=True)
class NodeQuery:
    """A request for the `k` nearest neighbors of `node`. `courses` holds course nodes."""

    node: int
    k: int = 10
    node_type: str | None = None
    courses: tuple[int, ...] = ()


class SimilarityIndex:
    """Validates similarity queries and names their results. A `node_type` of None means any."""

    def __init__(self, graph: Graph, table: EmbeddingTable, encoder: str | None = None) -> None:
        """Index `table`. `encoder` overrides the location of the table's text model."""
        self._graph, self._table, self._encoder = graph, table, encoder
        self._node_index = CosineIndex(table.vectors)
        self._semantic_index = CosineIndex(table.vectors[:, : table.semantic_dim])

    def prepare_quantized_scan(self) -> None:
        """Speed up later node queries on a large table, for a quarter of its memory."""
        if (vectors := self._table.vectors).size in _QUANTIZED_TABLE_SIZES:
            from encoders.retrieval.quantized import QuantizedScanner

            self._node_index = CosineIndex(vectors, QuantizedScanner(vectors))

    def query_nodes(
        self, nodes: Ints, k: int = 10, node_type: str | None = None
    ) -> NeighborResults:
        """Find the `k` nearest other nodes of `node_type` to each of `nodes`."""
        return self._node_index.query_nodes(nodes, validate_k(k), self.get_type_rows(node_type))

    def find_similar_nodes(self, queries: Sequence[NodeQuery]) -> list[list[Match]]:
        """Answer `queries`. Those with the same filters share one pass over the table."""
        groups: dict[tuple[str | None, tuple[int, ...]], list[int]] = {}
        for index, query in enumerate(queries):
            groups.setdefault((query.node_type, query.courses), []).append(index)
        matches: list[list[Match]] = [[] for _ in queries]
        for filters, indices in groups.items():
            nodes = np.array([queries[index].node for index in indices])
            max_k = max(validate_k(queries[index].k) for index in indices)
            results = self._node_index.query_nodes(nodes, max_k, self._select_rows(*filters))
            for row, match in zip(
                results.queries.tolist(), self.build_matches(results), strict=True
            ):
                if len(matches[index := indices[row]]) < queries[index].k:
                    matches[index].append(match)
        return matches

    def query_texts(
        self,
        texts: Sequence[str],
        k: int = 10,
        node_type: str | None = None,
        courses: Sequence[int] = (),
    ) -> NeighborResults:
        """Find the `k` nearest nodes of `node_type` to each text, in the semantic dimensions."""
        rows = self._select_rows(node_type, courses)
        for text in texts or [""]:
            validate_query_text(text)
        queries = self._text_projection.project_texts(texts)
        return self._semantic_index.query_vectors(queries, validate_k(k), rows)

    def find_closest_pairs(self, node_type: str, k: int = 10) -> NeighborResults:
        """Find the `k` most similar pairs of `node_type`; `queries` is each pair's lower node."""
        return self._node_index.find_closest_pairs(validate_k(k), self.get_type_rows(node_type))

    def build_matches(self, results: NeighborResults) -> list[Match]:
        """Attach the id, type and name to each of `results`."""
        graph = self._graph
        return [
            Match(graph.ids[node], graph.get_node_type(node), graph.names[node], round(score, 6))
            for node, score in zip(results.nodes.tolist(), results.scores.tolist(), strict=True)
        ]

    def get_type_rows(self, node_type: str | None) -> slice:
        """Return the table rows of `node_type`, or raise an `InputError` if it is unknown."""
        if node_type is None:
            return slice(0, len(self._graph.ids))
        if node_type not in self._graph.types:
            choices = ", ".join(list(self._graph.types)[:20])
            raise InputError(f"There is no node type {node_type!r}. Choose one of {choices}.")
        return self._graph.get_node_slice(node_type)

    def _select_rows(self, node_type: str | None, courses: Sequence[int]) -> slice | Ints:
        """Return the rows of `node_type` among `courses`, their lectures and their concepts."""
        rows = self.get_type_rows(node_type)
        if not courses:
            return rows
        graph, (heads, concepts) = require_course_graph(self._graph), self._course_tags
        parts = [np.array(courses)]
        for course in courses:
            start, stop = heads.searchsorted([course, course + 1])
            lectures = graph.get_lectures_of_course(course)
            parts += concepts[start:stop], np.arange(lectures.start, lectures.stop)
        nodes = np.unique(np.concatenate(parts))
        return nodes[(nodes >= rows.start) & (nodes < rows.stop)]

    @cached_property
    def _course_tags(self) -> Ints:
        """The course nodes, sorted, and their concepts: shape (2, tag count)."""
        edges = self._graph.edges[self._graph.edges[:, 1] == _COURSE_TAGGED]
        return np.ascontiguousarray(edges[edges[:, 0].argsort(), ::2].T, np.int64)

    @cached_property
    def _text_projection(self) -> TextProjection:
        from encoders.retrieval.text_projection import TextProjection

        nodes = np.arange(len(self._graph.ids))
        return TextProjection(self._graph, self._table, (nodes, nodes), self._encoder)
