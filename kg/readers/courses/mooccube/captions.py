"""The captions of a MOOCCube video record."""

from collections.abc import Mapping
from typing import Any

from kg.anchors import CueSpan, build_cue_anchors
from kg.readers.documents.captions import parse_timing_lists
from kg.readers.documents.prose import Prose, normalize_whitespace

_MAX_MEDIAN_CUE_SECONDS = 100  # a larger median duration is in milliseconds


def join_caption_lines(record: Mapping[str, Any]) -> Prose:
    """Join the list ``text``, with the times of the lists ``start`` and ``end`` in either unit."""
    lines = record.get("text") or ""
    lines = [lines] if isinstance(lines, str) else list(lines)
    joined = " ".join(lines)
    if (text := normalize_whitespace(joined)) != joined:
        lines = list(map(normalize_whitespace, lines))
    timings = parse_timing_lists(record.get("start"), record.get("end"), len(lines), 1)
    durations = sorted(end - start for start, end in timings if end >= 0)
    if not durations:  # the unit is unknown
        return Prose(text)
    unit = 0.001 if durations[len(durations) // 2] > _MAX_MEDIAN_CUE_SECONDS else 1
    spans: list[CueSpan] = []
    offset = 0
    for line, (start, end) in zip(lines, timings, strict=True):
        if line:
            spans.append((offset, offset + len(line), start * unit, end * unit))
            offset += len(line) + 1
    return Prose(text, anchors=build_cue_anchors(spans))
