"""A course as MIT OpenCourseWare offers it for download."""

import json
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from natsort import natsort_key

from kg.io.files import SourceFile, read_prefix
from kg.readers.bundles import Bundle, get_suffix
from kg.readers.courses.answer_keys import ANSWERS, is_answer_key
from kg.readers.courses.directory.contents.site import as_list, get_string, get_value, join_path
from kg.readers.courses.directory.private_files import normalize_words
from kg.readers.courses.directory.versions import OTHER_FORMAT, compute_shingles, is_repetition
from kg.readers.courses.outline import (
    MIN_PAGE_LENGTH,
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
)
from kg.readers.documents.formats import DOCUMENT_READERS
from kg.readers.documents.markup import extract_html_prose, parse_html, read_bounded_text
from kg.readers.documents.prose import Prose
from kg.readers.selection import EXCLUDED
from kg.urls import format_youtube_url

_NOT_A_LECTURE = "other than lecture videos and notes"
_LECTURE_TYPE = re.compile(r"lecture|recitation (notes|videos)|textbook", re.I)
_ADMINISTRATIVE = re.compile(
    r"\b(syllabus|calendar|instructor insights?|assignments?|exams?|quiz(zes)?|problem sets?"
    r"|readings|related resources|resource index|download|projects?|tools|removed clips)\b",
    re.I,
)
_LECTURE_NUMBER = re.compile(
    r"(?<![a-z])(?:lecture|lec|session|ses|class|l)[ _#-]*(\d{1,3})\b", re.I
)


@dataclass
class _Item:
    """A page or a resource: a directory with a ``data.json``."""

    directory: str
    metadata: dict[str, Any]

    @property
    def title(self) -> str:
        return get_string(self.metadata, "title") or posixpath.basename(self.directory)

    @property
    def types(self) -> str:
        return ", ".join(map(str, as_list(self.metadata.get("learning_resource_types"))))

    @property
    def is_video(self) -> bool:
        return get_string(self.metadata, "resource_type", "resourcetype") == "Video"

    @property
    def video_id(self) -> str:
        return get_string(self.metadata, "youtube_key") or get_string(
            self.metadata.get("video_metadata"), "youtube_id"
        )

    @property
    def number(self) -> int | None:
        match = _LECTURE_NUMBER.search(normalize_words(self.title)) or re.match(
            r"(\d{1,3})\. ", self.title
        )
        return int(match[1]) if match else None

    @property
    def url(self) -> str:
        """The address of the video on YouTube, or of the file on OCW's site; "" if unknown."""
        if self.is_video:
            return format_youtube_url(self.video_id)
        path = get_string(self.metadata, "file")
        return f"https://ocw.mit.edu{path}" if path.startswith("/courses/") else ""

    def list_file_names(self) -> list[str]:
        """Return the names in ``static_resources`` that hold the text, the preferred one first."""
        video_files = self.metadata.get("video_files")
        urls = []
        for kind in ("captions", "transcript"):
            tracks = as_list(get_value(video_files, f"video_{kind}_resources"))
            tracks = sorted(tracks, key=lambda track: get_string(track, "language") != "en")
            urls += [get_string(self.metadata, f"{kind}_file")]
            urls += [get_string(video_files, f"video_{kind}_file")]
            urls += [get_string(track, "file") for track in tracks]
        names = map(posixpath.basename, [*urls, get_string(self.metadata, "file")])
        return [unquote(name) for name in names if get_suffix(name) in DOCUMENT_READERS]


def is_ocw_download(bundle: Bundle) -> bool:
    """Return whether `bundle` has the course-level ``data.json`` of an OCW download."""
    file = bundle.get_file("data.json")
    return bool(
        file
        and any(path.startswith(("resources/", "pages/")) for path in bundle.files)
        and '"course_title"' in read_prefix(file)[0]
    )


