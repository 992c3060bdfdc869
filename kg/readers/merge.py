"""Merging of the tables of several sources into one table of each kind.

Ids are scoped to their source. If two sources use one id for different nodes, the ids are made
unique and the rows that refer to them are remapped.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from kg.diagnostics import Diagnostics
from kg.io.spreadsheet import LIST_SEPARATORS
from kg.readers.tabular.sheets import Sheet, concatenate_sheets
from kg.readers.tabular.source_tables import SourceTables, make_unique_name
from kg.utils.text import format_count, format_examples, normalize_name

IdMapping = dict[str, str]


@dataclass(frozen=True)
class MergedTable:
    """A merged table, and for each source the mapping from its ids to the merged ids."""

    sheet: Sheet
    id_mappings: list[IdMapping]

    def get_id_mapping(self, source_index: int) -> IdMapping:
        """Return the mapping of one source, extended by the unambiguous ids of the others."""
        pairs = (pair for id_mapping in self.id_mappings for pair in id_mapping.items())
        return build_unambiguous_mapping(pairs) | self.id_mappings[source_index]


def build_unambiguous_mapping(pairs: Iterable[tuple[str, str]]) -> IdMapping:
    """Return a dict of those keys in `pairs` that have exactly one value."""
    values: dict[str, str | None] = {}
    for key, value in pairs:
        values[key] = value if values.get(key, value) == value else None
    return {key: value for key, value in values.items() if value is not None}


def remap_ids(sheet: Sheet, column: str, id_mapping: IdMapping) -> Sheet:
    """Replace the ids in `column` according to `id_mapping`."""
    changes = {old: new for old, new in id_mapping.items() if old != new}
    if not changes or not sheet.has_column(column):
        return sheet
    return sheet.with_columns(**{column: pl.col(column).replace(changes)})


def merge_courses(sources: Sequence[SourceTables], diagnostics: Diagnostics) -> MergedTable:
    """Merge the courses that share an id, unless their titles or lectures conflict."""
    used_ids = dict.fromkeys((id_ for source in sources for id_ in _list_course_ids(source)), 1)
    courses_by_id: dict[str, list[_SourceCourse]] = defaultdict(list)
    id_mappings, sheets = [], []
    for source in sources:
        course_sheet = _concatenate_distinct(source.get_sheets("courses"), "id", "title")
        id_mapping = {}
        for id_, course in _collect_courses(source, course_sheet).items():
            if match := next(
                (other for other in courses_by_id[id_] if other.is_continued_by(course)), None
            ):
                match.lectures |= course.lectures
                match.title = match.title or course.title
            else:
                if courses_by_id[id_]:
                    course.id = make_unique_name(id_, used_ids)
                    file_name = concatenate_sheets(
                        source.get_sheets("courses") or source.get_sheets("lectures")
                    ).path.name
                    diagnostics.report_doubtful(
                        file_name, f"two courses have the id {id_!r}, so one is now {course.id!r}"
                    )
                courses_by_id[id_].append(course)
            id_mapping[id_] = (match or course).id
        id_mappings.append(id_mapping)
        sheets += [remap_ids(course_sheet, "id", id_mapping)] if len(course_sheet) else []
    return MergedTable(_concatenate_distinct(sheets, "id"), id_mappings)


@dataclass
class _SourceCourse:
    id: str
    title: str | None
    is_export: bool
    lectures: dict[str, tuple[str, int]]  # id -> (title, hash of the text)

    def is_continued_by(self, other: _SourceCourse) -> bool:
        shared_ids = self.lectures.keys() & other.lectures.keys()
        if any(self.lectures[id_] != other.lectures[id_] for id_ in shared_ids):
            return False
        if not (self.lectures and other.lectures):  # one is only a row of a courses table
            return True
        if self.title and other.title and self.title.casefold() != other.title.casefold():
            return False
        return bool(shared_ids) or not (self.is_export and other.is_export)


def _list_course_ids(source: SourceTables) -> list[str]:
    columns = [sheet.get_column("id") for sheet in source.get_sheets("courses")]
    columns += [sheet.get_column("course") for sheet in source.get_sheets("lectures")]
    return [id_ for column in columns for id_ in column.unique(maintain_order=True)]


def _collect_courses(source: SourceTables, course_sheet: Sheet) -> dict[str, _SourceCourse]:
    titles = dict(zip(course_sheet.get_column("id"), course_sheet.get_column("title"), strict=True))
    courses = {
        id_: _SourceCourse(id_, titles.get(id_), source.is_export, {})
        for id_ in _list_course_ids(source)
    }
    for sheet in source.get_sheets("lectures"):
        columns = map(sheet.get_column, ("course", "id", "title"))
        digests = sheet.get_column("text").fill_null("").hash()
        for course, id_, title, digest in zip(*columns, digests, strict=True):
            courses[course].lectures[id_] = title, digest
    return courses


def merge_lectures(
    sources: Sequence[SourceTables], courses: MergedTable, diagnostics: Diagnostics
) -> MergedTable:
    """Merge the lectures. An id that several courses use becomes ``course/id``.

    The sheet gains the columns ``own_id`` (the original id), ``source`` and ``sheet`` (indices).
    """
    sheets = [
        remap_ids(sheet, "course", courses.id_mappings[index]).with_columns(
            own_id=pl.col("id"), source=pl.lit(index), sheet=pl.lit(sheet_index)
        )
        for index, source in enumerate(sources)
        for sheet_index, sheet in enumerate(source.get_sheets("lectures"))
    ]
    id_mappings: list[IdMapping] = [{} for _ in sources]
    if not sheets:
        return MergedTable(concatenate_sheets([]), id_mappings)
    merged = concatenate_sheets(sheets)
    course_keys = list(zip(merged.get_column("course"), merged.get_column("id"), strict=True))
    counts = Counter(id_ for _, id_ in dict.fromkeys(course_keys))
    used_ids = dict.fromkeys(counts, 1)
    ids = {
        (course, id_): id_ if counts[id_] == 1 else make_unique_name(f"{course}/{id_}", used_ids)
        for course, id_ in dict.fromkeys(course_keys)
    }
    if shared_ids := [id_ for id_, count in counts.items() if count > 1]:
        diagnostics.report_doubtful(
            _list_source_files(merged, merged.get_column("id").is_in(shared_ids)),
            f"{format_count(len(shared_ids), 'lecture id')} in more than one course, "
            f"now written course/id: {format_examples(shared_ids)}",
        )
    merged = merged.with_columns(id=pl.Series([ids[course_key] for course_key in course_keys]))
    for (index,), rows in merged.frame.select("source", "own_id", "id").group_by("source"):
        id_mappings[index] = build_unambiguous_mapping(zip(rows["own_id"], rows["id"], strict=True))

    merged = merged.with_columns(text=merged.get_column("text").fill_null(""))
    if len(sheets) > 1:
        is_new = merged.frame.select(pl.struct("id", "title", "text").is_first_distinct())
        if duplicate_ids := merged.get_column("id").filter(~is_new.to_series()).to_list():
            diagnostics.report_skipped(
                _list_source_files(merged, ~is_new.to_series()),
                f"skipped {format_count(len(duplicate_ids), 'lecture')} given twice: "
                f"{format_examples(duplicate_ids)}",
            )
        merged = Sheet(merged.path, merged.frame.filter(is_new.to_series()))
        merged.require_unique("id")
    return MergedTable(merged, id_mappings)


def _list_source_files(sheet: Sheet, mask: pl.Series) -> str:
    """Return the names of the first few files that hold the rows selected by `mask`."""
    paths = (
        sheet.get_column("file").fill_null(str(sheet.path)).filter(mask).unique(maintain_order=True)
    )
    names = list(dict.fromkeys(Path(path).name for path in paths))
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def merge_concepts(sources: Sequence[SourceTables]) -> MergedTable:
    """Merge the concepts of different tables that share a name, under the first one's id.

    Users' tables precede exports. Rows of one table stay distinct, as they are homonyms. List
    columns take the union of the merged rows.
    """
    id_mappings: list[IdMapping] = [{} for _ in sources]
    sheets: list[Sheet] = []
    used_ids: dict[str, int] = {}
    ids_by_name: dict[str, list[str]] = defaultdict(list)
    for index in sorted(range(len(sources)), key=lambda index: sources[index].is_export):
        for sheet in sources[index].get_sheets("concepts"):
            names = [normalize_name(name, None) for name in sheet.get_column("name")]
            counts = Counter(names)
            ids = []
            for row_index, (id_, name) in enumerate(
                zip(sheet.get_column("id"), names, strict=True)
            ):
                if id_ in ids_by_name[name]:
                    ids.append(id_)
                elif len(ids_by_name[name]) == 1 and counts[name] == 1:
                    ids.append(ids_by_name[name][0])
                else:
                    ids.append(make_unique_name(id_, used_ids))
                    ids_by_name[name].append(ids[-1])
                if id_mappings[index].setdefault(id_, ids[-1]) != ids[-1]:
                    sheet.raise_row_error(
                        row_index,
                        f"a table beside this one gives the id {id_!r} to another concept. "
                        "Give each concept its own id.",
                    )
            sheets.append(sheet.with_columns(id=pl.Series(ids)))
    merged = concatenate_sheets(sheets)
    if len(sheets) > 1:
        list_unions = [
            pl.col(name).list.explode().drop_nulls().unique(maintain_order=True)
            for name in LIST_SEPARATORS
        ]
        first_values = pl.exclude(*LIST_SEPARATORS).drop_nulls().first()
        merged = Sheet(
            merged.path,
            merged.frame.group_by("id", maintain_order=True).agg(first_values, *list_unions),
        )
    return MergedTable(merged, id_mappings)


def _concatenate_distinct(sheets: Sequence[Sheet], *columns: str) -> Sheet:
    """Concatenate `sheets`, keeping the first of the rows that are equal in `columns`."""
    merged = concatenate_sheets(sheets)
    if len(sheets) > 1:
        merged = Sheet(merged.path, merged.frame.unique(columns, keep="first", maintain_order=True))
        merged.require_unique("id")
    return merged
