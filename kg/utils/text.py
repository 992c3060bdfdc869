"""Cleaning, normalization and splitting of input text, and formatting for messages."""

import html
import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Literal

_MAX_QUOTE_LENGTH = 80
_CODE_FENCE = re.compile(r"```\w* *(?=\n)")
_OVERLONG_REFERENCE = re.compile(r"&#\d{100,}")
# Excludes the period of an initial or of "e.g.", and one before a digit or a lowercase letter.
_SENTENCE_END = re.compile(r"[.!?。！？।؟](?:(?<![.!?])|(?<!\b[A-Z].)(?<!\.\w.)(?!\d|\s*[a-z,;)]))")


def normalize_name(
    name: str, form: Literal["NFC", "NFKC"] | None = "NFKC", *, collapse_whitespace: bool = True
) -> str:
    """Return the case-folded key by which spellings of `name` are compared.

    `form` is the Unicode normalization form, or None for none. `collapse_whitespace` strips the
    ends and replaces each run of whitespace with one space.
    """
    key = (unicodedata.normalize(form, name) if form else name).casefold()
    return " ".join(key.split()) if collapse_whitespace else key


def replace_invalid_characters(text: str) -> str:
    """Remove NUL and replace lone surrogates: JSON and file names can hold them, HDF5 cannot."""
    return text.encode(errors="replace").decode().replace("\0", "")


def unescape_html(text: str) -> str:
    """Resolve the HTML character references in `text`."""
    return html.unescape(_OVERLONG_REFERENCE.sub("&#0", text))  # int() has a limit on digits


def strip_code_fence(text: str) -> str:
    """Remove a Markdown code fence that encloses all of `text`, preserving line numbers."""
    if fence := _CODE_FENCE.match(text):
        return text[fence.end() :].rstrip().removesuffix("```")
    return text


def truncate_text(text: str) -> str:
    """Truncate `text` to the length that a message quotes."""
    return text if len(text) <= _MAX_QUOTE_LENGTH else f"{text[:_MAX_QUOTE_LENGTH]}…"


def extract_first_sentence(text: str, start: int = 0) -> str:
    """Return `text` up to the first sentence end at or after `start`, else its first line."""
    end = _SENTENCE_END.search(text, start)
    return text[: end.end()] if end else text.partition("\n")[0]


def split_sentences(text: str) -> list[str]:
    """Split `text` at sentence ends and line breaks."""
    lines = _SENTENCE_END.sub("\\g<0>\n", text).split("\n")
    return list(filter(None, map(str.strip, lines)))


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun: ``1 row``, ``2,000 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_examples(names: list[str], max_count: int = 3) -> str:
    """Format the first `max_count` of `names` for a message."""
    return ", ".join(map(repr, names[:max_count])) + (", ..." if len(names) > max_count else "")


def emit_warnings(messages: Iterable[str]) -> None:
    """Emit each of `messages` through `warnings.warn`."""
    for message in messages:
        warnings.warn(message, stacklevel=3)
