"""Detection of concepts that are probably two names for one thing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from encoders.retrieval.cosine import CosineIndex
from kg.graph import CourseGraph
from kg.lookup import QUALIFIER_PATTERN
from kg.utils.arrays import Floats, normalize_rows
from kg.utils.inflection import americanize_word, generate_singular_forms
from kg.utils.text import normalize_name

type _Words = tuple[str, ...]
_NEIGHBOR_COUNT, _MIN_COSINE, _MIN_UNRELATED_NAME_COSINE = 10, 0.5, 0.9
_MIN_ABBREVIATION_LENGTH = 3
_GENERIC_WORDS = frozenset(
    (
        "algorithm",
        "approach",
        "architecture",
        "function",
        "library",
        "method",
        "model",
        "technique",
        "the",
        "value",
    )
)
# The ontology and a concepts table list two names because they consider them distinct.
_LISTED_PAIR_FACTOR = 0.15
_MIN_PROBABILITY = 0.1


class DuplicatePair(NamedTuple):
    """Two concepts, a heuristic probability that they are the same, and the reason."""

    first: int
    second: int
    probability: float
    reason: str


def find_duplicates(
    graph: CourseGraph, vectors: Floats, concepts: Sequence[int]
) -> Iterator[DuplicatePair]:
    """Yield the likely duplicates among `concepts`. `vectors` has a semantic row for each node."""
    if len(concepts) < 2:
        return
    unit_vectors = normalize_rows(vectors[list(concepts)])
    words = [_split_name(graph.names[concept]) for concept in concepts]
    origins = graph.curriculum.concept_origins or [""] * len(graph.concept_nodes)
    for row, other_row in sorted(_generate_candidates(unit_vectors, words)):
        first, second = concepts[row], concepts[other_row]
        cosine = float(unit_vectors[row] @ unit_vectors[other_row])
        probability, reason = _compare_names(words[row], words[other_row], cosine)
        if origins[first] == origins[second] != "mined":
            probability *= _LISTED_PAIR_FACTOR
        if probability >= _MIN_PROBABILITY:
            yield DuplicatePair(first, second, probability, f"{reason}; cosine {cosine:.2f}")


def _split_name(name: str) -> _Words:
    """Return the words of `name` in lower case, the singular and American spelling."""
    words = re.findall(r"[\w+#]+", normalize_name(QUALIFIER_PATTERN.sub("", name)))
    return tuple(americanize_word(min((word, *generate_singular_forms(word)))) for word in words)


def _generate_candidates(unit_vectors: Floats, names: list[_Words]) -> set[tuple[int, int]]:
    """Return the row pairs that are nearest neighbors, or share letters, ends or initials."""
    rows = np.arange(len(names))
    results = CosineIndex(unit_vectors).query_nodes(rows, _NEIGHBOR_COUNT, slice(0, len(names)))
    is_close = results.scores >= _MIN_COSINE
    pairs = np.column_stack([results.queries, results.nodes])[is_close].tolist()
    rows_by_letters, rows_by_ends = defaultdict(list), defaultdict(list)
    for row, words in enumerate(names):
        rows_by_letters["".join(words)].append(row)
        if len(words) > 1:
            rows_by_ends[words[0], words[-1][:_MIN_ABBREVIATION_LENGTH]].append(row)
    groups = [*rows_by_letters.values(), *rows_by_ends.values()]
    pairs += [pair for group in groups for pair in pairwise(group)]
    for row, words in enumerate(names):
        if initials := _get_initials(words):
            pairs += [(row, other) for other in rows_by_letters.get(initials, ())[:1]]
    return {(min(pair), max(pair)) for pair in pairs}


def _compare_names(first: _Words, second: _Words, cosine: float) -> tuple[float, str]:
    """Return the probability that two names mean the same, and the rule that gives it."""
    shorter, longer = sorted((first, second), key=len)
    if not shorter:
        return 0, ""
    if "".join(shorter) == "".join(longer):
        # Homonyms have one name and different definitions.
        return (0.9 if cosine >= _MIN_COSINE else 0), "the names differ only in spelling or number"
    if shorter == (_get_initials(longer),):
        return (0.7 if cosine >= _MIN_COSINE / 2 else 0), "one name is the initials of the other"
    if len(shorter) == len(longer) and all(map(_is_abbreviation, shorter, longer)):
        # A single word is as often a derivation with its own meaning: "token", "tokenizer".
        return (0.7 if len(shorter) > 1 else 0.35), "one name shortens the words of the other"
    if set(shorter) - _GENERIC_WORDS == set(longer) - _GENERIC_WORDS:
        return 0.55, "the names differ only in word order or a generic word"
    has_same_ends = all(_is_abbreviation(shorter[end], longer[end]) for end in (0, -1))
    if has_same_ends and 1 < len(shorter) < len(longer):
        return 0.5, "one name omits the middle of the other"
    if cosine >= _MIN_UNRELATED_NAME_COSINE:
        return 0.3, "very close in meaning"
    return 0, ""


def _get_initials(words: _Words) -> str:
    return "".join(word[0] for word in words) if len(words) >= _MIN_ABBREVIATION_LENGTH else ""


def _is_abbreviation(first: str, second: str) -> bool:
    shorter, longer = sorted((first, second), key=len)
    is_prefix = shorter.isascii() and longer.startswith(shorter)
    return first == second or (is_prefix and len(shorter) >= _MIN_ABBREVIATION_LENGTH)
