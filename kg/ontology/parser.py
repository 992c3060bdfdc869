"""The text format of one subject."""

import re
from dataclasses import dataclass, field

from kg.errors import InputError
from kg.utils.text import normalize_name, replace_invalid_characters, truncate_text

LEVELS = range(1, 7)
_MAX_LINE_LENGTH, _MAX_NAME_LENGTH = 10_000, 200
_LINE_FORMAT = "name; alias | level | definition | prerequisite; subject:prerequisite"
_SEPARATOR = re.compile("[;；]")


@dataclass(frozen=True)
class ConceptLine:
    """A concept, or with `target` a reference to the concept that another subject defines."""

    location: str  # the file and the line number, for messages
    section: int
    spellings: list[str]  # the name, then the aliases
    level: int = 0
    definition: str = ""
    prerequisites: list[str] = field(default_factory=list)
    target: str = ""


@dataclass(frozen=True)
class Subject:
    """A parsed file. Section 0 has no title, and holds the lines above the first heading."""

    key: str
    title: str
    sections: list[str]
    lines: list[ConceptLine]


def parse_subject(key: str, text: str, source: str) -> Subject:
    """Parse the content of the file `source`. Raises InputError for the first invalid line."""
    title, sections = "", [""]
    lines: dict[str, ConceptLine] = {}
    for number, content in enumerate(replace_invalid_characters(text).split("\n"), 1):
        content, location = content.strip(), f"{source}, line {number}"
        if len(content) > _MAX_LINE_LENGTH:
            raise InputError(f"{location}: is longer than {_MAX_LINE_LENGTH:,} characters.")
        if content.startswith("##"):
            sections.append(content.lstrip("# "))
        elif content.startswith("#"):
            title = title or content.lstrip("# ")
        elif content:
            line = _parse_line(content, location, len(sections) - 1)
            if (first := lines.setdefault(normalize_name(line.spellings[0]), line)) is not line:
                raise InputError(
                    f"{location}: {line.spellings[0]!r} is a duplicate of {first.location}. "
                    "Merge the two, or give them distinct names."
                )
    if not lines:
        raise InputError(f"{source}: has no concept. Expected lines of {_LINE_FORMAT!r}.")
    return Subject(key, title or key, sections, list(lines.values()))


def _parse_line(content: str, location: str, section: int) -> ConceptLine:
    fields = [text.strip() for text in content.split("|")]
    names, equals, target = content.rpartition("=")
    is_reference = len(fields) == 1 and equals and ":" in target
    if not is_reference and len(fields) not in (3, 4):
        raise InputError(f"{location}: expected {_LINE_FORMAT!r}, got {truncate_text(content)!r}.")
    spellings = _split_list(names if is_reference else fields[0])
    if not spellings or max(map(len, spellings)) > _MAX_NAME_LENGTH:
        raise InputError(f"{location}: a name must have 1 to {_MAX_NAME_LENGTH} characters.")
    if is_reference:
        return ConceptLine(location, section, spellings, target=target.strip())
    if fields[1] not in map(str, LEVELS):
        raise InputError(
            f"{location}: the level must be {LEVELS[0]} to {LEVELS[-1]}, "
            f"got {truncate_text(fields[1])!r}."
        )
    prerequisites = _split_list("".join(fields[3:]))
    return ConceptLine(location, section, spellings, int(fields[1]), fields[2], prerequisites)


def _split_list(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, _SEPARATOR.split(text)))))
