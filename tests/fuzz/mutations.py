"""Small changes to a valid file, aimed at the structure that it has."""

import bz2
import gzip
import io
import json
import re
import zipfile
import zlib
from contextlib import suppress
from random import Random
from typing import Any

PUMPED_BYTES = 150_000  # enough for quadratic time to stand out

MARKS = [
    *"\0\t\n\r \"',;|:.-=#*_/\\<>[]{}()&%@?!`~",
    *("\ufeff", "\u2028", "\x85", "٣", "²", "Ⅷ", "ß", "İ", "年", "月", "é", "\U0001f600", "1", "a"),
    *(r"\ud800", r"\u0000", "&#0;", "&#xD800;", "&#99999999999;", "%00", "%ff", "../", "://"),
    *("<a>", "<a ", "</a>", "<b>", "<table>", "<!--", "<![CDATA[", "<ref>", "<span ", "<math>"),
    *("{{", "}}", "[[", "]]", "{|", "|}", "''", "==", "-{", "{mlang en}", "-->", "{\\", "](", "> "),
]
VALUES = [
    *("", " ", "0", "-1", "1.5", "1e999", "nan", "inf", "9" * 10, "9" * 20, "9" * 5000, "null"),
    *("true", "[]", "{}", '[""]', r'["\ud800"]', '["",' + "[" * 3000, ".", "..", "/", "row"),
    *("^.*$", "2024-02-30", "0001-01-01T00:00+23:59", "9999-12-31 24:00", "1:00 +99:99", "1/1"),
    *("XFD1048576", "A1:XFD1048576", "A1048576"),
]
JSON_VALUES = [
    *(None, True, 0, -1, 1.5, 10**9, 10**30, float("nan"), "", "\0", "\ud800", "a\ud800\0"),
    *map(json.loads, ("[]", "{}", "[null]", "[[]]", "[1]", "[{}]", '{"id": 1}')),
]

_TOKEN = re.compile(rb"[\w\x80-\xff]+|.", re.S)
_VALUE = re.compile(rb'(?<=")[^"\n]*(?=")|(?<=>)[^<>]+(?=<)|[^,;\t\r\n"<>]+')
_PART = re.compile(rb'<(\w+)[^<>]*(?:/>|>.*?</\1>)| [\w:]+="[^"]*"|[^\n]*\n', re.S)


def mutate_content(content: bytes, rng: Random) -> bytes:
    """Return the content with one mutation, usually inside it if it is compressed."""
    if len(content) >= PUMPED_BYTES // 2:  # the patterns here would be slow on it too
        return content
    if rng.random() < 0.8:
        for opening, packing in ((b"\x1f\x8b", gzip), (b"BZh", bz2)):
            if content.startswith(opening) and (inner := _decompress_content(packing, content)):
                return packing.compress(mutate_content(inner, rng))
        if content.startswith(b"PK") and (changed := _mutate_archive_member(content, rng)):
            return changed
        if content.startswith((b"{", b"[")) and (changed := _mutate_json(content, rng)):
            return changed
    change = rng.choices(list(_CHANGES), list(_CHANGES.values()))[0]
    return change(content, rng)


def _decompress_content(packing: Any, content: bytes) -> bytes:

    with suppress(OSError, EOFError, ValueError, zlib.error):
        return packing.decompress(content)
    return b""


def _mutate_archive_member(content: bytes, rng: Random) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    except Exception:  # an earlier change broke it, in any of many ways
        return b""
    for name in rng.sample(list(members), min(1, len(members))):
        members[name] = mutate_content(members[name], rng)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return packed.getvalue()


def _mutate_json(content: bytes, rng: Random) -> bytes:
    """Give one field a value of another type, or another text, or take it away."""
    for texts in ([content], content.splitlines()):
        with suppress(ValueError, RecursionError):
            records = [json.loads(text) for text in texts]
            holder, key = rng.choice(list(_iterate_fields(records)))
            if isinstance(holder[key], str) and rng.random() < 0.4:
                text = holder[key].encode(errors="replace")
                holder[key] = mutate_content(text, rng).decode(errors="replace")
            elif rng.random() < 0.2:
                del holder[key]
            else:
                holder[key] = rng.choice(JSON_VALUES)
            return "".join(json.dumps(record) + "\n" for record in records).encode()
    return b""


def _iterate_fields(value: Any) -> Any:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _iterate_fields(value[key])


def _split_at_match(pattern: re.Pattern[bytes], content: bytes, rng: Random) -> tuple[bytes, ...]:
    """Return the text before a random match, the match, and the text after it."""
    match = pattern.search(content, rng.randint(0, len(content))) or pattern.search(content)
    start, stop = match.span() if match else (0, 0)
    return content[:start], content[start:stop], content[stop:]


def _sample_token(rng: Random) -> bytes:
    return rng.choice(MARKS).encode()


def _insert_token(content: bytes, rng: Random) -> bytes:
    before, token, after = _split_at_match(_TOKEN, content, rng)
    return before + _sample_token(rng) + token * rng.randint(0, 1) + after


def _mutate_value(content: bytes, rng: Random) -> bytes:
    before, _, after = _split_at_match(_VALUE, content, rng)
    other = _split_at_match(_VALUE, content, rng)[1]
    return before + (other if rng.random() < 0.3 else rng.choice(VALUES).encode()) + after


def _drop_or_duplicate_span(content: bytes, rng: Random) -> bytes:
    before, part, after = _split_at_match(_PART, content, rng)
    return before + part * rng.choice((0, 0, 2)) + after


def _mutate_byte(content: bytes, rng: Random) -> bytes:
    at = rng.randint(0, len(content))
    return content[:at] + rng.randbytes(1) + content[at + 1 :]


def _truncate_content(content: bytes, rng: Random) -> bytes:
    return content[: rng.choice((0, rng.randint(0, len(content))))]


def _repeat_span(content: bytes, rng: Random) -> bytes:
    """Repeat a short piece many times: the shape that makes patterns and parsers slow."""
    before, token, after = _split_at_match(_TOKEN, content, rng)
    selected = token + after[: rng.choice((0, 1, 2, 8))]
    piece = rng.choice(
        (
            selected,
            _sample_token(rng),
            _sample_token(rng) + _sample_token(rng),
            selected + _sample_token(rng),
        )
    )
    return before + token + piece * (PUMPED_BYTES // max(1, len(piece))) + after


_CHANGES = {
    _insert_token: 4,
    _mutate_value: 6,
    _drop_or_duplicate_span: 3,
    _mutate_byte: 3,
    _truncate_content: 1,
    _repeat_span: 3,
}
