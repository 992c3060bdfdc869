"""Reading of a table in any format as text columns with their original row numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NoReturn

import polars as pl

from kg.errors import InputError
from kg.io.files import File, read_prefix, read_text
from kg.readers.tabular.grids import (
    DELIMITERS,
    LEADING_ROW_COUNT,
    build_grid,
    detect_delimiter,
    iterate_delimited_grids,
    parse_leading_rows,
)
from kg.readers.tabular.records import Records, read_json_records, read_parquet_records
from kg.readers.tabular.workbooks import read_workbook_grids
from kg.utils.text import strip_code_fence, truncate_text

RECORD_READERS = {
    ".jsonl": read_json_records,
    ".ndjson": read_json_records,
    ".parquet": read_parquet_records,
}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", *RECORD_READERS}
_NFC_CANDIDATE = r"[^\x00-\u02ff\u2010-\u2027]"  # NFC leaves Latin letters and quotes as they are


@dataclass(frozen=True)
class TableSchema:
    """The columns of a kind of table, each with its accepted aliases."""

    name: str
    columns: Mapping[str, Sequence[str]]
    required: Sequence[str]

    def locate_columns(self, header: Sequence[str]) -> dict[str, int]:
        """Return the index in `header` of each column that it has."""
        normalized = [normalize_column_name(cell) for cell in header]
        indices: dict[str, int] = {}
        for column, aliases in self.columns.items():
            for name in map(normalize_column_name, (column, *aliases)):
                if name in normalized and normalized.index(name) not in indices.values():
                    indices[column] = normalized.index(name)
                    break
        return indices

    def score_header(self, header: Sequence[str]) -> tuple[int, int]:
        """Return the numbers of required columns and of all columns that `header` names."""
        indices = self.locate_columns(header)
        return len(indices.keys() & set(self.required)), len(indices)

    def is_header(self, row: Sequence[str]) -> bool:
        """Return whether `row` names every required column."""
        return self.score_header(row)[0] == len(self.required)


@dataclass(frozen=True)
class Sheet:
    """A table's cells, trimmed, with null for an empty one, and a ``row`` column."""

    path: File
    frame: pl.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def has_column(self, column: str) -> bool:
        """Return whether the table has `column`."""
        return column in self.frame.columns

    def get_column(self, name: str) -> pl.Series:
        """Return the column `name`, or an all-null column if the table lacks it."""
        if self.has_column(name):
            return self.frame[name]
        return pl.repeat(None, len(self), dtype=pl.String, eager=True).alias(name)

    def has_values(self, column: str) -> bool:
        """Return whether `column` exists and has a non-null cell."""
        return self.has_column(column) and self.frame[column].null_count() < len(self)

    def raise_row_error(self, index: int, message: str) -> NoReturn:
        """Raise `InputError` with the file and row number of the row at `index`."""
        file = self.frame["file"][index] if self.has_column("file") else self.path
        raise InputError(f"{file}, row {self.frame['row'][index]}: {message}")

    def with_columns(self, **columns: pl.Series | pl.Expr) -> Sheet:
        """Return the sheet with `columns` added or replaced."""
        return Sheet(self.path, self.frame.with_columns(**columns))

    def reject_invalid_rows(self, is_invalid: pl.Series, column: str, message: str) -> None:
        """Raise at the first invalid row. ``{}`` in `message` becomes its cell in `column`."""
        if is_invalid.any():
            index = is_invalid.arg_true()[0]
            cell = self.get_column(column).slice(index, 1).to_list()[0] or ""
            self.raise_row_error(index, message.replace("{}", repr(truncate_text(str(cell)))))

    def require_filled(self, columns: Sequence[str]) -> None:
        """Raise `InputError` at the first empty cell in `columns`."""
        for column in columns:
            self.reject_invalid_rows(
                self.get_column(column).is_null(),
                column,
                f"the {column!r} cell is empty. Fill it in, or delete the row.",
            )

    def require_unique(self, column: str) -> None:
        """Raise `InputError` at the first duplicate in `column`."""
        values = self.frame[column]
        duplicates = (~values.is_first_distinct()).arg_true()
        if len(duplicates):
            value = values[duplicates[0]]
            first_row = self.frame.filter(values == value).row(0, named=True)
            file = f" of {first_row['file']}" if self.has_column("file") else ""
            self.raise_row_error(
                duplicates[0],
                f"the id {value!r} is already used in row {first_row['row']}{file}. "
                "Give each row its own id, or delete one of the two.",
            )


