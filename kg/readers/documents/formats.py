"""Dispatch from the suffix of a document or caption file to its reader."""

import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from kg.anchors import Anchor
from kg.errors import InputError
from kg.io.files import SourceFile, read_bytes, read_text
from kg.readers.archives import open_package
from kg.readers.bundles import Bundle, get_suffix, limit_read_volume
from kg.readers.documents.captions import (
    join_cues,
    parse_subtitles,
    parse_timestamp,
    parse_timing_lists,
)
from kg.readers.documents.front_matter import apply_title, check_published, split_front_matter
from kg.readers.documents.markup import check_size, extract_html_prose, parse_html
from kg.readers.documents.notebooks import read_notebook
from kg.readers.documents.office import extract_slides_prose, extract_word_prose
from kg.readers.documents.pdf import extract_pdf_pages
from kg.readers.documents.prose import Prose, UnreadableError, normalize_whitespace
from kg.readers.documents.speakers import remove_transcript_labels
from kg.readers.documents.templates import expand_template

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx", ".rmd", ".qmd")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")

_OFFICE_SUFFIXES = (".docx", ".pptx", ".ppsx")
_CUE_TIMING = re.compile(r"^ *[\d:]{4,}[.,]\d+(?: *--> *|,)[\d:]{4,}[.,]\d+", re.M)
# Transcripts copied from a player have a timestamp on a separate line or before the text.
_LINE_TIMESTAMP = re.compile(
    r"^ *[\[(]?(?:\d\d?:)?\d\d?:\d\d(?:[.,]\d+)?[\])]?(?:[ \t]+|\n|\Z)", re.M
)
_CHAT_MESSAGE = re.compile(
    r"\s*+(?:[\d-]{10} )?\d\d:\d\d:\d\d"
    r"(?:\s++From .{1,80}? [Tt]o .{1,80}?:|\t From .{1,80}? :|\t[^\t\n]{1,80}:\t)"
)
_MIN_WRAPPED_LENGTH = 45  # a longer line without final punctuation is hard-wrapped


def read_document(file: SourceFile) -> Prose:
    """Read `file` by its suffix. Raise UnreadableError if it yields no text."""
    suffix = get_suffix(file.name)
    if suffix not in DOCUMENT_READERS:
        raise UnreadableError("of a type that is not read")
    if suffix not in _OFFICE_SUFFIXES:  # slides may hold whole videos, so their parts are checked
        check_size(file)
    return DOCUMENT_READERS[suffix](file)


def extract_markdown_prose(text: str, source: object) -> Prose:
    """Parse Markdown `text` and apply the title in its front matter. `source` is for messages."""
    from kg.readers.documents.markdown import parse_markdown

    metadata, body = split_front_matter(text)
    return apply_title(extract_html_prose(parse_markdown([body], source)), metadata)


def parse_plain_text(text: str) -> Prose:
    """Split `text` into paragraphs, joining hard-wrapped lines."""
    lines = [line.strip() for line in text.split("\n")]
    pieces = []
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        is_wrapped = len(line) > _MIN_WRAPPED_LENGTH and line[-1] not in ".!?:。！？"
        pieces += [line, " " if next_line and (is_wrapped or next_line[0].islower()) else "\n"]
    return Prose.from_paragraphs("".join(pieces).split("\n"))


def _read_subtitles(file: SourceFile, format_: str) -> Prose:
    from pysubs2.exceptions import Pysubs2Error

    text = read_text(file)
    try:
        prose = parse_subtitles(text, format_)
    except (Pysubs2Error, ValueError, SyntaxError, NotImplementedError) as error:
        raise UnreadableError("with damaged captions") from error
    if not prose.text:
        raise UnreadableError("with no spoken words")
    return prose


def _read_sjson(file: SourceFile) -> Prose:
    try:
        content = json.loads(read_text(file))
        cues = [cue or "" for cue in content["text"]]
        timings = parse_timing_lists(content.get("start"), content.get("end"), len(cues), 0.001)
        return join_cues(cues, timings)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UnreadableError("with damaged captions") from error


def _read_text_file(file: SourceFile) -> Prose:
    text = read_text(file)
    if _CHAT_MESSAGE.match(text):
        raise UnreadableError("of a meeting's chat")
    if _CUE_TIMING.search(text[:2000]):
        return _read_subtitles(file, "srt")
    starts = [-1.0, *map(parse_timestamp, _LINE_TIMESTAMP.findall(text))]
    if 4 * (len(starts) - 1) >= text.strip().count("\n") + 1:
        blocks = zip(_LINE_TIMESTAMP.split(text), starts, strict=True)
        lines = [(line, start) for block, start in blocks for line in block.split("\n")]
        return join_cues((line for line, _ in lines), ((start, -1.0) for _, start in lines))
    return parse_plain_text("\n".join(remove_transcript_labels(text.split("\n"))))


def _read_markdown(file: SourceFile) -> Prose:
    text = read_text(file)
    check_published(split_front_matter(text)[0])
    return extract_markdown_prose(text, file)


def _read_html(file: SourceFile) -> Prose:
    metadata, body = split_front_matter(read_text(file))
    check_published(metadata)
    html = expand_template(body) if metadata else body  # Jekyll's rule for running Liquid
    root = parse_html(html, file)
    prose = apply_title(extract_html_prose(root), metadata)
    link = root.find("head/link[@rel='canonical']")
    url = "" if link is None else link.get("href", "")
    return prose.fill_anchors(url=url) if url.startswith("http") else prose


def _read_restructuredtext(file: SourceFile) -> Prose:
    from kg.readers.documents.restructuredtext import read_restructuredtext

    return read_restructuredtext(read_text(file), file)


def _read_pdf(file: SourceFile) -> Prose:
    pages = extract_pdf_pages(read_bytes(file))
    anchors, offset = [], 0
    for number, lines in enumerate(pages, 1):
        # A sentence may continue on the next page; either way, one character separates the pages.
        if length := len(normalize_whitespace(" ".join(lines))):
            anchors.append(Anchor(offset, page=number))
            offset += length + 1
    prose = parse_plain_text("\n".join(line for lines in pages for line in lines))
    return replace(prose, anchors=tuple(anchors))


def _read_office(file: SourceFile, read: Callable[[Bundle], Prose]) -> Prose:
    content = read_bytes(file)
    try:
        with ExitStack() as stack:
            return read(limit_read_volume(open_package(file, content, stack)))
    except InputError as error:
        raise UnreadableError("of Word or PowerPoint, damaged or with a password") from error


# In order of preference, for a lecture that exists in several formats.
DOCUMENT_READERS: dict[str, Callable[[SourceFile], Prose]] = {
    **dict.fromkeys(MARKDOWN_SUFFIXES, _read_markdown),
    ".rst": _read_restructuredtext,
    ".ipynb": read_notebook,
    **dict.fromkeys(HTML_SUFFIXES, _read_html),
    **dict.fromkeys((".srt", ".sbv"), partial(_read_subtitles, format_="srt")),
    ".vtt": partial(_read_subtitles, format_="vtt"),
    **dict.fromkeys((".ass", ".ssa"), partial(_read_subtitles, format_="ass")),
    ".sjson": _read_sjson,
    ".txt": _read_text_file,
    ".docx": partial(_read_office, read=extract_word_prose),
    **dict.fromkeys((".pptx", ".ppsx"), partial(_read_office, read=extract_slides_prose)),
    ".pdf": _read_pdf,
}
CAPTION_SUFFIXES = (".srt", ".sbv", ".vtt", ".ass", ".ssa", ".sjson")
