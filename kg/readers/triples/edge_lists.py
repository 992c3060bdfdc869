"""Edges from a table: triples, plain and weighted edge lists, KONECT and Matrix Market."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.io.files import PREFIX_BYTES, File
from kg.readers.tabular.sheets import Sheet, normalize_cells, split_file_name
from kg.readers.triples.dialects import is_matrix_market, parse_konect_comment
from kg.readers.triples.first_rows import has_split_name, separate_header
from kg.readers.triples.headers import (
    ENDPOINTS,
    NODE_TYPES,
    Roles,
    find_neo4j_table,
    get_node_noun,
    parse_neo4j_field,
)
from kg.readers.triples.openke import find_openke_roles
from kg.readers.triples.raw_tables import INTEGER_ID, RawTable, matches_all
from kg.readers.triples.roles import TRIPLE, WEIGHTED_EDGE, assign_named_roles, infer_roles

DEFAULT_RELATION = "edge"
MAX_WEIGHT = float(np.finfo(np.float32).max)

_NETWORKX_NODE = r"(\([^()]*\)|[^\s,;|{]+)"
_NETWORKX_LINE = rf"^{_NETWORKX_NODE}[\s,;|]{_NETWORKX_NODE}[\s,;|](\{{(?:'.*)?\}})\s*$"
_NETWORKX_DELIMITED_LINE = r"^([^\t,;|{]+)[\t,;|]([^\t,;|{]+)[\t,;|](\{(?:'.*)?\})\s*$"


class EdgeListReader:
    """Reads the edge files of one graph.

    A held-out split is too small to infer an order of columns from, so it takes that of training.
    """

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._training_roles: dict[int, Roles] = {}  # by column count
        self._has_header = False

    def read_table(self, table: RawTable, is_training: bool) -> Sheet:
        """Return the columns head, relation and tail, and any weight, head_space and tail_space."""
        spaces: Sequence[str] = ()
        relation = DEFAULT_RELATION
        if konect := parse_konect_comment(table.comments):
            names = ENDPOINTS if konect[1] == "unweighted" else WEIGHTED_EDGE
            roles = dict(zip(names, range(table.column_count), strict=False))
            spaces = ("left", "right") if konect[0] == "bip" else ()
        elif is_matrix_market(table.comments):
            table, roles, spaces = _parse_matrix_market(table)
        else:
            table = separate_header(table, not (is_training or self._has_header))
            self._has_header |= bool(table.header)
            roles = self._assign_roles(table, is_training)
            spaces = _find_id_spaces(table, roles)
            if find_neo4j_table(table.header) and not has_split_name(table):
                relation = _get_relation_from_name(table.path)
        sheet = table.to_sheet(roles)
        sheet.require_filled(TRIPLE if _requires_relation(table, roles) else ENDPOINTS)
        columns = zip(("head_space", "tail_space"), map(pl.lit, spaces), strict=False)
        return _complete_edges(sheet, relation).with_columns(**dict(columns))

    def _assign_roles(self, table: RawTable, is_training: bool) -> Roles:
        if table.frame.is_empty():
            raise InputError(
                f"{table.path}, row 1: the table is empty. Add rows with head, relation, tail, "
                "or remove the file."
            )
        if table.header:
            named_roles = assign_named_roles(table, self._diagnostics)
            if "relation" not in named_roles:
                self._training_roles.setdefault(table.column_count, named_roles)
            return named_roles
        roles = find_openke_roles(table)
        if not roles and not is_training:
            roles = self._training_roles.get(table.column_count)
        if not roles:
            roles = infer_roles(table, table.list_filled_columns())
            if tuple(roles) not in (TRIPLE, ENDPOINTS):
                self._diagnostics.report_doubtful(
                    table.path.name, f"read the columns as {', '.join(roles)}"
                )
        self._training_roles.setdefault(table.column_count, roles)
        return roles


def is_networkx_edge_list(text: str) -> bool:
    """Return whether the first row ends in an attribute dictionary, as in `write_edgelist`."""
    line = re.search(r"^[^#\n].*", text[:PREFIX_BYTES], re.M)
    patterns = (_NETWORKX_LINE, _NETWORKX_DELIMITED_LINE)
    return line is not None and any(re.match(pattern, line[0]) for pattern in patterns)


def read_networkx_edge_list(path: File, text: str) -> Sheet:
    """Read lines such as ``a b {'weight': 2}``."""
    line = pl.col("line")
    lines = pl.DataFrame({"line": text.split("\n")}).with_row_index("row", 1)
    head, tail, attributes = (
        pl.coalesce(
            line.str.extract(pattern, group)
            for pattern in (_NETWORKX_LINE, _NETWORKX_DELIMITED_LINE)
        )
        for group in (1, 2, 3)
    )
    frame = lines.select("row", "line", head=head, tail=tail, attributes=attributes)
    frame = frame.filter(pl.col("head").is_not_null() | ~line.str.contains(r"^\s*(#|$)"))
    Sheet(path, frame).reject_invalid_rows(
        frame["head"].is_null(), "line", "expected a head, a tail and {...}, but found {}."
    )
    extract = frame["attributes"].str.extract
    relations = (extract(rf"'{key}': '([^']+)'") for key in ("relation", "type", "label"))
    edges = frame.select(
        "row",
        *(normalize_cells(frame[end]) for end in ENDPOINTS),
        relation=pl.coalesce(relations),
        weight=extract(r"'weight': (?:np\.\w+\()?'?([^,')}]+)"),
    )
    is_weighted = edges["weight"].is_not_null().any()
    return _complete_edges(Sheet(path, edges if is_weighted else edges.drop("weight")))


def _requires_relation(table: RawTable, roles: Roles) -> bool:
    """Return whether relation cells must be filled. Gephi's Label column may have gaps."""
    is_gephi = {"type", "label"} <= {name.lower() for name in table.header}
    return "relation" in roles and not is_gephi


