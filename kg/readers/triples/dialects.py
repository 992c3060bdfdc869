"""Detection of the comments, delimiter and column count of a delimited edge file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kg.io.files import PREFIX_BYTES
from kg.readers.tabular.grids import (
    DELIMITERS,
    LEADING_ROW_COUNT,
    detect_delimiter,
    parse_leading_rows,
)
from kg.readers.triples.headers import has_endpoints, locate_roles

_COMMENT_CANDIDATE = re.compile(r"^[#%].*", re.M)
_COMMENT = re.compile(r"[#%]+(\s|$)|%%")
_KONECT = re.compile(r"% *(a?sym|bip) +(\w+)")
_MATRIX_MARKET = re.compile(r"%+MatrixMarket", re.I)


@dataclass(frozen=True)
class Dialect:
    """The rules that split a text into cells."""

    delimiter: str  # " " stands for any run of spaces and tabs
    column_count: int  # the most frequent cell count
    comments: Sequence[str]  # the comment lines above the first row

    def split_rows(self, text: str, row_count: int = LEADING_ROW_COUNT) -> list[list[str]]:
        """Return the first non-empty rows of `text`, without trailing empty cells."""
        return _trim_rows(parse_leading_rows(text, self.delimiter, row_count))

    def blank_comments(self, text: str) -> str:
        """Replace comment lines by empty ones. An id may start with ``#``, as a hashtag does."""
        has_candidate = any(  # searching for one character is much faster than for two
            marker in text and (text.startswith(marker) or f"\n{marker}" in text) for marker in "#%"
        )
        if not has_candidate or (not self.comments and '"' in text):
            return text  # a quoted cell may hold such a line
        is_commented = bool(self.comments) or self.delimiter == " "

        def replace_line(match: re.Match[str]) -> str:
            if is_commented and _COMMENT.match(match[0]):
                return ""
            return match[0] if _count_cells(match[0], self.delimiter) >= self.column_count else ""

        return _COMMENT_CANDIDATE.sub(replace_line, text)


def detect_dialect(text: str) -> Dialect:
    """Infer the dialect from the first lines of `text`."""
    lines = [line for line in text[:PREFIX_BYTES].split("\n") if line.strip()]
    sample = "\n".join([line for line in lines if not _COMMENT.match(line)] or lines)

    def score_rows(rows: list[list[str]], delimiter: str) -> tuple[object, ...]:
        rows = _trim_rows(rows)
        column_count = find_modal_cell_count(rows)
        count = sum(len(row) == column_count > 1 for row in rows)
        has_header = any(
            has_endpoints(locate_roles(row)) for row in rows[:3] if len(row) >= column_count
        )
        is_regular = column_count > 1 and (has_header or 2 * count >= len(rows))
        # Ids often hold spaces, and decimals commas, so those delimiters rank last.
        rank = (delimiter == "\t", delimiter != " ") if is_regular else ()
        return is_regular, rank, count, delimiter == ";", column_count == 3

    is_declared = lines and (_KONECT.match(lines[0]) or _MATRIX_MARKET.match(lines[0]))
    delimiter = " " if is_declared else detect_delimiter(sample, score_rows, (*DELIMITERS, " "))
    column_count = find_modal_cell_count(_trim_rows(parse_leading_rows(sample, delimiter)))
    comments = []
    for line in lines:
        if line[0] not in "#%":
            break
        if not _COMMENT.match(line) and _count_cells(line, delimiter) == column_count:
            break
        comments.append(line)
    return Dialect(delimiter, column_count, comments)


def find_modal_cell_count(rows: Sequence[Sequence[str]]) -> int:
    """Return the most frequent length of `rows`; the largest one in a tie."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda column_count: (counts[column_count], column_count), default=0)


def trim_row(row: Sequence[str]) -> list[str]:
    """Strip each cell, and remove the trailing empty ones."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def parse_konect_comment(comments: Sequence[str]) -> tuple[str, str] | None:
    """Return the structure and weight kind from a first line such as ``% sym unweighted``."""
    match = _KONECT.match(comments[0]) if comments else None
    return (match[1], match[2]) if match else None


def is_matrix_market(comments: Sequence[str]) -> bool:
    """Return whether the first comment is the Matrix Market banner."""
    return bool(comments and _MATRIX_MARKET.match(comments[0]))


def _trim_rows(rows: list[list[str]]) -> list[list[str]]:
    return list(filter(None, map(trim_row, rows)))


def _count_cells(line: str, delimiter: str) -> int:
    return len(line.split() if delimiter == " " else trim_row(line.split(delimiter)))
