"""OpenKE: a count line above head, tail and relation ids, and files that map names to ids."""

from collections.abc import Sequence

import polars as pl

from kg.errors import InputError
from kg.io.files import File, read_text
from kg.readers.tabular.sheets import Sheet, normalize_cells, split_file_name
from kg.readers.triples.headers import Roles
from kg.readers.triples.raw_tables import INTEGER_ID, RawTable, matches_all

OPENKE_TABLES = {
    "train2id": "train",
    "triple2id": "train",
    "valid2id": "valid",
    "test2id": "test",
    "entity2id": "entity_ids",
    "relation2id": "relation_ids",
}


def find_openke_roles(table: RawTable) -> Roles | None:
    """Return the column roles if the file's name or count line indicates OpenKE's format."""
    columns = list(map(table.get_column, range(table.column_count)))
    is_named = split_file_name(table.path)[0] in OPENKE_TABLES
    if len(columns) != 3 or not (is_named or table.title == str(len(table.frame))):
        return None
    if not all(matches_all(cells, INTEGER_ID) for cells in columns):
        return None
    _check_count(table.path, table.title, len(table.frame))
    if not (is_named and table.title):
        has_fewer_relations = columns[2].n_unique() <= columns[1].n_unique()
        if not (has_fewer_relations and (is_named or (columns[2] == "0").any())):
            return None
    return {"head": 0, "tail": 1, "relation": 2}


def read_id_map(paths: Sequence[File]) -> Sheet:
    """Read the columns "name" and "id" of ``entity2id.txt`` or ``relation2id.txt``."""
    path, *others = paths
    if others:
        raise InputError(f"{others[0]}: maps the same ids as {path}. Build each graph by itself.")
    lines = normalize_cells(pl.Series("line", read_text(path).split("\n")))
    frame = lines.to_frame().with_row_index("row", 1).drop_nulls()
    if len(frame) and frame["line"][0].isdecimal():
        _check_count(path, frame["line"][0], len(frame) - 1)
        frame = frame.slice(1)
    fields = frame["line"].str.extract_groups(r"^(?<name>.*\S)\s+(?<id>[0-9]+)$").struct.unnest()
    sheet = Sheet(path, frame.hstack(fields))
    sheet.reject_invalid_rows(
        fields["id"].is_null(), "line", "expected a name and an integer id, but found {}."
    )
    sheet.require_unique("id")
    sheet.require_unique("name")
    return sheet


def apply_id_map(edges: Sheet, id_map: Sheet, columns: Sequence[str]) -> Sheet:
    """Replace the ids in `columns` by their names."""
    for column in columns:
        names = edges.frame[column].replace_strict(
            id_map.frame["id"], id_map.frame["name"], default=None, return_dtype=pl.String
        )
        problem = f"the {column} {{}} is no id in {id_map.path.name}. Add it there."
        edges.reject_invalid_rows(names.is_null(), column, problem)
        edges = edges.with_columns(**{column: names})
    return edges


def _check_count(path: File, count_line: str, row_count: int) -> None:
    if count_line.isdecimal() and count_line != str(row_count):
        raise InputError(
            f"{path}: the first line declares {count_line[:20]} rows, but {row_count} follow. "
            "Copy the file again, or correct that line."
        )
