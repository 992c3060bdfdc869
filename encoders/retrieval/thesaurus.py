"""The spellings of the graph's and the ontology's concepts, for query expansion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash

from encoders.retrieval.bm25 import KeywordQuery
from encoders.retrieval.terms import Phrase, TermAnalyzer
from kg.lookup import QUALIFIER_PATTERN
from kg.utils.arrays import Ints, compute_offsets

_MAX_PHRASE_TERMS = 15  # eight Chinese characters
_MAX_QUERY_TERMS, _MAX_SYNONYMS, _MAX_CONCEPTS = 64, 24, 24  # bound the work for one query


@dataclass(frozen=True)
class Thesaurus:
    """Synonym sets of phrases. Set i is the graph's concept i, while there is one."""

    keys: Ints  # uint64, sorted: the hash of each phrase of each set
    key_sets: Ints  # the set of each of `keys`
    text: Ints  # uint8: the UTF-8 phrases of all sets, separated by line feeds within a set
    text_offsets: Ints

    def parse_query(self, text: str, analyzer: TermAnalyzer, concept_count: int) -> KeywordQuery:
        """Analyze `text`, and attach synonyms to its leftmost-longest known phrases."""
        terms = analyzer.extract_terms(text)
        content_terms = analyzer.extract_content_terms(text)
        content_terms = set(
            [t for t in dict.fromkeys(terms) if t in content_terms][:_MAX_QUERY_TERMS]
        )
        groups: dict[Phrase, list[Phrase]] = {}
        concepts: list[int] = []
        remaining_count = _MAX_SYNONYMS
        for phrase in self._segment_terms(terms):
            if not (group := tuple(term for term in phrase if term in content_terms)):
                continue
            sets = self._find_sets(phrase)
            spellings = dict.fromkeys(other for index in sets for other in self._get_set(index))
            synonyms = [
                other
                for other in spellings
                # A shorter form of the phrase, or a single letter, matches too much.
                if not set(other) <= set(phrase) and len("".join(other).encode()) > 1
            ][:remaining_count]
            remaining_count -= len(synonyms)
            groups.setdefault(group, synonyms)
            if not sets or sets[0] >= concept_count:
                sets = [index for synonym in synonyms for index in self._find_sets(synonym)]
            concepts += (index for index in sets if index < concept_count)
        bigrams = [pair for pair in dict.fromkeys(pairwise(terms)) if content_terms >= set(pair)]
        return KeywordQuery(
            list(groups.items()),
            list(bigrams[:_MAX_QUERY_TERMS]),
            list(dict.fromkeys(concepts))[:_MAX_CONCEPTS],
        )

    def _segment_terms(self, terms: Phrase) -> Iterator[Phrase]:
        """Split `terms` into known phrases and single terms."""
        while terms:
            lengths = range(min(len(terms), _MAX_PHRASE_TERMS), 1, -1)
            length = next((n for n in lengths if self._find_sets(terms[:n])), 1)
            yield terms[:length]
            terms = terms[length:]

    def _find_sets(self, phrase: Phrase) -> list[int]:
        key = np.uint64(_hash_phrase(phrase))
        rows = slice(self.keys.searchsorted(key), self.keys.searchsorted(key, "right"))
        return list(self.key_sets[rows][:_MAX_CONCEPTS].tolist())

    def _get_set(self, index: int) -> list[Phrase]:
        text = self.text[self.text_offsets[index] : self.text_offsets[index + 1]].tobytes()
        return [tuple(line.split()) for line in text.decode().split("\n")]


def build_thesaurus(spelling_sets: Sequence[Sequence[str]], analyzer: TermAnalyzer) -> Thesaurus:
    """Analyze `spelling_sets`: the name and aliases of each concept, the graph's first."""
    keys: list[int] = []
    key_sets, texts = [], []
    for index, spellings in enumerate(spelling_sets):
        analyzed = (analyzer.extract_terms(QUALIFIER_PATTERN.sub("", name)) for name in spellings)
        phrases = [
            terms for terms in dict.fromkeys(analyzed) if 0 < len(terms) <= _MAX_PHRASE_TERMS
        ]
        keys += map(_hash_phrase, phrases)
        key_sets += [index] * len(phrases)
        texts.append("\n".join(map(" ".join, phrases)).encode())
    key_array = np.array(keys, np.uint64)
    order = np.argsort(key_array, kind="stable")
    return Thesaurus(
        key_array[order],
        np.array(key_sets, np.int32)[order],
        np.frombuffer(b"".join(texts), np.uint8),
        compute_offsets(list(map(len, texts))),
    )


def _hash_phrase(phrase: Phrase) -> int:
    return xxhash.xxh3_64_intdigest(" ".join(phrase).encode())
