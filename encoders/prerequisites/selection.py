"""Select edges and label suggestions from scored candidate pairs."""

import numpy as np

from encoders.prerequisites.features import PairFeatureExtractor
from kg.utils.arrays import Floats, Ints, enumerate_within_groups
from kg.utils.sparse import build_sparse_matrix, gather_values

_MIN_RELATED_COSINE, _MIN_CHAIN_COSINE, _MIN_CLOSE_COSINE = 0.18, 0.28, 0.35
_EDGES_PER_CONCEPT = 1.3
_CONFIDENT_SCORE, _MIN_UNATTESTED_SCORE = 0.9, 0.75
_MIN_TRIVIAL_USES, _TRIVIAL_USE_FRACTION = 8, 0.03
_MAX_LEVEL_GAP, _TRIVIAL_GENERALITY = 2, 3.8


def select_likely_edges(
    features: PairFeatureExtractor, pairs: Ints, scores: Floats, max_direct: int
) -> Ints:
    """Return the indices of each concept's best `max_direct` pairs that outscore their reverse.

    The score also holds for distant prerequisites, such as "function" for nearly anything, so an
    edge needs evidence of a direct tie: a short chain in the ontology, or else one in the text.
    """
    reverse_scores = gather_values(
        build_sparse_matrix(pairs, features.concept_count, features.concept_count, scores),
        pairs[:, 1],
        pairs[:, 0],
    )
    likely = np.flatnonzero((scores >= 0.5) & (scores > reverse_scores))
    pairs, scores = pairs[likely], scores[likely]
    cosines = features.compute_cosines(pairs)
    ontology_ties = _weigh_ontology_ties(features, pairs, cosines)
    text_ties = _weigh_text_ties(features, pairs, scores, cosines)
    priorities = scores * (1 + cosines) + 4 * ontology_ties + text_ties
    selected = np.flatnonzero(ontology_ties + text_ties)
    ranked = selected[np.lexsort((-priorities[selected], pairs[selected, 1]))]
    ranks = enumerate_within_groups(pairs[ranked, 1])
    ranked, ranks = ranked[ranks < max_direct], ranks[ranks < max_direct]
    # Weak ties are wrong more often, so they only fill a sparse graph. Concepts without another
    # edge come first.
    is_weak = np.maximum(ontology_ties, text_ties)[ranked] < 1
    weak_count = max(0, round(_EDGES_PER_CONCEPT * features.concept_count) - (~is_weak).sum())
    weak = np.flatnonzero(is_weak)[np.lexsort((-priorities[ranked[is_weak]], ranks[is_weak]))]
    return likely[np.delete(ranked, weak[weak_count:])]


def _weigh_ontology_ties(features: PairFeatureExtractor, pairs: Ints, cosines: Floats) -> Floats:
    """Return 1 for an edge of the ontology, 0.5 for a short chain on one topic, and else 0."""
    links, (first, second) = features.ontology.links, pairs.T
    distances = gather_values(features.ontology.distances, second, first)
    generalities = np.append(links.ontology.attributes[:, 1], 0)[links.concepts[first]]
    is_specific, is_related = generalities < _TRIVIAL_GENERALITY, cosines > _MIN_RELATED_COSINE
    level_gaps = links.levels[second] - links.levels[first]
    is_edge = (distances == 1) & (is_specific | is_related | (level_gaps <= 0))
    is_chain = (distances == 2) & is_specific & is_related
    is_chain |= (distances > 1) & (cosines > _MIN_CHAIN_COSINE)
    is_chain &= level_gaps < _MAX_LEVEL_GAP
    # A concept with no such tie takes a weaker one.
    is_weak = (distances == 1) | ((distances == 2) & is_specific) | ((distances > 1) & is_related)
    is_chain |= is_weak & ~np.isin(second, second[is_edge | is_chain])
    return np.where(is_edge, 1, 0.5 * is_chain)


def _weigh_text_ties(
    features: PairFeatureExtractor, pairs: Ints, scores: Floats, cosines: Floats
) -> Floats:
    """Return 1 for a mention in the name or in an author's definition, 0.5 for a weaker tie, or 0.

    A weaker tie counts only where the ontology lacks one of the two concepts.
    """
    mentions, (first, second) = features.definition_mentions, pairs.T
    in_name, in_opening, in_text = (
        gather_values(matrix, second, first) > 0
        for matrix in (mentions.name, mentions.opening, mentions.whole_text + features.links)
    )
    # A word that many definitions use, such as "function", is a trivial prerequisite.
    max_uses = max(_MIN_TRIVIAL_USES, _TRIVIAL_USE_FRACTION * features.concept_count)
    is_specific = mentions.opening.sum(axis=0)[first] <= max_uses
    is_linked = (features.ontology.links.concepts[pairs] >= 0).all(axis=1)
    is_defining = in_opening & features.has_own_description[second]
    is_defining &= ~is_linked | (scores >= _MIN_UNATTESTED_SCORE)
    is_weakly_tied = ~is_linked & (
        ((cosines > _MIN_CLOSE_COSINE) & (scores >= _MIN_UNATTESTED_SCORE))
        | (in_text & (cosines > _MIN_RELATED_COSINE) & (scores > _CONFIDENT_SCORE))
    )
    is_named = in_name & (is_specific | (cosines > _MIN_CLOSE_COSINE))
    return np.where(is_named | (is_defining & is_specific), 1, 0.5 * (is_weakly_tied & is_specific))


def sample_uncertain_pairs(
    pairs: Ints, scores: Floats, labels: Ints, count: int, seed: int = 0
) -> Ints:
    """Sample `count` indices of unlabelled pairs, weighted by score * (1 - score).

    The most uncertain pairs alone would lack diversity. No pair is sampled in both directions.
    """
    keys, labelled_keys = (
        np.sort(rows[:, :2]).astype(np.int64) @ [2**32, 1] for rows in (pairs, labels)
    )
    noise = np.random.default_rng(seed).exponential(size=len(pairs))
    indices = np.argsort(noise / (scores * (1 - scores) + 1e-9))
    indices = indices[~np.isin(keys[indices], labelled_keys)][: 2 * count]
    return indices[np.sort(np.unique(keys[indices], return_index=True)[1])][:count]
