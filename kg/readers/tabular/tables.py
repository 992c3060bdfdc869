"""The schemas of a catalogue's tables, and the validation of each table by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from kg.diagnostics import Diagnostics
from kg.io.files import File
from kg.io.spreadsheet import LIST_SEPARATORS, parse_list
from kg.readers.tabular.cells import unify_spellings
from kg.readers.tabular.labels import PREREQUISITES
from kg.readers.tabular.ordering import order_by_position
from kg.readers.tabular.sheets import Sheet, TableSchema, concatenate_sheets, read_sheet
from kg.readers.tabular.source_tables import SourceTables
from kg.readers.tabular.views import VIEWS
from kg.utils.arrays import Ints

LECTURES = TableSchema(
    "lectures",
    {
        "id": ("lecture_id", "video_id", "lecture"),
        "course": ("course_id", "course_code", "course_name", "course_title"),
        "module": ("module_id", "module_title", "chapter", "week", "section", "module_name"),
        "position": ("order", "sort_order", "lecture_number"),
        "title": ("name", "lecture_title", "lecture_name", "video_title", "video_name"),
        "text": ("transcript", "content", "body", "description", "captions", "subtitles"),
        "url": ("lecture_url", "video_url", "webpage_url", "youtube_url", "link", "video_link"),
    },
    required=("id", "course", "title"),
)
CONCEPTS = TableSchema(
    "concepts",
    {
        "name": ("concept_name", "concept", "term", "title"),
        "id": ("concept_id",),
        "description": ("definition", "text"),
        "aliases": ("alias", "synonyms"),
        "links": (),
        "backlinks": (),
        "categories": (),
    },
    required=("name",),
)
COURSES = TableSchema(
    "courses",
    {
        "id": ("course_id", "course"),
        "title": ("name", "course_title", "course_name"),
        "description": ("about", "text"),
    },
    required=("id", "title"),
)
TAGS = TableSchema(
    "tags",
    {
        "concept": ("concept_id", "tag"),
        "lecture": ("lecture_id", "video_id"),
        "course": ("course_id",),
    },
    required=("concept",),
)
# The course tells apart two lectures with one id.
_VIEWS = replace(VIEWS, columns={**VIEWS.columns, "course": ("course_id",)})
SCHEMAS = {
    schema.name: schema for schema in (LECTURES, PREREQUISITES, _VIEWS, COURSES, CONCEPTS, TAGS)
}


def read_tables(paths: Mapping[str, Sequence[File]]) -> SourceTables:
    """Read the tables of one directory. The keys of `paths` are those of `SCHEMAS`."""
    sheets = {
        name: [read_sheet(path, schema) for path in paths.get(name, ())]
        for name, schema in SCHEMAS.items()
    }
    diagnostics = Diagnostics()
    course_ids = concatenate_sheets(sheets["courses"]).get_column("id")
    sheets["lectures"] = [
        unify_spellings(
            unify_spellings(sheet, "course", course_ids, diagnostics), "module", (), Diagnostics()
        )
        for sheet in sheets["lectures"]
    ]
    sheets["concepts"] = [
        sheet.with_columns(id=sheet.get_column("id").fill_null(sheet.get_column("name")))
        for sheet in sheets["concepts"]
    ]
    for name in ("lectures", "courses", "concepts"):
        for sheet in sheets[name]:
            sheet.require_unique("id")
    sheets["lectures"] = list(map(sort_lectures, sheets["lectures"]))
    return SourceTables(sheets, diagnostics)


def parse_list_columns(concepts: Sheet) -> Sheet:
    """Parse the list columns of a concepts table. An empty list becomes null."""

    def parse_column(cells: pl.Series, separators: Sequence[str]) -> pl.Series:
        # polars splits text thirty times as fast as it converts Python lists.
        joined = ["\0".join(parse_list(cell, separators)) or None for cell in cells]
        return pl.Series(joined, dtype=pl.String).str.split("\0")

    return concepts.with_columns(
        **{
            name: parse_column(concepts.get_column(name), separators)
            for name, separators in LIST_SEPARATORS.items()
        }
    )


def find_first_occurrences(sheet: Sheet, *columns: str) -> Ints:
    """Return for each row the index of the first row with equal cells in `columns`."""
    frame = pl.DataFrame([sheet.get_column(column) for column in columns]).with_row_index()
    return frame.select(pl.col("index").min().over(columns)).to_series().to_numpy().astype(np.int64)


def sort_lectures(sheet: Sheet) -> Sheet:
    """Sort lectures by course, then by position or else by row."""
    if sheet.get_column("position").is_null().all():
        order: Ints = np.argsort(find_first_occurrences(sheet, "course"), kind="stable")
    else:
        groups = sheet.get_column("course").rank("dense").to_numpy().astype(np.int64) * (
            len(sheet) + 1
        )
        # A position that two modules of a course share shows that numbering restarts in each.
        first_in_course = find_first_occurrences(sheet, "course", "position")
        is_shared_by_modules = first_in_course != find_first_occurrences(
            sheet, "course", "module", "position"
        )
        restarts = np.isin(groups, groups[is_shared_by_modules])
        order = order_by_position(
            sheet, groups + restarts * find_first_occurrences(sheet, "course", "module")
        )
    return Sheet(sheet.path, sheet.frame[order])
