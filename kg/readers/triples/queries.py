"""The input tables of link prediction: queries with one empty end, and triples to score."""

from kg.io.files import File, read_text
from kg.readers.tabular.sheets import (
    Sheet,
    TableSchema,
    read_header_candidates,
    read_sheet,
)
from kg.readers.triples.headers import ROLE_NAMES
from kg.readers.triples.raw_tables import is_record_file, load_text

COLUMNS = "head", "relation", "tail"
_ALIASES = {column: ROLE_NAMES[column] for column in COLUMNS}


def read_queries(path: File) -> Sheet:
    """Read rows with a relation and exactly one of head and tail."""
    sheet = _read_columns(path, TableSchema("queries", _ALIASES, ("relation",)))
    sheet.reject_invalid_rows(
        sheet.get_column("head").is_null() == sheet.get_column("tail").is_null(),
        "relation",
        "a query needs exactly one of head and tail. Leave the end to predict empty.",
    )
    return sheet


def read_candidate_triples(path: File) -> Sheet:
    """Read rows with a head, a relation and a tail."""
    return _read_columns(path, TableSchema("triples", _ALIASES, COLUMNS))


def _read_columns(path: File, schema: TableSchema) -> Sheet:
    """Read a table with a header, or text with at most the three `COLUMNS` in their order."""
    if is_record_file(path) or any(
        schema.score_header(row)[1] >= 2 and (schema.is_header(row) or len(row) != len(COLUMNS))
        for row in read_header_candidates(path)
    ):
        return read_sheet(path, schema)
    table = load_text(path, read_text(path), len(COLUMNS))
    if any(index >= len(COLUMNS) for index in table.list_filled_columns()):
        return read_sheet(path, schema)  # raises the error that asks for a header
    sheet = table.to_sheet({column: index for index, column in enumerate(COLUMNS)})
    sheet.require_filled(schema.required)
    return sheet
