"""A graph file's cells before its header and column roles are known, and column statistics."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from kg.errors import InputError
from kg.io.files import File
from kg.readers.tabular.grids import LEADING_ROW_COUNT, iterate_delimited_grids
from kg.readers.tabular.sheets import (
    RECORD_READERS,
    Sheet,
    drop_repeated_headers,
    normalize_cells,
    peek_rows,
    select_columns,
    split_file_name,
)
from kg.readers.tabular.workbooks import read_workbook_grids
from kg.readers.triples.dialects import detect_dialect, find_modal_cell_count, trim_row
from kg.readers.triples.headers import has_endpoints, locate_roles

MAX_COLUMNS = 2_000
NUMBER = r"^[-+]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$"
INTEGER_ID = r"^[0-9]+$"
_UNIX_TIME = r"^[0-9]{9,13}(\.[0-9]+)?$"
_SAMPLE_SIZE = 200


@dataclass(frozen=True)
class RawTable:
    """Trimmed text cells, with null for an empty one."""

    path: File
    frame: pl.DataFrame  # the column "row", then the columns "0", "1" and so on
    header: Sequence[str] = ()
    comments: Sequence[str] = ()
    title: str = ""  # the single cell of the line above the rows

    @property
    def column_count(self) -> int:
        """The number of columns."""
        return self.frame.width - 1

    def get_column(self, index: int) -> pl.Series:
        """Return the cells of the column at `index`."""
        return self.frame[str(index)]

    def get_first_row(self) -> list[str]:
        """Return the cells of the first row, with "" for an empty one."""
        return [cell or "" for cell in self.frame.row(0)[1:]]

    def list_filled_columns(self) -> list[int]:
        """Return the indices of the columns that have a non-empty cell."""
        row_count = len(self.frame)
        return [i for i in range(self.column_count) if self.get_column(i).null_count() < row_count]

    def describe_column(self, index: int) -> str:
        """Format a column's name or number for a message."""
        name = self.header[index][:40] if index < len(self.header) else ""
        return f"column {name!r}" if name else f"column {index + 1}"

    def drop_first_row(self) -> RawTable:
        """Return the table without its first row."""
        return replace(self, frame=self.frame.slice(1))

    def apply_header(self, header: Sequence[str]) -> RawTable:
        """Return the table with `header` set, and without the rows that equal it."""
        cells = {str(index): cell for index, cell in enumerate(header[: self.column_count]) if cell}
        padded = [*header, *[""] * self.column_count][: self.column_count]
        return replace(self, header=padded, frame=drop_repeated_headers(self.frame, cells))

    def to_sheet(self, indices: dict[str, int]) -> Sheet:
        """Select the columns in `indices`, which maps output names to column indices."""
        columns = {name: pl.col(str(index)) for name, index in indices.items()}
        return Sheet(self.path, self.frame.select("row", **columns))


def is_record_file(path: File) -> bool:
    """Return whether the suffix of `path` is that of a workbook, JSON Lines or Parquet."""
    return split_file_name(path)[1] in (".xlsx", *RECORD_READERS)


def load_records(path: File) -> RawTable:
    """Read a file for which `is_record_file` holds."""
    suffix = split_file_name(path)[1]
    if suffix == ".xlsx":
        return _load_grid(path, iter([_select_worksheet(path)]), ends_mid_line=False)
    records = RECORD_READERS[suffix](path)
    _check_column_count(path, len(records.names))
    columns = {str(index): records.column(name) for index, name in enumerate(records.names)}
    return RawTable(
        path, _clean_frame(pl.DataFrame({"row": records.rows, **columns})), records.names
    )


def load_text(path: File, text: str, min_column_count: int = 0) -> RawTable:
    """Split the delimited `text` of `path`."""
    dialect = detect_dialect(text)
    text = dialect.blank_comments(text)
    if dialect.delimiter == " ":
        text = text.replace("\t", " ")
    start = len(text) - len(text.lstrip("\n"))
    chunks = iterate_delimited_grids(path, text[start:], dialect.delimiter)
    table = _load_grid(path, chunks, not text.endswith("\n"), min_column_count, row_offset=start)
    return replace(table, comments=dialect.comments)


def _load_grid(
    path: File,
    chunks: Iterator[pl.Series],
    ends_mid_line: bool,
    min_column_count: int = 0,
    row_offset: int = 0,
) -> RawTable:
    leading_rows, chunks = peek_rows(chunks)
    rows = list(map(trim_row, leading_rows))
    counts = [sum(map(bool, row)) for row in rows]
    if not any(counts):
        raise InputError(
            f"{path}, row 1: the table is empty. Add rows with head, relation, tail, "
            "or remove the file."
        )
    column_count = find_modal_cell_count(list(filter(None, rows)))
    # Lines above the data are titles if they have one cell, or fewer than a header below them.
    start = next(index for index, count in enumerate(counts) if count >= min(2, max(counts)))
    full_row_index = next(
        index for index, count in enumerate(counts) if count >= min(3, max(counts))
    )
    if len(rows[full_row_index]) >= column_count and has_endpoints(
        locate_roles(rows[full_row_index])
    ):
        start = full_row_index
    column_count = max(column_count, len(rows[start]), min_column_count)
    _check_column_count(path, column_count)
    indices = {str(index): index for index in range(column_count)}
    frame = select_columns(path, chunks, start, column_count, indices, ends_mid_line, row_offset)
    title = next(("".join(row) for row in reversed(rows[:start]) if row), "")
    return RawTable(path, _clean_frame(frame), title=title)


def _select_worksheet(path: File) -> pl.Series:
    grids = [grid for grid in read_workbook_grids(path) if len(grid)]
    with_header = [
        grid
        for grid in grids
        if any(has_endpoints(locate_roles(row)) for row in grid.head(LEADING_ROW_COUNT).to_list())
    ]
    if len(with_header) > 1:
        raise InputError(
            f"{path}: more than one worksheet holds triples. Put them on one worksheet."
        )
    return (with_header or grids or [pl.Series(dtype=pl.List(pl.String))])[0]


def _check_column_count(path: File, column_count: int) -> None:
    if not 0 < column_count <= MAX_COLUMNS:
        raise InputError(
            f"{path}: has {column_count:,} columns; expected 2 to {MAX_COLUMNS:,}. "
            "Write one edge in each row."
        )


def _clean_frame(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.with_columns(normalize_cells(frame[name]) for name in frame.columns[1:])
    return frame.filter(pl.any_horizontal(pl.exclude("row").is_not_null()))


def matches_all(cells: pl.Series, pattern: str) -> bool:
    """Return whether every non-empty cell matches `pattern`."""
    return all(part.str.contains(pattern).all() for part in (cells.head(_SAMPLE_SIZE), cells))


def is_numeric(cells: pl.Series) -> bool:
    """Return whether the cells are numbers. One in ten may be a typo or a placeholder."""
    matches = cells.drop_nulls().head(_SAMPLE_SIZE).str.contains(NUMBER)
    return len(matches) > 0 and matches.sum() >= 0.9 * len(matches)


def is_number(cell: str) -> bool:
    """Return whether one cell is a number."""
    return bool(re.match(NUMBER, cell))


def is_unix_time(cells: pl.Series) -> bool:
    """Return whether every cell is a Unix time, in seconds or milliseconds."""
    return matches_all(cells, _UNIX_TIME)


def measure_overlap(cells: pl.Series, others: pl.Series) -> float:
    """Return the fraction of the distinct values in `cells` that are also in `others`."""
    distinct = cells.unique()
    return float(distinct.is_in(others.unique().implode()).sum()) / len(distinct)
