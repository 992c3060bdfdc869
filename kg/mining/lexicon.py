"""Per-language tokenization, stemming, token roles and word frequencies."""

import re
import unicodedata
from collections.abc import Container
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

import polars as pl

from kg.mining.chinese import WORD_BREAK, ChineseDictionary
from kg.mining.grammars import GRAMMARS, Grammar
from kg.utils.inflection import americanize_word, generate_singular_forms

_UNKNOWN_FREQUENCY = 5e-7  # wordfreq's short lists end at one in a million
# Words at least this frequent are function words, where the language has no rule for them.
_STOP_FREQUENCY, _SHORT_STOP_FREQUENCY, _SHORT_WORD_LENGTH = 5e-4, 1e-4, 3
_MAX_WORD_LENGTH = 40
_MIN_STEM_LENGTH = 3
_LANGUAGES_WITH_INLINE_ENGLISH = ("zh", "ja", "ko")
_WORDFREQ_CODES = {"no": "nb", "nn": "nb", "hr": "sh", "bs": "sh", "sr": "sh", "tl": "fil"}
_LETTER = r"[\w\p{No}--[\p{Han}\p{Hiragana}\p{Katakana}]]"
_NAME_WORD = re.compile(r"[^\d_]{2}[^_]*|\w-[^\d_]{3,}|\dd|[\u3400-\u9fff]")
_VARIABLE = re.compile("[a-zα-ω][a-zα-ω\u0300-\u036f]")
_NON_NOUN_SUFFIX = re.compile(r"(\w{2}[^e]ed|[^pbo]ly|'s|ous|\w{3}ful|ible)$")
_CONTRACTION = re.compile(r".*(n't|'ll|'re|'ve|'d|'m)")
_ACRONYM_PLURAL = re.compile(r"[A-Z]{2,}s")
_HIRAGANA = re.compile("[\u3040-\u309f]+")


class TokenRole(IntEnum):
    """A token's role in a phrase. Roles >= `CONNECTOR` may occur in a concept name."""

    SYMBOL = 0
    FUNCTION = 1
    ARTICLE = 2
    PREPOSITION = 3
    VERB_MARKER = 4
    CONNECTOR = 5
    BOILERPLATE = 6
    GENERIC = 7
    CONTENT = 8


class WordInfo(NamedTuple):
    """The features of a normalized word."""

    stem: str
    role: TokenRole
    frequency: float  # in general language, from wordfreq
    may_be_noun: bool


