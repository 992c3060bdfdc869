"""IMS Common Cartridge 1.0 to 1.3, Canvas and Brightspace exports: a page is a lecture."""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from kg.io.files import SourceFile
from kg.readers.bundles import RECORDING_SUFFIXES, Bundle, get_suffix
from kg.readers.courses.answer_keys import omit_answer_keys
from kg.readers.courses.cartridge.canvas import FILE_DIRECTORY, CanvasSettings, is_page_unpublished
from kg.readers.courses.outline import (
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
    build_course_page,
)
from kg.readers.courses.tracks import Track, TranscriptReader, find_track_elements, get_url_path
from kg.readers.documents.formats import HTML_SUFFIXES
from kg.readers.documents.markup import extract_html_prose, parse_html, read_bounded_text, read_xml
from kg.readers.documents.prose import Element, Prose, get_local_name
from kg.readers.documents.visibility import HIDDEN_REASON

MANIFEST_PATH = "imsmanifest.xml"

_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_MATERIAL_TYPE = "{http://desire2learn.com/xsd/d2lcp_v2p0}material_type"
_FILE_BASE = re.compile(r"^\$IMS[-_]CC[-_]FILEBASE\$/?")
# Keyed by the prefix of a resource's type; its suffix is a version.
_NOUN_BY_RESOURCE_TYPE = {
    "imsdt": "discussion",
    "imswl": "web link",
    "imsqti": "assessment",
    "imsbasiclti": "external tool",
    "assignment": "assignment",
    "associatedcontent": "assignment",
    "contentlink": "web link",
}


def is_cartridge(bundle: Bundle) -> bool:
    """Return whether `bundle` has an IMS manifest at its root."""
    return bool(bundle.get_file(MANIFEST_PATH))


def read_cartridge(context: ReaderContext) -> CourseExport:
    """Read the pages and documents of each module, then the pages that are in no module."""
    return CourseExport([omit_answer_keys(context, _CartridgeReader(context).read_course())])


class ManifestReader:
    """The base of readers of a package whose manifest lists items and resources."""

    def __init__(self, context: ReaderContext) -> None:
        self._context, self._bundle, self._skip_report = (
            context,
            context.bundle,
            context.skip_report,
        )
        file = self._bundle.get_file(MANIFEST_PATH)
        assert file
        self._manifest = read_xml(file)
        self._resources = {
            resource.get("identifier", ""): resource
            for resource in self._manifest.iterfind("{*}resources/{*}resource")
        }


