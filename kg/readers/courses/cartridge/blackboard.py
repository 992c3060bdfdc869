"""Blackboard Learn exports: a top-level folder is a module, and an item or file a lecture."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from kg.errors import InputError
from kg.io.files import SourceFile
from kg.readers.bundles import MAX_DEPTH, MEDIA_SUFFIXES, RECORDING_SUFFIXES, Bundle, get_suffix
from kg.readers.courses.answer_keys import omit_answer_keys, skip_if_answer_key
from kg.readers.courses.audience import is_postponed_indefinitely, parse_release_time
from kg.readers.courses.cartridge.manifest import MANIFEST_PATH, ManifestReader
from kg.readers.courses.outline import (
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
    build_course_page,
)
from kg.readers.documents.formats import parse_plain_text
from kg.readers.documents.markup import extract_html_prose, parse_html, read_xml
from kg.readers.documents.prose import Element, Prose
from kg.readers.documents.visibility import HIDDEN_REASON

_FILE_ATTRIBUTE = "{http://www.blackboard.com/content-packaging/}file"
_HANDLER_PREFIX = "resource/x-bb-"
_DOCUMENT_HANDLERS = ("", "document", "file", "blankpage")
_FOLDER_HANDLERS = ("folder", "lesson")
_WRAPPER_TITLES = ("ROOT", "--TOP--")
_ULTRA_BODY_TITLE = "ultraDocumentBody"  # Ultra stores a document as a folder with this child
_MENU_LABEL = re.compile(r"COURSE_DEFAULT\.(\w+)\..*")
_STORED_FILE = re.compile(r"csfiles/.*__(xid-\d+_\d+)\.\w+")


def is_blackboard_export(bundle: Bundle) -> bool:
    """Return whether the manifest is in Blackboard's own format rather than a Common Cartridge."""
    if not (file := bundle.get_file(MANIFEST_PATH)):
        return False
    try:
        return read_xml(file).find(f"{{*}}resources/{{*}}resource[@{_FILE_ATTRIBUTE}]") is not None
    except InputError:  # the cartridge reader reports a malformed manifest
        return False


def read_blackboard_export(context: ReaderContext) -> CourseExport:
    """Read the available content. Users, posts, tests and grades are never opened."""
    return CourseExport([omit_answer_keys(context, _BlackboardReader(context).read_course())])


