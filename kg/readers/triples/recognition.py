"""Classification of a text as a graph file or a document."""

import re
from collections.abc import Sequence

from kg.io.files import File, open_bytes
from kg.readers.triples.dialects import (
    Dialect,
    detect_dialect,
    is_matrix_market,
    parse_konect_comment,
)
from kg.readers.triples.edge_lists import is_networkx_edge_list
from kg.readers.triples.headers import has_endpoints, locate_roles
from kg.readers.triples.raw_tables import is_number
from kg.readers.triples.rdf import is_rdf

_SAMPLE_ROWS = 1_000
_SAMPLE_BYTES = 2_048
_MIN_ROW_FRACTION = 0.8
_MAX_WORDS_IN_ID = 6
_MIN_ROWS_FOR_SHAPE = 100  # no document has so many lines of three or four words
_IDENTIFIER = re.compile(r"[a-zA-Z]|(?=\S*[\d_])(?!\d+[.:)]\d*$)\S+")
_WORD_RUN = re.compile(rf"(?: [^\s;|]++){{{_MAX_WORDS_IN_ID}}}|[，。]")
_CLOCK_TIME = re.compile(r"[\[(]?\d+:\d\d")
_SENTENCE_END = re.compile(r"[^\W\d]{2}[.!?]$|[,;:]$|[，。！？]")


def is_graph_text(path: File, text: str, is_named: bool = False) -> bool:
    """Return whether `text`, the start of `path`, holds edges.

    With `is_named`, the file name already suggests so, and the shape of the rows is sufficient.
    """
    if is_rdf(path, text) or is_networkx_edge_list(text):
        return True
    dialect = detect_dialect(text)
    if parse_konect_comment(dialect.comments) or is_matrix_market(dialect.comments):
        return True
    all_rows = dialect.split_rows(dialect.blank_comments(text), _SAMPLE_ROWS)
    rows = [row for row in all_rows if len(row) == dialect.column_count]
    if dialect.column_count < 2 or len(rows) < max(1, _MIN_ROW_FRACTION * (len(all_rows) - 1)):
        return False
    if _has_header(rows[0], dialect):
        return True
    if 2 * sum(map(_is_sentence, rows)) >= len(rows):
        return False
    if dialect.column_count > 4:
        return dialect.delimiter == "\t"
    if dialect.column_count == 4 and dialect.delimiter != "\t" and not is_number(rows[-1][-1]):
        return False
    return is_named or _has_edge_values(rows, dialect, text)


def has_edge_header(text: str) -> bool:
    """Return whether the first row of `text` names a head column and a tail column."""
    dialect = detect_dialect(text)
    return any(_has_header(row, dialect) for row in dialect.split_rows(text, 1))


def is_running_text(path: File) -> bool:
    """Return whether most leading lines are sentences. Much cheaper than `is_graph_text`."""
    with open_bytes(path) as stream:
        text = stream.read(_SAMPLE_BYTES).decode(errors="replace")
    lines = [line for line in text.splitlines() if line[:1] not in "#%"]
    is_prose = 2 * sum("\t" not in line and bool(_WORD_RUN.search(line)) for line in lines) > len(
        lines
    )
    return is_prose and not is_rdf(path, text) and not is_networkx_edge_list(text)


def _has_header(row: Sequence[str], dialect: Dialect) -> bool:
    roles = locate_roles(row)
    # Any sentence may contain "from" and "to".
    return has_endpoints(roles) and (dialect.delimiter != " " or len(roles) == len(row))


def _is_sentence(row: Sequence[str]) -> bool:
    has_long_cell = any(len(cell.split()) > _MAX_WORDS_IN_ID for cell in row)
    return has_long_cell or bool(_CLOCK_TIME.match(row[0]) or _SENTENCE_END.search(row[-1]))


def _has_edge_values(rows: Sequence[Sequence[str]], dialect: Dialect, text: str) -> bool:
    """Return whether the cells are ids, or recur as the nodes of a graph do."""
    is_prose_delimiter = dialect.delimiter == " " or f"{dialect.delimiter} " in text
    # Two columns may be a vocabulary list of any length.
    if dialect.column_count > 2 and (len(rows) >= _MIN_ROWS_FOR_SHAPE or not is_prose_delimiter):
        return True
    id_row_count = sum(
        bool(_IDENTIFIER.fullmatch(row[0]) and any(map(_IDENTIFIER.fullmatch, row[1:3])))
        for row in rows
    )
    if id_row_count >= max(1, _MIN_ROW_FRACTION * (len(rows) - 1)):
        return True
    heads, *others = (set(column) for column in list(zip(*rows, strict=True))[:3])
    if len(rows) == 1:
        return False
    if any(len(heads & cells) >= max(1, len(cells) / 4) for cells in others):
        return True
    if dialect.column_count > 2:
        has_weights = all(is_number(row[-1]) for row in rows[1:]) and len(heads) > 1
        return has_weights or 2 * len(others[0]) <= len(rows)
    repeats = [len(cells) < len(rows) for cells in (heads, others[0])]
    has_phrases = any(" " in cell for cell in others[0])  # as in a speaker's name and words
    return all(repeats) if is_prose_delimiter or has_phrases else any(repeats)
