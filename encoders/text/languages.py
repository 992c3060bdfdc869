"""Detection of texts that are not English, and of the scripts that a vocabulary covers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import regex

from kg.utils.language import ENGLISH_FUNCTION_WORDS, classify_language

LATIN = "Latin"  # as a result of detection: another language than English, in the Latin script
_SYLLABIC_SCRIPTS = "Han", "Hiragana", "Katakana", "Hangul"
_ALPHABETIC_SCRIPTS = (
    *("Arabic", "Armenian", "Bengali", "Cyrillic", "Devanagari", "Ethiopic", "Georgian"),
    *("Gujarati", "Gurmukhi", "Hebrew", "Kannada", "Khmer", "Lao", "Malayalam", "Mongolian"),
    *("Myanmar", "Oriya", "Sinhala", "Syriac", "Tamil", "Telugu", "Thaana", "Thai", "Tibetan"),
)
# Single letters are mathematical symbols, and so are short runs of Greek without an accent.
_WORD_PATTERNS = {
    **{script: rf"\p{{{script}}}+" for script in _SYLLABIC_SCRIPTS},
    **{script: rf"\p{{{script}}}[\p{{{script}}}\p{{M}}]+" for script in _ALPHABETIC_SCRIPTS},
    "Greek": r"\p{Greek}*(?:[ά-ΰϊ-ώΆ-Ώἀ-ῼ]\p{Greek}|\p{Greek}[ά-ΰϊ-ώἀ-ῼ])\p{Greek}*|\p{Greek}{6,}",
}
_LETTERS_PER_SYLLABLE = 3
# A text is in another script if most of it is, or if a long part of it is (the rest may be code).
_LONG_PART_LETTERS, _LONG_PART_SHARE = 150, 0.2
_SAMPLE_LENGTH = 300
_OTHER_SCRIPT_LETTER = regex.compile(r"[^\p{Latin}\p{Common}\p{Inherited}]")
_OTHER_SCRIPT_RUN = regex.compile(r"[^\p{Latin}\p{Common}]+")
_LATIN_RUN, _LATIN_WORD = regex.compile(r"\p{Latin}+"), re.compile(r"[a-z]{2}\S*")
_ENGLISH_FUNCTION_WORD = re.compile(rf"\b(?:{'|'.join(sorted(ENGLISH_FUNCTION_WORDS))})\b")
_MAX_ENGLISH_SHARE, _MIN_WORD_COUNT = 0.04, 4
# Relative log-likelihood by which English trails the best language. Jargon gives a small gap.
_OTHER_LANGUAGE_GAP, _OTHER_SCRIPT_GAP = 0.1, 0.4
_MAX_FOREIGN_LATIN_SHARE, _MAX_FOREIGN_PASSAGE_SHARE = 0.01, 0.05
_MAX_QUOTATION_COUNT, _MAX_QUOTATION_LENGTH, _CHECKED_CONTEXT_COUNT = 20, 30, 8
_PASSAGE_COUNT, _PASSAGE_LENGTH = 200, 400
_ENGLISH_WORD_COUNT, _MIN_ENGLISH_TOKEN_SHARE = 50_000, 0.6
_FREQUENT_WORD_COUNT, _MIN_FREQUENT_WORDS, _MIN_FREQUENT_SHARE = 300, 2, 0.15
_WORD = re.compile(r"[^\W\d_]{2,}")
# English BERT has 488 Han tokens, and under 200 of any other script: single characters.
_MIN_HAN_TOKENS, _MIN_SCRIPT_TOKENS, _MIN_VOCABULARY_SHARE = 1500, 250, 0.05


def is_english(texts: Sequence[str]) -> bool:
    """Return whether an English model suits all of `texts`."""
    if next(find_unreadable_texts(texts, frozenset()), None) is not None:
        return False
    gaps = [classify_language(passage.lower())[1] for passage in sample_passages(texts)]
    foreign_count = sum(gap > _OTHER_LANGUAGE_GAP for gap in gaps)
    return (
        foreign_count <= _MAX_FOREIGN_PASSAGE_SHARE * len(gaps)
        and max(gaps, default=0) <= _OTHER_SCRIPT_GAP
    )


def sample_passages(texts: Sequence[str]) -> list[str]:
    """Return evenly spaced passages. Names, too short to classify alone, are concatenated."""
    passages = [""]
    for text in texts[:: max(1, len(texts) // _PASSAGE_COUNT)]:
        if len(passages[-1]) > _PASSAGE_LENGTH // 2:
            passages.append("")
        passages[-1] += text[:_PASSAGE_LENGTH] + ". "
    return [passage for passage in passages if passage]


def find_unreadable_texts(texts: Sequence[str], scripts: frozenset[str]) -> Iterator[int]:
    """Yield the indices of the texts that are neither English nor in one of `scripts`.

    An English model partly reads other languages in the Latin script, so those count only if they
    are over 1% of `texts`. A few terms that English texts quote, such as mined concepts, are
    ignored.
    """
    pending_indices: list[int] = []
    tolerated_count = int(_MAX_FOREIGN_LATIN_SHARE * len(texts))
    remaining_quotations = _MAX_QUOTATION_COUNT
    for index, script in detect_foreign_texts(texts):
        if script == LATIN and LATIN not in scripts:
            pending_indices.append(index)
            if len(pending_indices) > tolerated_count:
                yield from pending_indices
                pending_indices, tolerated_count = [], 0
        elif script not in scripts:
            if remaining_quotations > 0 and _is_quoted_in_english(texts[index], texts):
                remaining_quotations -= 1
            else:
                remaining_quotations = 0
                yield index


def detect_foreign_texts(texts: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the index and the script of each text that is not English."""
    for index, text in enumerate(texts):
        if script := _detect_script(text):
            yield index, script
            continue
        sample = _sample_text(text).lower()
        word_count = len(_LATIN_WORD.findall(sample))
        english_count = len(_ENGLISH_FUNCTION_WORD.findall(sample))
        has_few_english_words = english_count < _MAX_ENGLISH_SHARE * word_count
        if word_count >= _MIN_WORD_COUNT and has_few_english_words and _is_other_language(sample):
            yield index, LATIN


