"""The candidates of a block of queries, and the features that the reranker reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from encoders.distributed import get_thread_count
from encoders.engine.edges import CandidatePools
from encoders.links.reranking.adjacency import Adjacency
from encoders.links.reranking.candidates import (
    COMPARISON_COUNT,
    TableScorer,
    compare_candidates,
    find_known_ranges,
    select_top_candidates,
)
from encoders.links.reranking.paths import (
    PATH_STATISTIC_COUNT,
    RuleTable,
    aggregate_paths,
    allocate_path_index,
    allocate_path_tree,
)
from encoders.projection import project_vectors
from kg.utils.arrays import Floats, Ints, normalize_rows
from kg.utils.parallel import map_in_threads

# A row of candidates: the table's best, then others that rules reach, then any extra columns.
TABLE_CANDIDATE_COUNT, CANDIDATE_COUNT = 80, 112
DIRECT_EDGE_FEATURES = slice(0, 2)
FEATURE_COUNT = 45
_QUERY_BLOCK_SIZE, _MAX_BLOCK_CANDIDATES = 192, 2**17
_SIMILARITY_DIM = 64


@dataclass(frozen=True)
class CandidateBlock:
    """The candidates of some queries. An empty column has the node -1 and the score -inf."""

    queries: Ints  # (anchor, directed relation) rows
    nodes: Ints  # (query, column)
    scores: Floats  # the table's
    features: Floats  # (query, column, feature); there are no features without rules
    query_features: Floats  # (query, feature), for the calibration


class CandidateGenerator:
    """Generates candidates from a table and the edges that it was trained on."""

    def __init__(
        self, scorer: TableScorer, graph: Adjacency, pools: CandidatePools, rules: RuleTable | None
    ) -> None:
        """Without `rules`, only the table's candidates and scores are computed."""
        self.scorer, self.graph, self.pools, self.rules = scorer, graph, pools, rules
        self._pool_indices = pools.pool_indices[:, ::-1].T.ravel()  # by directed relation
        self._log_degrees = np.log1p(np.diff(graph.group_offsets[graph.node_offsets]), dtype="f4")
        relation_count = len(graph.relation_keys)
        edge_counts = np.bincount(
            graph.group_relations, np.diff(graph.group_offsets), relation_count
        )
        anchor_counts = np.bincount(graph.group_relations, minlength=relation_count)
        self.log_fan_outs = np.log((edge_counts + 1) / (anchor_counts + 1), dtype=np.float32)
        self._log_edge_counts = np.log1p(edge_counts, dtype=np.float32)
        self._unit_vectors = _reduce_vectors(scorer.nodes) if rules else scorer.nodes

    def get_pool(self, relation: int) -> Ints:
        """Return the nodes of the types that a directed relation leads to, in ascending order."""
        index = self._pool_indices[relation]
        return self.pools.nodes[self.pools.offsets[index] : self.pools.offsets[index + 1]]

    def map_blocks[Result](
        self, function: Callable[[Ints], Result], queries: Ints, column_count: int = CANDIDATE_COUNT
    ) -> Iterator[tuple[Ints, Result]]:
        """Yield the indices of each block of `queries` with one pool, and `function` of them."""
        pools = self._pool_indices[queries[:, 1]]
        order = np.lexsort((queries[:, 0], pools))  # consecutive queries share an anchor's paths
        size = int(np.clip(_MAX_BLOCK_CANDIDATES // column_count, 1, _QUERY_BLOCK_SIZE))
        blocks = [
            group[start : start + size]
            for group in np.split(order, np.flatnonzero(np.diff(pools[order])) + 1)
            for start in range(0, len(group), size)
        ]
        return zip(blocks, map_in_threads(function, blocks, get_thread_count()), strict=True)

    def generate_block(
        self, queries: Ints, depth: int = 0, extra_nodes: Ints | None = None
    ) -> CandidateBlock:
        """Generate the candidates of `queries`, which share a pool.

        Extra columns hold the table's further candidates down to rank `depth`, then `extra_nodes`.
        They may repeat a node, and change no feature of another column.
        """
        scorer, graph, pool = self.scorer, self.graph, self.get_pool(queries[0, 1])
        depth = max(TABLE_CANDIDATE_COUNT, min(depth, len(pool)))
        best = select_top_candidates(scorer, graph, queries, pool, depth)
        parts = np.split(best, [TABLE_CANDIDATE_COUNT], axis=1)
        parts.insert(1, np.full((len(queries), CANDIDATE_COUNT - TABLE_CANDIDATE_COUNT), -1))
        nodes = np.hstack(parts if extra_nodes is None else [*parts, extra_nodes], dtype=np.int32)
        statistics = self._aggregate_paths(self.rules, queries, pool, nodes) if self.rules else None
        values = self._compare_candidates(queries, nodes, COMPARISON_COUNT if self.rules else 1)
        features = np.empty((*nodes.shape, 0), np.float32)
        if statistics is not None:
            features = self._compute_features(queries, nodes, values, statistics)
        scores = np.where(nodes < 0, -np.inf, values[0])
        return CandidateBlock(
            queries, nodes, scores, features, self.compute_query_features(queries)
        )

    def compute_query_features(self, queries: Ints) -> Floats:
        """Return what predicts a query's count of missing answers: shape (len(queries), 3)."""
        counts = np.diff(find_known_ranges(self.graph, queries))[:, 0]
        log_counts = np.log1p(counts)
        return np.column_stack([log_counts, log_counts**2 / 4, self.log_fan_outs[queries[:, 1]]])

    def score_with_table(self, triples: Ints) -> Floats:
        """Return the table's score of each (anchor, directed relation, target)."""
        queries, targets = np.ascontiguousarray(triples[:, :2]), triples[:, 2:].astype(np.int32)
        return self._compare_candidates(queries, targets, 1)[0, :, 0]

    def _compare_candidates(self, queries: Ints, nodes: Ints, value_count: int) -> Floats:
        values = np.zeros((value_count, *nodes.shape), np.float32)
        buffers = np.empty((2, self.scorer.nodes.shape[1]), np.float32)
        compare_candidates(
            self.scorer, self.graph, self._unit_vectors, queries, nodes, values, buffers
        )
        return values

    def _aggregate_paths(self, rules: RuleTable, queries: Ints, pool: Ints, nodes: Ints) -> Floats:
        is_in_pool = np.zeros(len(self.scorer.nodes), bool)
        is_in_pool[pool] = True
        statistics = np.zeros((PATH_STATISTIC_COUNT + 2, *nodes.shape), np.float32)
        aggregate_paths(
            self.graph,
            rules,
            queries,
            is_in_pool,
            nodes,
            (TABLE_CANDIDATE_COUNT, CANDIDATE_COUNT),
            statistics,
            allocate_path_tree(),
            allocate_path_index(len(is_in_pool)),
        )
        return statistics

    def _compute_features(
        self, queries: Ints, nodes: Ints, values: Floats, statistics: Floats
    ) -> Floats:
        anchors, relations = queries[:, :1], queries[:, 1:]
        inverses = (relations + len(self.log_fan_outs) // 2) % len(self.log_fan_outs)
        is_ranked = nodes[:, :TABLE_CANDIDATE_COUNT] >= 0

        def subtract_maximum(feature: Floats) -> Floats:
            ranked = np.where(is_ranked, feature[:, :TABLE_CANDIDATE_COUNT], feature[:, :1])
            return feature - ranked.max(axis=1, keepdims=True)

        scores, inverse_scores = values[:2]
        paths = np.log1p(statistics[:PATH_STATISTIC_COUNT] * 1000)
        gaps = subtract_maximum(scores)
        exponentials = np.exp(gaps[:, :TABLE_CANDIDATE_COUNT]) * is_ranked
        features = [
            np.minimum(statistics[-2], 1),
            np.log1p(statistics[-1] * 100),
            scores,
            gaps,
            np.log1p(np.maximum(-gaps, 0)),
            np.log1p(exponentials.sum(axis=1, keepdims=True)),
            inverse_scores,
            subtract_maximum(inverse_scores),
            *np.log1p(values[2:5]),
            values[2] == 0,
            *values[5:],
            *paths,
            subtract_maximum(paths[1]),
            subtract_maximum(paths[5]),
            subtract_maximum(paths[-2]),
            np.log1p(1e4 * statistics[PATH_STATISTIC_COUNT - 2] / np.maximum(values[2], 1)),
            subtract_maximum(values[8]),
            nodes == anchors,
            self._log_degrees[nodes],
            self._log_degrees[anchors],
            self.log_fan_outs[relations],
            self.log_fan_outs[inverses],
            self._log_edge_counts[relations],
            values[4] == 0,
        ]
        return np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32)


def _reduce_vectors(vectors: Floats) -> Floats:
    """Return centered unit vectors in the leading principal components, for fast cosines."""
    centered = normalize_rows(vectors)
    centered -= centered.mean(axis=0)
    dim = min(_SIMILARITY_DIM, vectors.shape[1])
    return normalize_rows(project_vectors(centered, dim, np.random.default_rng(0)))
