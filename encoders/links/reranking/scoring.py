"""Ranks and log-odds of given triples under a reranker."""

import numpy as np

from encoders.links.reranking.adjacency import TripleSet, orient_edges
from encoders.links.reranking.features import (
    CANDIDATE_COUNT,
    TABLE_CANDIDATE_COUNT,
    CandidateGenerator,
)
from encoders.links.reranking.model import Reranker
from kg.utils.arrays import Bools, Floats, Ints, enumerate_within_groups

_TARGETS_PER_ROW = 16


def find_distinct_queries(triples: Ints) -> tuple[Ints, Ints]:
    """Return the distinct (anchor, directed relation) rows of `triples`, and each one's row."""
    keys, rows = np.unique(
        triples[:, 0].astype(np.int64) << 32 | triples[:, 1], return_inverse=True
    )
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]), rows


def rank_among_candidates(logits: Floats, is_target: Bools, is_negative: Bools) -> Floats:
    """Rank each row's target among its negatives, with ties at their mean; inf if it is absent."""
    target_logits = np.where(is_target, logits, -np.inf).max(axis=1, keepdims=True)
    higher_counts = ((logits > target_logits) & is_negative).sum(axis=1)
    tie_counts = ((logits == target_logits) & is_negative).sum(axis=1)
    return np.where(is_target.any(axis=1), 1 + higher_counts + tie_counts / 2, np.inf)


def encode_ranks(
    ranks: Floats, scores: Floats, target_scores: Floats, is_negative: Bools
) -> Floats:
    """Replace each infinite rank with minus the count of negatives that overtook the target.

    Every candidate precedes the other nodes, which keep the table's order. See `decode_ranks`.
    """
    is_overtaking = is_negative & (scores < target_scores[:, None])
    return np.where(np.isinf(ranks), -is_overtaking[:, TABLE_CANDIDATE_COUNT:].sum(axis=1), ranks)


def decode_ranks(encoded_ranks: Floats, table_ranks: Floats) -> Floats:
    """Return the reranked ranks from the result of `encode_ranks` and the table's own ranks."""
    return np.where(encoded_ranks > 0, encoded_ranks, table_ranks - encoded_ranks)


def compute_encoded_ranks(
    generator: CandidateGenerator, reranker: Reranker, edges: Ints, true_triples: TripleSet
) -> Floats:
    """Rank the head and the tail of `edges`, with `true_triples` filtered out: (len(edges), 2)."""
    triples = orient_edges(edges, len(generator.pools.pool_indices))
    queries, query_rows = find_distinct_queries(triples)
    order = np.argsort(query_rows, kind="stable")
    offsets = query_rows[order].searchsorted(np.arange(len(queries) + 1))

    def rank_block(indices: Ints) -> tuple[Ints, Floats]:
        block = generator.generate_block(queries[indices])
        is_negative = (block.nodes >= 0) & ~true_triples.contains(block.queries, block.nodes)
        rows = np.repeat(np.arange(len(indices)), offsets[indices + 1] - offsets[indices])
        members = order[offsets[indices][rows] + enumerate_within_groups(rows)]
        is_target, is_negative = block.nodes[rows] == triples[members, 2:], is_negative[rows]
        ranks = rank_among_candidates(reranker.compute_logits(block)[rows], is_target, is_negative)
        target_scores = generator.score_with_table(triples[members])
        return members, encode_ranks(ranks, block.scores[rows], target_scores, is_negative)

    encoded_ranks = np.empty(len(triples))
    for _, (members, block_ranks) in generator.map_blocks(rank_block, queries):
        encoded_ranks[members] = block_ranks
    return encoded_ranks.reshape(-1, 2)


def compute_edge_log_odds(generator: CandidateGenerator, reranker: Reranker, edges: Ints) -> Floats:
    """Return the log-odds of each edge as an answer of its head query and of its tail query."""
    triples = orient_edges(edges, len(generator.pools.pool_indices))
    query_rows = find_distinct_queries(triples)[1]
    order = np.argsort(query_rows, kind="stable")
    # Targets of one query share a row of candidates, which is the expensive part.
    columns = enumerate_within_groups(query_rows[order]) % _TARGETS_PER_ROW
    rows, queries = np.cumsum(columns == 0) - 1, triples[order[columns == 0], :2]
    targets = np.full((len(queries), _TARGETS_PER_ROW), -1, np.int32)
    targets[rows, columns] = triples[order, 2]

    def score_block(indices: Ints) -> Floats:
        block = generator.generate_block(queries[indices], extra_nodes=targets[indices])
        return reranker.compute_query_log_odds(block)[:, CANDIDATE_COUNT:]

    row_log_odds, log_odds = np.empty(targets.shape), np.empty(len(triples))
    for indices, block_log_odds in generator.map_blocks(score_block, queries):
        row_log_odds[indices] = block_log_odds
    log_odds[order] = row_log_odds[rows, columns]
    return log_odds.reshape(-1, 2)
