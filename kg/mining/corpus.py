"""Lectures as one token sequence, with per-token feature arrays."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kg.mining.lexicon import Lexicon, TokenRole
from kg.utils.arrays import Ints

Mask = NDArray[np.bool_]

PADDING = 8  # line-end tokens on each side, so that lookahead needs no bounds check
_NON_PROSE_PATTERN = r"(?:https?://|www\.)\S+|\S+@\S+\.\w+|\\[A-Za-z]+"
_FUNCTION_WORD_CANDIDATES = 40
_NUMBER, _PADDED_NUMBER, _MIN_CODE_SERIES = re.compile(r"\d+"), re.compile(r"(?<!\d)0\d"), 3


class LineOrigin(IntEnum):
    """The field of `Lecture` that a line comes from."""

    TEXT = 0
    TITLE = 1
    MARKED = 2


@dataclass(frozen=True)
class Lecture:
    """The input of mining: a lecture's title, text and author-marked terms."""

    title: str
    text: str
    marked_terms: Sequence[str] = ()


class TokenizedCorpus:
    """A tokenized text in which duplicate lines occur once.

    Every array has shape (len(corpus),). `word_ids` indexes `vocabulary` and `stems`.
    """

    def __init__(self, lectures: Sequence[Lecture], lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.lecture_count = len(lectures)
        lines = _split_lines(lectures)
        tokens = lexicon.tokenize_lines(lines["line"])
        token_counts = tokens.list.len().to_numpy()
        padding = pl.Series(["\n"] * PADDING)
        sequence = pl.concat([padding, tokens.explode(), padding])
        spellings = sequence.unique(maintain_order=True)
        self._spellings: list[str] = spellings.to_list()
        self.spelling_ids: Ints = (
            sequence.cast(pl.Enum(spellings)).to_physical().to_numpy().astype(np.int32)
        )

        self.vocabulary: dict[str, int] = {}
        word_ids = [
            self.vocabulary.setdefault(word, len(self.vocabulary))
            for word in map(lexicon.normalize_token, self._spellings)
        ]
        self.word_ids: Ints = np.array(word_ids, np.int32)[self.spelling_ids]
        self.lecture_indices, self.origins = (
            np.pad(np.repeat(lines[name].to_numpy(), token_counts), PADDING)
            for name in ("lecture", "origin")
        )
        self.stems = [lexicon.get_shared_stem(word, self.vocabulary) for word in self.vocabulary]
        _, roles, frequencies, noun_flags = zip(
            *map(lexicon.get_word_info, self.vocabulary), strict=True
        )
        word_roles = self._infer_function_words(np.array(roles, np.int8))
        word_roles[_find_numbered_codes(self.vocabulary)] = TokenRole.SYMBOL
        self.roles = word_roles[self.word_ids]
        idiom_ends = self.find_phrases(lexicon.grammar.idioms)[1] - 1
        self.roles[idiom_ends] = TokenRole.FUNCTION
        self.frequencies = np.array(frequencies)[self.word_ids]
        self.may_be_noun = np.array(noun_flags)[self.word_ids]
        self.is_line_end = self.word_ids == self.vocabulary["\n"]
        self.is_capitalized, self.has_leading_space, self.is_acronym = (
            spellings.str.contains(pattern).to_numpy()[self.spelling_ids]
            for pattern in (r"^ ?\p{Lu}", "^ ", r"^ ?(?:[A-Z]{2,6}s?|[А-Я]{2,6})$")
        )

    def __len__(self) -> int:
        return len(self.word_ids)

    def get_text(self, start: int, stop: int) -> str:
        """Return tokens `start` to `stop` (exclusive) in their original spelling."""
        return "".join(
            [self._spellings[index] for index in self.spelling_ids[start:stop].tolist()]
        ).strip()

    def get_word_mask(self, words: str) -> Mask:
        """Return the mask of tokens that equal one of the space-separated `words`."""
        is_selected = np.zeros(len(self.vocabulary), bool)
        is_selected[
            [self.vocabulary[word] for word in words.split() if word in self.vocabulary]
        ] = True
        return is_selected[self.word_ids]

    def find_phrases(self, phrases: str) -> tuple[Ints, Ints]:
        """Return the start and stop positions of `phrases`, given in a `Grammar` field's format."""
        starts, stops = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for phrase in phrases.split():
            first, *rest = (self.vocabulary.get(word, -1) for word in phrase.split("_"))
            positions = np.flatnonzero(self.word_ids == first)
            for offset, word in enumerate(rest, 1):
                positions = positions[self.word_ids[positions + offset] == word]
            starts.append(positions)
            stops.append(positions + 1 + len(rest))
        return np.concatenate(starts), np.concatenate(stops)

    def build_mask(self, positions: Ints) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[positions] = True
        return mask

    def _infer_function_words(self, roles: NDArray[np.int8]) -> NDArray[np.int8]:
        """Without a frequency list, treat the most frequent short words as function words."""
        if not self.lexicon.frequencies:
            most_frequent = np.argsort(-np.bincount(self.word_ids), kind="stable")[
                :_FUNCTION_WORD_CANDIDATES
            ]
            words = list(self.vocabulary)
            short_word_ids = [index for index in most_frequent if len(words[index]) <= 4]
            roles[short_word_ids] = np.minimum(roles[short_word_ids], TokenRole.FUNCTION)
        return roles


def _find_numbered_codes(vocabulary: Mapping[str, int]) -> list[int]:
    """Return the ids of words such as "REQ01-02": zero-padded, or in a series of numbers."""
    series = defaultdict(list)
    for word in vocabulary:
        if not word.isalpha() and word[-1:].isdigit():
            series[_NUMBER.sub("0", word)].append(word)
    return [
        vocabulary[word]
        for words in series.values()
        for word in words
        if len(words) >= _MIN_CODE_SERIES or _PADDED_NUMBER.search(word)
    ]


def _split_lines(lectures: Sequence[Lecture]) -> pl.DataFrame:
    rows = [
        (index, int(source), text)
        for index, lecture in enumerate(lectures)
        for source, text in (
            (LineOrigin.TITLE, lecture.title),
            (LineOrigin.TEXT, lecture.text),
            (LineOrigin.MARKED, "\n".join(lecture.marked_terms)),
        )
    ]
    schema = {"lecture": pl.Int32, "origin": pl.Int8, "line": pl.String}
    line = pl.col("line")
    return (
        pl.DataFrame(rows, schema, orient="row")
        .with_columns(
            line.str.normalize("NFC").str.replace_all(_NON_PROSE_PATTERN, "…").str.split("\n")
        )
        .explode("line")
        .with_columns(line.str.replace_all(r"\s{2,}|[\s--[ ]]", " ").str.strip_chars())
        .unique(["origin", "line"], keep="first", maintain_order=True)
    )
