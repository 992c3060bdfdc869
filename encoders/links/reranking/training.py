"""Fitting a reranker on validation edges that the table has not been trained on.

The edges are split into folds. Each network is trained without one fold and judged on it, so every
choice, calibration and recorded rank is out-of-fold. No test edge is read.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from encoders.distributed import get_thread_count
from encoders.engine.edges import infer_candidate_ranges
from encoders.links.reranking.adjacency import TripleSet, build_adjacency, orient_edges
from encoders.links.reranking.calibration import fit_calibration, fit_score_scale
from encoders.links.reranking.candidates import TableScorer
from encoders.links.reranking.config import RerankerConfig
from encoders.links.reranking.features import (
    CANDIDATE_COUNT,
    DIRECT_EDGE_FEATURES,
    FEATURE_COUNT,
    TABLE_CANDIDATE_COUNT,
    CandidateBlock,
    CandidateGenerator,
)
from encoders.links.reranking.model import (
    Reranker,
    build_query_inputs,
    build_triple_inputs,
)
from encoders.links.reranking.rules import build_rule_table, mine_rules
from encoders.links.reranking.scoring import (
    compute_edge_log_odds,
    encode_ranks,
    find_distinct_queries,
    rank_among_candidates,
)
from encoders.recommendation.reranker import train_reranker
from kg.graph import Graph, Split
from kg.utils.arrays import Bools, Floats, Ints
from kg.utils.parallel import limit_blas_threads, map_in_threads
from kg.utils.progress import Progress, ignore_progress

MIN_CALIBRATION_EDGES, _MIN_RERANKING_EDGES = 50, 200
_MAX_EDGES, _MIN_BUDGETED_EDGES, _MAX_MULTIPLY_ADDS = 12_000, 1000, 2e12
_FOLD_COUNT, _MAX_CALIBRATION_QUERIES, _MAX_CALIBRATION_TRIPLES = 2, 4000, 600
_SMALL_EXAMPLE_COUNT, _SMALL_SCHEDULE, _LARGE_SCHEDULE = 4000, (10, 32), (7, 64)  # epochs, batch
_MIN_GAIN_Z_SCORE = 1.645  # a one-sided paired test at the 5% level
_PROGRESS_LABEL, _STEP_COUNT = "Fitting the reranker", 5


@dataclass(frozen=True)
class FittedReranker:
    """A reranker, the generator of its candidates, and its out-of-fold validation results."""

    reranker: Reranker
    generator: CandidateGenerator
    valid_mrrs: Floats  # of the table, then of reranking without and with direct edges
    valid_ranks: Floats | None  # encoded; only if it is enabled, and every edge was sampled


@dataclass(frozen=True)
class _Examples:
    """The head query and the tail query of each sampled validation edge, in that order."""

    block: CandidateBlock  # of the distinct queries
    is_valid_target: Bools  # for each candidate in `block`
    query_rows: Ints  # for each example, its row of `block`
    is_target: Bools  # (example, column)
    is_negative: Bools
    folds: Ints

    def mask_logits(self, logits: Floats, examples: Ints) -> Floats:
        """Return the examples' rows of `logits`, with -inf for the other true answers."""
        is_ranked = self.is_target[examples] | self.is_negative[examples]
        return np.where(is_ranked, logits[self.query_rows[examples]], -np.inf)

    def select_logits(self, fold_logits: Floats) -> Floats:
        """Return each example's out-of-fold row from logits of shape (fold, query, column)."""
        return fold_logits[self.folds % len(fold_logits), self.query_rows]

    def compute_ranks(self, fold_logits: Floats) -> Floats:
        """Return the filtered out-of-fold rank of each example among its candidates."""
        logits = self.select_logits(fold_logits)
        return rank_among_candidates(logits, self.is_target, self.is_negative)