def read_ocw_download(context: ReaderContext) -> CourseExport:
    """Read the videos and lecture notes, or the pages of a course that has neither."""
    bundle = context.bundle
    items = _load_items(context)
    modules_by_directory = _follow_links(context, items)
    resources = [item for item in items.values() if item.directory.startswith("resources/")]
    selected = _drop_clips([item for item in resources if _is_selected(item, context)], context)
    link_order = {directory: index for index, directory in enumerate(modules_by_directory)}
    selected.sort(key=lambda item: link_order.get(item.directory, len(link_order)))
    is_linked = any(item.directory in link_order for item in selected)
    origin = "the links in its pages" if is_linked else "content_map.json"
    if not is_linked and any(item.number is not None for item in selected):
        selected.sort(key=lambda item: (item.number is None, item.number, natsort_key(item.title)))
        origin = "the lectures' numbers"
    lectures = _read_resources(selected, context)
    if not lectures:
        pages = [items[path] for path in link_order if path in items and path.startswith("pages/")]
        pages += [
            item
            for item in items.values()
            if item.directory.startswith("pages/") and item.directory not in link_order
        ]
        lectures = [(page, lecture) for page in pages if (lecture := _read_page(page, context))]
        origin = "the links in its pages"
    if sum(bool(modules_by_directory.get(item.directory)) for item, _ in lectures) * 2 < len(
        lectures
    ):
        modules_by_directory = {}  # A few pages with subpages do not make units.
    modules: list[OutlineModule] = []
    for item, lecture in _sort_numbered(lectures):
        title = modules_by_directory.get(item.directory)
        if not modules or modules[-1].title != title:
            modules.append(OutlineModule(title, []))
        modules[-1].lectures.append(lecture)
    metadata = _load_json(bundle.get_file("data.json"), context)
    title = get_string(metadata, "course_title") or bundle.name
    course = OutlineCourse(bundle.name, title, modules, get_string(metadata, "course_description"))
    return CourseExport([course], order_origin=origin)


def _sort_numbered(
    lectures: list[tuple[_Item, OutlineLecture]],
) -> list[tuple[_Item, OutlineLecture]]:
    """Sort the uniquely numbered lectures among themselves, since a page may link ahead."""
    numbered = [pair for pair in lectures if pair[0].number is not None]
    if len({item.number for item, _ in numbered}) < len(numbered):
        return lectures
    ordered = iter(sorted(numbered, key=lambda pair: pair[0].number or 0))
    return [pair if pair[0].number is None else next(ordered) for pair in lectures]


def _load_json(file: SourceFile | None, context: ReaderContext) -> dict[str, Any]:
    if file is None:
        return {}
    try:
        content = json.loads(read_bounded_text(file))
    except ValueError, RecursionError:
        context.skip_report.record_skip("file", "with invalid JSON", str(file))
        return {}
    return content if isinstance(content, dict) else {}


def _load_items(context: ReaderContext) -> dict[str, _Item]:
    """Return the pages and resources by directory, in the order of ``content_map.json``."""
    bundle = context.bundle
    mapped_paths = _load_json(bundle.get_file("content_map.json"), context).values()
    paths = [path.lstrip("/") for path in mapped_paths if isinstance(path, str)]
    return {
        posixpath.dirname(path): _Item(
            posixpath.dirname(path), _load_json(bundle.files[path], context)
        )
        for path in dict.fromkeys([*paths, *sorted(bundle.files, key=natsort_key)])
        if path.endswith("/data.json") and path in bundle.files
    }


def _follow_links(context: ReaderContext, items: dict[str, _Item]) -> dict[str, str | None]:
    """Return the module title of each page and resource, in the order of the menu and its pages."""
    videos = defaultdict(list)
    for item in items.values():
        if item.video_id:
            videos[item.video_id].append(item.directory)

    def list_links(directory: str) -> list[str]:
        file = context.bundle.get_file(posixpath.join(directory, "index.html"))
        if file:
            html = read_bounded_text(file)
        else:
            html = get_string(items[directory].metadata, "content") if directory in items else ""
        links = []
        for element in parse_html(html, file or directory).iter():
            target = unquote(element.get("href") or "").partition("#")[0]
            links.append(join_path(directory, target.removesuffix("index.html")))
            attributes = " ".join(element.get(name) or "" for name in ("data-setup", "src"))
            for video_id in re.findall(r"/embed/([\w-]+)", attributes.replace("\\", "")):
                links += videos.get(video_id, [])
        return list(dict.fromkeys(links))

    sections = ("pages/", "video_galleries/", "lists/")
    pages = [link for link in list_links("") if link.startswith(sections)]
    # The pages that only list all resources come last, so that they decide no module.
    pages.sort(key=lambda page: bool(_ADMINISTRATIVE.search(normalize_words(page))))
    titles: dict[str, str | None] = {}
    for page in pages:
        parent = items.get("/".join(page.split("/")[:2]))
        has_siblings = parent and sum(path.startswith(f"{parent.directory}/") for path in pages) > 1
        title = parent.title if parent and has_siblings else None
        for link in (page, *(path for path in list_links(page) if path.startswith("resources/"))):
            titles.setdefault(link, title)
    return titles