class _BlackboardReader(ManifestReader):
    def read_course(self) -> OutlineCourse:
        modules: dict[Element | None, OutlineModule] = {}
        for item in self._manifest.iterfind("{*}organizations/{*}organization[1]/{*}item"):
            for parent, lecture in self._read_item(item, None, 0):
                title = None if parent is None else _get_title(parent)
                modules.setdefault(parent, OutlineModule(title, [])).lectures.append(lecture)
        course_id, title = self._bundle.name, ""
        for id_, resource in self._resources.items():
            if resource.get("type") == "course/x-bb-coursesetting":
                if (settings := self._read_record(id_)) is not None:
                    course_id = _get_value(settings, "COURSEID") or course_id
                    title = _get_value(settings, "TITLE")
                break
        return OutlineCourse(course_id, title, list(modules.values()))

    def _read_item(
        self, item: Element, module: Element | None, depth: int, is_parent_hidden: bool = False
    ) -> Iterator[tuple[Element | None, OutlineLecture]]:
        """Yield the lectures at and below `item`, each with the item of its `module`.

        `depth` is the number of items above `item`.
        """
        if depth > MAX_DEPTH:
            raise InputError(
                f"{self._bundle.display_path}: nests items more than {MAX_DEPTH} "
                "deep. Export it again."
            )
        id_, title = item.get("identifierref", ""), _get_title(item)
        if (record := self._read_record(id_)) is None:
            return
        children = item.findall("{*}item")
        if (is_parent_hidden or not _is_available(record)) and not self._is_included(item):
            subtree = list(item.iter("{*}item"))
            has_included = any(map(self._is_included, subtree))
            self._skip_report.record_skip(
                "item", HIDDEN_REASON, title, has_included or len(subtree)
            )
            for child in children if has_included else ():
                yield from self._read_item(child, module, depth + 1, is_parent_hidden=True)
            return
        handler = _get_value(record, "CONTENTHANDLER").removeprefix(_HANDLER_PREFIX)
        if record.tag == "COURSETOC" or handler in _FOLDER_HANDLERS or children:
            is_document = any(_get_title(child) == _ULTRA_BODY_TITLE for child in children)
            is_top_level = module is None or not _has_parent_item(module)  # a menu entry
            if title not in _WRAPPER_TITLES and is_top_level and not is_document:
                module = item
            for lecture in build_course_page(
                self._skip_report, id_, title, self._read_body(record)
            ):
                yield module, lecture
        elif handler not in _DOCUMENT_HANDLERS:
            self._skip_report.record_skip(
                "item", f"of the type {handler}, which is not read", title
            )
        else:
            if title == _ULTRA_BODY_TITLE and (parent := item.getparent()) is not None:
                title = _get_title(parent)
            prose = Prose.concatenate(
                [self._read_body(record), *self._read_attachments(id_, record)]
            )
            if prose.text:
                yield module, OutlineLecture(id_, title, prose, [id_, record.get("id", ""), title])
            else:
                self._skip_report.record_skip("item", "with no lecture text", title)
        for child in children:
            yield from self._read_item(child, module, depth + 1)

    def _is_included(self, item: Element) -> bool:
        return self._context.selection.is_included(_get_title(item), item.get("identifierref"))

    def _read_body(self, record: Element) -> Prose:
        text = record.findtext("BODY/TEXT") or ""
        if _get_value(record, "BODY/TYPE") == "P":
            return parse_plain_text(text)
        return extract_html_prose(parse_html(text, self._bundle.display_path))

    def _read_attachments(self, id_: str, record: Element) -> Iterator[Prose | None]:
        for entry in record.iterfind("FILES/FILE"):
            path = (entry.findtext("NAME") or "").strip().lstrip("/")
            file = self._stored_files.get(path) or self._bundle.get_file(posixpath.join(id_, path))
            name = _get_value(entry, "LINKNAME") or path
            suffix = get_suffix(file.name if file else name)
            if suffix in RECORDING_SUFFIXES:
                self._skip_report.record_skip("video", "with no transcript", name)
            elif suffix not in MEDIA_SUFFIXES and not skip_if_answer_key(self._context, name):
                yield self._context.load_document(file, name)

    @cached_property
    def _stored_files(self) -> dict[str, SourceFile]:
        """The files of the content collection, by their "xid-123_1" identifier."""
        return {
            match[1]: file
            for path, file in self._bundle.files.items()
            if (match := _STORED_FILE.fullmatch(path))
        }

    def _read_record(self, id_: str) -> Element | None:
        resource = self._resources.get(id_)
        path = id_ if resource is None else resource.get(_FILE_ATTRIBUTE, id_)
        return self._context.load_xml(path)


def _is_available(record: Element) -> bool:
    flags = (_get_value(record, f"FLAGS/{name}").lower() for name in ("ISAVAILABLE", "ISENABLED"))
    release_time = parse_release_time(_get_value(record, "DATES/START"))
    return "false" not in flags and not is_postponed_indefinitely(release_time)


def _has_parent_item(item: Element) -> bool:
    return next(item.iterancestors("{*}item"), None) is not None


def _get_title(item: Element) -> str:
    title = (item.findtext("{*}title") or "").strip()
    return match[1] if (match := _MENU_LABEL.fullmatch(title)) else title


def _get_value(record: Element, path: str) -> str:
    element = record.find(path)
    return "" if element is None else element.get("value", "").strip()
