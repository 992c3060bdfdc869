"""Learners' views of lectures."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from kg.diagnostics import Diagnostics
from kg.readers.tabular.labels import resolve_node_indices
from kg.readers.tabular.ordering import order_by_time
from kg.readers.tabular.sheets import Sheet, TableSchema
from kg.utils.arrays import Ints
from kg.utils.text import format_count
from kg.views import Views

VIEWS = TableSchema(
    "views",
    {
        "learner": ("learner_id", "user_id", "user", "student_id", "student"),
        "lecture": ("lecture_id", "video_id", "video", "item_id", "item"),
        "time": ("timestamp", "datetime", "date", "viewed_at", "created_at"),
    },
    required=("learner", "lecture"),
)
_MAX_EXAMPLE_ROWS = 3
_MIN_ID_LENGTH = 3  # a shorter learner id in a file name is a coincidence


def build_views(
    sheet: Sheet, lecture_ids: Sequence[str], diagnostics: Diagnostics
) -> tuple[list[str], Views]:
    """Return the sorted learner ids and their histories, with immediate repeats collapsed."""
    indices = resolve_node_indices(sheet.get_column("lecture"), lecture_ids)
    if indices.is_null().all():
        sheet.reject_invalid_rows(
            indices.is_null(),
            "lecture",
            "there is no lecture {}, nor any other that this file names. Use the lectures' ids.",
        )
    if indices.has_nulls():
        _report_unknown_lectures(sheet, indices.is_null(), diagnostics)
        sheet = Sheet(sheet.path, sheet.frame.filter(indices.is_not_null()))
    learner_ids = sheet.get_column("learner").unique().sort()
    learners = sheet.get_column("learner").cast(pl.Enum(learner_ids)).to_physical().to_numpy()
    order = order_by_time(sheet, learners)
    views = collapse_repeated_views(learners[order], indices.drop_nulls().to_numpy()[order])
    return learner_ids.to_list(), views


def redact_file_name(name: str, learner_ids: pl.Series) -> str:
    """Return `name`, or a placeholder if it contains one of `learner_ids` or an e-mail address."""
    name_words = " " + re.sub(r"[\W_]+", " ", name.lower()) + " "
    local_parts = learner_ids.unique().str.to_lowercase().str.replace("@.*", "")
    id_words = local_parts.str.replace_all(r"[\W_]+", " ")
    id_words = " " + id_words.filter(id_words.str.len_chars() >= _MIN_ID_LENGTH) + " "
    has_id = pl.select(pl.lit(name_words).str.contains(pl.lit(id_words), literal=True).any()).item()
    return "(file name withheld)" if has_id or "@" in name else name


def _report_unknown_lectures(sheet: Sheet, is_unknown: pl.Series, diagnostics: Diagnostics) -> None:
    """Report skipped views per file. Cite rows, because any cell may hold a learner's id."""
    files = sheet.get_column("file").fill_null(str(sheet.path))
    skipped = pl.DataFrame({"file": files, "row": sheet.get_column("row")}).filter(is_unknown)
    for (file,), rows in skipped.group_by("file", maintain_order=True):
        name = redact_file_name(Path(file).name, sheet.get_column("learner").filter(files == file))
        row_numbers = ", ".join(f"row {row}" for row in rows["row"].head(_MAX_EXAMPLE_ROWS))
        diagnostics.report_skipped(
            name,
            f"skipped {format_count(len(rows), 'view')} of lectures "
            "that the catalogue lacks "
            f"({row_numbers}{', ...' if len(rows) > _MAX_EXAMPLE_ROWS else ''})",
        )


def collapse_repeated_views(learners: Ints, lectures: Ints) -> Views:
    """Build histories from views sorted by learner and time, collapsing consecutive repeats."""
    is_new = np.ones(len(learners), bool)
    is_new[1:] = (learners[1:] != learners[:-1]) | (lectures[1:] != lectures[:-1])
    learner_indices = np.arange(int(learners[-1]) + 1 if len(learners) else 0, dtype=learners.dtype)
    ends = np.searchsorted(learners[is_new], learner_indices, side="right")
    return Views(lectures[is_new], np.append(0, ends))
