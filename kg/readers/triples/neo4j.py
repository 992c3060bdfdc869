"""Neo4j's node files, and its header files whose rows are in other files."""

import re
from collections.abc import Sequence

import polars as pl

from kg.errors import InputError
from kg.io.files import File, read_prefix
from kg.readers.tabular.sheets import Sheet, TableSchema, split_file_name
from kg.readers.triples.dialects import detect_dialect
from kg.readers.triples.headers import find_neo4j_table, get_property_names, parse_neo4j_field
from kg.readers.triples.raw_tables import RawTable, is_record_file

_HEADER_STEM = re.compile(r"(.+?)[-_.]?headers?")
_PART_SUFFIX = re.compile(r"[-_.]?(part|data)?[-_.]?\d*")
_KEYWORD = re.compile(r"(?i):(START_)?ID\b")


def read_neo4j_header(path: File) -> list[str]:
    """Return the first row of `path` if it is a Neo4j import header, else an empty list."""
    if is_record_file(path):
        return []
    line = read_prefix(path)[0].lstrip().partition("\n")[0]
    if not _KEYWORD.search(line):
        return []
    header = detect_dialect(line).split_rows(line)[0]
    is_header = find_neo4j_table(header) and all(len(cell.split()) < 5 for cell in header)
    return header if is_header else []


def match_header_files(paths: Sequence[File]) -> dict[File, File]:
    """Map each data file (``roles-part1.csv``) to its header file (``roles_header.csv``)."""
    stems = {path: split_file_name(path)[0] for path in paths}
    return {
        path: header_path
        for header_path, header_stem in stems.items()
        if (match := _HEADER_STEM.fullmatch(header_stem)) and read_neo4j_header(header_path)
        for path, stem in stems.items()
        if stem.startswith(match[1]) and _PART_SUFFIX.fullmatch(stem, len(match[1]))
    }


def read_neo4j_nodes(table: RawTable, schema: TableSchema) -> Sheet:
    """Return the columns of `schema` and "space". The type is the first label or the id space."""
    fields = list(map(parse_neo4j_field, table.header))
    keywords = [keyword for _, keyword, _ in fields]
    if keywords.count("ID") > 1:
        raise InputError(f"{table.path}: has more than one :ID column. Combine them into one.")
    id_index = keywords.index("ID")
    names = get_property_names(table.header)
    names[id_index] = fields[id_index][0]  # as in "name:ID"
    indices = schema.locate_columns(names) | {"id": id_index}
    if "LABEL" in keywords:
        indices["type"] = keywords.index("LABEL")
    sheet = table.to_sheet(indices)
    sheet.require_filled(["id"])
    types = sheet.get_column("type").str.extract(r"([^;|\s][^;|]*)").str.strip_chars()
    if label := re.search(r"\{.*label:\s*['\"]?(\w+)", table.header[id_index]):
        types = types.fill_null(label[1])
    return sheet.with_columns(type=types, space=pl.lit(fields[id_index][2]))
