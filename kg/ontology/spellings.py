"""An index of the ontology's names and aliases, and the search for them in word sequences.

A phrase's key is the polynomial hash of its normalized words without separators, so "data set",
"data-set" and "Dataset" share a key, and an n-gram's key follows from those of its words.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kg.utils.arrays import Bools, Floats, Ints, enumerate_within_groups
from kg.utils.inflection import STOP_WORD, americanize_word, generate_plural_variants

MAX_PHRASE_WORDS = 6
UNKNOWN_FREQUENCY = 3e-7  # wordfreq's small lists end at 1e-6
_HASH_BASE, _HASH_MODULUS = 0x9E3779B97F4A7C15, 1 << 64
_FILTER_BITS = 22
_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*(?:\+\+|#|\*)?")
_IGNORED_CHARACTERS = re.compile(r"['’]s$|[-‐'’\u0300-\u036f]")
_FORMULA = re.compile(r"[(=<>^]|^\W|^[\d\W]+$")  # without its symbols, "O(n)" would match "on"
_ACRONYM = re.compile(r"[A-Z][A-Z\d]{0,5}")
ALIAS_PRIOR, _PLURAL_PRIOR, _SINGULAR_PRIOR = 0.5, 0.8, 0.1
_PHRASE_FREQUENCY_SCALE = 30  # words of a phrase co-occur this much more often than by chance


@dataclass(frozen=True)
class SpellingIndex:
    """One row for each spelling of each concept, sorted by key."""

    keys: Ints  # uint64
    concepts: Ints
    priors: Floats  # 1 for a name; lower for an alias or an inflected form
    word_counts: Ints
    frequencies: Floats  # estimated, in general English
    is_acronym: Bools

    def find_rows(self, keys: Ints) -> tuple[Ints, Ints]:
        """Return an index into `keys` and a row of this index, for each match."""
        starts = self.keys.searchsorted(keys)
        items = np.repeat(np.arange(len(keys)), self.keys.searchsorted(keys, "right") - starts)
        return items, starts[items] + enumerate_within_groups(items)

    def find_spans(self, words: Sequence[str], word_ids: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the start, the stop and the key of each match in a sequence of lower-case words.

        The sequence is ``words[word_ids[i]]``. A match includes no punctuation, and is not
        contained in a longer one.
        """
        hashes, shifts = (
            np.array([hash_word(normalize_word(word)) for word in words], np.uint64)
            .reshape(-1, 2)
            .T
        )
        is_word = np.array([word[:1].isalnum() for word in words], bool)[word_ids]
        is_short = np.array([len(w) < 3 or w == "the" for w in words], bool)[word_ids]
        is_word, stops = np.append(is_word, False), np.zeros(len(word_ids), np.int64)
        span_keys, start = np.zeros(len(word_ids), np.uint64), np.flatnonzero(is_word)
        keys = np.zeros(len(start), np.uint64)
        for length in range(1, MAX_PHRASE_WORDS + 1 if len(self.keys) else 0):
            is_open = is_word[start + length - 1]
            start, last_words = start[is_open], word_ids[start[is_open] + length - 1]
            keys = keys[is_open] * shifts[last_words] + hashes[last_words]
            hits = np.flatnonzero(self._key_filter[_get_filter_slots(keys)])
            rows = self.keys.searchsorted(keys[hits]).clip(max=len(self.keys) - 1)
            # "Data set" is a spelling of "dataset", but "an ion" is none of "anion".
            has_short_end = is_short[start[hits]] | is_short[start[hits] + length - 1]
            hits = hits[
                (self.keys[rows] == keys[hits])
                & ((length <= self.word_counts[rows]) | ~has_short_end)
            ]
            stops[start[hits]], span_keys[start[hits]] = start[hits] + length, keys[hits]
        start = np.flatnonzero(stops > np.append(0, np.maximum.accumulate(stops)[:-1]))
        return start, stops[start], span_keys[start]

    @cached_property
    def _key_filter(self) -> Bools:
        """A bitmap of the keys' hashes, which rejects most n-grams without a binary search."""
        bitmap = np.zeros(1 << _FILTER_BITS, bool)
        bitmap[_get_filter_slots(self.keys)] = True
        return bitmap


