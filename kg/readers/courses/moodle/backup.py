"""Moodle backups: a section is a module, and a page, book, lesson or file a lecture."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum

from kg.errors import InputError
from kg.readers.bundles import MAX_DEPTH, Bundle
from kg.readers.courses.answer_keys import omit_answer_keys, skip_if_answer_key
from kg.readers.courses.moodle.access import AccessRules
from kg.readers.courses.moodle.content import ContentReader, FileArea
from kg.readers.courses.moodle.fields import get_field, get_integer
from kg.readers.courses.outline import (
    MIN_PAGE_LENGTH,
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
    build_text_frame,
)
from kg.readers.documents.markup import read_xml
from kg.readers.documents.prose import Element, Prose
from kg.readers.documents.visibility import HIDDEN_REASON

_CONTENT_PAGE = "20"  # a lesson's other pages are questions and jumps
_READ_KINDS = ("page", "book", "lesson", "resource", "folder", "label", "glossary", "subsection")
_MAX_TITLE_LENGTH = 100


class _Access(IntEnum):
    """A section's visibility. A child has the maximum of its own and its parent's."""

    VISIBLE = 0
    BY_LINK = 1  # a hidden section, whose activities can still be made available
    DENIED = 2


def is_moodle_backup(bundle: Bundle) -> bool:
    """Return whether `bundle` is the root of a backup of any Moodle version."""
    return bool(bundle.get_file("moodle_backup.xml") or bundle.get_file("moodle.xml"))


def read_moodle_backup(context: ReaderContext) -> CourseExport:
    """Read the visible sections in order. Users, posts, grades and logs are never opened."""
    backup = _BackupReader(context)
    course = omit_answer_keys(context, backup.read_course())
    concepts = build_text_frame(backup.glossary.values(), "name", "description", "aliases")
    return CourseExport([course], {"concepts": concepts.with_columns(id="name")})


class _BackupReader:
    def __init__(self, context: ReaderContext) -> None:
        self._context, self._bundle, self._skip_report = (
            context,
            context.bundle,
            context.skip_report,
        )
        self.glossary: dict[str, tuple[str, str, str]] = {}
        if not (index := self._bundle.get_file("moodle_backup.xml")):
            raise InputError(
                f"{self._bundle.display_path}: is a backup of Moodle 1. Restore it in a newer "
                "Moodle, and back it up again."
            )
        self._index = read_xml(index)
        course_file = self._bundle.get_file("course/course.xml")
        self._course = read_xml(course_file) if course_file else self._index
        self._rules = AccessRules(self._bundle)
        self._content = ContentReader(context, get_field(self._course, "lang"))
        self._activities = {
            get_field(entry, "moduleid"): entry
            for entry in self._index.iterfind("information/contents/activities/activity")
        }
        self._stealth_activities: dict[str, Element] = {}
        section_entries = self._index.iterfind("information/contents/sections/section")
        paths = [f"{get_field(entry, 'directory')}/section.xml" for entry in section_entries]
        paths = paths or [
            p for p in self._bundle.files if re.fullmatch(r"sections/.*/section.xml", p)
        ]
        sections = [root for root in map(self._context.load_xml, paths) if root is not None]
        self._sections = sorted(sections, key=lambda section: get_integer(section, "number"))
        self._subsections = {
            get_field(section, "itemid"): section
            for section in sections
            if get_field(section, "component") == "mod_subsection"
        }
        self._subsection_depth = 0
        self._activity_ids_by_section: dict[str | None, list[str]] = defaultdict(list)
        for id_, entry in self._activities.items():
            self._activity_ids_by_section[get_field(entry, "sectionid")].append(id_)

    def read_course(self) -> OutlineCourse:
        modules = []
        for section in self._sections:
            if get_field(section, "component") != "mod_subsection":
                lectures = list(self._read_section(section, _Access.VISIBLE))
                if self._get_access(section) is _Access.VISIBLE:
                    modules.append(OutlineModule(self._get_section_title(section), lectures))
        modules.append(OutlineModule(None, list(self._read_remaining_activities())))
        short_name, full_name = (
            get_field(self._course, name)
            or get_field(self._index, f"information/original_course_{name}")
            for name in ("shortname", "fullname")
        )
        return OutlineCourse(
            short_name or self._bundle.name,
            self._content.read_title(full_name),
            modules,
            self._content.read_text(self._course, "summary").text,
        )

    def _read_remaining_activities(self) -> Iterator[OutlineLecture]:
        """Read what a partial backup has outside sections, then the linked stealth activities."""
        while self._subsections:
            section = self._subsections.pop(next(iter(self._subsections)))
            yield from self._read_section(section, _Access.VISIBLE)
        for id_ in list(self._activities):
            yield from self._read_activity(id_, _Access.VISIBLE, [])
        for id_ in self._content.linked_activity_ids:  # grows as the linked activities are read
            if (entry := self._stealth_activities.pop(id_, None)) is not None:
                self._activities[id_] = entry
                yield from self._read_activity(id_, _Access.VISIBLE, [])
        for entry in self._stealth_activities.values():
            self._skip_report.record_skip("item", HIDDEN_REASON, self._get_title(entry, "title"))

    def _get_access(self, section: Element) -> _Access:
        if self._context.selection.is_included(self._get_title(section, "name")):
            return _Access.VISIBLE
        if not self._rules.is_available(section):
            return _Access.DENIED
        return _Access.BY_LINK if get_field(section, "visible") == "0" else _Access.VISIBLE

    def _read_section(self, section: Element, parent_access: _Access) -> Iterator[OutlineLecture]:
        access = max(parent_access, self._get_access(section))
        if access is not _Access.VISIBLE:
            self._skip_report.record_skip(
                "section", HIDDEN_REASON, self._get_title(section, "name")
            )
        sequence_ids = re.findall(r"\d+", get_field(section, "sequence"))
        labels: list[tuple[Element, FileArea]] = []
        ids = (*sequence_ids, *self._activity_ids_by_section.get(section.get("id"), ()))
        lectures = [lecture for id_ in ids for lecture in self._read_activity(id_, access, labels)]
        if access is _Access.VISIBLE:
            yield from self._read_course_page(section, labels)
        yield from lectures

    def _read_course_page(
        self, section: Element, labels: list[tuple[Element, FileArea]]
    ) -> Iterator[OutlineLecture]:
        """Yield the summary and `labels` as a lecture, if they are long or have a transcript."""
        title, id_ = self._get_section_title(section), section.get("id", "")
        previous_count = self._content.transcripts.transcript_count
        summary = self._content.read_text(section, "summary", FileArea("", "section", id_))
        texts = [self._content.read_text(label, "intro", area) for label, area in labels]
        prose = Prose.concatenate([summary, *texts])
        has_transcript = self._content.transcripts.transcript_count > previous_count
        if len(prose.text) >= MIN_PAGE_LENGTH or (has_transcript and prose.text):
            yield OutlineLecture(f"section-{id_}", title, prose)
        else:
            count = len(labels) + (summary.text not in ("", title))
            self._skip_report.record_skip("short text", "on the course page", title, count)

    def _get_section_title(self, section: Element) -> str:
        """Return the name, else the summary's first line, where older courses have it."""
        if name := self._get_title(section, "name"):
            return name
        first_line = self._content.read_text(section, "summary").text.partition("\n")[0]
        if 0 < len(first_line) <= _MAX_TITLE_LENGTH:
            return first_line
        return f"Section {get_field(section, 'number')}"

    def _read_activity(
        self, id_: str, access: _Access, labels: list[tuple[Element, FileArea]]
    ) -> Iterator[OutlineLecture]:
        """Yield the lectures of the activity `id_`, or append it to `labels` if it is a label."""
        if (entry := self._activities.pop(id_, None)) is None:
            return
        kind, title = get_field(entry, "modulename"), self._get_title(entry, "title")
        directory = get_field(entry, "directory") or f"activities/{kind}_{id_}"
        if (settings := self._context.load_xml(f"{directory}/module.xml")) is None:
            return
        if (
            get_field(settings, "visible") == "0"
            or not self._rules.is_available(settings)
            or not self._rules.has_view_capability(directory, kind)
        ):
            access = _Access.DENIED
        if self._context.selection.is_included(title, id_):
            access = _Access.VISIBLE
        if access is _Access.BY_LINK and kind != "subsection":
            self._stealth_activities[id_] = entry
        elif access is _Access.DENIED and kind != "subsection":
            self._skip_report.record_skip("item", HIDDEN_REASON, title)
        elif kind not in _READ_KINDS:
            self._skip_report.record_skip("item", f"of the type {kind}, which is not read", title)
        elif (root := self._context.load_xml(f"{directory}/{kind}.xml")) is not None and len(root):
            body, context_id = root[0], root.get("contextid", "")
            if kind == "subsection":
                yield from self._read_subsection(body.get("id", ""), access)
            elif kind == "label":
                labels.append((body, FileArea(context_id, "intro")))
            elif kind == "glossary":
                self._add_glossary(body)
            else:
                intro = self._content.read_text(body, "intro", FileArea(context_id, "intro"))
                pieces = self._read_content(kind, body, context_id, title)
                if pieces or len(intro.text) >= MIN_PAGE_LENGTH:
                    title = self._get_title(body, "name") or title
                    keys = [id_, title, get_field(settings, "idnumber")]
                    site_url = get_field(self._index, "information/original_wwwroot").rstrip("/")
                    url = site_url and f"{site_url}/mod/{kind}/view.php?id={id_}"
                    yield OutlineLecture(id_, title, Prose.concatenate([intro, *pieces]), keys, url)

    def _read_subsection(self, instance_id: str, access: _Access) -> Iterator[OutlineLecture]:
        if (section := self._subsections.pop(instance_id, None)) is not None:
            self._subsection_depth += 1
            if self._subsection_depth > MAX_DEPTH:
                raise InputError(
                    f"{self._bundle.display_path}: nests subsections more than {MAX_DEPTH} deep. "
                    "Back the course up again."
                )
            yield from self._read_section(section, access)
            self._subsection_depth -= 1

    def _read_content(self, kind: str, body: Element, context_id: str, title: str) -> list[Prose]:
        area = FileArea(context_id, "content")
        if kind == "page":
            return [self._content.read_text(body, "content", area)]
        if kind == "book":
            return [Prose.concatenate(self._read_chapters(body, context_id))]
        if kind == "lesson":
            return [Prose.concatenate(self._read_lesson_pages(body, context_id))]
        return self._content.read_documents(area, title, has_main_file=kind == "resource")

    def _read_chapters(self, book: Element, context_id: str) -> Iterator[Prose]:
        is_parent_hidden = False
        chapters = book.iterfind("chapters/chapter")
        for chapter in sorted(chapters, key=lambda chapter: get_integer(chapter, "pagenum")):
            is_hidden, title = (
                get_field(chapter, "hidden") == "1",
                self._get_title(chapter, "title"),
            )
            if get_field(chapter, "subchapter") != "1":
                is_parent_hidden = is_hidden
            if is_hidden or is_parent_hidden:
                self._skip_report.record_skip("book chapter", HIDDEN_REASON, title)
            elif not skip_if_answer_key(self._context, title, "book chapter"):
                area = FileArea(context_id, "chapter", chapter.get("id", ""))
                yield from (
                    Prose.from_heading(title),
                    self._content.read_text(chapter, "content", area).fill_anchors(heading=title),
                )

    def _read_lesson_pages(self, lesson: Element, context_id: str) -> Iterator[Prose]:
        """Follow the linked list of pages. Pages that it does not reach come last."""
        pages = {page.get("id", ""): page for page in lesson.iterfind("pages/page")}
        for id_ in sorted(pages, key=lambda id_: get_integer(pages[id_], "prevpageid") != 0):
            while (page := pages.pop(id_, None)) is not None:
                title = self._get_title(page, "title")
                if get_field(page, "qtype") in (_CONTENT_PAGE, ""):
                    area = FileArea(context_id, "page_contents", id_)
                    yield Prose.from_heading(title)
                    yield self._content.read_text(page, "contents", area).fill_anchors(
                        heading=title
                    )
                elif get_integer(page, "qtype") < int(_CONTENT_PAGE):
                    self._skip_report.record_skip("lesson question", "with any answers", title)
                id_ = get_field(page, "nextpageid")

    def _add_glossary(self, glossary: Element) -> None:
        for entry in glossary.iterfind("entries/entry"):
            name = self._get_title(entry, "concept")
            # Entries by learners may contain personal data.
            if "0" in (get_field(entry, "approved"), get_field(entry, "teacherentry")):
                self._skip_report.record_skip("glossary item", "by a learner or not approved")
            elif name:
                aliases = "|".join(
                    self._content.read_title(alias.text or "") for alias in entry.iter("alias_text")
                )
                row = name, self._content.read_text(entry, "definition").text, aliases
                self.glossary.setdefault(name.casefold(), row)

    def _get_title(self, record: Element, name: str) -> str:
        return self._content.read_title(get_field(record, name))
