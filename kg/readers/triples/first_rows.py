"""Detection of whether the first row of an edge file is a header or an edge."""

import re
from dataclasses import replace

import polars as pl

from kg.errors import InputError
from kg.readers.tabular.sheets import normalize_column_name, split_file_name
from kg.readers.triples.headers import (
    Roles,
    find_neo4j_table,
    get_node_noun,
    has_endpoints,
    is_generated_header,
    locate_roles,
)
from kg.readers.triples.raw_tables import NUMBER, RawTable, is_number, matches_all

_SPLIT_STEMS = ("train", "training", "triples", "valid", "validation", "val", "dev", "test")
# Column names that are just as common as the name of a relation.
_RELATION_VALUES = ("type", "label", "edge", "r", "p", "rel", "kind", "property", "attribute")
# Column names that are also common as the name of a node or a relation.
_COMMON_NOUNS = ("link", "action", "effect", "connection", "association", "interaction", "verb")
_SAMPLE_SIZE = 5_000
_MIN_ROWS_FOR_OUTLIER = 4
_PREDICATE = re.compile(r"(s|ed|[_ ](of|on|in|to|by|for|with|at)|Of|On|In|To|By)$|^(is|has|_)")
_COLUMN_NAME = re.compile(r"#?(?:[^\W\d]|[ .()-])*+[12]?(?:_id)?")


def has_split_name(table: RawTable) -> bool:
    """Return whether the file's name implies headerless head, relation, tail rows."""
    return split_file_name(table.path)[0] in _SPLIT_STEMS


def separate_header(table: RawTable, requires_names: bool) -> RawTable:
    """Move the header out of the first row or the last comment, if either holds one.

    With `requires_names`, only a row with known names for the head and the tail is a header.
    """
    if table.header or table.frame.is_empty():
        return table
    row = table.get_first_row()
    if _is_size_line(table, row):
        return table.drop_first_row()
    if (has_endpoints(locate_roles(row)) or not requires_names) and _is_header(table, row):
        return table.drop_first_row().apply_header(row)
    names = re.findall(r"[^\s,;|#%]+", table.comments[-1]) if table.comments else []
    if len(names) == table.column_count and has_endpoints(locate_roles(names)):
        return table.apply_header(names)
    return table


def _is_header(table: RawTable, row: list[str]) -> bool:
    roles = locate_roles(row)
    if find_neo4j_table(row) == "edges" or (
        has_endpoints(roles) and _has_relation_name(row, roles)
    ):
        return True
    if any(map(is_number, row)):
        return _is_pandas_header(table, row)
    if not roles and _find_recurring(_sample_rows(table).apply_header(row).frame, row):
        return False  # the usual case, decided without a scan of the file
    body = table.apply_header(row)
    if body.frame.is_empty():
        return has_endpoints(roles) and all(len(row[index]) > 2 for index in roles.values())
    columns = {index: body.get_column(index) for index in body.list_filled_columns()}
    recurring = _find_recurring(body.frame, row)
    if has_endpoints(roles):
        return _is_named_header(row, roles, recurring, columns)
    if is_generated_header(row):
        return not recurring
    if len(recurring) > bool(roles):  # a word list may well hold the word "relation"
        return False
    if any(matches_all(cells, NUMBER) for cells in columns.values()) and (
        "weight" in roles or len(body.frame) > 1
    ):
        return not recurring or "weight" in roles
    if not all(_COLUMN_NAME.fullmatch(cell) for cell in row):
        return False
    if (
        "relation" in roles
        and (name := normalize_column_name(row[roles["relation"]])) not in _RELATION_VALUES
    ):
        if name in _COMMON_NOUNS and (recurring or _is_statement(row)):
            return False
        return not (body.get_column(roles["relation"]) == row[roles["relation"]]).any()
    if recurring or _is_statement(row):
        return False
    if len(roles) + sum(map(bool, map(get_node_noun, row))) >= 2:
        return True
    if re.search(r"\d", "".join(row)) or len(body.frame) < _MIN_ROWS_FOR_OUTLIER:
        return False
    if sum(matches_all(cells, r"\d") for cells in columns.values()) >= 2:
        return True  # ids such as Q42 below words
    _check_outlier(table, row, list(columns.values()))
    return False


