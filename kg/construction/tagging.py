"""Dictionary matching of concept names in text.

Texts and names are tokenized alike, and each token is wrapped in spaces. Matching whole words is
then a substring search, also in scripts that are written without spaces.
"""

import unicodedata
from collections.abc import Sequence
from itertools import batched, chain

import numpy as np
import polars as pl
from ahocorasick_rs import AhoCorasick, Implementation, MatchKind
from scipy import sparse

from kg.construction.clitics import (
    DIACRITICS,
    CliticForm,
    generate_clitic_forms,
    has_valid_prefix,
    is_arabic_vocabulary,
)
from kg.lookup import QUALIFIER_PATTERN
from kg.utils.arrays import compute_offsets
from kg.utils.inflection import STOP_WORD, generate_plural_variants
from kg.utils.parallel import map_in_threads
from kg.utils.sparse import binarize_matrix, build_sparse_matrix

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Punctuation is a token, so no match runs across a full stop. Hyphens and apostrophes are not.
_TOKEN = rf"[\w--[_{_UNSPACED_SCRIPTS}]]+(?:\+\+|#)?|[^\s_'’`\p{{Pd}}\p{{Cf}}]"
WORD_PATTERN = rf"(?:[\w--[_{_UNSPACED_SCRIPTS}]]+|[{_UNSPACED_SCRIPTS}])"  # for polars
_BATCH_SIZE = 500


class ConceptMatcher:
    """A leftmost-longest, whole-word matcher for the names of all concepts."""

    def __init__(self, spellings: Sequence[Sequence[str]]) -> None:
        """`spellings` holds the name and aliases of each concept."""
        concept_indices, forms = [], []
        for concept, names in enumerate(spellings):
            for name in names:
                for form in dict.fromkeys([name, QUALIFIER_PATTERN.sub("", name)]):
                    concept_indices.append(concept)
                    forms.append(form)

        is_arabic = is_arabic_vocabulary(forms)
        exact: list[tuple[str, int]] = []
        inflected: list[tuple[str, int]] = []
        casings: dict[str, set[str]] = {}
        clitic_forms: list[tuple[CliticForm, list[str], int]] = []
        for concept, tokens in zip(concept_indices, _tokenize(forms).to_list(), strict=True):
            words = tokens.lower().split()
            if not any(map(str.isalnum, "".join(words))):
                continue
            exact.append((_format_pattern(words), concept))
            if not tokens.isascii():
                variants = generate_clitic_forms(words, is_arabic)
                clitic_forms += ((form, words, concept) for form in variants)
            if STOP_WORD.fullmatch(" ".join(words)):
                casings.setdefault(_format_pattern(words), set()).add(tokens.strip())
            else:
                inflected += (
                    (_format_pattern(variant), concept)
                    for variant in generate_plural_variants(words)
                )
        # "means" belongs to a concept of that name before it belongs to "mean".
        exact_patterns = {pattern for pattern, _ in exact}
        pattern_concepts = exact + [pair for pair in inflected if pair[0] not in exact_patterns]
        # A pattern with no leading space matches inside a token, and its prefix is then checked.
        prefixes: dict[str, frozenset[str]] = {}
        for (variant, allowed), words, concept in clitic_forms:
            pattern = _format_pattern(variant)
            if pattern not in exact_patterns or list(variant) == words:
                pattern_concepts += (pattern, concept), (pattern[1:], concept)
                if pattern[1:] in prefixes:
                    allowed |= prefixes[pattern[1:]]
                prefixes[pattern[1:]] = allowed
        pattern_indices: dict[str, int] = {}
        pairs = np.array(
            [
                (pattern_indices.setdefault(pattern, len(pattern_indices)), concept)
                for pattern, concept in pattern_concepts
            ],
            np.int32,
        )
        self._concepts = binarize_matrix(
            build_sparse_matrix(pairs.reshape(-1, 2), len(pattern_indices), len(spellings))
        )
        self._casings = {pattern_indices[pattern]: allowed for pattern, allowed in casings.items()}
        self._prefixes = {
            pattern_indices[pattern]: allowed for pattern, allowed in prefixes.items()
        }
        self._automaton = AhoCorasick(
            list(pattern_indices),
            matchkind=MatchKind.LeftmostLongest,
            store_patterns=False,
            implementation=Implementation.ContiguousNFA,  # a DFA is quadratic in a name's length
        )

    def count_mentions(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return the mention counts as a float32 matrix of shape (texts, concepts)."""
        batches = batched(texts, _BATCH_SIZE)
        matches = [
            indices for batch in map_in_threads(self._find_patterns, batches) for indices in batch
        ]
        columns = np.fromiter(chain.from_iterable(matches), np.int32)
        patterns = sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, compute_offsets(list(map(len, matches)))),
            shape=(len(texts), self._concepts.shape[0]),
        )
        return (patterns @ self._concepts).sorted_indices()

    def _find_patterns(self, texts: Sequence[str]) -> list[list[int]]:
        casings, find = self._casings, self._automaton.find_matches_as_indexes
        prefixes = self._prefixes
        return [
            [
                index
                for index, start, stop in find(tokens.lower())
                if index not in casings or tokens[start:stop].strip() in casings[index]
                if index not in prefixes or has_valid_prefix(tokens, start, stop, prefixes[index])
            ]
            for tokens in _tokenize(texts)
        ]


def _tokenize(texts: Sequence[str]) -> pl.Series:
    normalized = pl.Series([unicodedata.normalize("NFKC", text) for text in texts], dtype=pl.String)
    # İ is the only letter whose lower case is longer, which would shift the matches.
    normalized = normalized.str.replace_many(["İ", "\xad", "ß"], ["I", "", "ss"])
    normalized = normalized.str.replace_all(DIACRITICS, "")
    return " " + normalized.str.extract_all(_TOKEN).list.join("  ") + " "


def _format_pattern(words: Sequence[str]) -> str:
    return f" {'  '.join(words)} "
