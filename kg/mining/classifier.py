"""A logistic classifier that tells an English concept name from other phrases.

`benchmarks.quality.termhood` fits it to recognize the phrases that the ontology lists, so that it
finds those that the ontology lacks.
"""

from collections.abc import Mapping

import numpy as np

from kg.mining.corpus import TokenizedCorpus
from kg.mining.lexicon import TokenRole
from kg.mining.phrases import PhraseMentions
from kg.ontology.model import Ontology
from kg.ontology.spellings import hash_word
from kg.utils.arrays import Bools, Floats

COEFFICIENTS = {
    "count": 0.51,
    "standalone": -0.48,
    "defined": 0.7,
    "heading": 1.12,
    "title": 0.32,
    "noun": 0.45,
    "keyness": 0.29,
    "generic": -0.88,
    "proper name": -0.32,
    "acronym": 1.23,
    "prose": -0.57,
    "multiword": 0.69,
    "long": -1.28,
    "connector": 0.21,
    "known modifier": 0.63,
    "known head": 0.48,
    "known word": 0.49,
    "rare modifier": 0.5,
    "rare head": 0.29,
    "rare word": 1.39,
    "modifier cohesion": 0.28,
    "head cohesion": 0.19,
    "constant": -4.92,
}


def compute_word_features(
    corpus: TokenizedCorpus, mentions: PhraseMentions, ontology: Ontology, is_listed: Bools
) -> dict[str, Floats]:
    """Compute the features of each phrase's words. `is_listed` marks those in the ontology."""
    keys = np.array([hash_word(stem)[0] for stem in corpus.stems], np.uint64)
    rows = ontology.word_keys.searchsorted(keys).clip(max=len(ontology.word_keys) - 1)
    role_counts = ontology.word_role_counts[rows] * (ontology.word_keys[rows] == keys)[:, None]
    example = np.zeros(mentions.phrase_count, np.int64)
    example[mentions.phrase_ids] = np.arange(len(mentions.start))
    first, last = mentions.start[example], mentions.stop[example] - 1
    is_multiword, word_counts = first < last, np.bincount(corpus.word_ids)[corpus.word_ids]
    # A listed name is left out of the counts that describe its words.
    modifier_counts, head_counts = (
        np.maximum(role_counts[corpus.word_ids[tokens], role] - (is_listed & is_multiword), 0)
        for role, tokens in enumerate((first, last))
    )
    first_rarity, last_rarity = (-np.log10(corpus.frequencies[t]) - 4 for t in (first, last))
    counts = mentions.sum_by_phrase()
    return {
        "multiword": is_multiword,
        "long": last - first > 1,
        "connector": (corpus.roles[first + 1] == TokenRole.CONNECTOR) & is_multiword,
        "known modifier": np.log1p(modifier_counts) * is_multiword,
        "known head": np.log1p(head_counts) * is_multiword,
        "known word": np.log1p(modifier_counts + head_counts) * ~is_multiword,
        "rare modifier": first_rarity * is_multiword,
        "rare head": last_rarity * is_multiword,
        "rare word": last_rarity * ~is_multiword,
        "modifier cohesion": np.log(counts / word_counts[first]) * is_multiword,
        "head cohesion": np.log(counts / word_counts[last]) * is_multiword,
    }


def compute_concept_logits(features: Mapping[str, Floats]) -> Floats:
    """Return the log-odds that each phrase names a concept."""
    logits: Floats = np.sum([COEFFICIENTS[name] * features[name] for name in features], axis=0)
    return logits + COEFFICIENTS["constant"]
