"""Assignment of the head, relation, tail and weight roles to the columns of an edge file."""

from typing import NoReturn

import polars as pl

from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.readers.tabular.sheets import normalize_column_name, split_file_name
from kg.readers.triples.first_rows import has_split_name
from kg.readers.triples.headers import (
    ENDPOINTS,
    METADATA_NAMES,
    ROLE_NAMES,
    Roles,
    find_neo4j_table,
    has_endpoints,
    locate_roles,
)
from kg.readers.triples.raw_tables import (
    INTEGER_ID,
    NUMBER,
    RawTable,
    is_numeric,
    is_unix_time,
    matches_all,
    measure_overlap,
)

EDGE_LIST_SUFFIXES = (".edges", ".edgelist", ".el", ".ncol")
TRIPLE = ("head", "relation", "tail")
RELATION_LAST = ("head", "tail", "relation")
WEIGHTED_EDGE = ("head", "tail", "weight")
_DIRECTION = r"(?i)^(directed|undirected|mixed|mutual)$"
_SAMPLE_SIZE = 5_000
_MIN_OVERLAP = 0.3
_MAX_ATTRIBUTES = 20  # a second column with more distinct values than this holds nodes
_ATTRIBUTE_NAMES = (
    *ROLE_NAMES["weight"],
    "age",
    "area",
    "height",
    "length",
    "mass",
    "population",
    "price",
    "year",
)


def assign_named_roles(table: RawTable, diagnostics: Diagnostics) -> Roles:
    """Assign roles to the columns of a table with a header, and report unused columns."""
    nonempty_indices = table.list_filled_columns()
    # Gephi's Type column holds the direction.
    usable = [
        index for index in nonempty_indices if not matches_all(table.get_column(index), _DIRECTION)
    ]
    roles = locate_roles([name if i in usable else "" for i, name in enumerate(table.header)])
    roles = {role: i for role, i in locate_roles(table.header).items() if role in ENDPOINTS} | roles
    _check_unique_names(table, roles)
    if "weight" in roles and not table.get_column(roles["weight"]).str.contains(NUMBER).any():
        del roles["weight"]
    unknown = [
        index
        for index in usable
        if index not in roles.values()
        and normalize_column_name(table.header[index]) not in METADATA_NAMES
    ]
    if not has_endpoints(roles):
        roles = _assign_endpoints(table, roles, unknown, usable)
    elif "relation" not in roles and not find_neo4j_table(table.header):
        roles |= _assign_unknown_column(table, roles, unknown, diagnostics)
    if ignored := [table.describe_column(i) for i in usable if i not in roles.values()]:
        diagnostics.report_skipped(table.path.name, f"ignored {', '.join(ignored[:8])}")
    return roles


def infer_roles(table: RawTable, indices: list[int]) -> Roles:
    """Infer the roles of the columns at `indices` from their values alone."""
    if matches_all(table.get_column(indices[-1]), r"^\.$"):  # a statement terminator
        indices = indices[:-1]
    columns = list(map(table.get_column, indices))
    has_time = len(columns) > 2 and is_unix_time(columns[-1]) and not is_unix_time(columns[0])
    if has_time and len(columns) == 3:  # or a triple whose tails have longer ids than its heads
        has_time = measure_overlap(columns[1], columns[0]) >= _MIN_OVERLAP and (
            2 * columns[1].n_unique() > columns[0].n_unique()
        )
    if has_time:
        indices, columns = indices[:-1], columns[:-1]
    if len(columns) < 2:
        raise InputError(
            f"{table.path}, row {table.frame['row'][0]}: has 1 column; an edge needs a head and a "
            "tail. Separate them with a tab or a comma."
        )
    if len(columns) == 2:
        return dict(zip(ENDPOINTS, indices, strict=True))
    order = _infer_order(table, columns[:3], has_time) or _reject_column(table, indices[2])
    if len(columns) > 3:
        if "weight" in order or len(columns) > 4 or not _is_fourth_weight(columns):
            _reject_column(table, indices[3])
        order += ("weight",)
    return dict(zip(order, indices, strict=True))


def _check_unique_names(table: RawTable, roles: Roles) -> None:
    names = [name.casefold() for name in table.header]
    for index in roles.values():
        if names.count(names[index]) > 1:
            raise InputError(
                f"{table.path}: two columns are named {table.header[index]!r}. "
                "Rename or delete one."
            )


def _assign_endpoints(
    table: RawTable, roles: Roles, unknown: list[int], usable: list[int]
) -> Roles:
    missing = [role for role in ENDPOINTS if role not in roles]
    if len(unknown) < len(missing):  # as in "entity, attribute, value" or "id, friend"
        if "relation" in roles:
            roles = {role: index for role, index in roles.items() if role != "weight"}
        unknown = [index for index in usable if index not in roles.values()]
    if len(unknown) == len(missing):
        return roles | dict(zip(missing, unknown, strict=True))
    if "relation" not in roles:
        indices = sorted([*unknown, *(roles[role] for role in ENDPOINTS if role in roles)])
        if len(indices) == 3 or (len(indices) == 4 and not roles):
            inferred = infer_roles(table, indices)
            if all(inferred.get(role, index) == index for role, index in roles.items()):
                return roles | inferred
    names = ", ".join(repr(name[:40]) for name in table.header[:12])
    raise InputError(
        f"{table.path}: no {missing[0]!r} column among {names}. Name the columns head and tail, "
        "and relation and weight if the file has them."
    )


