"""The interface of course readers, and the conversion of their result to catalogue tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from kg.anchors import encode_anchors
from kg.diagnostics import Diagnostic, SkipReport
from kg.errors import InputError
from kg.io.files import SourceFile
from kg.readers.bundles import Bundle, limit_read_volume
from kg.readers.documents.formats import read_document
from kg.readers.documents.markup import read_xml
from kg.readers.documents.prose import Element, Prose, UnreadableError, normalize_whitespace
from kg.readers.selection import EXCLUDED, Selection
from kg.readers.tabular.sheets import Sheet
from kg.readers.tabular.source_tables import SourceTables, make_unique_name
from kg.utils.text import format_count, format_examples, replace_invalid_characters
from kg.views import Views

MIN_PAGE_LENGTH = 600  # characters; a shorter landing page or description is navigation


@dataclass
class OutlineLecture:
    """A lecture. `id` is unique within its course; `keys` are its identifiers in logs."""

    id: str
    title: str
    prose: Prose
    keys: list[str] = field(default_factory=list)
    url: str = ""


@dataclass
class OutlineModule:
    """Lectures in teaching order. If `title` is None, they belong to no module."""

    title: str | None
    lectures: list[OutlineLecture]


@dataclass
class OutlineCourse:
    """Modules in teaching order."""

    id: str
    title: str
    modules: list[OutlineModule]
    description: str = ""


@dataclass
class CourseExport:
    """The courses of an export, its other tables by name, and its viewing histories."""

    courses: list[OutlineCourse]
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    views: Views = field(default_factory=Views)  # lecture indices span all courses
    order_origin: str = ""  # the source of the order, if the format has several
    metadata_files: list[str] = field(default_factory=list)  # that gave titles or addresses


@dataclass(frozen=True)
class ReaderContext:
    """The files, skip report and user options of one call to a reader."""

    bundle: Bundle
    skip_report: SkipReport
    fields: Sequence[str] = ()  # the fields of study to read
    selection: Selection = field(default_factory=Selection)

    def load_document(self, file: SourceFile | None, name: str) -> Prose | None:
        """Read `file`, or return None and report `name` as missing or unreadable."""
        if file is None:
            self.report_missing_file(name)
            return None
        try:
            return read_document(file)
        except UnreadableError as error:
            self.skip_report.record_skip("file", str(error), name)
            return None

    def load_xml(self, path: str) -> Element | None:
        """Parse the file at `path`, or return None and report it as missing."""
        if file := self.bundle.get_file(path):
            return read_xml(file)
        self.report_missing_file(path)
        return None

    def report_missing_file(self, name: str) -> None:
        """Report that the export refers to the file `name` but does not contain it."""
        self.skip_report.record_skip("file", "named in the export but missing from it", name)


class CourseReader(NamedTuple):
    """A course format. `kind` is its name in messages; `has_fields` enables `fields`."""

    kind: str
    detect: Callable[[Bundle], bool]
    read: Callable[[ReaderContext], CourseExport]
    has_fields: bool = False


def build_text_frame(rows: Iterable[Sequence[str | None]], *columns: str) -> pl.DataFrame:
    """Build a data frame with the string `columns` from `rows`."""
    return pl.DataFrame(list(rows), dict.fromkeys(columns, pl.String), orient="row")


def build_course_page(
    skip_report: SkipReport, id_: str, title: str, prose: Prose
) -> Iterator[OutlineLecture]:
    """Yield `prose` as a lecture, or report it in `skip_report` if it is too short to be one."""
    if len(prose.text) >= MIN_PAGE_LENGTH:
        yield OutlineLecture(id_, title, prose, [id_])
    elif prose.text:
        skip_report.record_skip("short text", "on the course page", title)


def read_export(
    reader: CourseReader,
    bundle: Bundle,
    fields: Sequence[str] = (),
    selection: Selection | None = None,
) -> SourceTables:
    """Read `bundle` with `reader`, and return its tables and diagnostics."""
    path = Path(bundle.display_path)
    skip_report = SkipReport(path.name or bundle.name)
    context = ReaderContext(
        limit_read_volume(bundle), skip_report, fields, selection or Selection()
    )
    export = _apply_exclusions(reader.read(context), context)
    lectures = pl.DataFrame(
        list(_iterate_lecture_rows(export.courses, skip_report)), _LECTURE_SCHEMA, orient="row"
    )
    if lectures.is_empty() and not len(export.tables.get("concepts", ())):
        raise InputError(
            f"{path}: is {reader.kind}, but has no lecture that can be read. "
            + "".join(f"It {diagnostic.message}. " for diagnostic in skip_report)
            + "Export it again with its pages or transcripts published."
        )
    courses = build_text_frame(
        [
            (course.id, normalize_whitespace(course.title) or course.id, course.description)
            for course in export.courses
        ],
        "id",
        "title",
        "description",
    )
    frames = {"courses": courses, "lectures": lectures, **export.tables}
    counts = {
        "course": len(courses),
        "module": len(lectures.select("course", "module").drop_nulls().unique()),
        "lecture": len(lectures),
        "word": lectures["text"].str.count_matches(r"\p{Han}|[^\s\p{Han}]+").sum(),
        **{name.removesuffix("s"): len(frame) for name, frame in export.tables.items()},
        "view": len(export.views.lectures),
    }
    summary = ", ".join(format_count(int(count), noun) for noun, count in counts.items() if count)
    origin = f"; order from {export.order_origin}" if export.order_origin else ""
    if export.metadata_files:
        origin += f"; titles and addresses from {format_examples(export.metadata_files)}"
    return SourceTables(
        {
            name: [Sheet(path, frame.with_row_index("row", 1))]
            for name, frame in frames.items()
            if len(frame)
        },
        [Diagnostic("read", skip_report.source, f"{reader.kind}: {summary}{origin}"), *skip_report],
        is_export=True,
        views=export.views,
    )


def _apply_exclusions(export: CourseExport, context: ReaderContext) -> CourseExport:
    """Return `export` without the modules and lectures that the user excluded."""
    selection, is_retained = context.selection, []
    excluded_ids = []
    for course in export.courses:
        modules = []
        for module in course.modules:
            is_excluded = selection.is_excluded(module.title)
            flags = [
                not (selection.is_excluded(lecture.id, lecture.title, *lecture.keys) or is_excluded)
                for lecture in module.lectures
            ]
            for lecture, flag in zip(module.lectures, flags, strict=True):
                if not flag:
                    context.skip_report.record_skip("lecture", EXCLUDED, lecture.id)
                    excluded_ids.append((course.id, lecture.id))
            if any(flags) or not (flags or is_excluded):
                modules.append(OutlineModule(module.title, list(compress(module.lectures, flags))))
            is_retained += flags
        course.modules = modules
    if not excluded_ids:
        return export
    if "tags" in export.tables:
        keys = ["course", "lecture"]
        export.tables["tags"] = export.tables["tags"].join(
            build_text_frame(excluded_ids, *keys), on=keys, how="anti", maintain_order="left"
        )
    views = export.views.drop_lectures(np.flatnonzero(np.logical_not(is_retained)))
    new_indices = np.cumsum(is_retained, dtype=np.int32) - 1
    return replace(export, views=Views(new_indices[views.lectures], views.offsets))


_LECTURE_SCHEMA = pl.Schema(
    dict.fromkeys(("id", "course", "module", "title", "text", "url", "anchors"), pl.String())
    | dict.fromkeys(("keys", "terms"), pl.List(pl.String))
)


def _iterate_lecture_rows(
    courses: list[OutlineCourse], skip_report: SkipReport
) -> Iterable[tuple[object, ...]]:
    for course in courses:
        titles: dict[str, int] = {}
        ids: dict[str, int] = {}
        for module in course.modules:
            title = module.title and normalize_whitespace(module.title)
            if title and not module.lectures:
                skip_report.record_skip("module", "with no lecture", title)
            elif title:  # the tables identify a module by its title
                title = make_unique_name(title, titles)
            for lecture in module.lectures:
                name = normalize_whitespace(lecture.title) or lecture.id
                skip_report.record_skip(
                    "passage",
                    "of exercises, answers or hidden text",
                    name,
                    lecture.prose.withheld_count,
                )
                yield (
                    make_unique_name(lecture.id, ids),
                    course.id,
                    title or None,
                    name,
                    lecture.prose.text,
                    *_encode_url_and_anchors(lecture),
                    list(
                        dict.fromkeys(map(replace_invalid_characters, filter(None, lecture.keys)))
                    ),
                    list(dict.fromkeys(lecture.prose.terms)),
                )


def _encode_url_and_anchors(lecture: OutlineLecture) -> tuple[str, str]:
    """Return the cells ``url`` and ``anchors``. The address of a sole part is the lecture's."""
    url, anchors = lecture.url, lecture.prose.anchors
    part_urls = {anchor.url for anchor in anchors if anchor.url or anchor.cues or anchor.page}
    if len(part_urls) == 1 and not url:
        url, anchors = part_urls.pop(), tuple(anchor._replace(url="") for anchor in anchors)
    return replace_invalid_characters(url), replace_invalid_characters(encode_anchors(anchors))
