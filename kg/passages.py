"""Splitting of lectures into passages, and the position and link of any part of a lecture."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from kg.anchors import Anchor, decode_anchors, decode_cues
from kg.graph import CourseGraph
from kg.urls import build_link
from kg.utils.arrays import Ints, compute_offsets

SPLITTER_VERSION = 3  # for the keys of caches that hold passages
_TARGET_LENGTH = 1000  # characters: about 175 words, or 75 s of speech
_TARGET_SECONDS, _MAX_SECONDS = 75, 120
_IDEOGRAPH_WEIGHT = 3  # the characters of English that one of Chinese or Japanese replaces
_IDEOGRAPHS = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_SENTENCE_BREAK = re.compile(r"\n|[.!?।؟][\"'”’)]? (?![a-z])|[。！？][”’）」]?")
_WORD_BREAK = re.compile(r"[\s，；、]")


@dataclass(frozen=True)
class Position:
    """Where a range of a lecture's text is in its source. None is unknown."""

    start: float | None = None  # seconds
    end: float | None = None  # seconds
    page: int | None = None  # the page or slide, from 1
    heading: str | None = None
    url: str | None = None  # the link to this position, else to the lecture

    def format_label(self) -> str:
        """Return ``12:05``, ``page 3`` or the heading; "" if the position is unknown."""
        if self.start is None:
            return f"page {self.page}" if self.page else self.heading or ""
        minutes, seconds = divmod(int(self.start), 60)
        prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        return f"{prefix}:{seconds:02}"


@dataclass(frozen=True)
class Passage:
    """The characters ``start_offset:stop_offset`` of the text of `lecture_node`."""

    lecture_node: int
    start_offset: int
    stop_offset: int
    text: str
    position: Position


@dataclass(frozen=True)
class PassageIndex:
    """The passages of all lectures in CSR layout. A lecture without text has none."""

    lecture_offsets: Ints  # lecture index i has passages lecture_offsets[i]:lecture_offsets[i + 1]
    spans: Ints  # int32, shape (passage count, 2): start and stop offsets in the lecture's text

    def __len__(self) -> int:
        return len(self.spans)

    def compute_lecture_indices(self) -> Ints:
        """Return the lecture index of each passage."""
        counts = np.diff(self.lecture_offsets)
        return np.repeat(np.arange(len(counts)), counts)

    def iterate_texts(self, graph: CourseGraph) -> Iterator[str]:
        """Yield the text of each passage."""
        nodes = graph.get_lecture_node(self.compute_lecture_indices())
        for node, (start, stop) in zip(nodes.tolist(), self.spans.tolist(), strict=True):
            yield graph.texts[node][start:stop]

    def get_passage(self, graph: CourseGraph, index: int) -> Passage:
        """Return the passage at `index`, with its text and position."""
        lecture_index = int(np.searchsorted(self.lecture_offsets, index, side="right")) - 1
        return build_passage(graph, graph.get_lecture_node(lecture_index), *self.spans[index])


def build_passage_index(graph: CourseGraph) -> PassageIndex:
    """Split every lecture of `graph` into passages."""
    spans = [split_lecture(graph, node) for node in graph.lecture_nodes]
    offsets = np.fromiter(chain.from_iterable(chain.from_iterable(spans)), np.int32)
    return PassageIndex(compute_offsets(list(map(len, spans))), offsets.reshape(-1, 2))


def split_lecture(graph: CourseGraph, lecture_node: int) -> list[tuple[int, int]]:
    """Return the (start, stop) offsets of the passages of `lecture_node`.

    They do not overlap, and cover all of the text but the whitespace between them.
    """
    text, anchors = graph.texts[lecture_node], _get_anchors(graph, lecture_node)
    target_length = _compute_target_length(text)
    spans: list[tuple[int, int]] = []
    start = 0
    for anchor, stop in _list_sections(text, anchors):
        while start < stop:
            cut = _find_cut(text, start, stop, target_length, anchor)
            if anchor.cues:
                cut = _limit_duration(start, cut, anchor)
            piece = text[start:cut]
            if length := len(piece.strip()):
                start += len(piece) - len(piece.lstrip())
                spans.append((start, start + length))
            start = cut
    return spans


def build_passage(graph: CourseGraph, lecture_node: int, start: int, stop: int) -> Passage:
    """Return the characters ``start:stop`` of the text of `lecture_node`, with their position."""
    start, stop = int(start), int(stop)
    position = locate_offset(graph, lecture_node, start, stop)
    return Passage(lecture_node, start, stop, graph.texts[lecture_node][start:stop], position)


