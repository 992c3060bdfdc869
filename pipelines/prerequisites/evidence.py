"""Describe in text the evidence that a pair is a prerequisite: its source, and a quotation."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from kg.ontology.closure import find_shortest_chain
from kg.utils.arrays import Ints
from kg.utils.sparse import get_row_entries

if TYPE_CHECKING:
    from encoders.prerequisites.features import PairFeatureExtractor

_MAX_REASONS, _MAX_CHAIN_NAMES = 4, 5
_PAIRS_PER_BLOCK = 2**16
_QUOTE_MARGIN, _MAX_TITLE_LENGTH = 40, 50  # characters
_MIN_TOPIC_REACH = 0.5
_FEATURE_NAMES = (
    *("courses", "earlier", "earlier back", "present", "in name", "text", "first sentence"),
    *("opening", "reach", "link", "neighbours", "cosine", "level", "ontology", "ontology back"),
    "ontology rank",
)


class EvidenceWriter:
    """Lists the main facts that support each (prerequisite, concept) pair."""

    def __init__(self, extractor: PairFeatureExtractor) -> None:
        self._extractor, self._graph = extractor, extractor.mention_index.graph
        self._links = extractor.ontology.links
        counts = np.bincount(extractor.tags.indices, minlength=extractor.concept_count)
        self._lecture_counts = counts.tolist()
        self._get_first_lectures = cache(self._find_first_lectures)

    def describe_pairs(self, pairs: Ints) -> Iterator[list[str]]:
        """Yield the facts for each row of `pairs`."""
        for block in np.array_split(pairs, 1 + len(pairs) // _PAIRS_PER_BLOCK):
            columns = self._extractor.compute_features(block, _FEATURE_NAMES)
            rows = zip(*(values.tolist() for values in columns.values()), strict=True)
            for row, (first, second) in zip(rows, block[:, :2].tolist(), strict=True):
                yield self._list_reasons(dict(zip(columns, row, strict=True)), first, second)

    def _list_reasons(self, features: dict[str, float], first: int, second: int) -> list[str]:
        name, lecture_count = self._graph.names[second], self._lecture_counts[second]
        shared_count = round(features["present"] * (lecture_count + 1))
        is_frequent = 2 * shared_count >= lecture_count > 1
        reasons = [
            self._describe_ontology(features, first, second),
            self._describe_mention(features, first, second),
            f"linked from the article on {name}" * bool(features["link"]),
            self._describe_order(features, first, second),
            f"named in {shared_count} of the {lecture_count} lectures on {name}" * is_frequent,
            "used to define similar concepts" * (features["neighbours"] > 0.4),
            "on a close subject" * (features["cosine"] > 0.3),
            "more basic" * (features["level"] + 2 * features["ontology rank"] > 0.3),
        ]
        return list(filter(None, reasons))[:_MAX_REASONS]

    def _describe_ontology(self, features: dict[str, float], first: int, second: int) -> str:
        """Quote the chain between the two concepts' links or, failing that, their main topics."""
        if features["ontology"] <= features["ontology back"]:
            return ""
        ontology, topics = self._links.ontology, self._links.topics
        ends = self._links.concepts[[first, second]].tolist()
        if not (is_linked := min(ends) >= 0):
            if features["ontology"] < _MIN_TOPIC_REACH:
                return ""
            for end, concept in enumerate((first, second)):
                senses, weights = get_row_entries(topics, concept)
                ends[end] = int(senses[weights.argmax()])
        if len(chain := find_shortest_chain(ontology, *ends)) < 2:
            return ""
        names = [ontology.names[concept] for concept in chain]
        if len(names) > _MAX_CHAIN_NAMES:
            names[2:-2] = ["…"]
        source = ontology.subject_keys[ontology.subjects[ends[1]]]
        return (
            f"{'' if is_linked else 'like a pair '}in the ontology ({source}): {' → '.join(names)}"
        )

    def _describe_mention(self, features: dict[str, float], first: int, second: int) -> str:
        name, description = self._graph.names[second], self._graph.texts[second]
        if features["in name"]:
            return f"part of the name {name}"
        if not features["text"]:
            return f"used to define the terms that define {name}" * (features["reach"] > 0.4)
        source = (
            "the passage that introduces"
            if not description
            else "the first sentence of"
            if features["first sentence"]
            else "the definition of"
            if features["opening"]
            else "the text on"
        )
        text = description or self._extractor.definition_mentions.texts[second][len(name) + 2 :]
        spellings = [
            self._graph.names[first],
            *self._graph.curriculum.concept_lists["aliases"][first],
        ]
        return f"named in {source} {name}{_quote_mention(text, spellings)}"

    def _describe_order(self, features: dict[str, float], first: int, second: int) -> str:
        if features["earlier"] <= features["earlier back"]:
            return ""
        course_count = round(features["courses"])
        earlier_count = round(features["earlier"] * (course_count + 1))
        earlier, later = self._get_first_lectures(first), self._get_first_lectures(second)
        course = next(course for course in later if earlier.get(course, np.inf) < later[course])
        titles = (
            self._graph.names[self._graph.get_lecture_node(lectures[course])][:_MAX_TITLE_LENGTH]
            for lectures in (earlier, later)
        )
        counts = f" in {earlier_count} of {course_count} courses" * (course_count > 1)
        return f"taught earlier{counts}: " + " before ".join(f"“{title}”" for title in titles)

    def _find_first_lectures(self, concept: int) -> dict[int, int]:
        """Map each course to the index of its first lecture that teaches `concept`."""
        courses, lectures = get_row_entries(self._extractor.mention_index.first_taught, concept)
        return dict(zip(courses.tolist(), (lectures.astype(int) - 1).tolist(), strict=True))


def _quote_mention(text: str, spellings: list[str]) -> str:
    """Return a colon and the words around the first of `spellings` in `text`, or ""."""
    lowered = text.lower()
    # Without its last letter, a name is also found in the plural: "matri(x)", "densit(y)".
    stems = (spelling.lower()[: max(4, len(spelling) - 1)] for spelling in spellings)
    for stem in stems:
        if (index := lowered.find(stem)) >= 0:
            start, stop = max(0, index - _QUOTE_MARGIN), index + len(stem) + _QUOTE_MARGIN
            if start:
                start = text.find(" ", start, index) + 1 or start
            if stop < len(text):
                stop = max(text.rfind(" ", index + len(stem), stop), stop - _QUOTE_MARGIN // 2)
            words = " ".join(text[start:stop].replace(";", ",").split())
            return f": “{'…' * bool(start)}{words}{'…' * (stop < len(text))}”"
    return ""