def concatenate_sheets(sheets: Sequence[Sheet]) -> Sheet:
    """Concatenate zero or more sheets. If there are several, add the column ``file``."""
    if len(sheets) < 2:
        return sheets[0] if sheets else Sheet(Path(), pl.DataFrame(schema={"row": pl.UInt32}))
    frames = [
        sheet.frame.with_columns(file=sheet.get_column("file").fill_null(str(sheet.path)))
        for sheet in sheets
    ]
    names = dict.fromkeys(sheet.path.name for sheet in sheets)
    return Sheet(Path(" and ".join(names)), pl.concat(frames, how="diagonal"))


def split_file_name(path: File) -> tuple[str, str]:
    """Return the lower-case stem and format suffix: ``Tags.CSV.gz`` gives ``tags, .csv``."""
    name = Path(path.name.lower().removesuffix(".gz"))
    return name.stem, name.suffix


def read_sheet(path: File, schema: TableSchema, allows_empty_cells: bool = False) -> Sheet:
    """Read a file or a `FrameSource`. Reject empty required cells unless `allows_empty_cells`."""
    suffix = split_file_name(path)[1]
    if suffix in RECORD_READERS:
        frame = _select_record_columns(path, schema, RECORD_READERS[suffix](path))
    elif suffix == ".xlsx":
        frame = _read_workbook_frame(path, schema)
    else:
        frame = _read_delimited_frame(path, schema)
    frame = frame.with_columns(
        normalize_cells(frame[name]) for name in frame.columns if name != "row"
    )
    sheet = Sheet(path, frame.filter(pl.any_horizontal(pl.exclude("row").is_not_null())))
    if not len(sheet):
        raise _create_empty_table_error(path, schema)
    sheet.require_filled(() if allows_empty_cells else schema.required)
    return sheet


def read_header_candidates(path: File) -> list[list[str]]:
    """Return the rows that may be the header, without reading the whole table."""
    suffix = split_file_name(path)[1]
    if suffix in RECORD_READERS:
        return [RECORD_READERS[suffix](path, LEADING_ROW_COUNT).names]
    if suffix == ".xlsx":
        return [
            row
            for grid in read_workbook_grids(path)
            for row in grid.head(LEADING_ROW_COUNT).to_list()
        ]
    text = read_prefix(path)[0]
    return [row for delimiter in DELIMITERS for row in parse_leading_rows(text, delimiter)]


def normalize_cells(cells: pl.Series) -> pl.Series:
    """Normalize Unicode and whitespace in `cells`, and replace empty strings with null."""
    if not cells.str.contains(r"[^\x01-\x7f]|^\s|\s$|^$").any():
        return cells
    if cells.str.contains(_NFC_CANDIDATE).any():
        cells = cells.str.normalize("NFC")
    cells = cells.str.replace_all(r"[\x00\xa0\u202f]", " ")
    cells = cells.str.strip_chars(" \t\r\n\u3000\u200b\ufeff")
    return pl.select(pl.when(cells != "").then(cells)).to_series()


def _select_record_columns(path: File, schema: TableSchema, records: Records) -> pl.DataFrame:
    if not (len(records.rows) and records.names):
        raise _create_empty_table_error(path, schema)
    indices = _require_columns(path, schema, records.names, records.rows[0])
    columns = {name: records.column(records.names[index]) for name, index in indices.items()}
    return pl.DataFrame({"row": records.rows, **columns})


def _read_workbook_frame(path: File, schema: TableSchema) -> pl.DataFrame:
    grids = read_workbook_grids(path)
    scores = [
        max(map(schema.score_header, grid.head(LEADING_ROW_COUNT).to_list()), default=(0, 0))
        for grid in grids
    ]
    if not grids:
        raise _create_empty_table_error(path, schema)
    if scores.count(max(scores)) > 1 and max(scores)[0] == len(schema.required):
        raise InputError(
            f"{path}: more than one worksheet holds {schema.name}. Put them on one worksheet."
        )
    return _parse_grid(path, schema, iter([grids[scores.index(max(scores))]]), ends_mid_line=False)


def _read_delimited_frame(path: File, schema: TableSchema) -> pl.DataFrame:
    text = strip_code_fence(read_text(path))

    def score_rows(rows: list[list[str]], _delimiter: str) -> tuple[object, ...]:
        rows = rows or [[]]
        header = rows[_find_header_row(schema, rows)]
        # A one-column header fits every separator; the right one splits no row.
        matching_count = sum(len(row) == len(header) for row in rows)
        return schema.score_header(header), matching_count * min(len(header), 2)

    delimiter = detect_delimiter(text, score_rows)
    if text.strip():  # fail before splitting a large file
        rows = parse_leading_rows(text, delimiter)
        header_index = _find_header_row(schema, rows)
        _require_columns(path, schema, rows[header_index], header_index + 1)
    chunks = iterate_delimited_grids(path, text, delimiter)
    return _parse_grid(path, schema, chunks, ends_mid_line=not text.endswith("\n"))


