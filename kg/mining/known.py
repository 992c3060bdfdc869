"""Mentions of the ontology's concepts in a course, in the sense that the course gives them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kg.mining.corpus import TokenizedCorpus
from kg.mining.phrases import PhraseMentions
from kg.ontology.senses import SenseResolver, find_sense_candidates, select_best_senses
from kg.utils.arrays import Floats, Ints

_MIN_SUBJECT_WEIGHT = 0.1
# A concept's relevance at each distance below the course's level: it is assumed, not taught.
_LEVEL_GAPS, _LEVEL_RELEVANCES = (0.5, 1.3, 2.2), (1.0, 0.45, 0.05)


@dataclass(frozen=True)
class KnownConcepts:
    """Phrase i of `mentions` is the ontology's concept `concepts[i]`, in all of its spellings."""

    mentions: PhraseMentions
    concepts: Ints
    confidences: Floats
    frequencies: Floats  # mean over the mentions, of their spelling in general English
    relevances: Floats  # from 0 to 1: whether the course's subjects and level suit the concept


def find_known_concepts(corpus: TokenizedCorpus, resolver: SenseResolver) -> KnownConcepts:
    """Match the ontology's spellings. In another language than English, only a user's match."""
    ontology = resolver.ontology
    start, stop, keys = ontology.spellings.find_spans(list(corpus.vocabulary), corpus.word_ids)
    keys, items, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
    uppercase_fractions = np.bincount(items, corpus.is_acronym[start], len(keys)) / key_counts
    candidates = find_sense_candidates(ontology, keys, uppercase_fractions)
    if corpus.lexicon.language != "en":
        candidates.priors[~ontology.is_custom_subject[ontology.subjects[candidates.concepts]]] = 0
    senses = resolver.resolve_senses(candidates, sparse.csr_array(np.log1p(key_counts)[None, :]))
    item_concepts, item_confidences = select_best_senses(senses.confidences)
    item_frequencies = np.zeros(len(keys))
    item_frequencies[candidates.items] = candidates.frequencies

    is_matched = item_concepts[items] >= 0
    items = items[is_matched]
    concepts, phrase_ids = np.unique(item_concepts[items], return_inverse=True)
    mentions = PhraseMentions(start[is_matched], stop[is_matched], phrase_ids, len(concepts))
    counts = mentions.sum_by_phrase()
    frequencies = mentions.sum_by_phrase(item_frequencies[items]) / counts
    levels, weights = ontology.levels[concepts], np.log1p(counts) / (1 + frequencies * 1e6)
    course_level = levels @ weights / max(weights.sum(), 1e-9)
    memberships = ontology.subject_members[concepts].toarray()
    subject_weights = (memberships * senses.subject_weights).max(axis=1, initial=0)
    relevances = (_MIN_SUBJECT_WEIGHT + subject_weights).clip(max=1) ** 0.4 * np.interp(
        course_level - levels, _LEVEL_GAPS, _LEVEL_RELEVANCES
    )
    relevances[ontology.is_custom_subject[ontology.subjects[concepts]]] = 1
    confidences = mentions.sum_by_phrase(item_confidences[items]) / counts
    return KnownConcepts(mentions, concepts, confidences, frequencies, relevances)


def merge_mentions(
    known: PhraseMentions, phrases: PhraseMentions, token_count: int
) -> PhraseMentions:
    """Return `known`, then the `phrases` that neither lie within nor cut one of its mentions."""
    depth, known_stops = np.zeros(token_count + 1, np.int32), np.zeros(token_count, np.int64)
    np.add.at(depth, known.start + 1, 1)
    np.add.at(depth, known.stop, -1)
    known_stops[known.start] = known.stop
    is_inside = depth.cumsum() > 0  # of the boundary before each token
    is_retained = ~is_inside[phrases.start] & ~is_inside[phrases.stop]
    is_retained &= known_stops[phrases.start] != phrases.stop
    retained_ids, phrase_ids = np.unique(phrases.phrase_ids[is_retained], return_inverse=True)
    return PhraseMentions(
        np.concatenate([known.start, phrases.start[is_retained]]),
        np.concatenate([known.stop, phrases.stop[is_retained]]),
        np.concatenate([known.phrase_ids, phrase_ids + known.phrase_count]),
        known.phrase_count + len(retained_ids),
    )