def detect_vocabulary_scripts(tokens: Sequence[str], vocabulary_size: int) -> frozenset[str]:
    """Return the scripts that a vocabulary has subwords for, from a sample of decoded `tokens`.

    The result holds `LATIN` unless the vocabulary is English only.
    """
    scripts = set()
    for script in _WORD_PATTERNS:
        share = sum(map(bool, map(regex.compile(rf"\p{{{script}}}").search, tokens))) / len(tokens)
        min_count = _MIN_HAN_TOKENS if script == "Han" else _MIN_SCRIPT_TOKENS
        if share * vocabulary_size >= min_count or share >= _MIN_VOCABULARY_SHARE:
            scripts.add(script)
    candidates = (token.strip().lower() for token in tokens)
    words = [word for word in candidates if len(word) >= 4 and _LATIN_RUN.fullmatch(word)]
    english_count = sum(word in _load_english_words() for word in words)
    if scripts or english_count < _MIN_ENGLISH_TOKEN_SHARE * len(words):
        scripts.add(LATIN)
    return frozenset(scripts)


def _is_quoted_in_english(term: str, texts: Sequence[str]) -> bool:
    if len(term) > _MAX_QUOTATION_LENGTH:
        return False
    matches = (text for text in texts if term in text and text != term)
    contexts = list(islice(matches, _CHECKED_CONTEXT_COUNT))
    return len(list(detect_foreign_texts(contexts))) < len(contexts)


@cache
def _load_english_words() -> frozenset[str]:
    from wordfreq import top_n_list

    return frozenset(top_n_list("en", _ENGLISH_WORD_COUNT))


def _detect_script(text: str) -> str | None:
    """Return the main script of `text`, if that is not Latin.

    polars would be faster, but its thread pool is unusable in a forked worker that searches.
    """
    if text.isascii() or not _OTHER_SCRIPT_LETTER.search(text):
        return None
    other_words = " ".join(_OTHER_SCRIPT_RUN.findall(text))
    letter_counts = {
        script: sum(map(len, regex.findall(pattern, other_words)))
        * (_LETTERS_PER_SYLLABLE if script in _SYLLABIC_SCRIPTS else 1)
        for script, pattern in _WORD_PATTERNS.items()
    }
    if not (total := sum(letter_counts.values())):
        return None
    share = total / (total + sum(map(len, _LATIN_RUN.findall(text))))
    is_foreign = share > 0.5 or (total >= _LONG_PART_LETTERS and share > _LONG_PART_SHARE)
    return max(letter_counts, key=letter_counts.__getitem__) if is_foreign else None


def _sample_text(text: str) -> str:
    """Return the start, the middle and the end of a long text."""
    if len(text) <= 3 * _SAMPLE_LENGTH:
        return text
    starts = 0, (len(text) - _SAMPLE_LENGTH) // 2, len(text) - _SAMPLE_LENGTH
    return " ".join(text[start : start + _SAMPLE_LENGTH] for start in starts)


def _is_other_language(text: str) -> bool:
    """Return whether lowercase `text` is prose in another language, and not names or formulas."""
    from wordfreq import available_languages, top_n_list

    language, gap = classify_language(text)
    if gap <= _OTHER_LANGUAGE_GAP:
        return False
    words = Counter(_WORD.findall(text))
    if language not in available_languages():
        english_words = words.keys() & _load_english_words()
        return gap > 2 * _OTHER_LANGUAGE_GAP and len(words) - 2 * len(english_words) >= 8
    frequent_words = words.keys() & top_n_list(language, _FREQUENT_WORD_COUNT)
    frequent_words -= set(top_n_list("en", _FREQUENT_WORD_COUNT))
    frequent_share = sum(words[word] for word in frequent_words) / max(1, words.total())
    return len(frequent_words) >= _MIN_FREQUENT_WORDS and frequent_share >= _MIN_FREQUENT_SHARE