def find_passage(graph: CourseGraph, lecture_node: int, offset: int) -> Passage | None:
    """Return the passage of `lecture_node` that contains `offset`; None if it has no text."""
    spans = split_lecture(graph, lecture_node)
    index = max(bisect_right(spans, offset, key=lambda span: span[0]) - 1, 0)
    return build_passage(graph, lecture_node, *spans[index]) if spans else None


def locate_offset(
    graph: CourseGraph, lecture_node: int, offset: int, stop: int | None = None
) -> Position:
    """Return the position of the character at `offset` in ``graph.texts[lecture_node]``.

    `Position.end` is the time at which the characters before `stop` have been spoken.
    """
    anchors = _get_anchors(graph, lecture_node)
    stop = max(stop or 0, offset + 1)
    sections = _list_sections(graph.texts[lecture_node], anchors)
    anchor = next((anchor for anchor, end in sections if offset < end), sections[-1][0])
    start = end = None
    if anchor.cues:
        timeline = decode_cues(anchor.cues)
        start = timeline.get_start(offset - anchor.offset)
        end = max(start, timeline.get_end(stop - anchor.offset))
    url = anchor.url or get_lecture_url(graph, lecture_node)
    # One address cannot tell the times of several videos apart.
    is_ambiguous = sum(bool(other.cues) and other.url == anchor.url for other in anchors) > 1
    seconds = None if is_ambiguous and not anchor.url else start
    link = build_link(url, seconds, anchor.page, anchor.fragment) if url else None
    return Position(start, end, anchor.page or None, anchor.heading or None, link)


def get_lecture_url(graph: CourseGraph, lecture_node: int) -> str | None:
    """Return the http(s) address of `lecture_node`, or None if it is unknown."""
    urls = graph.curriculum.lecture_urls
    return (urls[graph.get_lecture_index(lecture_node)] or None) if urls else None


def _get_anchors(graph: CourseGraph, lecture_node: int) -> list[Anchor]:
    encoded = graph.curriculum.lecture_anchors
    return decode_anchors(encoded[graph.get_lecture_index(lecture_node)] if encoded else "")


def _compute_target_length(text: str) -> int:
    """Return the passage length in characters for the script of `text`."""
    if text.isascii():
        return _TARGET_LENGTH
    sample = text[:: len(text) // 100 + 1]
    ideograph_fraction = len(_IDEOGRAPHS.findall(sample)) / len(sample)
    return round(_TARGET_LENGTH / (1 + (_IDEOGRAPH_WEIGHT - 1) * ideograph_fraction))


def _list_sections(text: str, anchors: list[Anchor]) -> list[tuple[Anchor, int]]:
    """Return each section's anchor and stop offset.

    A heading without text belongs to the next section, or at the end to the previous one.
    """
    stops = [*(anchor.offset for anchor in anchors[1:]), len(text)]
    sections = [
        (anchor, stop)
        for anchor, stop in zip(anchors, stops, strict=True)
        if anchor.page or anchor.cues or text[anchor.offset : stop].strip() != anchor.heading
    ]
    return [*sections[:-1], (sections[-1][0] if sections else anchors[0], len(text))]


def _limit_duration(start: int, stop: int, anchor: Anchor) -> int:
    """Return `stop`, or an earlier cue's offset if slow speech or a pause makes the range long."""
    timeline = decode_cues(anchor.cues)
    first = bisect_right(timeline.offsets, max(start + 1 - anchor.offset, 0))
    last = bisect_left(timeline.offsets, stop - 1 - anchor.offset)
    if first >= last:
        return stop
    start_seconds = timeline.seconds[max(first - 1, 0)]
    if timeline.seconds[last - 1] - start_seconds <= _MAX_SECONDS:
        return stop
    index = next(
        i for i in range(first, last) if timeline.seconds[i] - start_seconds >= _TARGET_SECONDS
    )
    return anchor.offset + timeline.offsets[index]


def _find_cut(text: str, start: int, stop: int, target_length: int, anchor: Anchor) -> int:
    """Return the end of the passage at `start`: a sentence end, else a cue, else a word end."""
    passage_count = round((stop - start) / target_length)
    if passage_count < 2:
        return stop
    length = (stop - start) // passage_count
    low, high = start + length - length // 10, start + length + length // 4
    if match := _SENTENCE_BREAK.search(text, low, high) or _SENTENCE_BREAK.search(
        text, low - length // 4, low
    ):
        return match.end()
    if anchor.cues:
        offsets = decode_cues(anchor.cues).offsets
        index = min(bisect_right(offsets, low - anchor.offset), len(offsets) - 1)
        if low <= (cut := anchor.offset + offsets[index]) <= high:
            return cut
    match = _WORD_BREAK.search(text, start + length, high)
    return match.end() if match else start + length
