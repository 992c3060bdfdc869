"""Delimited text as cells in rows.

A grid is a series with a list of text cells for each row, empty rows included.
"""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high

import polars as pl

from kg.errors import InputError
from kg.io.files import PREFIX_BYTES, File

DELIMITERS = ("\t", ",", ";", "|")
LEADING_ROW_COUNT = 50  # the rows that are searched for a header
_CHUNK_LENGTH = 2**22  # characters split at once; splitting a large file whole is slower
_CELL_SEPARATOR = "\0"

csv.field_size_limit(2**31 - 1)


def parse_leading_rows(
    text: str, delimiter: str, row_count: int = LEADING_ROW_COUNT
) -> list[list[str]]:
    """Parse the first rows leniently. The delimiter " " stands for any run of spaces and tabs."""
    text = text[:PREFIX_BYTES]
    lines = io.StringIO(text.replace("\t", " ") if delimiter == " " else text)
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), row_count))


def detect_delimiter(
    text: str,
    score_rows: Callable[[list[list[str]], str], tuple[object, ...] | int] | None = None,
    candidates: Sequence[str] = DELIMITERS,
) -> str:
    """Return the candidate that splits the leading rows of `text` best; the first one in a tie.

    `score_rows` takes the rows and the delimiter that gave them. By default the score is the
    median cell count of the rows that have several cells.
    """
    score = score_rows or _compute_median_cell_count
    return max(
        candidates, key=lambda delimiter: score(parse_leading_rows(text, delimiter), delimiter)
    )


def _compute_median_cell_count(rows: list[list[str]], _delimiter: str) -> int:
    return median_high([len(row) for row in rows if len(row) > 1] or [0])


def iterate_delimited_grids(path: File, text: str, delimiter: str) -> Iterator[pl.Series]:
    """Split `text` into cells, honoring quotes. Yield the grid in chunks to bound memory use."""
    if _CELL_SEPARATOR in text:
        row = text.count("\n", 0, text.index(_CELL_SEPARATOR)) + 1
        raise InputError(f"{path}, row {row}: holds binary data. Save it again as UTF-8 text.")
    if '"' not in text:
        if delimiter == " ":
            return (lines.str.extract_all("[^ ]+") for lines in _iterate_line_chunks(text))
        return (lines.str.split(delimiter) for lines in _iterate_line_chunks(text))
    if delimiter == "\t" and _has_constant_tab_count(text):
        cell = pl.element()
        unquoted = pl.coalesce(
            cell.str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"'), cell
        )
        return (lines.str.split("\t").list.eval(unquoted) for lines in _iterate_line_chunks(text))
    rows, chunk_row_count = (
        _parse_quoted_rows(path, text, delimiter),
        1 + text.count("\n") * _CHUNK_LENGTH // len(text),
    )
    return (build_grid(chain([first_row], islice(rows, chunk_row_count))) for first_row in rows)


def _iterate_line_chunks(text: str) -> Iterator[pl.Series]:
    for chunk in _iterate_lines(text, _CHUNK_LENGTH):
        yield pl.Series([chunk.removesuffix("\n")]).str.split("\n").explode()


def _has_constant_tab_count(text: str) -> bool:
    """Return whether all lines have equally many tabs. Such files do not escape quotes."""
    tab_counts = pl.concat(
        lines.filter(lines != "").str.count_matches("\t", literal=True)
        for lines in _iterate_line_chunks(text)
    )
    return tab_counts.filter(tab_counts.cum_sum() > 0).n_unique() == 1


def _parse_quoted_rows(path: File, text: str, delimiter: str) -> Iterator[list[str]]:
    row_count = 0
    try:
        for cells in csv.reader(
            _iterate_lines(text), delimiter=delimiter, strict=True, skipinitialspace=True
        ):
            yield cells
            row_count += 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {row_count + 1}: a quoted cell does not close where it should, so the "
            'file is cut off or has a stray quote. Export it again, or write the quote as "".'
        ) from error


def _iterate_lines(text: str, min_length: int = 0) -> Iterator[str]:
    """Yield lines, joined up to `min_length`. StringIO would use four bytes per character."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + min_length) + 1 or len(text)
        yield text[start:stop]
        start = stop


def build_grid(rows: Iterable[Iterable[str]]) -> pl.Series:
    """Convert rows of cells to a grid."""
    return pl.Series([_CELL_SEPARATOR.join(cells) for cells in rows], dtype=pl.String).str.split(
        _CELL_SEPARATOR
    )
