"""The YAML or TOML metadata at the top of a page."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace

from kg.readers.documents.prose import Prose, UnreadableError, normalize_whitespace
from kg.readers.documents.visibility import HIDDEN_REASON, is_hidden_page

_FRONT_MATTER = re.compile(
    r"""\A\s*+(---|\+\+\+)[ \t]*\n(?:\1|(?=(?:[ \t]*+(?:#.*+)?\n)*+ *+["']?[\w.-]++["']? *+[:=])"""
    r"(?s:(.*?))\n(?:\1|\.\.\.))[ \t]*+(?:\n|\Z)"
)
_TOP_LEVEL_ENTRY = re.compile(r"^([\w-]++) *+[:=] *+(.+)", re.M)


def split_front_matter(text: str) -> tuple[dict[str, object], str]:
    """Return the metadata of `text`, which may be empty, and the body that follows it."""
    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    return parse_metadata(match[2] or "", is_toml=match[1] == "+++"), text[match.end() :]


def parse_metadata(text: str, is_toml: bool = False) -> dict[str, object]:
    """Parse a mapping. YAML scalars stay strings; an invalid mapping is read line by line."""
    import yaml

    try:
        metadata = tomllib.loads(text) if is_toml else yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError):  # fmt: skip
        metadata = None
    if isinstance(metadata, dict):
        return metadata
    return {key: value.strip("\"' ") for key, value in _TOP_LEVEL_ENTRY.findall(text)}


def check_published(metadata: Mapping[str, object]) -> None:
    """Raise UnreadableError if `metadata` marks the page as a draft or as private."""
    if is_hidden_page(metadata):
        raise UnreadableError(HIDDEN_REASON)


def apply_title(prose: Prose, metadata: Mapping[str, object]) -> Prose:
    """Return `prose` with the title in `metadata`, if there is one."""
    title = metadata.get("title")
    return (
        replace(prose, title=normalize_whitespace(title))
        if title and isinstance(title, str)
        else prose
    )