def _is_size_line(table: RawTable, row: list[str]) -> bool:
    """Return whether `row` holds exactly the node count and the edge count of the rows below it."""
    edge_count = len(table.frame) - 1
    if edge_count <= _MIN_ROWS_FOR_OUTLIER or row[1:2] != [str(edge_count)] or any(row[2:]):
        return False
    return row[0] == str(pl.concat(table.get_column(i).slice(1) for i in (0, 1)).n_unique())


def _sample_rows(table: RawTable) -> RawTable:
    step = 1 + len(table.frame) // _SAMPLE_SIZE
    return replace(table, frame=table.frame.gather_every(step))


def _find_recurring(frame: pl.DataFrame, row: list[str]) -> set[int]:
    """Return the indices of the cells of `row` that occur anywhere in `frame`."""
    columns = frame.drop("row").iter_columns()
    values = {value for cells in columns for value in cells.filter(cells.is_in(row)).unique()}
    return {index for index, cell in enumerate(row) if cell in values}


def _has_relation_name(row: list[str], roles: Roles) -> bool:
    """Return whether a row with both ends also has a relation's name, unlike ``n1 type n2``."""
    is_numbered = any(character.isdigit() for character in row[roles["head"]])
    return "relation" in roles and not (is_numbered and row[roles["relation"]] in _RELATION_VALUES)


def _is_pandas_header(table: RawTable, row: list[str]) -> bool:
    """Return whether `row` is 0, 1, 2 above text, as pandas writes for unnamed columns."""
    names = list(filter(None, row))
    if names != list(map(str, range(len(names)))) or len(table.frame) < 2:
        return False
    last_two = (table.get_column(table.column_count - offset).slice(1) for offset in (1, 2))
    return table.column_count > 1 and not any(
        cells.str.contains(NUMBER).any() for cells in last_two
    )


def _is_named_header(
    row: list[str], roles: Roles, recurring: set[int], columns: dict[int, pl.Series]
) -> bool:
    """Distinguish ``source, target`` from edges such as ``s, t`` and ``node1, node2``."""
    ends = (roles["head"], roles["tail"])
    others = {index: cells for index, cells in columns.items() if index not in ends}
    if any(matches_all(cells, NUMBER) for cells in others.values()):
        return True
    if any((cells == row[index]).any() for index, cells in others.items()):
        return False
    head = row[ends[0]]
    if normalize_column_name(head) in ("source", "from", "head", "subject", "src"):
        return True
    sibling_pattern = "^" + pl.escape_regex(head[:-1]) + r"(\d+|\w)$"
    is_in_series = len(head) == 1 or not head.isalpha() or head[-1].isupper()
    has_siblings = is_in_series and any(
        columns[index].str.contains(sibling_pattern if head[:-1] else r"^\p{Latin}$").any()
        for index in ends
        if index in columns
    )
    return not (
        has_siblings or recurring.intersection(ends) or (ends == (0, 2) and _is_statement(row))
    )


def _is_statement(row: list[str]) -> bool:
    """Return whether the second of three cells is a predicate, by its form or letter case."""
    if len(row) != 3:
        return False
    head, relation, tail = row
    is_between_proper_nouns = head.istitle() and relation.islower() and tail.istitle()
    is_column_name = bool(locate_roles([relation.removesuffix("s")]))
    return is_between_proper_nouns or (bool(_PREDICATE.search(relation)) and not is_column_name)


def _check_outlier(table: RawTable, row: list[str], columns: list[pl.Series]) -> None:
    """Reject a first row of words if it alone shares no value with any other row."""
    if len(row) > 2 and _PREDICATE.search(row[1]):
        return
    values = pl.concat(columns)
    repeated = values.filter(values.is_duplicated()).unique().implode()
    if not pl.select(pl.any_horizontal(cells.is_in(repeated) for cells in columns).all()).item():
        return
    cells = ", ".join(repr(cell[:40]) for cell in row[:12])
    expected = "head, tail" if table.column_count == 2 else "head, relation, tail"
    raise InputError(
        f"{table.path}, row {table.frame['row'][0]}: cannot tell whether {cells} is a header or "
        f"an edge, as no other row has these values. Start the file with a header such as "
        f"{expected}."
    )
