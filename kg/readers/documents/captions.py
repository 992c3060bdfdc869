"""Extraction of spoken text from caption files."""

import re
import warnings
from collections.abc import Iterable
from itertools import chain, repeat

from kg.anchors import CueSpan, build_cue_anchors
from kg.readers.documents.prose import Prose, normalize_whitespace
from kg.readers.documents.speakers import remove_speaker_labels
from kg.utils.text import unescape_html

type Timing = tuple[float, float]  # start and end in seconds; negative where unknown

UNKNOWN_TIMING = (-1.0, -1.0)

_CUE_MARKUP = re.compile(
    r"<rt>[^<]*</rt>|</?(?:[biusp]|em|strong|ruby|c)(?:\.[^\s<>]*)?>"
    r"|</?(?:v|lang|font|span)(?:[ .][^<>\n]*)?>|\{\\[^{}]*\}",
    re.I,
)
_MARKUP_CHARACTER = re.compile(r"[<\[{&]")
_ANNOTATION_CHARACTER = re.compile(r"[-\[(>♪♫]")
_WORD_TIMESTAMP = re.compile(r"<[\d:]+\.\d+>")
_SPEAKER_MARK = re.compile(
    r"^(?:-\s+|-(?=[A-Z][a-z])|>>+\s*)?(?:\[[A-Z][\w .]{2,30}\]:? (?=[A-Z]))?"
)
_LINE_BREAK = re.compile(r"\n| (?=>>+ ?[A-Z][\w .'-]{1,40}:)")
_SOUND = re.compile(
    r"^(?:\[[^\]\d,]*\]|\((?:[a-z]+ ){0,2}[a-z]{4,}\))$|[♪♫]"
    r"|[\[(](?:[a-z]+ ){0,2}(?:music|applause|laughter|laughs|inaudible|silence)[a-z ]{0,20}[\])]",
    re.I,
)
# Timings are often malformed, so they are parsed here and pysubs2 gets a placeholder.
_TIMING = re.compile(r"^[ \t]*(\d{1,4}:[\d:.,]{1,20})[ \t]*--?>(.*)$", re.M)
_TIMESTAMP = re.compile(r"\W*+(?:(\d{1,4}):)?(\d{1,4}):(\d\d?)(?:[.,:](\d{1,9}))?")
_PLACEHOLDER_TIMING = "00:00:00,000 --> 00:00:00,000"
_MIN_OVERLAP_WORDS = 4  # a shorter overlap may be a spoken repetition
_MAX_OVERLAP_WORDS = 100


def parse_subtitles(text: str, format_: str) -> Prose:
    """Parse `text` in the pysubs2 format `format_`. "srt" also parses SBV and WebVTT cues."""
    from pysubs2 import SSAFile

    if format_ == "vtt" or text.lstrip().startswith("WEBVTT"):
        text, format_ = _strip_vtt_metadata(text), "srt"
    replaced = ((parse_timestamp(a), parse_timestamp(b)) for a, b in _TIMING.findall(text))
    # pysubs2 takes quadratic time over a run of empty lines.
    text = re.sub(r"\n{3,}", "\n\n", _TIMING.sub(_PLACEHOLDER_TIMING, text))
    with warnings.catch_warnings(action="ignore"):  # about cue numbers, which are not used
        events = SSAFile.from_string(text, format_, keep_html_tags=True).events
    events = [event for event in events if not event.is_comment]
    timings = [
        (event.start / 1000, event.end / 1000) if event.end else next(replaced, UNKNOWN_TIMING)
        for event in events
    ]
    return join_cues((event.text.replace("\\N", "\n") for event in events), timings)


