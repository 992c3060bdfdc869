"""Reading and recognition of corrections tables."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kg.correction_rows import ACTIONS, Correction
from kg.errors import InputError
from kg.io.files import File, decode_bytes, detect_encoding, open_bytes
from kg.io.spreadsheet import decode_cell, encode_cells
from kg.readers.tabular.grids import LEADING_ROW_COUNT, detect_delimiter
from kg.readers.tabular.records import FrameSource
from kg.readers.tabular.sheets import (
    RECORD_READERS,
    TABLE_SUFFIXES,
    TableSchema,
    read_header_candidates,
    split_file_name,
)
from kg.readers.tabular.workbooks import read_workbook_grids
from kg.utils.text import replace_invalid_characters

CORRECTIONS = TableSchema(
    "corrections", {"action": (), "subject": (), "object": ()}, required=("action", "subject")
)
MAX_FILE_BYTES = 4 * 2**20
DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
_COMMENT_PREFIXES = ("#", "```")
_SNIFF_BYTES = 2**14
_HEADERLESS_START = re.compile(rf'\W*(\Z|({"|".join(ACTIONS)})"?[,;|\t])'.encode())
# These codecs write no byte order mark of their own, so the file's is preserved as it is.
_BOM_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class DelimitedText:
    """A delimited file as rows. `bom` and the encoded `raw_rows` concatenate to its content."""

    bom: bytes
    encoding: str
    delimiter: str
    raw_rows: list[str]  # each with its line ending
    grid: list[list[str]]  # the cells of each row; none for a comment


def read_corrections(path: File) -> list[Correction]:
    """Read a corrections table in any format. Invalid rows are returned as they are."""
    suffix = split_file_name(path)[1]
    content = b"" if isinstance(path, FrameSource) else read_limited_bytes(path)
    if suffix in RECORD_READERS:
        records = RECORD_READERS[suffix](path)
        columns = [records.column(name).fill_null("") for name in records.names]
        grid = [records.names, *map(list, zip(*columns, strict=True))]
        return parse_corrections(path, grid, [0, *records.rows])
    if suffix == ".xlsx":
        grids = [grid.to_list() for grid in read_workbook_grids(path)]
        tables = [grid for grid in grids if any(map(CORRECTIONS.is_header, grid))]
        if len(tables) > 1:
            raise InputError(f"{path}: {len(tables)} worksheets hold corrections. Combine them.")
        return parse_corrections(path, (tables or grids or [[]])[0])
    return parse_corrections(path, split_delimited_text(path, content).grid)


def has_default_name(file: File) -> bool:
    """Return whether `file` is named ``corrections``, with any table suffix."""
    return split_file_name(file)[0] == CORRECTIONS.name


def is_corrections_table(file: File, is_nested: bool = False) -> bool:
    """Return whether `file` has the columns of corrections, and their name or mostly their actions.

    Triples may have the same columns, as in "subject, action, object". `is_nested` means below the
    top of a source, where only a .txt file could be misread: other tables must have the name.
    """
    stem, suffix = split_file_name(file)
    is_named = "correction" in stem
    if suffix not in (TABLE_SUFFIXES if is_named or not is_nested else (".txt",)):
        return False
    try:
        if suffix in DELIMITED_SUFFIXES:
            with open_bytes(file) as stream:
                prefix = stream.read(_SNIFF_BYTES).replace(b"\0", b"").lower()
            if not (b"action" in prefix and b"subject" in prefix):
                # Reading reports a table that has the actions but no header.
                return is_named and bool(_HEADERLESS_START.match(prefix))
        rows = read_header_candidates(file)
    except InputError:  # the file's own reader reports it
        return False
    if (header := next(filter(CORRECTIONS.is_header, rows), None)) is None:
        return False
    column = CORRECTIONS.locate_columns(header)["action"]
    cells = [row[column] for row in rows[rows.index(header) + 1 :] if len(row) > max(column, 1)]
    actions = [cell.strip().lower() for cell in cells if cell.strip()[:1].isalpha()]
    return is_named or 2 * sum(action in ACTIONS for action in actions) >= len(actions)


def read_limited_bytes(path: File) -> bytes:
    """Return the content of `path`. Raises InputError if it exceeds `MAX_FILE_BYTES`."""
    with open_bytes(path) as stream:
        return check_size(path, stream.read(MAX_FILE_BYTES + 1))


def check_size(path: File, content: bytes) -> bytes:
    """Return `content`, or raise InputError if it exceeds `MAX_FILE_BYTES`."""
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: exceeds {MAX_FILE_BYTES // 2**20} MiB, the limit for a corrections table. "
            "Move prerequisites to a label table, or delete the rows that no longer apply."
        )
    return content


def split_delimited_text(path: File, content: bytes) -> DelimitedText:
    """Decode `content` and split it into rows, without losing a byte."""
    bom = next(filter(content.startswith, _BOM_ENCODINGS), b"")
    encoding = _BOM_ENCODINGS.get(bom) or detect_encoding(io.BytesIO(content))
    encoding = "utf-8" if codecs.lookup(encoding).name in ("ascii", "utf-8-sig") else encoding
    lines = io.StringIO(
        decode_bytes(path, content[len(bom) :], encoding, ""), newline=""
    ).readlines()
    uncommented = (line for line in lines if not line.startswith(_COMMENT_PREFIXES))
    delimiter = detect_delimiter(
        "\n".join(line.rstrip("\r\n") for line in uncommented),
        lambda rows, _: max(map(CORRECTIONS.score_header, rows), default=(0, 0)),
    )
    raw_rows: list[str] = []
    grid: list[list[str]] = []
    row_lines: list[str] = []

    def iterate_lines() -> Iterator[str]:
        for line in lines:
            is_comment = not row_lines and line.startswith(_COMMENT_PREFIXES)
            row_lines.append(line)
            yield "\n" if is_comment else line

    try:
        for cells in csv.reader(
            iterate_lines(), delimiter=delimiter, strict=True, skipinitialspace=True
        ):
            grid.append(cells)
            raw_rows.append("".join(row_lines))
            row_lines.clear()
    except csv.Error as error:
        raise InputError(
            f'{path}, row {len(grid) + 1}: has an unbalanced quote. Write a quote in a cell as "".'
        ) from error
    return DelimitedText(bom, encoding, delimiter, raw_rows, grid)


def find_header_index(path: File, grid: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the header row, or None if `grid` is empty. Raises InputError."""
    filled_indices = [index for index, cells in enumerate(grid) if "".join(cells).strip()]
    for index in filled_indices[:LEADING_ROW_COUNT]:
        if CORRECTIONS.is_header(grid[index]):
            return index
    if filled_indices:
        raise InputError(
            f"{path}, row {filled_indices[0] + 1}: is not the header of a corrections table. "
            "Start the table with the columns action, subject and object."
        )
    return None