def _complete_edges(sheet: Sheet, relation: str = DEFAULT_RELATION) -> Sheet:
    sheet = sheet.with_columns(relation=sheet.get_column("relation").fill_null(relation))
    return sheet.with_columns(weight=_parse_weights(sheet)) if sheet.has_column("weight") else sheet


def _parse_weights(sheet: Sheet) -> pl.Series:
    cells = sheet.get_column("weight")
    has_comma = cells.str.contains(",", literal=True)
    if matches_all(cells.filter(has_comma), r"^-?[1-9][0-9]{0,2},[0-9]{3}$"):
        sheet.reject_invalid_rows(
            has_comma,
            "weight",
            "the comma in the weight {} may mark decimals or thousands. Write 1234 or 1.234.",
        )
    weights = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    sheet.reject_invalid_rows(
        cells.is_not_null() & ~(weights.abs() <= MAX_WEIGHT).fill_null(False),
        "weight",
        "the weight {} is not a finite 32-bit number. Correct it, or leave the cell empty.",
    )
    return weights


def _parse_matrix_market(table: RawTable) -> tuple[RawTable, Roles, Sequence[str]]:
    banner, size = table.comments[0].lower().split(), table.get_first_row()
    if "coordinate" not in banner or "complex" in banner or len(size) != 3:
        raise InputError(
            f"{table.path}: only Matrix Market's coordinate format with real, integer or pattern "
            "entries is read. Save the matrix as a sparse one."
        )
    entries = table.drop_first_row()
    if size[2] != str(len(entries.frame)):
        raise InputError(
            f"{table.path}: declares {size[2][:20]} entries but has {len(entries.frame)}. "
            "Copy or export the file again."
        )
    names = ENDPOINTS if "pattern" in banner else WEIGHTED_EDGE
    roles = {name: index for index, name in enumerate(names)}
    return entries, roles, () if size[0] == size[1] else ("row", "column")


def _find_id_spaces(table: RawTable, roles: Roles) -> Sequence[str]:
    """Return the id spaces of the head and the tail; empty if the header declares none."""
    names = [table.header[roles[end]] for end in ENDPOINTS] if table.header else []
    if find_neo4j_table(names):
        spaces = [parse_neo4j_field(name)[2] for name in names]
        return spaces if any(spaces) else ()
    nouns = list(map(get_node_noun, names))
    is_bipartite = len(set(nouns).intersection(NODE_TYPES)) == 2 and all(
        matches_all(table.get_column(roles[end]), INTEGER_ID) for end in ENDPOINTS
    )
    return nouns if is_bipartite else ()


def _get_relation_from_name(path: File) -> str:
    """Return ``ACTED_IN`` for ``ACTED_IN-part2.csv``, whose :TYPE Neo4j takes as an argument."""
    stem = path.name[: len(split_file_name(path)[0])]
    return re.sub(r"(?i)[-_.]part[-_]?\d+$", "", stem) or DEFAULT_RELATION