def _is_selected(item: _Item, context: ReaderContext) -> bool:
    """Return whether `item` is teaching material, and record it as skipped otherwise."""
    names = (item.directory, posixpath.basename(item.directory), item.title)
    is_page = item.directory.startswith("pages/")
    if not (is_page or item.is_video or item.list_file_names()) or item.title.startswith("3play "):
        return False  # an image, or the caption file of a video
    if context.selection.is_excluded(*names):
        reason = EXCLUDED
    elif context.selection.is_included(*names):
        return True
    elif "Solutions" in item.types or (
        not item.is_video
        and item.number is None
        and is_answer_key([normalize_words(item.title)], (), str)
    ):
        reason = ANSWERS
    elif is_page:
        reason = _NOT_A_LECTURE * bool(_ADMINISTRATIVE.search(normalize_words(item.directory)))
    elif item.is_video:
        parent_title = get_string(item.metadata, "parent_title")
        reason = _NOT_A_LECTURE * ("Instructor Insights" in f"{item.types} {parent_title}")
    else:
        is_lecture = _LECTURE_TYPE.search(item.types) if item.types else item.number is not None
        reason = _NOT_A_LECTURE * (not is_lecture)
    if reason:
        context.skip_report.record_skip("page" if is_page else "resource", reason, item.title)
    return not reason


def _drop_clips(items: list[_Item], context: ReaderContext) -> list[_Item]:
    """Keep one resource for each video: the clips of a video all carry its whole transcript."""
    by_video: dict[str, list[_Item]] = defaultdict(list)
    for item in items:
        by_video[item.video_id or item.directory].append(item)
    unique_items = []
    for group in by_video.values():
        full_video, *clips = sorted(
            group, key=lambda item: (bool(item.metadata.get("end_time")), item.number is None)
        )
        unique_items.append(full_video)
        for clip in clips:
            context.skip_report.record_skip("video", "repeating a part of another", clip.title)
    # A textbook repeats the whole course, so it counts only if nothing else does.
    lectures = [
        item
        for item in unique_items
        if "Textbook" not in item.types or context.selection.is_included(item.directory, item.title)
    ]
    for item in unique_items:
        if lectures and item not in lectures:
            context.skip_report.record_skip("resource", _NOT_A_LECTURE, item.title)
    return lectures or unique_items


def _read_resources(
    items: list[_Item], context: ReaderContext
) -> list[tuple[_Item, OutlineLecture]]:
    """Read each resource. Notes join the only video that has their lecture number."""
    lectures = []
    for item in items:
        names = item.list_file_names()
        files = [
            file for name in names if (file := context.bundle.get_file(f"static_resources/{name}"))
        ]
        texts = (context.load_document(file, item.title) for file in files)
        if prose := next((text for text in texts if text and text.text), None):
            slug = posixpath.basename(item.directory)
            keys = [slug, item.title, item.video_id, *names]
            lectures.append((item, OutlineLecture(slug, item.title, prose, keys, item.url)))
        elif item.is_video:
            context.skip_report.record_skip("video", "with no transcript", item.title)
        elif not files:
            context.report_missing_file(names[0])
    videos = defaultdict(list)
    for item, lecture in lectures:
        if item.is_video and item.number is not None:
            videos[item.number].append(lecture)
    merged = []
    for item, lecture in lectures:
        matches = [] if item.is_video or item.number is None else videos[item.number]
        if len(matches) != 1:
            merged.append((item, lecture))
        elif is_repetition(lecture.prose.text, compute_shingles(matches[0].prose.text)):
            context.skip_report.record_skip("file", OTHER_FORMAT, item.title)
        else:
            notes = lecture.prose.fill_anchors(url=lecture.url)
            matches[0].prose = Prose.concatenate([matches[0].prose, notes])
            matches[0].keys += lecture.keys
    return merged


def _read_page(item: _Item, context: ReaderContext) -> OutlineLecture | None:
    if not _is_selected(item, context):
        return None
    prose = extract_html_prose(parse_html(get_string(item.metadata, "content"), item.directory))
    if len(prose.text) < MIN_PAGE_LENGTH:
        context.skip_report.record_skip("page", "with little more than links", item.title)
        return None
    return OutlineLecture(item.directory.removeprefix("pages/"), item.title, prose, [item.title])
