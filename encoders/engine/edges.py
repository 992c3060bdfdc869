"""Edge indexes for training and ranking."""

from bisect import bisect_left
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from encoders.engine.config import HEAD, TAIL
from kg.errors import InputError
from kg.graph import Graph
from kg.utils.arrays import Floats, Ints, compute_offsets, enumerate_within_groups


class CandidatePools(NamedTuple):
    """The candidate nodes for each side of each relation: all nodes of the types observed there."""

    pool_indices: Ints  # [relation, side]
    offsets: Ints  # pool p is nodes[offsets[p]:offsets[p + 1]], in ascending order
    nodes: Ints


class TargetIndex(NamedTuple):
    """The true targets of each (anchor, directed relation), in CSR form."""

    offsets: Ints  # by anchor
    keys: Ints  # directed relation * node count + target, ascending for each anchor


class EdgeIndex(NamedTuple):
    """The training edges, with the indexes that negative sampling needs."""

    edges: Ints
    directed: Ints  # [relation, side]: the row of relation vectors that predicts this side
    candidates: CandidatePools
    targets: TargetIndex
    endpoint_frequencies: Floats  # [side, node]: relative frequency within the node's pool


class RankingTask(NamedTuple):
    """The candidates for ranking, and the known targets that are filtered out."""

    directed: Ints
    candidates: CandidatePools
    targets: TargetIndex


class WeightedEdgeSampler:
    """Samples as many edges as there are, each in proportion to its weight.

    The expected gradient of an epoch is that of a weighted loss, and edges with small weights take
    little time. Sampling is systematic: an edge's count is its expected count, rounded up or down.
    """

    def __init__(self, edges: Ints, weights: Floats, candidates: CandidatePools) -> None:
        order = _sort_by_relation_group(edges, candidates)
        self._edges = edges[order]
        self._cumulative_counts = np.cumsum(weights[order], dtype=np.float64)
        self._cumulative_counts /= self._cumulative_counts[-1]
        self._cumulative_counts *= len(edges)

    def sample_edges(self, rng: np.random.Generator) -> Ints:
        """Return the edges of one epoch, grouped by endpoint types as in an `EdgeIndex`."""
        positions = np.arange(1, len(self._edges) + 1) - rng.random()
        return self._edges[self._cumulative_counts.searchsorted(positions)]


def infer_candidate_ranges(
    types: Mapping[str, range], edges: Ints, relation_count: int
) -> CandidatePools:
    """Infer each relation's head and tail types from `edges`, and build their candidate pools."""
    ranges = list(types.values())
    node_types = np.repeat(np.arange(len(ranges), dtype=np.int32), [len(nodes) for nodes in ranges])
    is_observed = np.ones((relation_count, 2, 1), bool)
    if len(ranges) > 1:
        is_observed = np.zeros((relation_count, 2, len(ranges)), bool)
        for side in (HEAD, TAIL):
            is_observed[edges[:, 1], side, node_types[edges[:, 2 * side]]] = True
    type_sets, pool_indices = np.unique(
        is_observed.reshape(-1, len(ranges)), axis=0, return_inverse=True
    )
    pools = [np.flatnonzero(type_mask[node_types]).astype(np.int32) for type_mask in type_sets]
    return CandidatePools(
        pool_indices.reshape(-1, 2),
        compute_offsets([len(pool) for pool in pools]),
        np.concatenate(pools),
    )


def build_relation_directions(relation_count: int, reciprocal: bool = True) -> Ints:
    """Map [relation, side] to a relation vector. With `reciprocal`, each side has its own."""
    forward_rows = np.arange(relation_count)
    return np.column_stack([forward_rows + relation_count * reciprocal, forward_rows])


def build_target_index(edges: Ints, directed: Ints, node_count: int) -> TargetIndex:
    """Index the targets of `edges` in both directions."""
    stride = (int(directed.max()) + 1) * node_count
    if stride * node_count >= 2**63:
        raise InputError(
            f"The graph is too large: nodes² x relations must be below 4e18, got {node_count:,} "
            f"nodes and {len(directed):,} relations."
        )
    keys = np.empty(2 * len(edges), np.int64)
    counts = np.zeros(node_count, np.int64)
    for side, packed in enumerate(np.split(keys, 2)):
        anchors = edges[:, 2 - 2 * side]
        np.multiply(anchors, stride, out=packed, dtype=np.int64)
        packed += (directed[:, side] * node_count)[edges[:, 1]]
        packed += edges[:, 2 * side]
        counts += np.bincount(anchors, minlength=node_count)
    keys.sort()
    keys %= stride
    return TargetIndex(compute_offsets(counts), keys)


