"""Word sense disambiguation: which ontology concept, if any, a phrase means in its context.

A context is a course or a description. Its unambiguous phrases give its subjects, and a sense is
likely if those subjects teach or rely on it and the context has its neighbors in the ontology.
Each phrase also has a null sense, whose weight grows with its frequency in general English.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kg.ontology.model import Ontology
from kg.ontology.spellings import ALIAS_PRIOR
from kg.utils.arrays import Floats, Ints
from kg.utils.sparse import build_sparse_matrix, normalize_rows_l1

MIN_CONFIDENCE = 0.5  # a weaker match counts for nothing
_ITERATIONS = 3
_CUSTOM_PRIOR = 4.0
_RARE_FREQUENCY = 2e-6  # a phrase this frequent in general English is half as informative
_ALIAS_FREQUENCY = 8e-6
_MIN_AFFINITY, _MIN_NULL_WEIGHT, _MAX_NULL_WEIGHT = 0.004, 0.0006, 0.12
_PREREQUISITE_AFFINITIES = (0.3, 0.15, 0.05)  # of a subject for what it needs, by distance
_RELATED_SUBJECT_AFFINITY = 0.2
_SYNONYM_SUPPORT = 3.0
_MIN_SUPPORT = 0.15  # the factor of a sense with no neighbor in the context


@dataclass(frozen=True)
class SenseCandidates:
    """Parallel arrays: phrase `items[i]` may mean `concepts[i]`."""

    items: Ints
    concepts: Ints
    priors: Floats
    frequencies: Floats  # of the matched spelling, in general English


@dataclass(frozen=True)
class SenseAssignment:
    """The result of disambiguation."""

    confidences: sparse.csr_array  # items x ontology concepts; a row sums to less than 1
    subject_weights: Floats  # contexts x subjects; a context's main subject has weight 1


def find_sense_candidates(
    ontology: Ontology, keys: Ints, uppercase_fractions: Floats
) -> SenseCandidates:
    """Look up phrase `keys`. In lower case, "map" is unlikely to be the acronym "MAP"."""
    index = ontology.spellings
    items, rows = index.find_rows(keys)
    concepts, frequencies = index.concepts[rows], index.frequencies[rows]
    case_factors = np.where(
        uppercase_fractions[items] >= 0.5, 1, (_RARE_FREQUENCY / frequencies) ** 2
    )
    priors = index.priors[rows] * np.where(index.is_acronym[rows], case_factors.clip(max=1), 1)
    priors *= np.where(ontology.is_custom_subject[ontology.subjects[concepts]], _CUSTOM_PRIOR, 1)
    # A one-word alias, such as "lambda", has other uses even if it is rare.
    is_loose = (
        (index.priors[rows] <= ALIAS_PRIOR)
        & (index.word_counts[rows] == 1)
        & ~index.is_acronym[rows]
    )
    frequencies = np.maximum(frequencies, _ALIAS_FREQUENCY * is_loose)
    return SenseCandidates(items, concepts, priors, frequencies)


class SenseResolver:
    """Disambiguates phrases against one ontology."""

    def __init__(self, ontology: Ontology) -> None:
        self.ontology, members = ontology, ontology.subject_members
        self._neighbors = sparse.csr_array(ontology.parents + ontology.parents.T)
        self._affinities = uses = members
        for affinity in _PREREQUISITE_AFFINITIES:
            uses = sparse.csr_array(ontology.parents.T @ uses)  # concepts x subjects
            self._affinities = self._affinities.maximum(
                (affinity * uses.sqrt()).minimum(3 * affinity)
            )
        shared = (members.T @ self._affinities).toarray()
        shared = (shared + shared.T) / np.maximum(shared.diagonal(), 1)
        self._related_subjects = _RELATED_SUBJECT_AFFINITY * shared.clip(max=1)

    def resolve_senses(
        self, candidates: SenseCandidates, contexts: sparse.csr_array
    ) -> SenseAssignment:
        """Weigh `candidates`. `contexts` holds the weight of each item (column) in each context."""
        ontology, items, concepts = self.ontology, candidates.items, candidates.concepts
        item_count, pairs = contexts.shape[1], np.column_stack([items, concepts])
        informativeness = 1 / (1 + np.sqrt(candidates.frequencies / _RARE_FREQUENCY))
        null_weights = np.zeros(item_count)
        null_weights[items] = _MIN_NULL_WEIGHT + _MAX_NULL_WEIGHT * (1 - informativeness) ** 4
        item_contexts = normalize_rows_l1(contexts.T.tocsr())
        affinities, neighbors = self._affinities[concepts], self._neighbors[concepts]
        is_custom = ontology.is_custom_subject[ontology.subjects[concepts]]
        weights = candidates.priors
        for _ in range(_ITERATIONS):
            confidences = weights / (np.bincount(items, weights, item_count) + null_weights)[items]
            evidence = build_sparse_matrix(
                pairs, item_count, len(ontology), confidences * np.sqrt(informativeness)
            )
            subject_weights = self._weigh_subjects(contexts, evidence)
            profiles = item_contexts @ subject_weights
            related = (profiles @ self._related_subjects)[items, ontology.subjects[concepts]]
            affinity = _maximize_products(affinities, profiles, items) + related.clip(max=0.5)
            attested = np.minimum(evidence.sum(axis=0), 1)
            support = (neighbors @ attested) / np.sqrt(np.diff(neighbors.indptr) + 1)
            # Another spelling of the same concept is the best support: "LDA" beside its long form.
            own_evidence = confidences * informativeness**2
            other_evidence = np.bincount(concepts, own_evidence)[concepts] - own_evidence
            support += _SYNONYM_SUPPORT * np.minimum(other_evidence, 1)
            weights = (
                candidates.priors
                * (_MIN_AFFINITY + np.maximum(affinity, is_custom))
                * (_MIN_SUPPORT + support)
            )
        confidences = weights / (np.bincount(items, weights, item_count) + null_weights)[items]
        return SenseAssignment(
            build_sparse_matrix(pairs, item_count, len(ontology), confidences.astype(np.float32)),
            subject_weights,
        )

    def _weigh_subjects(self, contexts: sparse.csr_array, evidence: sparse.csr_array) -> Floats:
        """Sum each context's evidence by subject. The power suppresses scattered chance matches."""
        totals = (contexts @ (evidence @ self.ontology.subject_members)).toarray()
        weights: Floats = (totals / np.maximum(totals.max(axis=1, initial=0), 1e-9)[:, None]) ** 1.5
        return weights


def select_best_senses(confidences: sparse.csr_array) -> tuple[Ints, Floats]:
    """Return each row's likeliest concept and its confidence; -1 and 0 for a weak match.

    Related subjects list near-synonyms, so the confidence includes as much again of other senses.
    """
    if not confidences.nnz:
        return np.full(confidences.shape[0], -1), np.zeros(confidences.shape[0], np.float32)
    best, totals = confidences.max(axis=1).toarray(), confidences.sum(axis=1)
    values = np.minimum(totals, 2 * best)
    is_confident = values >= MIN_CONFIDENCE
    return np.where(is_confident, confidences.argmax(axis=1), -1), values * is_confident


def _maximize_products(affinities: sparse.csr_array, profiles: Floats, items: Ints) -> Floats:
    """Return the maximum over subjects of ``affinities[i] * profiles[items[i]]`` for each i."""
    rows = np.repeat(np.arange(len(items)), np.diff(affinities.indptr))
    maxima = np.zeros(len(items))
    np.maximum.at(maxima, rows, affinities.data * profiles[items[rows], affinities.indices])
    return maxima