def fit_reranker(
    graph: Graph,
    scorer: TableScorer,
    config: RerankerConfig,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> FittedReranker | None:
    """Fit on the validation edges of `graph`, for a table of its training edges.

    Returns None if the candidates contain too few validation answers for a calibration.
    """
    rng, valid_edges = np.random.default_rng(seed), graph.get_split_edges(Split.VALID)
    if len(valid_edges) < MIN_CALIBRATION_EDGES:
        return None
    node_count, relation_count = len(graph.ids), len(graph.relations)
    budget = _MAX_MULTIPLY_ADDS / (2 * scorer.nodes.size)
    sample = rng.permutation(len(valid_edges))[
        : int(np.clip(budget, _MIN_BUDGETED_EDGES, _MAX_EDGES))
    ]
    training_edges, known_edges = (
        graph.get_split_edges(Split.TRAIN),
        graph.edges[graph.splits != Split.TEST],
    )
    progress(_PROGRESS_LABEL, 0, _STEP_COUNT)
    with limit_blas_threads():
        adjacency = build_adjacency(training_edges, node_count, graph.relations)
        reranker = Reranker(*mine_rules(adjacency, rng))
        progress(_PROGRESS_LABEL, 1, _STEP_COUNT)
        is_reranked = len(sample) >= _MIN_RERANKING_EDGES
        rules = build_rule_table(reranker.rules) if is_reranked else None
        pools = infer_candidate_ranges(graph.types, known_edges, relation_count)
        generator = CandidateGenerator(scorer, adjacency, pools, rules)
        triples = orient_edges(valid_edges[sample], relation_count)
        true_triples = TripleSet(known_edges, node_count, relation_count)
        examples = _collect_examples(generator, triples, true_triples)
        progress(_PROGRESS_LABEL, 2, _STEP_COUNT)

        if len(hits := np.flatnonzero(examples.is_target.any(axis=1))) < MIN_CALIBRATION_EDGES:
            progress(_PROGRESS_LABEL, _STEP_COUNT, _STEP_COUNT)
            return None
        scores = examples.mask_logits(examples.block.scores, hits)
        scale = fit_score_scale(scores, examples.is_target[hits].argmax(axis=1))
        reranker = replace(reranker, score_scale=np.array([scale], np.float32))
        variants = [reranker]
        if is_reranked:
            uses_direct_edges = (False, True) if config.direct_edges else (False,)
            variants += _train_variants(reranker, examples, hits, uses_direct_edges, seed)
        progress(_PROGRESS_LABEL, 3, _STEP_COUNT)
        logits = [_compute_fold_logits(variant, examples.block) for variant in variants]
        ranks = np.array([examples.compute_ranks(fold_logits) for fold_logits in logits])
        best = _select_variant(1 / ranks)
        reranker, valid_ranks = variants[best], None
        if not best:  # candidates from paths are not generated at prediction time
            generator.rules, logits[0][:, :, TABLE_CANDIDATE_COUNT:] = None, -np.inf
        elif len(sample) == len(valid_edges):
            scores, target_scores = (
                examples.block.scores[examples.query_rows],
                generator.score_with_table(triples),
            )
            encoded_ranks = encode_ranks(ranks[best], scores, target_scores, examples.is_negative)
            valid_ranks = encoded_ranks.reshape(-1, 2)[np.argsort(sample)]
        reranker = _calibrate_queries(reranker, examples, logits[best], rng)
        progress(_PROGRESS_LABEL, 4, _STEP_COUNT)
        edges = valid_edges[sample[::_FOLD_COUNT][:_MAX_CALIBRATION_TRIPLES]]  # of fold 0
        corrupted_edges = _corrupt_edges(edges, training_edges, generator, true_triples, rng)
        reranker = _calibrate_triples(reranker, generator, edges, corrupted_edges)
    progress(_PROGRESS_LABEL, _STEP_COUNT, _STEP_COUNT)
    return FittedReranker(reranker, generator, np.mean(1 / ranks, axis=1), valid_ranks)


def _collect_examples(
    generator: CandidateGenerator, triples: Ints, true_triples: TripleSet
) -> _Examples:
    queries, query_rows = find_distinct_queries(triples)
    shape = len(queries), CANDIDATE_COUNT
    arrays: dict[str, Any] = {
        "nodes": np.empty(shape, np.int32),
        "scores": np.empty(shape, np.float32),
        "features": np.empty((*shape, FEATURE_COUNT if generator.rules else 0), np.float32),
    }
    for rows, part in generator.map_blocks(lambda i: generator.generate_block(queries[i]), queries):
        for name, array in arrays.items():
            array[rows] = getattr(part, name)
    query_features = generator.compute_query_features(queries)
    block = CandidateBlock(queries=queries, query_features=query_features, **arrays)
    is_valid_target = true_triples.contains(queries, block.nodes)
    return _Examples(
        block,
        is_valid_target,
        query_rows,
        block.nodes[query_rows] == triples[:, 2:],
        ((block.nodes >= 0) & ~is_valid_target)[query_rows],
        np.arange(len(triples)) // 2 % _FOLD_COUNT,
    )


def _train_variants(
    reranker: Reranker,
    examples: _Examples,
    hits: Ints,
    uses_direct_edges: tuple[bool, ...],
    seed: int,
) -> list[Reranker]:
    """Train one network for each fold, on those of the other folds' examples that are `hits`."""
    block = examples.block
    stride = -(-len(block.nodes) // _MAX_CALIBRATION_QUERIES)
    sample = block.features[::stride][block.nodes[::stride] >= 0]
    deviations = sample.std(axis=0, dtype=np.float64)
    scales = np.where(deviations > 1e-4, 1 / np.maximum(deviations, 0.1), 0)
    statistics = np.array(
        [sample.min(axis=0), sample.max(axis=0), sample.mean(axis=0, dtype=np.float64), scales],
        np.float32,
    )
    variants = []
    for is_direct_used in uses_direct_edges:
        variant = replace(reranker, feature_statistics=statistics.copy())
        variant.feature_statistics[3, DIRECT_EDGE_FEATURES] *= is_direct_used

        def train_network(fold: int, variant: Reranker = variant) -> Floats:
            rows = hits[examples.folds[hits] != fold]
            logits = examples.mask_logits(block.scores * variant.score_scale, rows)
            features = variant.standardize_features(block.features[examples.query_rows[rows]])
            targets = examples.is_target[rows].argmax(axis=1)
            is_small = len(rows) < _SMALL_EXAMPLE_COUNT
            epochs, batch_size = _SMALL_SCHEDULE if is_small else _LARGE_SCHEDULE
            rng = np.random.default_rng([seed, fold])
            return train_reranker(logits, features, targets, rng, epochs, batch_size)

        networks = list(map_in_threads(train_network, range(_FOLD_COUNT), get_thread_count()))
        variants.append(replace(variant, networks=np.array(networks)))
    return variants


def _compute_fold_logits(reranker: Reranker, block: CandidateBlock) -> Floats:
    """Return the logits by each network alone, or the table's if there is none."""
    singles = [replace(reranker, networks=weights[None]) for weights in reranker.networks]
    return np.array(
        list(
            map_in_threads(
                lambda one: one.compute_logits(block), singles or [reranker], get_thread_count()
            )
        )
    )


def _select_variant(reciprocal_ranks: Floats) -> int:
    """Return the row with the best mean if its gain over row 0 is significant, or else 0."""
    best = int(reciprocal_ranks.mean(axis=1).argmax())
    gains = (reciprocal_ranks[best] - reciprocal_ranks[0]).reshape(-1, 2).mean(axis=1)
    return best if gains.mean() > _MIN_GAIN_Z_SCORE * gains.std() / len(gains) ** 0.5 else 0


def _calibrate_queries(
    reranker: Reranker, examples: _Examples, fold_logits: Floats, rng: np.random.Generator
) -> Reranker:
    """Fit the probability that a candidate is a validation answer, over distinct queries."""
    first_examples = np.unique(examples.query_rows, return_index=True)[1]
    sample = rng.permutation(first_examples)[:_MAX_CALIBRATION_QUERIES]
    rows, logits = examples.query_rows[sample], examples.select_logits(fold_logits)[sample]
    inputs = np.broadcast_arrays(*build_query_inputs(logits, examples.block.query_features[rows]))
    is_candidate = np.isfinite(logits)
    weights = fit_calibration(
        np.column_stack([values[is_candidate] for values in inputs]),
        examples.is_valid_target[rows][is_candidate],
        reranker.query_calibration,
    )
    return replace(reranker, query_calibration=weights)


def _corrupt_edges(
    edges: Ints,
    training_edges: Ints,
    generator: CandidateGenerator,
    true_triples: TripleSet,
    rng: np.random.Generator,
) -> Ints:
    """Replace one end of each edge: by any node of its type, or by that end of a training edge."""
    training_edges = training_edges[np.argsort(training_edges[:, 1], kind="stable")]
    relation_count = len(generator.pools.pool_indices)
    offsets = training_edges[:, 1].searchsorted(np.arange(relation_count + 1))
    corrupted_edges = edges.astype(np.int64)
    for edge, (is_head, is_uniform) in zip(
        corrupted_edges, rng.integers(2, size=(len(edges), 2)), strict=True
    ):
        column, relation = 0 if is_head else 2, edge[1]
        nodes = training_edges[offsets[relation] : offsets[relation + 1], column]
        if is_uniform or not len(nodes):
            nodes = generator.get_pool(relation + relation_count * is_head)
        edge[column] = nodes[rng.integers(len(nodes))]
    return corrupted_edges[~true_triples.contains(corrupted_edges, corrupted_edges[:, 2:])[:, 0]]


def _calibrate_triples(
    reranker: Reranker, generator: CandidateGenerator, edges: Ints, corrupted_edges: Ints
) -> Reranker:
    """Fit the probability that a triple is true, if half are. `edges` are those of fold 0."""
    if not len(corrupted_edges):
        return reranker
    judge = replace(reranker, networks=reranker.networks[:1])
    triples = np.concatenate([edges, corrupted_edges])
    inputs = build_triple_inputs(compute_edge_log_odds(generator, judge, triples))
    weights = fit_calibration(
        inputs, np.arange(len(triples)) < len(edges), reranker.triple_calibration
    )
    weights[-1] += np.log(len(corrupted_edges) / len(edges))
    return replace(reranker, triple_calibration=weights)
