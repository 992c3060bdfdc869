"""A directory of captions and documents, in the order of its table of contents or its paths."""

import posixpath
from dataclasses import replace
from functools import cached_property

from kg.diagnostics import SkipReport
from kg.readers.bundles import RECORDING_SUFFIXES, Bundle, get_suffix
from kg.readers.courses.directory.contents.discovery import find_contents, find_unpublished
from kg.readers.courses.directory.contents.front_matter import DirectoryOrder
from kg.readers.courses.directory.contents.site import (
    Contents,
    Entry,
    Site,
    is_below,
    sort_paths,
    walk_entries,
)
from kg.readers.courses.directory.file_rules import (
    RENDERED_COPY,
    SOURCE_SUFFIXES,
    FileRules,
    classify_path,
    classify_type,
    is_generated,
)
from kg.readers.courses.directory.metadata import apply_metadata
from kg.readers.courses.directory.translations import TRANSLATION, find_translations
from kg.readers.courses.directory.versions import (
    Version,
    compute_shingles,
    format_title,
    group_versions,
    is_repetition,
    parse_version,
    read_lecture,
)
from kg.readers.courses.outline import (
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
)
from kg.readers.documents.formats import CAPTION_SUFFIXES, HTML_SUFFIXES
from kg.readers.documents.visibility import HIDDEN_REASON
from kg.readers.selection import EXCLUDED

_NAVIGATION = "with little more than a table of contents"
_UNLISTED = "outside the table of contents"
# With more lectures outside its directory than this multiple of its own, a site is only a part.
_MAX_OUTSIDE_RATIO = 2


def has_documents(bundle: Bundle) -> bool:
    """Return whether any file may be a lecture."""
    return any(map(is_lecture, bundle.files))


def is_lecture(path: str) -> bool:
    """Return whether `path` is that of a document or captions on the subject."""
    return not classify_path(path)


def read_document_directory(context: ReaderContext) -> CourseExport:
    """Read a course for each table of contents, or one in the order of front matter and paths."""
    return _DirectoryReader(context).read_export(follows_contents=True)


def read_named_files(context: ReaderContext) -> CourseExport:
    """Read files that the user named one by one, which no table of contents overrides."""
    return _DirectoryReader(context).read_export(follows_contents=False)


