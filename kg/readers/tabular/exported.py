"""Decoding of the columns that only exported tables have: escapes, continuations and keys."""

import re
from dataclasses import replace

import polars as pl

from kg.io.spreadsheet import (
    ANCHORS_COLUMN,
    ESCAPE_FLAG_COLUMN,
    TAGGED_FROM_TEXT,
    decode_cell,
    format_continuation_name,
    parse_list,
)
from kg.readers.tabular.sheets import Sheet, read_header_candidates, read_sheet
from kg.readers.tabular.source_tables import SourceTables
from kg.readers.tabular.tables import SCHEMAS

_EXPORT_COLUMN = re.compile(
    rf"\b(?:{ESCAPE_FLAG_COLUMN}|{ANCHORS_COLUMN}|platform_keys|tagged_from|[a-z_]+_more_\d+)\b"
)


def decode_exported_columns(source: SourceTables) -> list[SourceTables]:
    """Decode `source`. Runs of lectures are split off by whether their tags come from text."""
    sheets = {
        name: [_decode_sheet(item, name) for item in source.get_sheets(name)]
        for name in source.sheets
    }
    lectures = sheets.get("lectures", [])
    if not any(sheet.has_column("tagged_from") for sheet in lectures):
        return [replace(source, sheets=sheets)]
    runs = [
        Sheet(sheet.path, rows.drop("run"))
        for sheet in lectures
        for rows in sheet.frame.with_columns(
            run=(sheet.get_column("tagged_from").fill_null("") == TAGGED_FROM_TEXT).rle_id()
        ).partition_by("run")
    ]
    return [
        replace(source, sheets=sheets | {"lectures": []}),
        *(SourceTables({"lectures": [run]}, is_export=True) for run in runs),
    ]


def _decode_sheet(sheet: Sheet, table: str) -> Sheet:
    export_columns = _find_export_columns(sheet)
    if not export_columns:
        return sheet
    schema = SCHEMAS[table]
    extended_schema = replace(
        schema, columns={**schema.columns, **dict.fromkeys(export_columns, ())}
    )
    cells = sheet.frame.select("row").join(
        read_sheet(sheet.path, extended_schema).frame, on="row", how="left", maintain_order="left"
    )
    full_sheet = Sheet(sheet.path, cells)
    columns = {
        name: _decode_column(
            full_sheet,
            name,
            parsed_cells=(sheet if sheet.has_column(name) else full_sheet).get_column(name),
        )
        for name in cells.columns
        if name not in ("row", ESCAPE_FLAG_COLUMN) and "_more_" not in name
    }
    if "platform_keys" in columns:
        keys = [parse_list(cell, "|") for cell in columns.pop("platform_keys")]
        columns["keys"] = pl.Series(keys, dtype=pl.List(pl.String))
    sheet = sheet.with_columns(**columns)
    if sheet.has_column("id"):
        sheet.require_unique("id")
    return sheet


def _decode_column(full_sheet: Sheet, name: str, parsed_cells: pl.Series) -> pl.Series:
    """Return the cells of column `name`, unescaped and joined with their continuations."""
    is_flagged = full_sheet.get_column(ESCAPE_FLAG_COLUMN).is_not_null()
    names = (format_continuation_name(name, index) for index in range(full_sheet.frame.width))
    chunks = [full_sheet.get_column(item) for item in names if full_sheet.has_column(item)]
    texts = [_decode_cells(chunk).zip_with(is_flagged, chunk) for chunk in chunks]
    texts[0] = texts[0].zip_with(is_flagged, parsed_cells).fill_null(parsed_cells)
    frame = pl.DataFrame(texts)
    is_filled = pl.any_horizontal(pl.all().is_not_null())
    return frame.select(
        pl.when(is_filled).then(pl.concat_str(pl.all(), ignore_nulls=True))
    ).to_series()


def _find_export_columns(sheet: Sheet) -> list[str]:
    """Return the export columns that the leading rows name. False positives are harmless."""
    header_text = " ".join(cell for row in read_header_candidates(sheet.path) for cell in row)
    return list(dict.fromkeys(_EXPORT_COLUMN.findall(header_text.lower())))


def _decode_cells(cells: pl.Series) -> pl.Series:
    escaped = cells.filter(cells.str.starts_with("'")).unique()
    return (
        cells.replace(escaped, [decode_cell(cell) for cell in escaped]) if len(escaped) else cells
    )
