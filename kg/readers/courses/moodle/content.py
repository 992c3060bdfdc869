"""Read a Moodle record's text together with the files of its file area."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from lxml import etree

from kg.io.files import SourceFile
from kg.readers.bundles import MEDIA_SUFFIXES, RECORDING_SUFFIXES, get_suffix
from kg.readers.courses.answer_keys import skip_if_answer_key
from kg.readers.courses.languages import split_language
from kg.readers.courses.moodle.fields import (
    apply_filters,
    get_field,
    get_integer,
    remove_placeholders,
)
from kg.readers.courses.outline import ReaderContext
from kg.readers.courses.tracks import (
    Track,
    TranscriptReader,
    find_track_elements,
    get_url_path,
)
from kg.readers.documents.formats import CAPTION_SUFFIXES, HTML_SUFFIXES, parse_plain_text
from kg.readers.documents.markup import (
    extract_html_prose,
    parse_html,
    read_xml,
    replace_control_characters,
)
from kg.readers.documents.prose import Element, Prose, normalize_whitespace
from kg.utils.text import unescape_html

_PLAIN, _MARKDOWN = "2", "4"  # text formats; the others are HTML
_FILE_URL_PREFIX = "@@PLUGINFILE@@/"
_ACTIVITY_LINK = re.compile(r"\$@(?!COURSE|USER)[A-Z]+VIEWBYID(?:CH)?\*(\d+)")
_TITLE_MARKUP = re.compile(r"</(?:span|lang|b|i|em|strong|sub|sup)>", re.I)
_AREAS_WITH_ITEMS = ("chapter", "page_contents", "section")


class FileArea(NamedTuple):
    """Moodle's key for the files of one text field. Sections need no `context_id`."""

    context_id: str
    name: str
    item_id: str = ""


@dataclass(frozen=True)
class _StoredFile:
    path: str
    member: SourceFile | None
    is_main: bool


class ContentReader:
    """Reads the text fields and files of one backup in the course's `language`."""

    def __init__(self, context: ReaderContext, language: str) -> None:
        self._context, self._bundle, self._skip_report = (
            context,
            context.bundle,
            context.skip_report,
        )
        self._language = language
        self.transcripts = TranscriptReader(context, language)
        self.linked_activity_ids: list[str] = []

    def read_title(self, text: str) -> str:
        """Return a name in one language. Without a closing tag, "List<T>" is not markup."""
        if _TITLE_MARKUP.search(text):
            root = parse_html(text, self._bundle.display_path)
        else:
            root = etree.Element("p")
            root.text = replace_control_characters(unescape_html(text))
        apply_filters(root, self._language)
        return normalize_whitespace(extract_html_prose(root).text)

    def read_text(self, record: Element, name: str, area: FileArea | None = None) -> Prose:
        """Read the field `name` of `record`, and the captions in its file `area`."""
        files = self._files.get(area, []) if area else []
        members = {file.path: file.member for file in files}
        text, format_ = get_field(record, name), get_field(record, f"{name}format")
        embedded_paths: set[str] = set()
        if format_ == _PLAIN or not text:
            prose = parse_plain_text(remove_placeholders(text))
        else:
            root = _parse_text(text, format_, self._bundle.display_path)
            for player in root.iter("video", "audio"):
                if player.find(".//track") is not None:
                    sources = (get_url_path(node.get("src", "")) for node in player.iter("{*}*"))
                    embedded_paths.update(path.removeprefix(_FILE_URL_PREFIX) for path in sources)
            apply_filters(root, self._language)
            for link in root.iter("a"):
                self.linked_activity_ids += _ACTIVITY_LINK.findall(link.get("href", ""))
            prose = self.transcripts.read_page_with_transcripts(
                root,
                lambda player: find_track_elements(
                    player, lambda path: members.get(path.removeprefix(_FILE_URL_PREFIX))
                ),
            ) or extract_html_prose(root)
        files = [file for file in files if file.path not in embedded_paths]
        for file in files:
            if (
                suffix := get_suffix(file.path)
            ) not in MEDIA_SUFFIXES and suffix not in CAPTION_SUFFIXES:
                self._skip_report.record_skip(
                    "file", "attached to a page", posixpath.basename(file.path)
                )
        return Prose.concatenate([prose, *self._read_captions(files, prose.text)])

    def read_documents(self, area: FileArea, title: str, has_main_file: bool) -> list[Prose]:
        """Read the files of a folder, or of a resource if `has_main_file`."""
        if not (files := self._files.get(area, [])):
            self._context.report_missing_file(title)
        # A resource serves its main file. Only a web page can link to the others.
        main_file = next((file for file in files if file.is_main and has_main_file), None)
        is_exclusive = main_file and get_suffix(main_file.path) not in HTML_SUFFIXES
        documents = []
        for file in sorted(files, key=lambda file: file is not main_file):
            name = posixpath.basename(file.path)
            if get_suffix(name) in RECORDING_SUFFIXES or get_suffix(name) in CAPTION_SUFFIXES:
                continue
            if skip_if_answer_key(self._context, name):
                continue
            if is_exclusive and file is not main_file:
                self._skip_report.record_skip("file", "beside a resource's main file", name)
            elif prose := self._context.load_document(file.member, name):
                documents.append(prose)
        return [*documents, *self._read_captions(files, documents[0].text if documents else "")]

    def _read_captions(self, files: list[_StoredFile], page_text: str) -> Iterator[Prose]:
        """Read one language of each set of caption files whose names differ only in it."""
        tracks_by_stem: dict[str, list[Track]] = defaultdict(list)
        for file in files:
            if get_suffix(file.path) in CAPTION_SUFFIXES:
                stem, language = split_language(posixpath.splitext(file.path)[0])
                tracks_by_stem[stem].append(Track(file.path, language, file.member))
        for file in files:
            if get_suffix(file.path) in RECORDING_SUFFIXES and not tracks_by_stem:
                self._skip_report.record_skip(
                    "video", "with no transcript", posixpath.basename(file.path)
                )
        for tracks in tracks_by_stem.values():
            if prose := self.transcripts.read_transcript(tracks, page_text):
                yield prose

    @cached_property
    def _files(self) -> dict[FileArea, list[_StoredFile]]:
        """The files of each area, sorted by path."""
        files = defaultdict(list)
        index = self._bundle.get_file("files.xml")
        for record in read_xml(index) if index else ():
            if (name := get_field(record, "filename")) == ".":
                continue
            area_name, digest = get_field(record, "filearea"), get_field(record, "contenthash")
            area = FileArea(
                "" if area_name == "section" else get_field(record, "contextid"),
                area_name,
                get_field(record, "itemid") if area_name in _AREAS_WITH_ITEMS else "",
            )
            path = (get_field(record, "filepath") + name).lstrip("/")
            member = self._bundle.get_file(f"files/{digest[:2]}/{digest}")
            member = member and replace(member, display_path=f"{self._bundle.display_path}/{path}")
            files[area].append(_StoredFile(path, member, get_integer(record, "sortorder") > 0))
        return {area: sorted(items, key=lambda file: file.path) for area, items in files.items()}


def _parse_text(text: str, format_: str, source: str) -> Element:
    if format_ != _MARKDOWN:
        return parse_html(text, source)
    from kg.readers.documents.markdown import parse_markdown

    return parse_markdown([text], source)
