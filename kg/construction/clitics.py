"""The articles, conjunctions and prepositions that Arabic and Hebrew attach to a word."""

import re
from collections.abc import Iterator, Sequence

type CliticForm = tuple[
    tuple[str, ...], frozenset[str]
]  # words, and the prefixes that they may have

# For polars: the accusative ending, Arabic vowel signs and tatweel, and Hebrew points.
DIACRITICS = (
    "\u0627\u064b|\u064b\u0627|[\u0640\u064b-\u0652\u0670\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]"
)

_ARABIC_LETTER = re.compile("[\u0621-\u064a]")
_HEBREW_LETTER = re.compile("[\u05d0-\u05ea]")
_PERSIAN_LETTER = re.compile("[پچژگکیےٹڈڑ]")  # including Urdu's
_MIN_STEM_LENGTH = 3  # a prefix and a shorter stem usually spell another word


def _combine_prefixes(conjunctions: str, prepositions: str) -> frozenset[str]:
    """Return each optional conjunction followed by each optional preposition."""
    return frozenset(
        conjunction + preposition
        for conjunction in ("", *conjunctions.split())
        for preposition in ("", *prepositions.split())
    )


_ARABIC_ARTICLE = "ال"
_ARABIC_PREFIXES = _combine_prefixes("و ف", "ب ك ل")
_ARABIC_LAM_PREFIXES = _combine_prefixes("و ف", "ل")

_HEBREW_ARTICLE = "ה"
_HEBREW_CONJUNCTIONS = "ו ש וש כש"
_HEBREW_PREFIXES = _combine_prefixes(_HEBREW_CONJUNCTIONS, "ב כ ל מ")
_HEBREW_ARTICLE_PREFIXES = _combine_prefixes(_HEBREW_CONJUNCTIONS, "מ")  # the others absorb it
# These letters also derive nouns from short stems: מספר (number) is not "from ספר (book)".
_HEBREW_PREFIXES_BY_LENGTH = {
    **dict.fromkeys(range(_MIN_STEM_LENGTH), frozenset([""])),
    3: frozenset(prefix for prefix in _HEBREW_PREFIXES if not prefix.endswith(("מ", "ש"))),
    4: frozenset(prefix for prefix in _HEBREW_PREFIXES if not prefix.endswith("מ")),
}

# Frequent words that look like a prefix and another noun: بروتين (protein), روتين (routine).
_LEXICAL_WORD = re.compile(
    "بروتين|وجود|وحدة|وحدات|وصول|وقود|وسيط|وسائل|وسام|وقاية|وصفة|وزير|ورقة|فصول|فصيلة|فراغ|فروع|"
    "فرضية|فلسفة|كسور|كتابة|كميات|كمية|كثافة|كلمة|كمال|كبير|بحوث|برنامج|بطريق|بداية|بسيط|لغات|"
    "הרכב|הספק|הפרש|הקשר|המשך|הסבר|הכפלה|לחות|לבנה|בקרה|ברירה|בחירה|בדיקה|כמות|כתיבה"
)


def is_arabic_vocabulary(names: Sequence[str]) -> bool:
    """Return whether the Arabic-script `names` are Arabic, rather than Persian or Urdu."""
    in_script = [name for name in names if not name.isascii() and _ARABIC_LETTER.search(name)]
    return 5 * sum(bool(_PERSIAN_LETTER.search(name)) for name in in_script) < len(in_script)


def generate_clitic_forms(words: list[str], is_arabic: bool) -> Iterator[CliticForm]:
    """Yield the definite and indefinite forms of the phrase `words`, each with its prefixes."""
    if is_arabic and _ARABIC_LETTER.match(words[0]):
        forms = _generate_arabic_forms(words)
    elif _HEBREW_LETTER.match(words[0]):
        forms = _generate_hebrew_forms(words)
    else:
        return
    for variant, prefixes in forms:
        if list(variant) == words or not _LEXICAL_WORD.fullmatch(" ".join(variant)):
            yield variant, prefixes


def has_valid_prefix(tokens: str, start: int, stop: int, prefixes: frozenset[str]) -> bool:
    """Return whether the match ``tokens[start:stop]`` follows one of `prefixes` in its token."""
    token_start = tokens.rfind(" ", 0, start) + 1
    is_lexical = _LEXICAL_WORD.fullmatch(tokens, token_start, stop - 1)
    return tokens[token_start:start] in prefixes and not is_lexical


def _add_articles(words: list[str], article: str) -> set[tuple[str, ...]]:
    """Return `words` as they are, with `article` on all (adjectives) and on the last (genitive)."""
    definite = [article + word for word in words]
    return {tuple(words), tuple(definite), (*words[:-1], definite[-1])}


def _generate_arabic_forms(words: list[str]) -> Iterator[CliticForm]:
    min_length = len(_ARABIC_ARTICLE) + _MIN_STEM_LENGTH
    stems = [
        word.removeprefix(_ARABIC_ARTICLE) if len(word) >= min_length else word for word in words
    ]
    for first, *other_words in sorted({tuple(words), *_add_articles(stems, _ARABIC_ARTICLE)}):
        if other_words or len(first) >= _MIN_STEM_LENGTH:
            yield (first, *other_words), _ARABIC_PREFIXES
        if first.startswith(_ARABIC_ARTICLE):
            # li- drops the article's alif, and its lam too before another lam.
            is_short = not other_words and len(first) < min_length and first[2:3] != "ل"
            yield (("ل" if is_short else "") + first[1:], *other_words), _ARABIC_LAM_PREFIXES


def _generate_hebrew_forms(words: list[str]) -> Iterator[CliticForm]:
    for first, *other_words in sorted(_add_articles(words, _HEBREW_ARTICLE)):
        if first != words[0]:
            yield (first, *other_words), _HEBREW_ARTICLE_PREFIXES
        if other_words:
            yield (words[0], *other_words), _HEBREW_PREFIXES
        elif first == words[0]:
            yield (first,), _HEBREW_PREFIXES_BY_LENGTH.get(len(first), _HEBREW_PREFIXES)