class Lexicon:
    """The tokenizer and word features of one language."""

    def __init__(self, language: str) -> None:
        from wordfreq import available_languages, get_frequency_dict

        self.language = language
        self.grammar = grammar = GRAMMARS.get(language, Grammar())
        wordfreq_code = _WORDFREQ_CODES.get(language, language)
        self.frequencies: dict[str, float] = {}
        if wordfreq_code in available_languages("small"):
            self.frequencies = get_frequency_dict(wordfreq_code, "small")
        self._suffixes = sorted(grammar.suffixes.split(), key=len, reverse=True)
        self._stem_roles = {
            self._stem_word(word): role
            for role, words in (
                (TokenRole.GENERIC, grammar.generic_words),
                (TokenRole.BOILERPLATE, grammar.boilerplate_words),
            )
            for word in words.split()
        }
        self._roles = {
            word: role
            for role, words in (
                (TokenRole.FUNCTION, grammar.function_words),
                (TokenRole.VERB_MARKER, grammar.verb_markers),
                (TokenRole.PREPOSITION, grammar.prepositions),
                (TokenRole.ARTICLE, grammar.articles),
                (TokenRole.CONNECTOR, grammar.connectors),
            )
            for word in words.split()
        }
        if language in _LANGUAGES_WITH_INLINE_ENGLISH or not self.frequencies:
            self._roles = (
                dict.fromkeys(GRAMMARS["en"].list_stop_words(), TokenRole.FUNCTION) | self._roles
            )
        self._chinese = None
        if language == "zh":
            patterns = (
                f"{grammar.copulas} {grammar.defining_patterns} {grammar.naming_patterns}".split()
            )
            self._roles = dict.fromkeys(patterns, TokenRole.FUNCTION) | self._roles
            self._chinese = ChineseDictionary([*self._roles, *self._stem_roles])
        elision_pattern = "".join(f"(?i:{word})['’]|" for word in grammar.elisions.split())
        self._token_pattern = (
            rf" ?(?:{elision_pattern}[A-Z](?:\+\+|#)|{_LETTER}+(?:[-‐'’]{_LETTER}+)*"
            rf"|\p{{Han}}+|[\p{{Katakana}}ー]+|\p{{Hiragana}}+|[^ {WORD_BREAK}])"
        )
        self.get_word_info = lru_cache(1 << 18)(self._compute_word_info)
        self.normalize_token = lru_cache(1 << 18)(self._normalize_token)

    def tokenize_lines(self, lines: pl.Series) -> pl.Series:
        """Return each line's tokens and a line-end token. Tokens keep their leading space."""
        if self._chinese:
            lines = pl.Series(self._chinese.segment_text("\n".join(lines.to_list())).split("\n"))
        return (lines + "\n").str.extract_all(self._token_pattern)

    def get_shared_stem(self, word: str, vocabulary: Container[str]) -> str:
        """Return the stem that `word` shares with its inflections in `vocabulary`."""
        if self.language == "en":
            word = next(
                (form for form in generate_singular_forms(word) if form in vocabulary), word
            )
        return self.get_word_info(word).stem

    def get_variant_keys(self, name: str) -> list[str]:
        """Return keys shared by variants of `name`: "data sets", "dataset", "set of data"."""
        words = self.normalize_token(name).split()
        if self.language != "en":
            return ["".join(map(self._stem_word, words))]
        if len(words) == 3 and words[1] == "of":
            words = [words[2], words[0]]
        prefix = "".join(map(self._stem_word, words[:-1]))
        return [
            prefix + self._stem_word(form)
            for form in (words[-1], *generate_singular_forms(words[-1]))
        ]

    def _normalize_token(self, token: str) -> str:
        word = unicodedata.normalize("NFKC", token).strip(" ").replace("’", "'")
        word = (word[:-1] if _ACRONYM_PLURAL.fullmatch(word) else word).lower()
        return self._chinese.simplify_text(word) if self._chinese else word

    def _compute_word_info(self, word: str) -> WordInfo:
        parts = word.removesuffix("'s").casefold().split("-")
        frequency = min(self.frequencies.get(part, _UNKNOWN_FREQUENCY) for part in parts)
        if len(parts) > 1:
            frequency = max(frequency / 100, _UNKNOWN_FREQUENCY)
        if self._chinese:
            may_be_noun = self._chinese.is_noun(word)
        else:
            may_be_noun = self.language != "en" or not _NON_NOUN_SUFFIX.search(word)
        return WordInfo(
            self._stem_word(word), self._classify_word(word, frequency), frequency, may_be_noun
        )

    def _classify_word(self, word: str, frequency: float) -> TokenRole:
        if word in self._roles:
            return self._roles[word]
        if not word[:1].isalnum() or len(word) > _MAX_WORD_LENGTH or not _NAME_WORD.fullmatch(word):
            return TokenRole.SYMBOL
        if _VARIABLE.fullmatch(word) and word not in self.frequencies:
            return TokenRole.SYMBOL
        if self._is_function_word(word, frequency):
            return TokenRole.FUNCTION
        forms = (word, *generate_singular_forms(word)) if self.language == "en" else (word,)
        return min(self._stem_roles.get(self._stem_word(form), TokenRole.CONTENT) for form in forms)

    def _is_function_word(self, word: str, frequency: float) -> bool:
        if self.language == "en":
            return bool(_CONTRACTION.fullmatch(word))
        if self._chinese:
            return self._chinese.is_function_word(word)
        if self.language == "ja":
            return bool(_HIRAGANA.fullmatch(word))
        return frequency >= (
            _SHORT_STOP_FREQUENCY if len(word) <= _SHORT_WORD_LENGTH else _STOP_FREQUENCY
        )

    def _stem_word(self, word: str) -> str:
        if self.language == "en":
            word = americanize_word(word)
        for suffix in self._suffixes:
            if word.endswith(suffix) and len(word) - len(suffix) >= _MIN_STEM_LENGTH:
                word = word.removesuffix(suffix)
                break
        return re.sub("[-‐']", "", word)


@cache
def get_lexicon(language: str) -> Lexicon:
    """Return the cached lexicon for an ISO 639-1 language code."""
    return Lexicon(language)