class _CartridgeReader(ManifestReader):
    """Reads one manifest. Elements are matched by local name: namespaces vary by version."""

    def __init__(self, context: ReaderContext) -> None:
        super().__init__(context)
        self._resource_ids = {
            file.display_path: id_
            for id_, resource in self._resources.items()
            if (file := self._find_file(_get_path(resource)))
        }
        self._canvas = CanvasSettings(self._bundle)
        language = self._manifest.findtext("{*}metadata/{*}lom/{*}general/{*}language") or ""
        self._transcripts = TranscriptReader(context, self._canvas.language or language)
        self._hidden_items: set[Element | None] = set()
        for item in self._manifest.iter("{*}item"):  # parents come first
            if context.selection.is_included(_get_title(item), item.get("identifier")):
                continue
            if item.getparent() in self._hidden_items or self._is_item_hidden(item):
                self._hidden_items.add(item)
        self._referenced_ids = set(self._canvas.track_ids)
        self._lectures: dict[str, OutlineLecture] = {}

    def read_course(self) -> OutlineCourse:
        items = self._manifest.findall("{*}organizations/{*}organization[1]/{*}item")
        # The profile has one root item, with no title. Some programs leave it out.
        if len(items) == 1 and not items[0].get("identifierref"):
            children = items[0].findall("{*}item")
            has_modules = any(child.find("{*}item") is not None for child in children)
            if has_modules or not _get_title(items[0]):
                items = children
        modules = []
        for number, item in enumerate(items, 1):
            is_module = self._is_container(item) or item.find("{*}item") is not None
            title = (_get_title(item) or f"Module {number}") if is_module else None
            lectures = list(self._read_items(item))
            if lectures or item not in self._hidden_items:
                modules.append(OutlineModule(title, lectures))
        modules.append(OutlineModule(None, list(self._read_unreferenced_pages())))

        metadata_path = "{*}metadata/{*}lom/{*}general/"
        titles = [
            self._manifest.findtext(metadata_path + "{*}title/*"),
            self._canvas.title,
            self._manifest.findtext("{*}organizations/{*}organization/{*}title"),
        ]
        return OutlineCourse(
            self._manifest.get("identifier") or self._bundle.name,
            next(filter(None, titles), self._bundle.name),
            modules,
            self._manifest.findtext(metadata_path + "{*}description/*") or "",
        )

    def _read_items(self, root_item: Element) -> Iterator[OutlineLecture]:
        for item in root_item.iter("{*}item"):
            id_, reference = item.get("identifier", ""), item.get("identifierref", "")
            title = _get_title(item)
            self._referenced_ids.add(reference)
            if item in self._hidden_items:
                self._skip_report.record_skip(
                    "module" if self._is_container(item) else "item", HIDDEN_REASON, title
                )
            elif self._is_container(item):
                description = self._read_description(item)
                yield from build_course_page(
                    self._skip_report, reference or id_, title, description
                )
            elif reference in self._lectures:
                self._lectures[reference].keys.append(id_)
                self._skip_report.record_skip("item", "repeating an earlier one", title)
            elif lecture := self._read_resource(reference, title):
                lecture.prose = Prose.concatenate([self._read_description(item), lecture.prose])
                lecture.keys.append(id_)
                self._lectures[reference] = lecture
                yield lecture

    def _read_description(self, item: Element) -> Prose:
        """Read the HTML that Brightspace shows with a module or topic."""
        text = item.get("description")
        return extract_html_prose(parse_html(text, self._bundle.display_path)) if text else Prose()

    def _read_unreferenced_pages(self) -> Iterator[OutlineLecture]:
        links = self._manifest.iter("{*}dependency", "{*}variant")
        self._referenced_ids.update(link.get("identifierref", "") for link in links)
        hidden_ids = {item.get("identifierref") for item in self._hidden_items if item is not None}
        hidden_paths = {
            _get_path(resource) for id_, resource in self._resources.items() if id_ in hidden_ids
        }
        for id_, resource in self._resources.items():
            path = _get_path(resource)
            if id_ in self._referenced_ids or path.startswith("course_settings/"):
                continue
            if path in hidden_paths or resource.get(_MATERIAL_TYPE) == "contentmodule":
                continue
            # A file in the file store is visible only through a link from a page.
            is_stored = get_suffix(path) not in HTML_SUFFIXES or path.startswith(FILE_DIRECTORY)
            if resource.get("type") == "webcontent" and is_stored:
                self._skip_report.record_skip("file", "in no module", posixpath.basename(path))
            elif lecture := self._read_resource(id_, ""):
                yield lecture

    def _read_resource(self, id_: str, title: str) -> OutlineLecture | None:
        resource = self._resources.get(id_)
        if resource is None:
            self._skip_report.record_skip("item", "whose resource is not in the manifest", title)
            return None
        path, kind = _get_path(resource), resource.get("type", "")
        if (material_type := resource.get(_MATERIAL_TYPE, "content")) != "content":
            kind = material_type
        if kind != "webcontent" or resource.get("intendeduse") == "assignment":
            type_prefix = re.split("[_/]", kind)[0].replace("webcontent", "assignment")
            self._skip_report.record_skip(
                _NOUN_BY_RESOURCE_TYPE.get(type_prefix, "resource"), "with no lecture text", title
            )
            return None
        file, name = self._find_file(path), title or posixpath.basename(path)
        is_included = self._context.selection.is_included(name, id_, path)
        is_hidden = self._is_resource_hidden(id_) and not is_included
        page = None if is_hidden else _parse_page(file)
        if is_hidden or (page is not None and is_page_unpublished(page) and not is_included):
            self._skip_report.record_skip("item", HIDDEN_REASON, name)
            return None
        if page is not None:
            title = title or (page.findtext("head/title") or "").strip()
        if id_ in self._canvas.tracks or get_suffix(path) in RECORDING_SUFFIXES:
            prose = self._transcripts.read_transcript(self._get_media_tracks(id_))
            self._skip_report.record_skip("video", "with no transcript", name, count=prose is None)
        elif page is None or not (
            prose := self._transcripts.read_page_with_transcripts(
                page, lambda player: self._find_player_tracks(player, path)
            )
        ):
            prose = self._context.load_document(file, name)
        if prose is None:
            return None
        stem = posixpath.splitext(posixpath.basename(path))[0]
        title = title or prose.title or stem
        return OutlineLecture(
            id_, title, prose, [id_, title, path, stem], self._canvas.format_page_url(path)
        )

    def _find_player_tracks(self, player: Element, page_path: str) -> list[Track]:
        """Return the tracks of a player: its ``<track>`` files, else its Canvas media's."""

        def resolve_path(path: str) -> SourceFile | None:
            if _FILE_BASE.match(path):
                paths = [_FILE_BASE.sub(FILE_DIRECTORY, path), _FILE_BASE.sub("", path)]
            else:
                paths = [posixpath.join(posixpath.dirname(page_path), path)]
            for candidate in paths:
                if file := self._bundle.get_file(candidate):
                    is_hidden = self._is_resource_hidden(
                        self._resource_ids.get(file.display_path, "")
                    )
                    return None if is_hidden else file
            return None

        if tracks := find_track_elements(player, resolve_path):
            return tracks
        if self._canvas.tracks:
            for element in (player, *player.iter("source")):
                file = resolve_path(get_url_path(element.get("src") or element.get("href", "")))
                if file and (
                    tracks := self._get_media_tracks(self._resource_ids.get(file.display_path))
                ):
                    break
        return tracks

    def _get_media_tracks(self, id_: str | None) -> list[Track]:
        return [
            Track(path := _get_path(resource), reference.language, self._find_file(path))
            for reference in self._canvas.tracks.get(id_ or "", ())
            if (resource := self._resources.get(reference.resource_id)) is not None
        ]

    def _find_file(self, path: str) -> SourceFile | None:
        return self._bundle.get_file(path) or self._bundle.get_file(get_url_path(path))

    def _is_container(self, item: Element) -> bool:
        """Return whether `item` is a module or heading, which in Brightspace has a resource."""
        if not (reference := item.get("identifierref")):
            return True
        resource = self._resources.get(reference)
        return resource is not None and resource.get(_MATERIAL_TYPE) == "contentmodule"

    def _is_item_hidden(self, item: Element) -> bool:
        return (
            item.get("identifier") in self._canvas.hidden_ids
            or item.get("isvisible", "").strip().lower() in ("false", "0")
            or _is_for_staff(item)
        )

    def _is_resource_hidden(self, id_: str) -> bool:
        if (resource := self._resources.get(id_)) is None:
            return False
        path = _get_path(resource)
        return (
            id_ in self._canvas.hidden_ids
            or _is_for_staff(resource)
            or any(map(self._canvas.is_in_locked_directory, (path, unquote(path))))
        )


def _get_title(element: Element) -> str:
    return (element.findtext("{*}title") or "").strip()


def _get_path(resource: Element) -> str:
    files = (file.get("href") for file in resource.iterfind("{*}file"))
    href = resource.get("href") or next(filter(None, files), "")
    bases = [element.get(_XML_BASE, "") for element in (resource, *resource.iterancestors())]
    return posixpath.join(*reversed(bases), href).replace("\\", "/")


def _is_for_staff(element: Element) -> bool:
    """Return whether an item or resource lists end user roles, but not the learner's."""
    roles = {
        "".join(map(str, value.itertext())).strip().lower()
        for role in element.iterfind("{*}metadata//{*}*")
        if get_local_name(role).lower() == "intendedenduserrole"
        for value in role.iterfind("{*}value")
    } - {""}
    is_for_others = bool(roles) and roles.isdisjoint(("learner", "student"))
    return is_for_others or element.get("intendeduse") == "lessonplan"


def _parse_page(file: SourceFile | None) -> Element | None:
    if file is None or get_suffix(file.name) not in HTML_SUFFIXES:
        return None
    return parse_html(read_bounded_text(file), file)
