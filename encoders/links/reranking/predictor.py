"""Link prediction with a trained table: top-k targets, triple probabilities and evidence."""

from functools import cached_property

import numpy as np

from encoders.engine.config import Comparator, Operator
from encoders.engine.edges import infer_candidate_ranges
from encoders.links.reranking.adjacency import TripleSet, build_adjacency
from encoders.links.reranking.candidates import create_scorer
from encoders.links.reranking.features import (
    CANDIDATE_COUNT,
    TABLE_CANDIDATE_COUNT,
    CandidateGenerator,
)
from encoders.links.reranking.model import Reranker, build_triple_inputs, compute_sigmoid
from encoders.links.reranking.paths import RuleTable
from encoders.links.reranking.rules import Path, build_rule_table, find_supporting_paths, mine_rules
from encoders.links.reranking.scoring import (
    compute_edge_log_odds,
    compute_encoded_ranks,
    find_distinct_queries,
)
from kg.graph import Graph, Split
from kg.table import EmbeddingTable
from kg.utils.arrays import Floats, Ints

_COSINE_SCALE = 20.0  # the inverse temperature of an uncalibrated softmax over cosines


class LinkPredictor:
    """Answers queries from a table and the edges that it was trained on, never held-out ones.

    A query is an (anchor, directed relation) row, as in `Adjacency`.
    """

    def __init__(
        self, graph: Graph, table: EmbeddingTable, scorer: tuple[Operator, Comparator]
    ) -> None:
        """`scorer` is the operator and the comparator of the table's method."""
        self.graph, self.is_calibrated = graph, table.reranker is not None
        if table.reranker:
            self.reranker = Reranker.from_arrays(table.reranker)
        else:
            scale = _COSINE_SCALE if scorer[1] == Comparator.COSINE else 1.0
            self.reranker = Reranker(score_scale=np.array([scale], np.float32))
        self._trained_edges, self._held_out_edges = _partition_edges(graph, table)
        self._adjacency = build_adjacency(self._trained_edges, len(graph.ids), graph.relations)
        relation_vectors = table.relation_vectors
        if relation_vectors is None:
            relation_vectors = np.zeros((2 * len(graph.relations), table.vectors.shape[1]), "f4")
        self.generator = CandidateGenerator(
            create_scorer(scorer, table.vectors, relation_vectors, table.biases),
            self._adjacency,
            infer_candidate_ranges(graph.types, graph.edges, len(graph.relations)),
            self._rules if self.reranker.is_enabled else None,
        )
        loop_relations = graph.edges[graph.edges[:, 0] == graph.edges[:, 2], 1]
        self._has_loops = np.tile(np.isin(np.arange(len(graph.relations)), loop_relations), 2)

    def predict_targets(
        self, queries: Ints, k: int, keeps_held_out: bool = False
    ) -> tuple[Ints, Floats]:
        """Return the `k` best new targets of each query, padded with -1, and their probabilities.

        With `keeps_held_out`, the graph's held-out edges count as new.
        """
        queries, query_rows = find_distinct_queries(queries)
        k = min(k, len(self.graph.ids))
        excluded = self._index_edges(self._held_out_edges[:0]) if keeps_held_out else self._held_out
        depths = k + 1 + excluded.count_targets(queries)  # the anchor may be excluded too

        def predict_block(indices: Ints) -> tuple[Ints, Floats]:
            block = self.generator.generate_block(queries[indices], int(depths[indices].max()))
            nodes, log_odds = block.nodes, self.reranker.compute_query_log_odds(block)
            is_excluded = excluded.contains(block.queries, nodes)
            is_excluded |= (nodes == block.queries[:, :1]) & ~self._has_loops[block.queries[:, 1:]]
            # Extra columns beyond a query's own depth would make its result depend on its block.
            extra_nodes = nodes[:, CANDIDATE_COUNT:, None]
            extra_ranks = TABLE_CANDIDATE_COUNT + np.arange(extra_nodes.shape[1])
            is_repeated = extra_nodes == nodes[:, None, TABLE_CANDIDATE_COUNT:CANDIDATE_COUNT]
            is_excluded[:, CANDIDATE_COUNT:] |= extra_ranks >= depths[indices, None]
            is_excluded[:, CANDIDATE_COUNT:] |= is_repeated.any(axis=2)
            log_odds[is_excluded] = -np.inf
            columns = np.argsort(-log_odds, axis=1, kind="stable")[:, :k]
            log_odds = np.take_along_axis(log_odds, columns, axis=1)
            nodes = np.take_along_axis(nodes, columns, axis=1)
            return np.where(np.isfinite(log_odds), nodes, -1), compute_sigmoid(log_odds)

        targets, probabilities = np.full((len(queries), k), -1), np.zeros((len(queries), k))
        column_count = CANDIDATE_COUNT + int(depths.max(initial=0))
        for rows, result in self.generator.map_blocks(predict_block, queries, column_count):
            width = result[0].shape[1]
            targets[rows, :width], probabilities[rows, :width] = result
        return targets[query_rows], probabilities[query_rows]

    def score_edges(self, edges: Ints) -> Floats:
        """Return the probability that each (head, relation, tail) is true, at even prior odds.

        An edge that the table was trained on has 1, and one with an end of the wrong type has 0.
        """
        is_trained = self._trained.contains(edges, edges[:, 2:])[:, 0]
        is_scored = ~is_trained
        for relation in np.unique(edges[:, 1]).tolist():
            rows = np.flatnonzero(edges[:, 1] == relation)
            for column, directed in ((2, relation), (0, relation + len(self.graph.relations))):
                is_scored[rows] &= np.isin(edges[rows, column], self.generator.get_pool(directed))
        log_odds = compute_edge_log_odds(self.generator, self.reranker, edges[is_scored])
        probabilities = is_trained.astype(np.float64)
        inputs = build_triple_inputs(log_odds)
        probabilities[is_scored] = compute_sigmoid(inputs @ self.reranker.triple_calibration)
        return probabilities

    def compute_encoded_ranks(self, edges: Ints, true_edges: Ints) -> Floats:
        """Rank `edges` with `true_edges` filtered out. `decode_ranks` completes the result."""
        true_triples = self._index_edges(true_edges)
        return compute_encoded_ranks(self.generator, self.reranker, edges, true_triples)

    def find_evidence(
        self, anchor: int, relation: int, targets: Ints, max_count: int
    ) -> list[list[Path]]:
        """Return up to `max_count` paths from `anchor` to each of `targets`."""
        return find_supporting_paths(
            self._adjacency, self._rules, anchor, relation, targets, max_count
        )

    @cached_property
    def _rules(self) -> RuleTable:
        if self.is_calibrated:
            return build_rule_table(self.reranker.rules)
        return build_rule_table(mine_rules(self._adjacency, np.random.default_rng(0)))

    @cached_property
    def _trained(self) -> TripleSet:
        return self._index_edges(self._trained_edges)

    @cached_property
    def _held_out(self) -> TripleSet:
        return self._index_edges(self._held_out_edges)

    def _index_edges(self, edges: Ints) -> TripleSet:
        return TripleSet(edges, len(self.graph.ids), len(self.graph.relations))


def _partition_edges(graph: Graph, table: EmbeddingTable) -> tuple[Ints, Ints]:
    """Return the edges that `table` was trained on, and the graph's other edges."""
    if table.is_trained_on_given_splits:
        return graph.edges, graph.edges[:0]
    added_splits = [Split[name.upper()] for name in table.settings.get("added_splits", ())]
    if not table.settings.get("edges"):  # the method reads no edges
        added_splits = list(graph.drawn_splits)
    is_trained = np.isin(graph.splits, [Split.TRAIN, *added_splits])
    if graph.curriculum and not added_splits:
        from kg.construction.edges import build_training_graph  # scipy is slow to import

        trained_edges = build_training_graph(graph).get_split_edges(Split.TRAIN)
        trained = TripleSet(trained_edges, len(graph.ids), len(graph.relations))
        return trained_edges, graph.edges[~trained.contains(graph.edges, graph.edges[:, 2:])[:, 0]]
    return graph.edges[is_trained], graph.edges[~is_trained]