def parse_corrections(
    path: File, grid: Sequence[Sequence[str]], row_numbers: Sequence[int] = ()
) -> list[Correction]:
    """Return the rows below the header, without comments, empty rows and repeated headers."""
    if (header_index := find_header_index(path, grid)) is None:
        return []
    header, rows = grid[header_index], []
    columns = CORRECTIONS.locate_columns(header)
    for index in range(header_index + 1, len(grid)):
        cells, row = grid[index], row_numbers[index] if row_numbers else index + 1
        values = {name: _parse_cell("".join(cells[i : i + 1])) for name, i in columns.items()}
        action = values["action"].lower()
        if not any(values.values()) or action.startswith(_COMMENT_PREFIXES) or action == "action":
            continue
        if "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{path}, row {row}: has {len(cells)} cells, but the header has {len(header)}. "
                "Put quotes around a cell that holds the separator, or name every column."
            )
        rows.append(Correction(action, values["subject"], values.get("object", ""), row))
    return rows


def _parse_cell(cell: str) -> str:
    """Trim `cell`, and decode it if it is exactly what `encode_cells` writes."""
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip().strip("\u200b\ufeff")
    decoded = decode_cell(cell)
    is_encoded = decoded != cell and encode_cells(decoded) == [cell]
    return replace_invalid_characters(decoded if is_encoded else cell)