class _DirectoryReader:
    def __init__(self, context: ReaderContext) -> None:
        self._context, self._bundle = context, context.bundle
        self._silent_context = replace(context, skip_report=SkipReport(""))  # for lookahead reads
        self._rules = FileRules(context.bundle, self._read_text)
        self._visited: set[str] = set()
        self._lecture_stems: set[str] = set()
        self._lectures_by_path: dict[str, OutlineLecture] = {}
        self._skip_reasons = self._classify_files()
        self._site = Site(
            self._bundle, (path for path in self._bundle.files if path not in self._skip_reasons)
        )
        for path in find_unpublished(self._site, self._list_configuration_candidates()):
            self._skip_reasons.setdefault(path, HIDDEN_REASON)
            self._site.lecture_paths.discard(path)

    def read_export(self, follows_contents: bool) -> CourseExport:
        candidates = self._list_configuration_candidates() if follows_contents else []
        tables = find_contents(self._site, candidates, self._context.skip_report)
        # Sites such as notes/ and slides/ that share a repository are courses of their own.
        courses = [self._read_contents(contents, len(tables) > 1) for contents in tables]
        origins = [contents.origin for contents in tables]
        if paths := self._select_unlisted_paths(tables):
            order = DirectoryOrder(self._site)
            modules = self._read_in_path_order(paths, order)
            origins.append(order.describe_origin())
            if len(courses) == 1:
                courses[0].modules += modules
            elif modules:
                courses.append(OutlineCourse(self._bundle.name, self._bundle.name, modules))
        metadata_files = sorted(apply_metadata(self._context, self._lectures_by_path))
        for path in metadata_files:
            self._skip_reasons.pop(path, None)
        self._report_skipped_files()
        return CourseExport(
            courses, order_origin=", then ".join(origins), metadata_files=metadata_files
        )

    def _classify_files(self) -> dict[str, str]:
        """Return the reason to skip each file, for the case that no table of contents names it."""
        paths = self._bundle.files
        documents = [
            path for path in paths if is_lecture(path) and get_suffix(path) not in CAPTION_SUFFIXES
        ]
        translations = find_translations(documents, self._read_text)
        return {
            path: reason
            for path in paths
            if (reason := TRANSLATION if path in translations else self._rules.classify_file(path))
        }

    def _list_configuration_candidates(self) -> list[str]:
        """Return the files that may define a table of contents. An excluded page still does."""
        return [
            path
            for path in self._bundle.files
            if not is_generated(path)
            and self._skip_reasons.get(path) not in (TRANSLATION, HIDDEN_REASON)
            and (
                get_suffix(path) in SOURCE_SUFFIXES or not self._context.selection.is_excluded(path)
            )
        ]

    def _read_text(self, path: str) -> str:
        prose = self._silent_context.load_document(self._bundle.files[path], path)
        return f"{prose.title}\n{prose.text}".strip() if prose else ""

    def _is_selected(self, path: str, reason: str | None, title: str = "") -> bool:
        """Apply the user's patterns to the default `reason` for skipping, and record the result."""
        if self._context.selection.is_excluded(path, title):
            reason = EXCLUDED
        elif self._context.selection.is_included(path, posixpath.splitext(path)[0], title):
            reason = classify_type(path)
        if reason:
            self._skip_reasons[path] = reason
        else:
            self._skip_reasons.pop(path, None)
        return not reason

    def _read_contents(self, contents: Contents, is_one_of_several: bool) -> OutlineCourse:
        entries = contents.entries
        # A single group of groups, such as the caption "Contents", is not a module.
        while len(groups := [node for node in entries if node.children]) == 1 and (
            sum(bool(child.children) for child in groups[0].children) > 1
        ):
            index = entries.index(groups[0])
            page = replace(groups[0], children=[])
            entries = [*entries[:index], page, *groups[0].children, *entries[index + 1 :]]
        modules = []
        for entry in entries:
            lectures = [
                lecture for child in walk_entries([entry]) if (lecture := self._read_entry(child))
            ]
            if lectures:
                title = entry.title or self._get_page_title(entry) if entry.children else None
                modules.append(OutlineModule(title, lectures))
        name = self._bundle.name
        if is_one_of_several and contents.root:
            name = f"{name}/{contents.root}"
        return OutlineCourse(name, name, modules)

    def _get_page_title(self, entry: Entry) -> str | None:
        if not entry.path or entry.path not in self._bundle.files or classify_type(entry.path):
            return None
        lecture = read_lecture(
            [parse_version(entry.path, has_language=False)], self._silent_context
        )
        return lecture.title if lecture else None

    def _read_entry(self, entry: Entry) -> OutlineLecture | None:
        path = entry.path
        if not path or path in self._visited:
            return None
        self._visited.add(path)
        if path not in self._bundle.files:
            self._context.skip_report.record_skip(
                "file", "named in the table of contents but missing", path
            )
            return None
        reason = self._skip_reasons.get(path)
        if entry.is_explicit and reason != TRANSLATION:
            reason = self._rules.classify_file(path, is_listed=True)
        reason = reason or self._rules.classify_title(path, entry.title)
        if not self._is_selected(path, reason, entry.title):
            return None
        if entry.is_explicit or path not in self._version_groups:
            [versions] = group_versions([path], self._read_text)
        else:  # A directory listing has an entry for each format and language of a lecture.
            group = self._version_groups[path]
            versions = [version for version in group if self._is_selected(version.path, None)]
            self._visited.update(version.path for version in group)
        lecture = self._read_lecture(versions, entry.title)
        if lecture and len(lecture.prose.text) < entry.min_length:
            return lecture if self._is_selected(path, _NAVIGATION, lecture.title) else None
        return lecture

    @cached_property
    def _version_groups(self) -> dict[str, list[Version]]:
        groups = group_versions(sorted(self._site.lecture_paths), self._read_text)
        return {version.path: group for group in groups for version in group}

    def _read_lecture(self, versions: list[Version], label: str = "") -> OutlineLecture | None:
        self._lecture_stems.add(posixpath.basename(versions[0].lecture).casefold())
        lecture, path = read_lecture(versions, self._context, label), versions[0].path
        if lecture:
            self._lectures_by_path[path] = lecture
        if lecture and (reason := self._rules.classify_title(path, lecture.prose.title)):
            return lecture if self._is_selected(path, reason, lecture.title) else None
        return lecture

    def _select_unlisted_paths(self, tables: list[Contents]) -> list[str]:
        """Return the files to read that no table of contents names."""
        remaining = [path for path in self._bundle.files if path not in self._visited]
        scopes = [contents.compute_scope() for contents in tables]
        outside = {
            path
            for path in remaining
            if path in self._site.lecture_paths
            and not any(is_below(path, scope) for scope in scopes)
        }
        original_count = len(
            {
                parse_version(path).lecture
                for path in outside
                if get_suffix(path) not in HTML_SUFFIXES
            }
        )
        if tables and original_count <= _MAX_OUTSIDE_RATIO * len(self._visited):
            outside = set()
        return [
            path
            for path in remaining
            if self._is_selected(
                path, self._skip_reasons.get(path) or (None if path in outside else _UNLISTED)
            )
        ]

    def _read_in_path_order(self, paths: list[str], order: DirectoryOrder) -> list[OutlineModule]:
        groups = {
            versions[0].lecture: versions for versions in group_versions(paths, self._read_text)
        }
        lecture_ids = sort_paths(groups)
        by_path = {versions[0].path: lecture_id for lecture_id, versions in groups.items()}
        entries = order.build_entries("", by_path)
        if order.used_keys:
            ordered_ids = [by_path[entry.path] for entry in walk_entries(entries) if entry.path]
            lecture_ids = list(dict.fromkeys([*ordered_ids, *lecture_ids]))
        lectures = {
            groups[lecture_id][0].path: lecture
            for lecture_id in lecture_ids
            if (lecture := self._read_lecture(groups[lecture_id]))
        }
        return _group_by_directory(self._drop_renderings(lectures))

    def _drop_renderings(self, lectures: dict[str, OutlineLecture]) -> list[OutlineLecture]:
        """Drop HTML and PDF files that repeat the source files, under whatever name."""
        rendered = [path for path in lectures if get_suffix(path) in (*HTML_SUFFIXES, ".pdf")]
        sources = [path for path in lectures if get_suffix(path) in SOURCE_SUFFIXES]
        if rendered and sources:
            shingles = set[int]().union(
                *(compute_shingles(lectures[p].prose.text) for p in sources)
            )
            for path in rendered:
                is_copy = is_repetition(lectures[path].prose.text, shingles)
                if is_copy and not self._is_selected(path, RENDERED_COPY):
                    del lectures[path]
        return list(lectures.values())

    def _report_skipped_files(self) -> None:
        for path in self._bundle.files:
            reason = self._skip_reasons.get(path)
            if get_suffix(path) in RECORDING_SUFFIXES and reason != EXCLUDED:
                names = (posixpath.splitext(path)[0], parse_version(path).lecture)
                stems = (posixpath.basename(name).casefold() for name in names)
                if self._lecture_stems.isdisjoint(stems):
                    self._context.skip_report.record_skip("video", "with no transcript", path)
            elif reason:
                self._context.skip_report.record_skip("file", reason, path)


def _group_by_directory(lectures: list[OutlineLecture]) -> list[OutlineModule]:
    """Make modules of the directories at the first level where the lectures' paths differ."""
    directories = {lecture.id: lecture.id.split("/")[:-1] for lecture in lectures}
    shared_depth = len(posixpath.commonprefix(list(directories.values())))
    is_flat = all(len(parts) == shared_depth for parts in directories.values())
    level = max(shared_depth - 1, 0) if is_flat else shared_depth
    modules: dict[object, OutlineModule] = {}
    for index, lecture in enumerate(lectures):
        name = next(iter(directories[lecture.id][level:]), None)
        module = modules.setdefault(name or index, OutlineModule(name and format_title(name), []))
        module.lectures.append(lecture)
    return list(modules.values())
