"""The state that all queries on one graph and its table share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

from kg.errors import InputError
from kg.graph import COURSE, CourseGraph, require_course_graph
from kg.lookup import NodeFinder
from pipelines.inputs import (
    FileLike,
    GraphLike,
    LabelPaths,
    TableLike,
    get_display_name,
    resolve_graph,
    resolve_table,
)
from pipelines.similar import SimilarityIndex

if TYPE_CHECKING:
    from encoders.prerequisites.features import PairFeatureExtractor
    from encoders.retrieval.loading import RetrieverLoader
    from kg.construction.mention_index import MentionIndex
    from pipelines.predict import LinkQueries
    from pipelines.prerequisites.graph import PrerequisiteGraph


class QueryContext:
    """A graph and its table, loaded and validated once. Each index is built on first use."""

    def __init__(
        self,
        graph: GraphLike,
        table: TableLike,
        encoder: str | None = None,
        *,
        suggest_names: bool = True,
    ) -> None:
        """Load `graph` and `table`. `encoder` overrides the location of the table's text model.

        With `suggest_names`, the error for an unknown node lists similar ones, which is slow.
        """
        self._suggest_names = suggest_names
        self.graph_name, self.graph = get_display_name(graph), resolve_graph(graph)
        self.table = resolve_table(table, self.graph)
        self.similarity = SimilarityIndex(self.graph, self.table, encoder)
        self._encoder = encoder
        self._node_finders: dict[tuple[str, ...], NodeFinder] = {}
        self._default_prerequisites: dict[tuple[int, int], PrerequisiteGraph] = {}

    @property
    def course_graph(self) -> CourseGraph:
        """The graph as a `CourseGraph`. Raises an `InputError` for a general graph."""
        return require_course_graph(self.graph, self.graph_name)

    def get_node_finder(self, *node_types: str) -> NodeFinder:
        """Return the finder of nodes of `node_types`; by default, of all nodes."""
        if node_types not in self._node_finders:
            self._node_finders[node_types] = NodeFinder(self.graph, node_types, self._suggest_names)
        return self._node_finders[node_types]

    def find_course_nodes(self, courses: Sequence[str]) -> tuple[int, ...]:
        """Return the sorted, distinct nodes of `courses`, which are ids or names."""
        if courses:
            require_course_graph(self.graph, self.graph_name)
        return tuple(sorted({self.get_node_finder(COURSE)(course) for course in courses}))

    @cached_property
    def passage_search(self) -> RetrieverLoader:
        """The loader of the passage index and its text model."""
        from encoders.retrieval.loading import RetrieverLoader

        loader = RetrieverLoader(self.course_graph, self.table, self._encoder)
        # cached_property takes no lock, and concurrent first calls must share one loader.
        return cast(RetrieverLoader, vars(self).setdefault("passage_search", loader))

    @cached_property
    def links(self) -> LinkQueries:
        """The queries of ``kg predict``."""
        from pipelines.predict import LinkQueries

        return LinkQueries(self.graph, self.table, self.graph_name, self.get_node_finder)

    @cached_property
    def mention_index(self) -> MentionIndex:
        """The concept mentions of all splits."""
        from kg.construction.mention_index import MentionIndex

        return MentionIndex(self.course_graph)

    @cached_property
    def pair_features(self) -> PairFeatureExtractor:
        """The features of concept pairs, which all prerequisite models read."""
        from encoders.prerequisites.features import PairFeatureExtractor
        from kg.utils.parallel import limit_blas_threads

        with limit_blas_threads():  # otherwise the features depend on the BLAS thread count
            features = PairFeatureExtractor.from_table(self.graph, self.table, self.mention_index)
            _ = features.neighbors  # a cached property; every query that uses features reads it
        return features

    def get_prerequisites(
        self,
        labels: LabelPaths = None,
        *,
        reviewed: FileLike | None = None,
        max_direct: int = 3,
        seed: int = 0,
        allow_trivial: bool = False,
    ) -> PrerequisiteGraph:
        """Return the prerequisite graph. Files are read on each call; the default is memoized.

        Args:
            labels: Label files that replace the graph's own labels; ``[]`` uses none.
            reviewed: A file whose positive pairs form the whole DAG, so that nothing is inferred.
            max_direct: Maximum number of inferred direct prerequisites for each concept.
            seed: Seed of the classifiers and of the suggestions.
            allow_trivial: With fewer than two concepts, return an empty DAG instead of raising.
        """
        from pipelines.prerequisites.graph import PrerequisiteGraph

        if len(self.course_graph.concept_nodes) < 2:
            if not allow_trivial:
                raise InputError(
                    f"{self.graph_name}: has fewer than two concepts. Add a concepts table."
                )
            labels = []
        memo = self._default_prerequisites if labels is None and not reviewed else {}
        if (max_direct, seed) not in memo:
            memo[max_direct, seed] = PrerequisiteGraph(
                self.course_graph,
                self.table,
                self.mention_index,
                lambda: self.pair_features,
                reviewed or labels,
                is_reviewed=bool(reviewed),
                max_direct=max_direct,
                seed=seed,
            )
        return memo[max_direct, seed]