def _parse_grid(
    path: File, schema: TableSchema, chunks: Iterator[pl.Series], ends_mid_line: bool
) -> pl.DataFrame:
    leading_rows, chunks = peek_rows(chunks)
    if not any(cell.strip() for row in leading_rows for cell in row):
        raise _create_empty_table_error(path, schema)
    header_index = _find_header_row(schema, leading_rows)
    header = leading_rows[header_index]
    indices = _require_columns(path, schema, header, header_index + 1)
    frame = select_columns(path, chunks, header_index + 1, len(header), indices, ends_mid_line)
    return drop_repeated_headers(frame, {name: header[index] for name, index in indices.items()})


def peek_rows(chunks: Iterator[pl.Series]) -> tuple[list[list[str]], Iterator[pl.Series]]:
    """Return the first `LEADING_ROW_COUNT` rows of a grid, and an iterator over all of it."""
    head = build_grid([])
    while len(head) < LEADING_ROW_COUNT and (chunk := next(chunks, None)) is not None:
        head = pl.concat([head, chunk])
    return head.head(LEADING_ROW_COUNT).to_list(), chain([head], chunks)


def select_columns(
    path: File,
    chunks: Iterator[pl.Series],
    start: int,
    column_count: int,
    indices: Mapping[str, int],
    ends_mid_line: bool,
    row_offset: int = 0,
) -> pl.DataFrame:
    """Select the columns at `indices` from row `start`. Reject rows over `column_count` cells.

    `row_offset` is the number of rows that the file has above the grid.
    """
    row, short_row_count, frames = row_offset + start + 1, 0, []
    get_cell = pl.col("cells").list.get
    columns = {name: get_cell(index, null_on_oob=True) for name, index in indices.items()}
    for cells in chain([next(chunks).slice(start)], chunks):
        body = Sheet(path, cells.to_frame("cells").with_row_index("row", row))
        lengths, row = cells.list.len(), row + len(cells)
        if (lengths > column_count).any():
            body.reject_invalid_rows(
                cells.list.slice(column_count).list.join("").str.strip_chars() != "",
                "cells",
                f"has more than the {column_count} cells expected. Put quotes around a cell that "
                "holds the separator, or name every column in a header.",
            )
        short_row_count += int(((lengths < column_count) & (lengths > 1)).sum())
        frames.append(body.frame.select("row", **columns))
    last_row = cells[-1].to_list() if ends_mid_line and len(cells) else []
    # Some programs omit trailing empty cells, so only one short row means truncation.
    if (
        0 < len(last_row) < column_count
        and last_row[0].strip()
        and short_row_count == (len(last_row) > 1)
    ):
        body.raise_row_error(
            -1,
            f"stops after {len(last_row)} of {column_count} cells, so the file looks cut off. "
            "Export it again, or complete the row.",
        )
    return pl.concat(frames)


def drop_repeated_headers(frame: pl.DataFrame, header: Mapping[str, str]) -> pl.DataFrame:
    """Remove the rows that equal `header`, which concatenated files repeat."""
    if len(header) == 1:
        return frame
    return frame.filter(
        pl.any_horizontal(pl.col(name).ne_missing(cell) for name, cell in header.items())
    )


def _find_header_row(schema: TableSchema, rows: Sequence[Sequence[str]]) -> int:
    """Return the index of the first row that can be the header. Later candidates are data."""
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    # A title may happen to be a column's name, but it has only one cell.
    return max(
        range(len(rows)),
        key=lambda index: (schema.score_header(rows[index])[0], min(filled_counts[index], 2)),
    )


def _require_columns(
    path: File, schema: TableSchema, header: Sequence[str], row: int
) -> dict[str, int]:
    indices = schema.locate_columns(header)
    if missing := [column for column in schema.required if column not in indices]:
        header_text = ", ".join(repr(cell[:40]) for cell in header[:12])
        raise InputError(
            f"{path}, row {row}: no {missing[0]!r} column among {header_text}. "
            f"A {schema.name} table needs a header with: {', '.join(schema.required)}."
        )
    normalized = [normalize_column_name(cell) for cell in header]
    for index in indices.values():
        if normalized.count(normalized[index]) > 1:
            raise InputError(
                f"{path}, row {row}: two columns are named {header[index]!r}. Rename or delete one."
            )
    return indices


def _create_empty_table_error(path: File, schema: TableSchema) -> InputError:
    return InputError(
        f"{path}, row 1: the table is empty. Add rows with {', '.join(schema.required)}, "
        "or remove the file."
    )


def normalize_column_name(name: str) -> str:
    """Return a column name without case, whitespace or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())