def index_edges(
    edges: Ints,
    candidates: CandidatePools,
    directed: Ints,
    node_count: int,
    with_targets: bool = True,
    weights: Floats | None = None,
) -> EdgeIndex:
    """Index training edges, grouped by endpoint types. Training may shuffle `edges` in place.

    `weights` are the relative rates at which the edges will be sampled, by a `WeightedEdgeSampler`.
    """
    if len(candidates.offsets) > 2:
        order = _sort_by_relation_group(edges, candidates)
        edges, weights = edges[order], None if weights is None else weights[order]
    frequencies = np.zeros((2, node_count), np.float32)
    relation_counts = np.bincount(edges[:, 1], weights, len(directed))
    for side in (HEAD, TAIL):
        pool_indices = candidates.pool_indices[:, side]
        pool_totals = np.bincount(pool_indices, relation_counts)[pool_indices]
        shares = (1 / np.where(pool_totals > 0, pool_totals, 1))[edges[:, 1]]
        if weights is not None:
            shares *= weights
        frequencies[side] = np.bincount(edges[:, 2 * side], shares, node_count)
    targets = build_target_index(edges if with_targets else edges[:0], directed, node_count)
    return EdgeIndex(
        np.ascontiguousarray(edges, np.int32), directed, candidates, targets, frequencies
    )


def build_ranking_task(graph: Graph, known: Ints) -> RankingTask:
    """Build a type-constrained ranking task that filters out the targets of the `known` edges."""
    directed = build_relation_directions(len(graph.relations))
    candidates = infer_candidate_ranges(graph.types, graph.edges, len(graph.relations))
    return RankingTask(directed, candidates, build_target_index(known, directed, len(graph.ids)))


def shuffle_into_chunks(
    index: EdgeIndex,
    chunk_size: int,
    rng: np.random.Generator,
    node_probabilities: Floats | None = None,
) -> Ints:
    """Shuffle the edges in place, and split them into (start, stop) chunks with equal pools.

    With `node_probabilities`, each edge is included with the larger probability of its endpoints.
    """
    relation_groups = _assign_relation_groups(index.candidates)
    bounds = np.array(
        [
            bisect_left(index.edges, group, key=lambda edge: relation_groups[edge[1]])
            for group in range(relation_groups.max(initial=-1) + 2)
        ]
    )
    counts = np.diff(bounds)
    rows = index.edges.view("V12").ravel()  # whole rows, which numpy shuffles far faster
    for group, (start, stop) in enumerate(pairwise(bounds)):
        rng.shuffle(rows[start:stop])
        if node_probabilities is not None:
            heads, _, tails = index.edges[start:stop].T
            is_sampled = rng.random(stop - start) < np.maximum(
                node_probabilities[heads], node_probabilities[tails]
            )
            rows[start:stop] = rows[start:stop][np.argsort(~is_sampled, kind="stable")]
            counts[group] = is_sampled.sum()
    chunk_groups = np.repeat(np.arange(len(counts)), -(-counts // chunk_size))
    starts = bounds[chunk_groups] + enumerate_within_groups(chunk_groups) * chunk_size
    chunks = np.column_stack(
        [starts, np.minimum(starts + chunk_size, (bounds[:-1] + counts)[chunk_groups])]
    )
    return chunks[rng.permutation(len(chunks))]


def _sort_by_relation_group(edges: Ints, candidates: CandidatePools) -> Ints:
    """Return the stable order of `edges` that makes those with the same pools adjacent."""
    return np.argsort(_assign_relation_groups(candidates)[edges[:, 1]], kind="stable")


def _assign_relation_groups(candidates: CandidatePools) -> Ints:
    """Number the relations so that those with the same pair of pools have the same number."""
    return np.unique(candidates.pool_indices, axis=0, return_inverse=True)[1].ravel()