def parse_timestamp(text: str) -> float:
    """Return the seconds of the ``[hours:]minutes:seconds[.fraction]`` that opens `text`, or -1."""
    if not (match := _TIMESTAMP.match(text)):
        return -1.0
    hours, minutes, seconds, fraction = match.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def parse_timing_lists(starts: object, ends: object, count: int, unit: float) -> list[Timing]:
    """Return `count` timings from parallel JSON lists of multiples of `unit` seconds."""

    def parse_list(values: object) -> list[float]:
        if not isinstance(values, list) or len(values) != count:
            return [-1.0] * count
        try:
            return [float(value) * unit for value in values]
        except ValueError, TypeError, OverflowError:
            return [-1.0] * count

    return list(zip(parse_list(starts), parse_list(ends), strict=True))


def join_cues(cues: Iterable[str], timings: Iterable[Timing] = ()) -> Prose:
    """Join `cues` without markup, speaker labels, sound effects and roll-up repetition."""
    pieces: list[str] = []
    previous_lines: list[list[str]] = []
    spans: list[CueSpan] = []
    offset = 0
    pairs = zip(map(_split_cue, cues), chain(timings, repeat(UNKNOWN_TIMING)), strict=False)
    timed_cues = [pair for pair in pairs if pair[0]]
    unlabelled_cues = remove_speaker_labels([cue for cue, _ in timed_cues])
    for cue, (_, (start, end)) in zip(unlabelled_cues, timed_cues, strict=True):
        cleaned = map(_remove_sounds_and_marks, cue)
        if lines := [line.split() for line in cleaned if line.strip()]:
            cue_words = [word for line in lines for word in line]
            if new_text := " ".join(
                cue_words[_count_overlapping_words(previous_lines, cue_words) :]
            ):
                pieces.append(new_text)
                spans.append((offset, offset + len(new_text), start, end))
                offset += len(new_text) + 1
            previous_lines = lines
    return Prose(" ".join(pieces), anchors=build_cue_anchors(spans))


def _remove_sounds_and_marks(line: str) -> str:
    if not _ANNOTATION_CHARACTER.search(line):  # many times faster than the patterns themselves
        return line
    return _SOUND.sub("", _SPEAKER_MARK.sub("", line))


def _split_cue(cue: str) -> list[str]:
    """Return the lines of `cue` without markup. ``>>`` before a name starts a new line."""
    text = cue
    if _MARKUP_CHARACTER.search(cue):
        text = unescape_html(_CUE_MARKUP.sub("", re.sub(r"(?i)<br ?/?>|\[br\]", "\n", cue)))
    return [line for line in map(normalize_whitespace, _LINE_BREAK.split(text)) if line]


def _count_overlapping_words(previous_lines: list[list[str]], cue_words: list[str]) -> int:
    """Return the length of the longest prefix of `cue_words` that ends `previous_lines`."""
    if not any(cue_words[0] in line for line in previous_lines):
        return 0
    words: list[str] = []
    line_boundaries = set()
    for line in reversed(previous_lines[-_MAX_OVERLAP_WORDS:]):
        words = line + words
        line_boundaries.add(len(words))
    for count in range(min(len(words), len(cue_words), _MAX_OVERLAP_WORDS), 0, -1):
        if (count >= _MIN_OVERLAP_WORDS or count in line_boundaries) and words[
            -count:
        ] == cue_words[:count]:
            return count
    return 0


def _strip_vtt_metadata(text: str) -> str:
    """Remove the notes, styles, cue ids and word timestamps that pysubs2 would read as text."""
    cues = []
    is_in_cue = False
    for block in re.split(r"\n\n+", _WORD_TIMESTAMP.sub("", text)):
        lines = block.split("\n")
        timing_index = next((index for index, line in enumerate(lines) if "-->" in line), None)
        if timing_index is not None:
            cues.append("\n".join(["", "0", *lines[timing_index:]]))
            is_in_cue = True
        elif is_in_cue := is_in_cue and not re.match(r"(NOTE|STYLE|REGION|WEBVTT)\b", block):
            cues.append(block)  # words after a stray empty line
    return "\n".join([*cues, "", "0"])
