"""Learners' histories from one log or views table, joined to an existing graph."""

import polars as pl

from kg.catalogue import NodeEntries
from kg.diagnostics import Diagnostics
from kg.graph import Curriculum
from kg.io.files import File
from kg.readers.logs.events import LogItem
from kg.readers.logs.histories import LogCollection
from kg.readers.logs.join import LectureResolver
from kg.readers.logs.registry import detect_log_format
from kg.readers.tabular.exported import decode_exported_columns
from kg.readers.tabular.sheets import Sheet
from kg.readers.tabular.tables import read_tables
from kg.readers.tabular.views import build_views
from kg.views import Views


def read_learners(
    path: File, lectures: NodeEntries, courses: NodeEntries, curriculum: Curriculum
) -> tuple[list[str], Views, list[str]]:
    """Return the learner ids in `path`, their histories, and the diagnostics as text."""
    resolver = LectureResolver(lectures, courses, curriculum)
    if log_format := detect_log_format(path):
        learners, views, diagnostics = LogCollection({path: log_format}).build_views(resolver)
    else:
        sheet = decode_exported_columns(read_tables({"views": [path]}))[0].get_sheets("views")[0]
        sheet = _resolve_lecture_keys(sheet, resolver, lectures.ids)
        diagnostics = Diagnostics()
        learners, views = build_views(sheet, lectures.ids, diagnostics)
    return learners, views, [diagnostic.text for diagnostic in diagnostics]


def _resolve_lecture_keys(sheet: Sheet, resolver: LectureResolver, ids: list[str]) -> Sheet:
    """Replace each platform key in the lecture column with that lecture's id."""
    cells = pl.DataFrame([sheet.get_column("lecture"), sheet.get_column("course").fill_null("")])
    distinct = cells.unique().filter(~pl.col("lecture").is_in(ids))
    indices = resolver.resolve_items(
        [LogItem(key, (key,), course=course) for key, course in distinct.iter_rows()]
    )
    resolved = pl.Series([ids[index] if index >= 0 else None for index in indices], dtype=pl.String)
    joined = cells.join(
        distinct.with_columns(resolved=resolved),
        on=cells.columns,
        how="left",
        maintain_order="left",
    )
    return sheet.with_columns(lecture=joined["resolved"].fill_null(joined["lecture"]))