def build_spelling_index(spellings: Iterable[Sequence[str]]) -> SpellingIndex:
    """Index the name and the aliases of each concept, each in the singular and the plural."""
    from wordfreq import get_frequency_dict

    word_frequencies = get_frequency_dict("en", "small")
    rows: dict[tuple[int, int], tuple[float, int, float, bool]] = {}
    for concept, names in enumerate(spellings):
        for index, name in enumerate(names):
            if not (words := split_words(name)) or _FORMULA.search(name):
                continue
            prior, frequency = ALIAS_PRIOR if index else 1.0, 1 / _PHRASE_FREQUENCY_SCALE
            for word in words:
                frequency *= _PHRASE_FREQUENCY_SCALE * word_frequencies.get(word, UNKNOWN_FREQUENCY)
            variants = [(words, prior)]
            if not STOP_WORD.fullmatch(words[-1]):
                variants += (
                    (form, prior * (_PLURAL_PRIOR if _is_longer(form, words) else _SINGULAR_PRIOR))
                    for form in generate_plural_variants(words)
                )
            for form, form_prior in variants:
                # The plural of "trie" is as frequent as the verb.
                form_frequency = max(frequency, word_frequencies.get("".join(form), 0))
                row = form_prior, len(words), form_frequency, bool(_ACRONYM.fullmatch(name))
                key = compute_phrase_key(form), concept
                rows[key] = max(row, rows.get(key, row))
    # The spelling with the most words comes first, as `find_spans` reads a key's first row.
    ordered = sorted(rows, key=lambda key: (key[0], -rows[key][1]))
    values = np.array([rows[key] for key in ordered], np.float32).reshape(-1, 4)
    return SpellingIndex(
        np.array([key for key, _ in ordered], np.uint64),
        np.array([concept for _, concept in ordered], np.int32),
        values[:, 0].copy(),
        values[:, 1].astype(np.int8),
        values[:, 2].copy(),
        values[:, 3].astype(bool),
    )


def count_word_roles(names: Iterable[str]) -> tuple[Ints, Ints]:
    """Return `Ontology.word_keys` and `Ontology.word_role_counts` for `names`."""
    keys, roles = [], []
    for words in {tuple(name.lower().split()) for name in names if " " in name}:
        keys += [hash_word(normalize_word(word))[0] for word in words]
        roles += [0] * (len(words) - 1) + [1]
    word_keys, rows = np.unique(np.array(keys, np.uint64), return_inverse=True)
    counts = np.bincount(2 * rows + np.array(roles, int), minlength=2 * len(word_keys))
    return word_keys, counts.reshape(-1, 2).astype(np.int32)


def split_words(text: str) -> list[str]:
    """Return the lower-case words of `text`."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def compute_phrase_key(words: Iterable[str]) -> int:
    """Return the key of a phrase of lower-case `words`."""
    key = 0
    for value, shift in map(hash_word, map(normalize_word, words)):
        key = (key * shift + value) % _HASH_MODULUS
    return key


@lru_cache(1 << 18)
def normalize_word(word: str) -> str:
    """Remove accents, hyphens, a possessive and British spelling from a lower-case `word`."""
    return _IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFD", americanize_word(word)))


@lru_cache(1 << 18)
def hash_word(word: str) -> tuple[int, int]:
    """Return the polynomial hash of `word`, and the multiplier that appends it to a prefix."""
    value = 0
    for character in word:
        value = (value * _HASH_BASE + ord(character)) % _HASH_MODULUS
    return value, pow(_HASH_BASE, len(word), _HASH_MODULUS)


def _get_filter_slots(keys: Ints) -> Ints:
    return (keys * np.uint64(_HASH_BASE)) >> np.uint64(64 - _FILTER_BITS)


def _is_longer(words: Sequence[str], other_words: Sequence[str]) -> bool:
    return sum(map(len, words)) >= sum(map(len, other_words))
