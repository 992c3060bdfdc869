"""Spreadsheets, as a grid for each worksheet."""

import io
import re
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from kg.errors import InputError
from kg.io.files import File, read_bytes
from kg.readers.archives import open_package
from kg.readers.tabular.grids import build_grid

MAX_GRID_CELLS, MAX_GRID_TO_FILLED_RATIO = 20_000_000, 20

_TAG = re.compile(rb"<(?:\w+:)?(row|c)(?=[\s/>])([^<>]*)>")
_CELL_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d*)""")


def read_workbook_grids(path: File) -> list[pl.Series]:
    """Return a grid for each worksheet."""
    return _parse_workbook(path, read_bytes(path))


def clear_workbook_cache() -> None:
    """Free the cached grids."""
    _parse_workbook.cache_clear()


@lru_cache(8)  # detection needs the whole workbook, so each one is requested several times
def _parse_workbook(path: File, content: bytes) -> list[pl.Series]:
    try:
        _check_extents(path, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = (
            workbook.get_sheet_by_name(name, load_merged_cells=True)
            for name in workbook.sheet_names
        )
        return [
            build_grid(map(_format_cell, cells) for cells in _read_rows(sheet)) for sheet in sheets
        ]
    except CalamineError as error:
        raise InputError(
            f"{path}: not a readable workbook ({error}). Save it again as .xlsx."
        ) from error


def _check_extents(path: File, content: bytes) -> None:
    """Reject nearly empty worksheets: calamine allocates every cell up to the furthest one."""
    if not content.startswith(b"PK"):
        return  # an older format, or one with a password
    with ExitStack() as stack:
        for member in open_package(path, content, stack).files.values():
            max_row, max_column, filled_count = _measure_extent(
                read_bytes(member) if ".xml" in member.name else b""
            )
            if max_row * max_column > max(MAX_GRID_CELLS, MAX_GRID_TO_FILLED_RATIO * filled_count):
                raise InputError(
                    f"{path}: a worksheet reaches row {max_row:,} and column {max_column:,}, and "
                    "is nearly all empty. Delete the cells that lie far from the table."
                )


def _measure_extent(xml: bytes) -> tuple[int, int, int]:
    """Return the last row and column that have a filled cell, and the number of such cells."""
    row = column = max_row = max_column = filled_count = 0
    for tag in _TAG.finditer(xml):
        letters, digits = (
            reference.groups() if (reference := _CELL_REFERENCE.search(tag[2])) else (b"", b"")
        )
        if tag[1] == b"row":
            row, column = int(digits[:12] or row + 1), 0
            continue
        column = _parse_column_number(letters[:8]) or column + 1
        if not tag[2].endswith(b"/"):
            max_row, max_column = max(max_row, int(digits[:12] or row)), max(max_column, column)
            filled_count += 1
    return max_row, max_column, filled_count


@lru_cache(2**10)
def _parse_column_number(letters: bytes) -> int:
    return sum((letter % 32) * 26**power for power, letter in enumerate(reversed(letters)))


def _read_rows(sheet: CalamineSheet) -> list[list[Any]]:
    rows = sheet.to_python(skip_empty_area=False)
    # A module or course that is merged down a column belongs to each of its rows.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _format_cell(cell: object) -> str:
    # Spreadsheets hold every number as a float, but show 7 and not 7.0.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
