"""Anchors: the mapping from character offsets of a lecture's text to positions in its source."""

import json
import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kg.utils.text import replace_invalid_characters

MAX_SECONDS = 1_000_000  # a later time is damaged, or counts from another origin
_MIN_PAUSE_SECONDS = 2.0  # after a shorter pause, the start of a cue serves as the previous end
_MAX_DISORDER_SECONDS = 60  # cues may overlap, or be slightly out of order
_POINT = r"[0-9]{1,10}:[0-9]{1,7}\.[0-9]"
_CUES = re.compile(rf"(?:{_POINT}(?: {_POINT})*+)?")

type CueSpan = tuple[int, int, float, float]  # start and stop offsets, start and end in seconds


class Anchor(NamedTuple):
    """The source of the text from `offset` to the next anchor. An empty field is unknown."""

    offset: int = 0
    page: int = 0  # the page or slide, from 1
    heading: str = ""
    fragment: str = ""  # the id that the source gives the heading's element
    url: str = ""  # the address of this part, in a lecture that is joined from several files
    cues: str = ""  # from `encode_cues`; offsets count from `offset`


class Timeline(NamedTuple):
    """Ascending character offsets, and the time in seconds at which each is spoken."""

    offsets: list[int]
    seconds: list[float]

    def get_start(self, offset: int) -> float:
        """Return the time of the last point at or before `offset`."""
        return self.seconds[max(bisect_right(self.offsets, offset) - 1, 0)]

    def get_end(self, offset: int) -> float:
        """Return the time of the first point at or after `offset`."""
        return self.seconds[min(bisect_left(self.offsets, offset), len(self.offsets) - 1)]


def encode_cues(points: Iterable[tuple[int, float]]) -> str:
    """Format (offset, seconds) `points` as ``0:1.5 42:4.0``, rounded down to 0.1 s."""
    return " ".join(f"{offset}:{int(seconds * 10 + 1e-6) / 10}" for offset, seconds in points)


def build_cue_anchors(spans: Iterable[CueSpan]) -> tuple[Anchor, ...]:
    """Return the anchors of the cues at `spans`; none if they have no usable times.

    Each restart of the clock, as in concatenated caption files, starts an anchor.
    """
    timed_spans = [span for span in spans if 0 <= span[2] < MAX_SECONDS]
    if not any(start > 0 or 0 < end < MAX_SECONDS for _, _, start, end in timed_spans):
        return ()
    runs: list[list[CueSpan]] = [timed_spans[:1]]
    for span, following in zip(timed_spans[1:], [*timed_spans[2:], None], strict=False):
        previous_start, start = runs[-1][-1][2], span[2]
        is_backward = start < previous_start - _MAX_DISORDER_SECONDS
        is_mistyped = (
            following is not None
            and previous_start <= following[2]
            and (is_backward or start > following[2] + _MAX_DISORDER_SECONDS)
        )
        if not is_mistyped:
            runs += [[]] if is_backward else []
            runs[-1].append(span)
    return tuple(
        _build_cue_anchor(run, run[0][0] if index else 0) for index, run in enumerate(runs)
    )


def _build_cue_anchor(spans: list[CueSpan], offset: int) -> Anchor:
    points: list[tuple[int, float]] = []
    pause = None
    for start_offset, stop_offset, start, end in spans:
        if pause and start - pause[1] >= _MIN_PAUSE_SECONDS:
            points.append(pause)
        points.append((start_offset - offset, start))
        pause = (stop_offset - offset, end) if start < end < MAX_SECONDS else None
    return Anchor(offset, cues=encode_cues([*points, pause] if pause else points))


@lru_cache(maxsize=64)
def decode_cues(cues: str) -> Timeline:
    """Parse the non-empty result of `encode_cues`."""
    numbers = cues.replace(":", " ").split()
    return Timeline(list(map(int, numbers[::2])), list(map(float, numbers[1::2])))


def encode_anchors(anchors: Sequence[Anchor]) -> str:
    """Serialize `anchors` as a JSON array of objects without empty fields; "" if none has any."""
    if not any(any(anchor[1:]) for anchor in anchors):
        return ""
    objects = [
        {name: value for name, value in anchor._asdict().items() if value} for anchor in anchors
    ]
    return json.dumps(objects, ensure_ascii=False, separators=(",", ":"))


def decode_anchors(encoded: str) -> list[Anchor]:
    """Parse the result of `encode_anchors`. The first anchor of the result has offset 0."""
    anchors = [Anchor(**fields) for fields in json.loads(encoded)] if encoded else []
    return anchors if anchors and not anchors[0].offset else [Anchor(), *anchors]


def format_anchors_cell(encoded: str, text: str) -> str:
    """Prefix `encoded` anchors with a CRC-32 of themselves and `text`, which detects edits."""
    return encoded and f"{zlib.crc32((text + encoded).encode()):08x}:{encoded}"


def parse_anchors_cell(cell: str, text: str) -> str:
    """Invert `format_anchors_cell`. Return "" if `cell` is invalid or belongs to another `text`."""
    encoded = cell.partition(":")[2]
    if cell != format_anchors_cell(encoded, text):
        return ""
    try:
        anchors = decode_anchors(encoded)
        offsets = [0, *(anchor.offset for anchor in anchors), len(text)]
        is_valid = offsets == sorted(offsets) and all(map(_is_valid_anchor, anchors))
        return replace_invalid_characters(encode_anchors(anchors)) if is_valid else ""
    except ValueError, TypeError, RecursionError:
        return ""


def _is_valid_anchor(anchor: Anchor) -> bool:
    has_valid_types = list(map(type, anchor)) == list(map(type, Anchor()))
    return has_valid_types and anchor.page >= 0 and bool(_CUES.fullmatch(anchor.cues))
