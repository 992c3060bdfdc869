"""Prerequisite labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kg.diagnostics import Diagnostics, SkipReport
from kg.io.files import File
from kg.io.spreadsheet import ESCAPE_PREFIX, FORMULA_PREFIXES
from kg.readers.tabular.cells import parse_labels
from kg.readers.tabular.sheets import Sheet, TableSchema, read_sheet
from kg.utils.arrays import Ints
from kg.utils.text import format_count, format_examples

PREREQUISITES = TableSchema(
    "prerequisites",
    {
        "prerequisite": ("prerequisite_id", "prereq"),
        "concept": ("concept_id",),
        "label": ("is_prerequisite",),
        "score": (),
        "evidence": (),
    },
    required=("prerequisite", "concept"),
)


@dataclass(frozen=True)
class Labels:
    """Distinct (prerequisite, concept, label) rows, and warnings about skipped rows."""

    rows: Ints
    unknown_row_count: int
    warnings: list[str]
    source_ids: Ints | None = None  # for each row, the index of its file


def resolve_node_indices(
    cells: pl.Series, ids: Sequence[str], names: Sequence[str] = ()
) -> pl.Series:
    """Return the Int32 index of the node that each cell refers to, or null.

    An exact id takes precedence over a case-insensitive id or name, which must be unambiguous.
    """
    exact_indices = cells.cast(pl.Enum(ids), strict=False).to_physical().cast(pl.Int32)
    inexact_cells = cells.filter(exact_indices.is_null()).drop_nulls().unique()
    if inexact_cells.is_empty():
        return exact_indices
    index_by_key: dict[str, int | None] = {}
    for spellings in (ids, names):
        for index, spelling in enumerate(map(str.casefold, spellings)):
            index_by_key[spelling] = index if index_by_key.get(spelling, index) == index else None
    # `escape_formulas` prefixes an id that a spreadsheet would evaluate.
    escaped_ids = {
        ESCAPE_PREFIX + id_: i for i, id_ in enumerate(ids) if id_[:1] in FORMULA_PREFIXES
    }
    indices = {
        cell: escaped_ids.get(cell, index_by_key.get(cell.casefold())) for cell in inexact_cells
    }
    return exact_indices.fill_null(
        cells.replace_strict(indices, default=None, return_dtype=pl.Int32)
    )


def read_labels(path: File, ids: Sequence[str], names: Sequence[str]) -> Labels:
    """Read the labeled pairs of the concepts with these `ids` and `names`."""
    diagnostics = Diagnostics()
    rows, unknown_count = extract_labels(read_sheet(path, PREREQUISITES), ids, names, diagnostics)
    return Labels(rows, unknown_count, diagnostics.format_notes())


def extract_labels(
    sheet: Sheet, ids: Sequence[str], names: Sequence[str], diagnostics: Diagnostics
) -> tuple[Ints, int]:
    """Return the sorted int32 label rows, and the number of rows that name an unknown concept."""
    first, second = (
        resolve_node_indices(sheet.get_column(end), ids, names)
        for end in ("prerequisite", "concept")
    )
    frame = pl.DataFrame({"first": first, "second": second, "label": parse_labels(sheet)})
    is_unknown = first.is_null() | second.is_null()
    unknown_ids = pl.concat(
        [
            sheet.get_column("prerequisite").filter(first.is_null()),
            sheet.get_column("concept").filter(second.is_null()),
        ]
    ).unique(maintain_order=True)

    valid_rows = frame.with_row_index().drop_nulls().filter(pl.col("first") != pl.col("second"))
    distinct = valid_rows.unique(["first", "second", "label"], keep="first", maintain_order=True)
    conflicts = distinct.filter(~pl.struct("first", "second").is_first_distinct())
    if len(conflicts):
        sheet.raise_row_error(
            conflicts["index"][0], "an earlier row gives this pair the other label. Delete one."
        )
    skipped = SkipReport(sheet.path.name)
    for reason, count in (
        (
            f"naming {format_count(len(unknown_ids), 'concept')} that the graph lacks "
            f"({format_examples(unknown_ids.to_list())})",
            is_unknown.sum(),
        ),
        ("with an empty label", (frame["label"].is_null() & ~is_unknown).sum()),
        ("pairing a concept with itself", len(frame.drop_nulls()) - len(valid_rows)),
        ("repeating an earlier one", len(valid_rows) - len(distinct)),
    ):
        skipped.record_skip("row", reason, count=int(count))
    diagnostics.extend(skipped)
    rows = distinct.drop("index").sort("first", "second").to_numpy().astype(np.int32)
    return rows, int(is_unknown.sum())


def read_pairs(path: File, ids: Sequence[str], names: Sequence[str]) -> Ints:
    """Read one int64 (prerequisite, concept) row per row of the file, ignoring labels."""
    sheet, columns = read_sheet(path, PREREQUISITES), []
    for column in PREREQUISITES.required:
        indices = resolve_node_indices(sheet.get_column(column), ids, names)
        sheet.reject_invalid_rows(
            indices.is_null(), column, "there is no concept {}. Give its id, or delete the row."
        )
        columns.append(indices.to_numpy())
    return np.column_stack(columns).astype(np.int64)
