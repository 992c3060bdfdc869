"""The fields of Moodle's records, and its text filters: languages, staff tags and placeholders."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from lxml import etree

from kg.readers.courses.languages import get_primary_language, normalize_language_tag
from kg.readers.documents.markup import replace_control_characters
from kg.readers.documents.prose import Element

type Span = tuple[int, int]

# An encoded link or file URL, with the path or query that follows it.
_PLACEHOLDER = re.compile(
    r"(?:\$@[A-Z][^@\s]{0,100}@\$|@@PLUGINFILE@@)(?:[\w/%.?&=#+~@$*-]*[\w/$])?", re.ASCII
)
_MLANG_TAG = re.compile(r"\{\s{0,9}mlang(?:\s([\w\s,-]{0,200}))?\}", re.I)
# The role tags of the FilterCodes plugin.
_STAFF_TAG = re.compile(r"\{(/?)if(?:min)?(?:teacher|assistant|creator|manager|admin)\}", re.I)
_PLAYERS = ("video", "audio")
_NULL = "$@NULL@$"


@dataclass(frozen=True)
class _Translation:
    languages: list[str]
    span: Span


def get_field(record: Element, name: str) -> str:
    """Return the text of the child `name`, or "" if it is missing or null."""
    text = (record.findtext(name) or "").strip()
    return "" if text == _NULL else text


def get_integer(record: Element, name: str) -> int:
    """Return the child `name` as an integer, or 0 if it is not one."""
    text = get_field(record, name)[:18]
    return int(text) if text.removeprefix("-").isdecimal() else 0


def apply_filters(root: Element, language: str) -> None:
    """Edit `root` to what a learner sees in `language`, or in its first language if that is ""."""
    language = _filter_multilang_elements(root, normalize_language_tag(language))
    nodes = list(_iterate_text_nodes(root))
    text = "".join(getattr(element, attribute) or "" for element, attribute in nodes)
    if spans := [*_find_mlang_spans(text, language), *_find_staff_spans(text)]:
        _delete_spans(nodes, spans, len(text))
    if "@" in text:
        for element, attribute in nodes:
            if "@" in (value := getattr(element, attribute) or ""):
                setattr(element, attribute, replace_control_characters(remove_placeholders(value)))


def remove_placeholders(text: str) -> str:
    """Remove the backup's encoded URLs from `text`, which must not be markup."""
    return _PLACEHOLDER.sub("", text)


def _filter_multilang_elements(root: Element, language: str) -> str:
    """Keep one language of each run of multilang siblings. Return `language` or the first one."""
    runs: list[list[Element]] = []
    run_by_last_element: dict[Element | None, list[Element]] = {}
    for element in root.iter("span", "lang"):
        is_marked = element.tag == "lang" or "multilang" in element.get("class", "").split()
        if is_marked and element.get("lang"):
            run = run_by_last_element.pop(element.getprevious(), None)
            if run is None or (run[-1].tail or "").strip():
                runs.append(run := [])
            run.append(element)
            run_by_last_element[element] = run
    for run in runs:
        if len(run) > 1:
            tags = [normalize_language_tag(element.get("lang", "")) for element in run]
            language = language or tags[0]
            selected_tag = _match_language(tags, language) or tags[0]
            for element, tag in zip(run, tags, strict=True):
                if tag != selected_tag:
                    element.text, element[:] = None, []
    return language


def _find_mlang_spans(text: str, language: str) -> Iterator[Span]:
    """Yield the spans of the {mlang} tags and of the translations that are not read."""
    translations: list[_Translation] = []
    opening = None
    for match in _MLANG_TAG.finditer(text):
        yield match.span()
        if opening:
            tags = [normalize_language_tag(tag) for tag in opening[1].split(",")]
            is_closing = not (match[1] or "").strip()
            end = match.end() if is_closing else match.start()
            translations.append(_Translation(tags, (opening.start(), end)))
        opening = match if (match[1] or "").strip() else None
    if not translations:
        return
    all_tags = [tag for translation in translations for tag in translation.languages]
    default_tag = "other" if language and "other" in all_tags else all_tags[0]
    language = _match_language(all_tags, language) or default_tag
    for run in _group_alternatives(text, translations):
        tags = [tag for translation in run for tag in translation.languages]
        selected_tag = _match_language(tags, language)
        if not selected_tag and len(run) > 1:
            selected_tag = "other" if "other" in tags else tags[0]
        yield from (item.span for item in run if selected_tag not in item.languages)


def _group_alternatives(text: str, translations: list[_Translation]) -> list[list[_Translation]]:
    """Split `translations` into runs of adjacent blocks in distinct languages."""
    runs: list[list[_Translation]] = []
    run_languages: set[str] = set()
    for translation in translations:
        is_adjacent = runs and not text[runs[-1][-1].span[1] : translation.span[0]].strip()
        if not is_adjacent or run_languages.intersection(translation.languages):
            runs.append([])
            run_languages.clear()
        runs[-1].append(translation)
        run_languages.update(translation.languages)
    return runs


def _find_staff_spans(text: str) -> Iterator[Span]:
    starts: list[int] = []
    for match in _STAFF_TAG.finditer(text):
        if not match[1]:
            starts.append(match.start())
        elif starts:
            yield starts.pop(), match.end()


def _delete_spans(nodes: list[tuple[Element, str]], spans: list[Span], length: int) -> None:
    """Delete `spans` of the concatenated text of `nodes`, and the players inside them."""
    retention_mask = bytearray(b"\1") * length
    is_inside = bytearray(length + 1)  # for each offset between two characters
    previous_end = 0
    for start, end in sorted(spans):
        first = max(start + 1, previous_end)
        if first < end:
            retention_mask[first - 1 : end] = bytes(end - first + 1)
            is_inside[first:end] = b"\1" * (end - first)
            previous_end = end
    offset = 0
    for element, attribute in nodes:
        if attribute == "text" and element.tag in _PLAYERS and is_inside[offset]:
            element.tag = "template"
        if value := getattr(element, attribute):
            mask = retention_mask[offset : offset + len(value)]
            if 0 in mask:
                remainder = "".join(compress(value, mask))
                setattr(element, attribute, replace_control_characters(remainder))
            offset += len(value)


def _iterate_text_nodes(root: Element) -> Iterator[tuple[Element, str]]:
    """Yield (element, "text" or "tail") in document order."""
    for event, element in etree.iterwalk(root, events=("start", "end", "comment", "pi")):
        yield element, "text" if event == "start" else "tail"


def _match_language(tags: Sequence[str], language: str) -> str:
    """Return `language` if it is in `tags`, else a tag with its primary language, else ""."""
    if language in tags:
        return language
    primary = get_primary_language(language)
    return next((tag for tag in tags if get_primary_language(tag) == primary), "")
