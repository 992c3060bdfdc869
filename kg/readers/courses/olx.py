"""Open edX course exports (OLX): a chapter is a module, and a sequential a lecture."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from kg.errors import InputError
from kg.io.files import SourceFile
from kg.readers.bundles import MAX_DEPTH, Bundle
from kg.readers.courses.answer_keys import omit_answer_keys, skip_if_answer_key
from kg.readers.courses.audience import (
    Audience,
    classify_group,
    is_postponed_indefinitely,
    parse_release_time,
)
from kg.readers.courses.outline import (
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
)
from kg.readers.courses.tracks import Track, TranscriptReader
from kg.readers.documents.markup import extract_html_prose, parse_html, read_bounded_text, read_xml
from kg.readers.documents.prose import Element, Prose, get_local_name
from kg.readers.documents.visibility import HIDDEN_REASON
from kg.readers.edx_keys import format_usage_keys
from kg.urls import format_youtube_url

type GroupAccess = dict[str, set[str]]  # the permitted group ids, by partition id

MAX_BLOCKS = 200_000  # pointers can expand a few files exponentially

_SEQUENCES = {"sequential", "videosequence", "problemset"}
_CONTAINERS = _SEQUENCES | {
    *("chapter", "section", "vertical", "unit", "wrapper", "conditional", "split_test"),
    *("library_content", "itembank", "randomize", "abtest", "group", "default"),
}
_STAFF_ONLY = "visible_to_staff_only"
_SETTING_TAGS = {"wiki", "textbook", "meta", "show"}
_INVALID_ASSET_CHARACTER = re.compile(r"[^\w.%-]")  # replaced when a file is uploaded
_EXERCISES = {"problem", "openassessment", "drag-and-drop-v2", "edx_sga", "annotatable"}
# Studio's titles for components that the author has not named.
_DEFAULT_TITLES = {"", "text", "html", "raw html", "video", "unit", "blank html page"}


def is_olx_course(bundle: Bundle) -> bool:
    """Return whether `bundle` is an OLX root. Moodle has a course.xml next to inforef.xml."""
    return bool(bundle.get_file("course.xml")) and not bundle.get_file("inforef.xml")


def read_olx_course(context: ReaderContext) -> CourseExport:
    """Follow the pointers from ``course.xml``. Unreferenced files are not in the course."""
    return CourseExport([omit_answer_keys(context, _OlxReader(context).read_course())])


@dataclass(frozen=True)
class _Block:
    kind: str
    name: str
    settings: dict[str, Any]
    element: Element
    ancestor_paths: tuple[str, ...]  # of the files on the pointer chain to this block
    depth: int
    group_access: GroupAccess = field(default_factory=dict)  # merged with its ancestors'

    @property
    def title(self) -> str:
        return self.get_setting("display_name") or self.get_setting("name")

    @property
    def label(self) -> str:
        return self.title or self.name.replace("_", " ")

    def get_setting(self, name: str) -> str:
        """Return the setting `name` as a string. Older exports encode it as JSON."""
        value = self.settings.get(name)
        if isinstance(value, str) and (value.startswith('"') or value == "null"):
            with suppress(ValueError):
                value = json.loads(value)
        return "" if value is None else str(value)

    def decode_setting(self, name: str) -> object:
        """Return a list or dict setting, which an XML attribute holds as JSON; None if invalid."""
        value = self.settings.get(name)
        try:
            return json.loads(value) if isinstance(value, str) else value
        except ValueError, RecursionError:
            return None


class _OlxReader:
    def __init__(self, context: ReaderContext) -> None:
        self._context, self._bundle, self._skip_report = (
            context,
            context.bundle,
            context.skip_report,
        )
        file = self._bundle.get_file("course.xml")
        assert file
        self._root = root = read_xml(file)
        if get_local_name(root) != "course":
            raise InputError(
                f"{file}: the root element must be <course>, got <{get_local_name(root)}>. "
                "Export the course from Studio again."
            )
        self._org, self._number = root.get("org", ""), root.get("course", "")
        self._run = root.get("url_name", "")
        self._policy = self._read_policy()
        self._transcripts = TranscriptReader(context)
        self._partitions = _Partitions(None)
        self._course_start = 0.0
        self._block_count = 0

    def read_course(self) -> OutlineCourse:
        course = self._load_block(self._root, (), 0)
        if course is None:
            return OutlineCourse(self._bundle.name, "", [])
        self._transcripts.language = course.get_setting("language")
        self._partitions = _Partitions(course.decode_setting("user_partitions"))
        self._course_start = parse_release_time(course.get_setting("start"))
        modules = [
            OutlineModule(
                (block.label or f"Chapter {number}") if block.kind == "chapter" else None,
                self._read_lectures(block, str(number)),
            )
            for number, block in enumerate(self._iterate_children(course), 1)
        ]
        for directory, noun, reason in (
            ("drafts/vertical/", "unit", "in draft, not yet published"),
            ("tabs/", "page", "outside the course outline"),
        ):
            self._skip_report.record_skip(
                noun, reason, count=sum(p.startswith(directory) for p in self._bundle.files)
            )
        summary = self._bundle.get_file("about/short_description.html")
        description = summary and self._context.load_document(summary, summary.name)
        course_id = "+".join(filter(None, (self._org, self._number, self._run)))
        return OutlineCourse(
            course_id or self._bundle.name,
            course.title,
            modules,
            description.text if description else "",
        )

    def _read_lectures(self, block: _Block, position: str) -> list[OutlineLecture]:
        if block.kind in _CONTAINERS - _SEQUENCES - {"vertical", "unit"}:
            return [
                lecture
                for number, child in enumerate(self._iterate_children(block), 1)
                for lecture in self._read_lectures(child, f"{position}.{number}")
            ]
        keys: list[str] = []
        # The groups of an experiment often share a text.
        pieces = {piece.text: piece for piece in self._read_content(block, keys) if piece}
        prose = Prose.concatenate(pieces.values())
        if not prose.text and block.kind not in _SEQUENCES:
            return []
        return [OutlineLecture(block.name or position, block.label, prose, keys)]

    def _read_content(self, block: _Block, keys: list[str]) -> Iterator[Prose | None]:
        keys += self._format_keys(block)
        if block.kind in _CONTAINERS:
            for child in self._iterate_children(block):
                if skip_if_answer_key(self._context, child.title, "component"):
                    continue
                pieces = [piece for piece in self._read_content(child, keys) if piece]
                # A unit's name is shown above it; that of an HTML component is not.
                is_shown = child.kind != "html" and child.title.lower() not in _DEFAULT_TITLES
                if is_shown and any(piece.text for piece in pieces):
                    yield Prose.from_heading(child.title)
                    pieces = [piece.fill_anchors(heading=child.title) for piece in pieces]
                yield from pieces
        elif block.kind == "html":
            yield self._read_html(block)
        elif block.kind in ("video", "videoalpha"):
            keys += _list_video_ids(block)
            yield self._read_transcript(block)
        elif block.kind in _EXERCISES:
            self._skip_report.record_skip("exercise", "with any answers", block.label)
        else:
            self._skip_report.record_skip("component", "of a type that is not read", block.kind)

    def _format_keys(self, block: _Block) -> list[str]:
        """Return the identifiers of `block` in logs: its name, and each form of its usage key."""
        if not block.name:
            return []
        keys = format_usage_keys(self._org, self._number, self._run, block.kind, block.name)
        return [block.name, *keys]

    def _iterate_children(self, parent: _Block) -> Iterator[_Block]:
        for element in parent.element:
            if get_local_name(element) in _SETTING_TAGS:
                continue
            if not (block := self._load_block(element, parent.ancestor_paths, parent.depth + 1)):
                continue
            access = _merge_group_access(parent.group_access, block.decode_setting("group_access"))
            block = replace(block, group_access=access)
            is_included = self._context.selection.is_included(block.label, element.get("url_name"))
            if self._is_hidden(block, parent) and not is_included:
                noun = {"chapter": "module", "sequential": "lecture", "vertical": "unit"}
                self._skip_report.record_skip(
                    noun.get(block.kind, "component"), HIDDEN_REASON, block.label
                )
            else:
                yield block

    def _is_hidden(self, block: _Block, parent: _Block) -> bool:
        # Only the course can be both visited and staff-only. Its children inherit the setting.
        staff_only = block.get_setting(_STAFF_ONLY) or parent.get_setting(_STAFF_ONLY)
        release_time = parse_release_time(block.get_setting("start"))
        return (
            "true" in (staff_only.lower(), block.get_setting("hide_from_toc").lower())
            or not self._partitions.admits_learners(block.group_access)
            or is_postponed_indefinitely(release_time, self._course_start)
        )

    def _load_block(
        self, element: Element, ancestor_paths: tuple[str, ...], depth: int
    ) -> _Block | None:
        """Load the block that `element` defines inline or points to."""
        self._block_count += 1
        if self._block_count > MAX_BLOCKS or depth > MAX_DEPTH:
            raise InputError(
                f"{self._bundle.display_path}: has more than {MAX_BLOCKS:,} blocks, or nests "
                f"them more than {MAX_DEPTH} deep. Export the course from Studio again."
            )
        kind, name = get_local_name(element), element.get("url_name") or element.get("slug") or ""
        settings: dict[str, Any] = _get_attributes(element)
        path = None
        if kind == "include":
            path = settings.get("file")
        elif kind != "html" and "filename" in settings:
            path = f"{kind}/{settings['filename']}.xml"
        elif name and not len(element) and not (element.text or "").strip():
            path = f"{kind}/{name.replace(':', '/')}.xml"
            if settings.keys() - {"url_name", "org", "course"} and not self._bundle.get_file(path):
                path = None  # an inline block, not a pointer
        if path in ancestor_paths:
            self._skip_report.record_skip(
                "pointer", "leading back to a block around it", path or ""
            )
            return None
        if path and (file := self._bundle.get_file(path)):
            element, ancestor_paths = read_xml(file), (*ancestor_paths, path)
            if kind == "include":
                return self._load_block(element, ancestor_paths, depth + 1)
        elif path and kind == "html":
            settings["filename"] = name.replace(":", "/")
        elif path and kind in _CONTAINERS | {"course", "video", "include"}:
            self._context.report_missing_file(path)
            return None
        policy = self._policy.get(f"{kind}/{name}")
        settings = (
            _get_attributes(element) | settings | (policy if isinstance(policy, dict) else {})
        )
        return _Block(kind, name, settings, element, ancestor_paths, depth)

    def _read_policy(self) -> dict[str, Any]:
        """Return the settings by block, which override those in the XML."""
        file = self._bundle.get_file(f"policies/{self._run}/policy.json")
        if not (file := file or self._bundle.get_file(f"policies/{self._run}.json")):
            return {}
        try:
            return dict(json.loads(read_bounded_text(file).strip() or "{}"))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{file}, row {getattr(error, 'lineno', 1)}: not a JSON object, and it may say "
                "what is hidden from learners. Fix that line, or export the course again."
            ) from error

    def _read_html(self, block: _Block) -> Prose | None:
        if name := block.get_setting("filename"):
            name = name.removesuffix(".html")
            # The body is next to the block's XML file; a colon in its name means a subdirectory.
            directory = posixpath.dirname(block.name.replace(":", "/"))
            paths = (posixpath.join("html", directory, name), f"html/{name}", name)
            file = self._find_first_file(f"{path}.html" for path in paths)
            return self._context.load_document(file, f"html/{name}.html")
        return _read_inline_html(block.element, self._bundle.display_path)

    def _read_transcript(self, video: _Block) -> Prose | None:
        """Read the transcript in the course language, else in English, else the first."""
        tracks = [
            Track(f"static/{file.name}", language, file)
            for language, names in _list_transcript_names(video).items()
            if (file := self._find_first_file(f"static/{name}" for name in names))
        ]
        if prose := self._transcripts.read_transcript(tracks):
            return prose.fill_anchors(url=_find_video_url(video))
        self._skip_report.record_skip("video", "with no transcript", video.label)
        return None

    def _find_first_file(self, paths: Iterator[str]) -> SourceFile | None:
        return next(filter(None, map(self._bundle.get_file, paths)), None)


def _get_attributes(element: Element) -> dict[str, Any]:
    return {str(name): value for name, value in element.items()}


def _list_video_ids(video: _Block) -> list[str]:
    speed_entries = video.get_setting("youtube").split(",")
    return [
        *(video.get_setting(name) for name in ("sub", "youtube_id_1_0", "edx_video_id")),
        *(entry.rpartition(":")[2].strip() for entry in speed_entries),
    ]


def _find_video_url(video: _Block) -> str:
    """Return the address of the YouTube video at normal speed, else of the first video file."""
    speed_entry = re.search(r"(?:^|,)\s*1\.0+:([\w-]+)", video.get_setting("youtube"))
    youtube_id = video.get_setting("youtube_id_1_0") or (speed_entry[1] if speed_entry else "")
    sources = video.decode_setting("html5_sources")
    urls = [
        format_youtube_url(youtube_id),
        *(sources if isinstance(sources, list) else ()),
        *(source.get("src") for source in video.element.iter("source")),
        *(encoding.get("url") for encoding in video.element.iter("encoded_video")),
    ]
    return next((url for url in urls if isinstance(url, str) and url.startswith("http")), "")


def _list_transcript_names(video: _Block) -> dict[str, list[str]]:
    """Return, by language, the candidate file names in ``static/`` of all Open edX releases."""
    declared = video.decode_setting("transcripts")
    language_names = list(declared.items()) if isinstance(declared, dict) else []
    for entry in video.element.iter("transcript"):
        language = entry.get("language") or entry.get("language_code") or "en"
        stored = f"{video.get_setting('edx_video_id')}-{language}.{entry.get('file_format', 'srt')}"
        language_names.append((language, entry.get("src") or entry.get("file_name") or stored))
    sources = re.findall(r"([^/\"]+)\.\w+\"", video.get_setting("html5_sources")[:10_000])
    ids = list(filter(None, (*_list_video_ids(video), *sources)))
    names = {"en": [f"subs_{id_}.srt.sjson" for id_ in ids]}
    for language, name in language_names:
        name = str(name).removeprefix("/static/")
        converted = [f"{language}_subs_{id_}.srt.sjson" for id_ in ids]
        names[language] = [
            name,
            _INVALID_ASSET_CHARACTER.sub("_", name),
            *names.get(language, converted),
        ]
    tracks = (
        video.get_setting("track"),
        *(track.get("src", "") for track in video.element.iter("track")),
    )
    names["en"] += [track.removeprefix("/static/") for track in tracks if track]
    return names


def _read_inline_html(element: Element, source: str) -> Prose:
    """Read an ``<html>`` block, which holds child elements or escaped HTML."""
    if len(element):
        return extract_html_prose(element)
    return extract_html_prose(parse_html(element.text or "", source))


def _merge_group_access(inherited: GroupAccess, setting: object) -> GroupAccess:
    """Intersect a block's decoded `setting` with its parent's. An empty list restricts nothing."""
    if not isinstance(setting, dict):
        return inherited
    merged = dict(inherited)
    for partition_id, group_ids in setting.items():
        if group_ids and isinstance(group_ids, list):
            permitted = set(map(str, group_ids))
            merged[partition_id] = permitted & inherited.get(partition_id, permitted)
    return merged


class _Partitions:
    """The groups of a course's decoded ``user_partitions`` setting."""

    def __init__(self, setting: object) -> None:
        self._learner_groups: GroupAccess = {
            str(partition.get("id")): {
                str(group.get("id"))
                for group in groups
                if classify_group(str(group.get("name", ""))) is not Audience.STAFF
            }
            for partition in _filter_objects(setting)
            if partition.get("active", True)
            and (groups := _filter_objects(partition.get("groups")))
        }

    def admits_learners(self, access: GroupAccess) -> bool:
        """Return whether each partition in `access` permits an existing non-staff group.

        Enrollment tracks and teams are partitions that the export does not list.
        """
        return all(
            not group_ids.isdisjoint(self._learner_groups.get(partition_id, group_ids))
            for partition_id, group_ids in access.items()
        )


def _filter_objects(value: object) -> list[dict[str, object]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
