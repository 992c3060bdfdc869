"""The entry point of mining: ranked concepts for a set of courses."""

import math
import re
from collections.abc import Iterator, Sequence

from kg.graph import OntologySelection
from kg.mining.concept import MinedConcept
from kg.mining.corpus import Lecture
from kg.mining.course import mine_course
from kg.mining.lexicon import get_lexicon
from kg.mining.variants import merge_duplicate_concepts
from kg.ontology.loading import load_ontology
from kg.ontology.senses import SenseResolver
from kg.utils.language import detect_language

# Sizes are in UTF-8 bytes, whose information content is similar across scripts.
_MAX_BATCH_BYTES, _MIN_SAMPLE_BYTES = 10_000_000, 200
_CHINESE_CODES = ("zh", "yue", "wuu", "lzh")
_CONCEPTS_PER_SQRT_BYTE = 0.25
_OVERSAMPLING_FACTOR = 3  # courses share concepts, so each yields more than its quota


def ranked_concepts(
    courses: Sequence[Sequence[Lecture]],
    most: int | None = None,
    ontology: OntologySelection | None = None,
) -> list[MinedConcept]:
    """Mine at most `most` concepts, best first, with the built-in or the selected `ontology`.

    By default, each course yields a number of concepts that grows with sqrt(text size), whatever
    the other courses are. Rankings are interleaved, so a large course displaces no small one.
    """
    resolver = SenseResolver(load_ontology(ontology or OntologySelection()))
    batches = list(_batch_lectures(courses))
    weights = [math.sqrt(sum(map(_count_bytes, lectures))) for lectures, _ in batches]
    total_weight = sum(weights)
    candidates = []
    for (lectures, language), weight in zip(batches, weights, strict=True):
        count, lexicon = math.ceil(_CONCEPTS_PER_SQRT_BYTE * weight), get_lexicon(language)
        if most is not None:
            count = min(
                most, max(count, math.ceil(_OVERSAMPLING_FACTOR * most * weight / total_weight))
            )
        concepts = mine_course(lectures, language, resolver, count)
        concepts = merge_duplicate_concepts((concept, lexicon) for concept in concepts)[:count]
        for index, concept in enumerate(concepts):
            concept.rank = (index + 0.5) / weight
            candidates.append((concept, lexicon))
    # Merging in course order keeps a concept's name when a course is appended.
    return sorted(merge_duplicate_concepts(candidates), key=lambda concept: concept.rank)[:most]


def _count_bytes(lecture: Lecture) -> int:
    return len(f"{lecture.title}\n{lecture.text}".encode())


def _batch_lectures(courses: Sequence[Sequence[Lecture]]) -> Iterator[tuple[list[Lecture], str]]:
    """Yield each course, or each part of a huge one, with its language."""
    global_sample = _sample_text([lecture for lectures in courses for lecture in lectures])
    for lectures in filter(None, courses):
        sample = _sample_text(lectures)
        language = detect_language(
            sample if len(sample.encode()) >= _MIN_SAMPLE_BYTES else global_sample
        )
        language = "zh" if language in _CHINESE_CODES else language
        batch: list[Lecture] = []
        byte_count = 0
        for lecture in lectures:
            if byte_count >= _MAX_BATCH_BYTES:
                yield batch, language
                batch, byte_count = [], 0
            batch.append(lecture)
            byte_count += _count_bytes(lecture)
        yield batch, language


def _sample_text(lectures: Sequence[Lecture]) -> str:
    """Sample words from the middle of some lectures, without formulas, for language detection."""
    passages = [
        f"{lecture.title} {lecture.text[max(0, len(lecture.text) // 2 - 200) :][:400]}"
        for lecture in lectures[:: 1 + len(lectures) // 8]
    ]
    return " ".join(re.findall(r"[^\s\d!-@\[-`{-~]{2,}", " ".join(passages)))
