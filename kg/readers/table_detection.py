"""Detection of the table that a file holds, by its name or else by its columns."""

import re
from collections.abc import Sequence
from pathlib import Path

from kg.errors import InputError
from kg.io.files import File, read_prefix
from kg.readers.archives import is_archive
from kg.readers.bundles import get_suffix
from kg.readers.documents.formats import DOCUMENT_READERS
from kg.readers.tabular.grids import DELIMITERS, parse_leading_rows
from kg.readers.tabular.metadata import find_metadata_key
from kg.readers.tabular.sheets import TABLE_SUFFIXES, read_header_candidates, split_file_name
from kg.readers.tabular.tables import SCHEMAS
from kg.readers.triples.headers import find_neo4j_table
from kg.readers.triples.neo4j import match_header_files, read_neo4j_header
from kg.readers.triples.openke import OPENKE_TABLES
from kg.readers.triples.rdf import RDF_SUFFIXES, is_rdf
from kg.readers.triples.recognition import has_edge_header, is_graph_text, is_running_text
from kg.readers.triples.roles import EDGE_LIST_SUFFIXES

type TableFiles = dict[str, list[File]]

_CATALOGUE_WORDS = {word: name for name in SCHEMAS for word in (name, name.removesuffix("s"))}
_TRIPLE_WORDS = {
    **dict.fromkeys(("train", "training", "triples", "edges"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("entities", "nodes"), "entities"),
}
_TABLE_BY_WORD = _CATALOGUE_WORDS | _TRIPLE_WORDS
_TABLE_ONLY_STEMS = ("train", "triples", "lectures", "concepts", "views", "tags")
_GRAPH_SUFFIXES = {*RDF_SUFFIXES, *EDGE_LIST_SUFFIXES, ".mtx", ".sif"}
_DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
_GENERIC_SUFFIXES = ("", ".dat", ".data", ".tab", ".graph", ".net", ".rdf", ".owl")
_GRAPH_STEM = re.compile(r"edge|triple|graph|(?<![a-z])(train|valid|val|dev|test)(?![a-z])")


def detect_tables(files: Sequence[File]) -> TableFiles:
    """Return the tables among the `files` of one directory, by name or else by content.

    The table "edges" holds graph files that, unlike "train", yield to a course's documents.
    """
    tables = find_named_tables(files)
    if "lectures" in tables:
        return tables
    assigned = {file for group in tables.values() for file in group}
    other_files = [file for file in files if file not in assigned]
    for file, name in _find_graph_files(other_files, tables).items():
        tables.setdefault(name, []).append(file)
    return tables


def is_metadata_table(file: File) -> bool:
    """Return whether `file` describes other files, and is no table of lectures or edges."""
    return (
        find_metadata_key(file) == "file"
        and not any(map(SCHEMAS["lectures"].is_header, read_header_candidates(file)))
        and not has_edge_header(read_prefix(file)[0])
    )


def looks_like_table(file: File) -> bool:
    """Return whether the name of `file` suggests a table or an archive."""
    stem, suffix = split_file_name(file)
    return (
        suffix in TABLE_SUFFIXES | _GRAPH_SUFFIXES
        or stem in _TABLE_BY_WORD
        or is_archive(file.name)
    )


def detect_table_kind(path: Path) -> str | None:
    """Return the table in a file that was named individually, or None for a document."""
    stem, suffix = split_file_name(path)
    if suffix not in TABLE_SUFFIXES:
        if get_suffix(path.name) in DOCUMENT_READERS:
            return None
        if is_graph_file(path):
            return _get_graph_table(stem, "train")
        raise InputError(
            f"{path}: not a known format. Save it as one of "
            f"{', '.join(sorted(TABLE_SUFFIXES))}, or give "
            "a course export's whole directory or archive, captions, an edge list, N-Triples, "
            "Turtle or a MediaWiki XML export."
        )
    if stem in OPENKE_TABLES:
        return OPENKE_TABLES[stem]
    if header := read_neo4j_header(path):
        is_edges = find_neo4j_table(header) == "edges"
        return _get_graph_table(stem, "train") if is_edges else "entities"
    name = _detect_table_by_name(stem) or _detect_table_by_columns(path)
    if _is_prose(path, stem, name):
        return "train" if name in SCHEMAS and is_graph_file(path) else None
    return name


def is_graph_file(file: File) -> bool:
    """Return whether `file` holds edges, by its suffix or else by its content."""
    stem, suffix = split_file_name(file)
    if suffix in _GRAPH_SUFFIXES:
        return True
    if suffix == ".txt" and is_running_text(file):
        return False
    text = read_prefix(file)[0]
    if "\0" in text:
        return False
    if suffix == ".txt" or suffix in _GENERIC_SUFFIXES or stem == "out":  # KONECT's out.NAME
        return is_graph_text(file, text)
    if is_rdf(file, text):
        return True
    if suffix in _DELIMITED_SUFFIXES and _GRAPH_STEM.search(stem):
        return is_graph_text(file, text, is_named=True)
    return suffix in _DELIMITED_SUFFIXES and has_edge_header(text)


def find_named_tables(files: Sequence[File]) -> TableFiles:
    """Return those `files` of one directory that are named after a table, by table."""
    stems = {
        file: stem
        for file, (stem, suffix) in zip(files, map(split_file_name, files), strict=True)
        if (suffix in TABLE_SUFFIXES and stem in _TABLE_BY_WORD)
        or (suffix in _GRAPH_SUFFIXES and stem in _TRIPLE_WORDS)
        if not (_TABLE_BY_WORD[stem] == "lectures" and is_metadata_table(file))
    }
    document_count = sum(
        get_suffix(file.name) in DOCUMENT_READERS for file in files if file not in stems
    )
    tables: TableFiles = {}
    for file, stem in stems.items():
        # Among several documents, edges.txt may be the data of an exercise.
        if document_count < 2 or file.name.lower() != "edges.txt":
            tables.setdefault(_TABLE_BY_WORD[stem], []).append(file)
    if not document_count:
        return tables
    # Among documents, training.txt or course.txt may well be another.
    prose_files = {
        file for file, stem in stems.items() if _is_prose(file, stem, _TABLE_BY_WORD[stem])
    }
    real_tables = {
        name: [file for file in group if file not in prose_files] for name, group in tables.items()
    }
    is_complete = real_tables.get("train") or real_tables.get("lectures")
    return tables if is_complete else {name: group for name, group in real_tables.items() if group}


def _find_graph_files(files: Sequence[File], named_tables: TableFiles) -> dict[File, str]:
    """Return the table of each graph file among `files`, none of which has a table's name."""
    has_train = "train" in named_tables
    names = {file: split_file_name(file) for file in files}
    openke = {
        file: OPENKE_TABLES[stem] for file, (stem, _) in names.items() if stem in OPENKE_TABLES
    }
    if "train" in openke.values() and not has_train:
        return openke
    delimited = [file for file in files if names[file][1] in _DELIMITED_SUFFIXES]
    if has_train and not any(map(read_neo4j_header, named_tables["train"])):
        return {}
    neo4j = _find_neo4j_files([file for file in delimited if names[file][1] != ".txt"])
    if has_train or "edges" in neo4j.values():
        return neo4j
    has_catalogue = bool(named_tables.keys() & SCHEMAS.keys())
    # Beside a catalogue's tables, only files that would become lectures are of concern.
    suffixes = {".txt"} if has_catalogue else {*_GRAPH_SUFFIXES, *_DELIMITED_SUFFIXES}
    tables = {
        file: _get_graph_table(stem, "edges")
        for file, (stem, suffix) in names.items()
        if (suffix in suffixes or stem == "out") and is_graph_file(file)
    }
    has_documents = any(
        get_suffix(file.name) in DOCUMENT_READERS for file in files if file not in tables
    )
    if not tables or (has_catalogue and not has_documents):
        return {}
    node_files = [
        file
        for file in delimited
        if _detect_table_by_name(names[file][0]) == "entities"
        and not _is_prose(file, "", "entities")
    ]
    return tables | dict.fromkeys(node_files, "entities")


def _find_neo4j_files(files: Sequence[File]) -> dict[File, str]:
    header_files = match_header_files(files)
    headers = {file: read_neo4j_header(header_files.get(file, file)) for file in files}
    return {file: name for file in files if (name := find_neo4j_table(headers[file]))}


def _get_graph_table(stem: str, default: str) -> str:
    """Return the held-out split that `stem` names, or `default`."""
    name = _detect_table_by_name(stem)
    return name if name in ("valid", "test") else default


def _detect_table_by_name(stem: str) -> str | None:
    # In "course-lectures" and "lecture_tags" the last word says what the rows are.
    words = [
        word for word in re.findall("[a-z]+", stem) if word in SCHEMAS or word in _TRIPLE_WORDS
    ]
    return _TABLE_BY_WORD.get(words[-1] if words else stem)


def _detect_table_by_columns(path: Path) -> str:
    headers = read_header_candidates(path)
    for name in ("lectures", "prerequisites", "views"):
        if any(map(SCHEMAS[name].is_header, headers)):
            return name
    return "train"


def _is_prose(file: File, stem: str, table: str) -> bool:
    """Return whether `file` is a .txt file that lacks the structure of `table`."""
    if get_suffix(file.name) != ".txt" or stem in _TABLE_ONLY_STEMS:
        return False
    text = read_prefix(file)[0]
    if table not in SCHEMAS and table != "entities":
        return is_running_text(file) or not is_graph_text(
            file, text, is_named=stem in _TRIPLE_WORDS
        )
    for delimiter in DELIMITERS:
        rows = [row for row in parse_leading_rows(text, delimiter) if any(row)]
        if schema := SCHEMAS.get(table):
            is_match = any(
                schema.score_header(row)[1] >= min(2, len(schema.required)) for row in rows
            )
        else:
            is_match = delimiter == "\t" and all(len(row) > 1 for row in rows)
            is_match = is_match or (bool(rows) and "id" in map(str.lower, rows[0]))
        if is_match:
            return False
    return True
