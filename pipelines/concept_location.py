"""The position in a lecture at which a concept is taught, or a sentence is said."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from kg.graph import CourseGraph
from kg.lookup import QUALIFIER_PATTERN
from kg.passages import Position, get_lecture_url, locate_offset, split_lecture
from kg.utils.inflection import generate_plural_variants

# The first passage with this fraction of the densest one's mentions introduces the concept.
_MIN_MENTION_RATIO = 0.6
_MAX_SPELLINGS, _QUOTE_WORD_COUNT = 12, 12


def get_spellings(graph: CourseGraph, concept: int, name: str = "") -> list[str]:
    """Return the name and aliases of `concept`; `name` alone if it is no concept of `graph`."""
    return graph.get_spellings(concept) if concept in graph.concept_nodes else [name]


def locate_concept(graph: CourseGraph, lecture_node: int, spellings: Sequence[str]) -> Position:
    """Return the first mention in the first passage that dwells on a concept with `spellings`.

    If the lecture never names the concept, the position has only the lecture's address.
    """
    offsets = []
    if _has_anchors(graph, lecture_node):
        text = graph.texts[lecture_node].replace("İ", "I").lower()  # which preserves offsets
        matches = _compile_spellings(tuple(spellings[:_MAX_SPELLINGS])).finditer(text)
        offsets = [m.start() for m in matches if not _is_inside_word(text, m.start())]
    if not offsets:
        return Position(url=get_lecture_url(graph, lecture_node))
    ranges = [
        range(bisect_left(offsets, start), bisect_left(offsets, stop))
        for start, stop in split_lecture(graph, lecture_node)
    ]
    min_count = _MIN_MENTION_RATIO * max(map(len, ranges))
    first = next(mentions for mentions in ranges if len(mentions) >= min_count).start
    return locate_offset(graph, lecture_node, offsets[first])


def locate_quote(graph: CourseGraph, lecture_node: int, quote: str) -> Position:
    """Return the position of `quote`, which may have ellipses at its ends and other whitespace."""
    words = quote.strip("…").split()[:_QUOTE_WORD_COUNT]
    match = re.search(r"\s+".join(map(re.escape, words)), graph.texts[lecture_node])
    if words and match:
        return locate_offset(graph, lecture_node, match.start())
    return Position(url=get_lecture_url(graph, lecture_node))


def _has_anchors(graph: CourseGraph, lecture_node: int) -> bool:
    anchors = graph.curriculum.lecture_anchors
    return bool(anchors and anchors[graph.get_lecture_index(lecture_node)])


@lru_cache(4096)
def _compile_spellings(spellings: tuple[str, ...]) -> re.Pattern[str]:
    """Match lower-case `spellings` in either number. A lookbehind would slow the scan."""
    patterns = set()
    for spelling in spellings:
        if words := re.findall(r"[^\s\-–'’]+", QUALIFIER_PATTERN.sub("", spelling).lower()):
            for form in (words, *generate_plural_variants(words)):
                boundary = "(?![a-z])" * form[-1][-1].isascii()
                patterns.add(r"[\s\-–'’]+".join(map(re.escape, form)) + boundary)
    return re.compile("|".join(sorted(patterns, key=lambda text: (-len(text), text))) or "(?!)")


def _is_inside_word(text: str, offset: int) -> bool:
    pair = text[offset - 1 : offset + 1] if offset else ""
    return pair.isascii() and pair.isalnum()
