"""Candidate phrases: n-grams grouped by their stems."""

from dataclasses import dataclass

import numpy as np

from kg.mining.corpus import Mask, TokenizedCorpus
from kg.mining.lexicon import TokenRole
from kg.ontology.spellings import hash_word
from kg.utils.arrays import Floats, Ints

_MAX_PHRASE_LENGTH = 4


@dataclass(frozen=True)
class PhraseMentions:
    """Mention i covers tokens `start[i]` to `stop[i]` (exclusive) of phrase `phrase_ids[i]`."""

    start: Ints
    stop: Ints
    phrase_ids: Ints
    phrase_count: int

    def sum_by_phrase(self, values: Mask | Floats | None = None) -> Floats:
        """Sum per-mention `values` (by default 1) into shape (phrase_count,)."""
        return np.bincount(self.phrase_ids, values, self.phrase_count).astype(float)

    def average_token_sums(self, token_values: Mask | Floats) -> Floats:
        """Sum `token_values` over each mention, and average the sums per phrase."""
        cumulative = np.cumsum(token_values, dtype=np.float64)
        return (
            self.sum_by_phrase(cumulative[self.stop - 1] - cumulative[self.start - 1])
            / self.sum_by_phrase()
        )


def find_mentions(corpus: TokenizedCorpus) -> PhraseMentions:
    """Find the n-grams that start and end with a content word and are not only boilerplate.

    Their stems are hashed as one string, so "data set", "data-sets" and "dataset" are one phrase.
    """
    hashes, shifts = np.array(list(map(hash_word, corpus.stems)), np.uint64).T
    roles = corpus.roles
    content_counts, boilerplate_counts = (
        np.cumsum(roles == TokenRole.CONTENT),
        np.cumsum(roles == TokenRole.BOILERPLATE),
    )
    start = np.flatnonzero(roles > TokenRole.CONNECTOR)
    key = np.zeros(len(start), np.uint64)
    candidates = []
    for length in range(1, _MAX_PHRASE_LENGTH + 1):
        last = start + length - 1
        is_extensible = (roles[last] >= TokenRole.CONNECTOR) & (
            (length == 1) | (corpus.word_ids[last] != corpus.word_ids[last - 1])
        )
        start, last, key = start[is_extensible], last[is_extensible], key[is_extensible]
        key = key * shifts[corpus.word_ids[last]] + hashes[corpus.word_ids[last]]
        has_content = content_counts[last] > content_counts[start - 1]
        is_complete = (roles[last] > TokenRole.BOILERPLATE) & (
            has_content | (boilerplate_counts[last] == boilerplate_counts[start - 1])
        )
        candidates.append((start[is_complete], last[is_complete] + 1, key[is_complete]))
    starts, stops, keys = map(np.concatenate, zip(*candidates, strict=True))
    unique_keys, phrase_ids = np.unique(keys, return_inverse=True)
    return PhraseMentions(starts, stops, phrase_ids, len(unique_keys))
