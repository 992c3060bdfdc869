"""Text heuristics that classify a concept's mention as a heading, a definition or neither."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import repeat

from kg.construction.tagging import ConceptMatcher
from kg.graph import CourseGraph
from kg.lookup import QUALIFIER_PATTERN
from kg.mining.grammars import GRAMMARS
from kg.utils.text import split_sentences

_TITLE_SEPARATOR = re.compile(r"[,:;?()，：、与和及]|\s[-–—&]\s|\band\b")
_MIN_COMMON_WORD_ZIPF = 3.9
_PREFIX_LENGTH = 6  # characters that the inflections of a word share
_COMPLETE_SENTENCE = re.compile(r"(?!.*(\||\[ref\])).*[.!?。！？][\"”)]?")
_MAX_PASSAGE_CONTEXT = 240  # characters on each side of a quote
_MAX_QUOTE_LENGTH, _STEM_LENGTH, _CONTEXT_LENGTH = 220, 9, 40  # characters


def _build_alternation(word_lists: Iterable[str]) -> str:
    phrases = sorted({phrase.replace("_", " ") for phrase in " ".join(word_lists).split()})
    return "|".join(map(re.escape, phrases))


def _compile_template(template: str, word_lists: Iterable[str]) -> re.Pattern[str]:
    """Compile `template`, in which ``ANY`` matches any phrase of `word_lists`."""
    return re.compile(template.replace("ANY", f"({_build_alternation(word_lists)})"), re.IGNORECASE)


_NAMING_PREFIX = _compile_template(
    r"ANY\W*(\w{1,3} )?$",
    (f"{g.naming_patterns} {g.weak_naming_patterns}" for g in GRAMMARS.values()),
)
_DEFINING_SUFFIX = _compile_template(
    r"( \S{1,4})?\W*ANY", (g.defining_patterns for g in GRAMMARS.values())
)
_COPULA = _compile_template(r"( \(.{1,6}\))?\W*ANY", (g.copulas for g in GRAMMARS.values()))
_STOP_WORDS = _build_alternation(f"{g.articles} {g.boilerplate_words}" for g in GRAMMARS.values())
_TITLE_FILLER = re.compile(
    rf"\b({_STOP_WORDS}|what|is|are|to|of|basics|defining)\b|[\W\d]|第|讲|节|章|什么|是|的"
)
_OVERVIEW = re.compile(r"\b(intro|overview|preview|welcome|outline|syllabus)|绪论|导论|概述", re.I)


class PassageAnalyzer:
    """Analyzes lecture text on demand. Concepts and lectures are nodes."""

    def __init__(self, graph: CourseGraph, matcher: ConceptMatcher) -> None:
        self._graph, self._matcher = graph, matcher
        self._get_sentences = lru_cache(1024)(lambda lecture: split_sentences(graph.texts[lecture]))
        self._get_pattern = cache(lambda concept: _compile_name_pattern(graph.names[concept]))

    def has_definition(self, concept: int, lecture: int, max_sentences: int | None = None) -> bool:
        """Return whether one of the first `max_sentences` of `lecture` defines `concept`."""
        pattern = self._get_pattern(concept)
        return any(
            _is_definition(sentence[: match.start()], sentence[match.end() :])
            for sentence in self._get_sentences(lecture)[:max_sentences]
            for match in pattern.finditer(sentence)
        )

    def has_heading(self, concept: int, lecture: int) -> bool:
        """Return whether a part of the lecture or module title is the concept's name alone.

        "What is a fluid?" is a heading for "fluid"; "Clock arithmetic" is none for "arithmetic".
        """
        titles = f"{self._graph.names[lecture]}, {get_module_title(self._graph, lecture)}"
        parts = map(self._get_pattern(concept).subn, repeat(" "), _TITLE_SEPARATOR.split(titles))
        return any(count and not _TITLE_FILLER.sub("", rest.lower()) for rest, count in parts)

    def has_similar_titles(self, concept: int, lectures: Iterable[int]) -> bool:
        """Return whether one module's lecture titles hold over 2/3 of the name's word stems."""
        name_stems = _extract_stems(QUALIFIER_PATTERN.sub("", self._graph.names[concept]))
        stems_by_module: defaultdict[str | int, set[str]] = defaultdict(set)
        for lecture in lectures:
            module = get_module_title(self._graph, lecture) or lecture
            stems_by_module[module] |= name_stems & _extract_stems(self._graph.names[lecture])
        return any(len(stems) > 2 * len(name_stems) / 3 for stems in stems_by_module.values())

    def has_name_words(self, name: str, lecture: int) -> bool:
        """Return whether `lecture` has most of the words of `name`, in any order or inflection."""
        words = re.findall(r"\w{3,}", QUALIFIER_PATTERN.sub("", name).lower()) or [name.lower()]
        text = self._graph.texts[lecture].lower()
        return sum(word[:_PREFIX_LENGTH] in text for word in words) > len(words) / 2

    def is_common_word(self, concept: int) -> bool:
        """Return whether the name is a frequent, so ambiguous, English word such as "line"."""
        from wordfreq import zipf_frequency

        name = QUALIFIER_PATTERN.sub("", self._graph.names[concept])
        is_ascii_word = name.isascii() and " " not in name
        return is_ascii_word and zipf_frequency(name, "en") >= _MIN_COMMON_WORD_ZIPF

    def is_overview(self, lecture: int) -> bool:
        """Return whether the title marks `lecture` as an introduction or a syllabus."""
        return bool(_OVERVIEW.search(self._graph.names[lecture]))

    def extract_quote(self, concept: int, lecture: int) -> str:
        """Return the first sentence of quotable length with a mention, or else an excerpt.

        Complete sentences precede headings, table rows and the lead-ins of formulas.
        """
        sentences = self._get_sentences(lecture)
        rows = self._matcher.count_mentions(sentences)[:, [concept]].nonzero()[0]
        candidates: list[str] = [sentences[row] for row in rows]
        quotable = [text for text in candidates if 40 <= len(text) <= _MAX_QUOTE_LENGTH]
        quotable.sort(key=lambda text: not _COMPLETE_SENTENCE.fullmatch(text))
        if quotable or not candidates:
            return quotable[0] if quotable else ""
        match = self._get_pattern(concept).search(candidates[0])
        start = max(0, match.start() - _MAX_QUOTE_LENGTH // 2) if match else 0
        return "…" * bool(start) + truncate_text(candidates[0][start:], _MAX_QUOTE_LENGTH)


def extract_quote_context(text: str, quote: str) -> tuple[str, str]:
    """Return the text before and after `quote`, which `PassageAnalyzer.extract_quote` returned."""
    words = quote.strip("…").split()
    if not words or not (match := re.search(r"\s+".join(map(re.escape, words)), text)):
        return "", ""
    start, stop = match.start() - _MAX_PASSAGE_CONTEXT, match.end() + _MAX_PASSAGE_CONTEXT
    before, after = text[max(start, 0) : match.start()], text[match.end() : stop]
    if start > 0:
        before = "…" + re.sub(r"^\S{0,20}\s", "", before)
    if stop < len(text):
        after = re.sub(r"\s\S{0,20}$", "", after) + "…"
    return "" if quote.startswith("…") else before, "" if quote.endswith("…") else after


def _compile_name_pattern(name: str) -> re.Pattern[str]:
    """Compile a pattern that matches `name` in the singular or the plural."""
    stem = re.sub(r"(?<=\w{3})(s|y|[ie]x)$", "", QUALIFIER_PATTERN.sub("", name))
    return re.compile(rf"(?<![a-z]){re.escape(stem)}([ie]x|y|(ic|i)?e?s)?(?![a-z])", re.IGNORECASE)


def _is_definition(prefix: str, suffix: str) -> bool:
    """Return whether the text around a name defines it. "The mean is ..." gives an instance."""
    is_generic_subject = prefix.lower() in ("", "a ", "an ")
    return bool(
        _NAMING_PREFIX.search(prefix[-_CONTEXT_LENGTH:])
        or _DEFINING_SUFFIX.match(suffix)
        or (is_generic_subject and _COPULA.match(suffix))
    )


def get_module_title(graph: CourseGraph, lecture: int) -> str:
    """Return the title of the module of the `lecture` node, or "" if it has no module."""
    module = graph.curriculum.lecture_module[graph.get_lecture_index(lecture)]
    return graph.curriculum.module_titles[module] if module >= 0 else ""


def _extract_stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:_STEM_LENGTH] for word in re.findall(r"\w{3,}", text.lower())}


def truncate_text(text: str, max_length: int) -> str:
    """Collapse whitespace, and truncate to `max_length` characters with an ellipsis."""
    line = " ".join(text[: 2 * max_length].split())
    return line if len(line) <= max_length else line[: max_length - 1].rstrip() + "…"