def _assign_unknown_column(
    table: RawTable, roles: Roles, unknown: list[int], diagnostics: Diagnostics
) -> Roles:
    """Find the relation, or else the weight, among columns with unrecognized names."""
    is_only_extra = len(unknown) == 1 and "weight" not in roles
    candidates: list[tuple[str, int]] = []
    for index in unknown:
        cells = table.get_column(index)
        is_between = roles["head"] < index < roles["tail"] and len(unknown) == 1
        if is_numeric(cells):
            if is_only_extra and not is_unix_time(cells):
                if matches_all(cells, INTEGER_ID) and not is_between:
                    _reject_column(table, index)
                role = "relation" if matches_all(cells, INTEGER_ID) else "weight"
                candidates.append((role, index))
        elif is_between or _is_relation_column(table, roles, index):
            candidates.append(("relation", index))
        elif is_only_extra and not matches_all(cells, r"^\d"):
            _reject_column(table, index)
    if len(candidates) > 1:
        _reject_column(table, candidates[0][1])
    for role, index in candidates:
        diagnostics.report_doubtful(
            table.path.name, f"read {table.describe_column(index)} as the {role}"
        )
    return dict(candidates)


def _is_relation_column(table: RawTable, roles: Roles, index: int) -> bool:
    """Return whether a column repeats few words, which beside weights split parallel edges."""
    cells = table.get_column(index)
    if 2 * cells.n_unique() > len(cells) or matches_all(cells, r"^\d"):
        return False
    pairs = pl.DataFrame(table.get_column(roles[end]) for end in ENDPOINTS)
    return "weight" not in roles or pairs.with_columns(cells).n_unique() > pairs.n_unique()


def _infer_order(table: RawTable, columns: list[pl.Series], has_time: bool) -> tuple[str, ...]:
    """Infer the roles of three columns; empty if the values are ambiguous."""
    first, second, third = columns
    if not is_numeric(third):
        return _infer_text_order(columns)
    is_integer = matches_all(third, INTEGER_ID)
    if is_numeric(first) and is_numeric(second):
        return _infer_integer_order(table, columns, has_time) if is_integer else WEIGHTED_EDGE
    if is_numeric(first) and (is_integer or measure_overlap(third, first)):
        return TRIPLE
    if measure_overlap(second, first) > measure_overlap(third, first):
        return WEIGHTED_EDGE
    if _is_declared_weighted(table):
        return WEIGHTED_EDGE
    # Either attribute triples (fox, legs, 4) or a bipartite graph (ann, film, 4).
    head_count, second_count, third_count = (cells.n_unique() for cells in columns)
    if second_count == 1 or (has_split_name(table) and second_count <= _MAX_ATTRIBUTES):
        return TRIPLE
    if second_count <= _MAX_ATTRIBUTES and any(
        len(name) > 2 and name in _ATTRIBUTE_NAMES
        for name in map(normalize_column_name, second.drop_nulls().unique())
    ):
        return TRIPLE
    if is_integer:
        return TRIPLE if second_count <= third_count and second_count < len(second) else ()
    return WEIGHTED_EDGE if second_count >= min(head_count, _MAX_ATTRIBUTES) else ()


def _infer_text_order(columns: list[pl.Series]) -> tuple[str, ...]:
    """Take the second column as the relation, unless it shares values with a node column."""
    step = 1 + len(columns[0]) // _SAMPLE_SIZE
    counts = [cells.gather_every(step).n_unique() for cells in columns]
    for index, order in ((2, RELATION_LAST), (0, ("relation", "head", "tail"))):
        relations, nodes = columns[index], columns[2 - index]
        if (
            2 * counts[index] <= counts[1]
            and measure_overlap(columns[1], nodes) >= _MIN_OVERLAP
            and not measure_overlap(relations, pl.concat([nodes, columns[1]]))
        ):
            return order
    return TRIPLE


def _infer_integer_order(
    table: RawTable, columns: list[pl.Series], has_time: bool
) -> tuple[str, ...]:
    """Take integers as head, relation and tail ids, unless the second column is too varied."""
    if _is_declared_weighted(table):
        return WEIGHTED_EDGE
    first, second, third = columns
    head_count, second_count, third_count = (cells.n_unique() for cells in columns)
    if has_split_name(table):
        return () if second_count > 2 * third_count + 2 else TRIPLE
    has_nodes_second = second_count > third_count or (
        2 * second_count > head_count
        and measure_overlap(second, first) >= _MIN_OVERLAP > measure_overlap(third, first)
    )
    if not has_nodes_second:
        return TRIPLE
    return WEIGHTED_EDGE if table.comments or has_time or third_count == 1 else ()


def _is_declared_weighted(table: RawTable) -> bool:
    stem, suffix = split_file_name(table.path)
    return suffix in EDGE_LIST_SUFFIXES or "weight" in " ".join([stem, *table.comments]).lower()


def _is_fourth_weight(columns: list[pl.Series]) -> bool:
    """Return whether the fourth column is not a year, a true/false label or an id."""
    cells = columns[3]
    if not is_numeric(cells):
        return False
    if not matches_all(cells, r"^-?[0-9]+$"):
        return True
    is_label = matches_all(cells, "^(0|-?1)$") and not matches_all(cells, "^1$")
    return not (
        is_label or matches_all(cells, "^(19|20)[0-9]{2}$") or all(map(is_numeric, columns))
    )


def _reject_column(table: RawTable, index: int) -> NoReturn:
    hint = "Rename the columns" if table.header else "Add a header that names the columns"
    raise InputError(
        f"{table.path}: cannot tell what {table.describe_column(index)} holds. {hint}: head, "
        "tail, and relation or weight. Delete a column that is none of these."
    )
