"""The nodes of a general graph: their ids, types, names and text."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.io.files import File
from kg.readers.tabular.cells import unify_spellings
from kg.readers.tabular.sheets import (
    Sheet,
    TableSchema,
    concatenate_sheets,
    read_header_candidates,
    read_sheet,
)
from kg.readers.triples.headers import ENDPOINTS
from kg.readers.triples.raw_tables import is_record_file
from kg.utils.text import format_count, format_examples

ENTITIES = TableSchema(
    "entities",
    {
        "id": ("entity", "entity_id", "node", "node_id", "identifier"),
        "type": (
            *("entity_type", "node_type", "kind", "category", "class", "metanode"),
            *("typ", "tipo", "тип", "类型"),
        ),
        "name": ("label", "title", "node_name", "entity_name", "nom", "nombre", "nome", "名称"),
        "text": ("description", "definition", "abstract", "beschreibung", "descripción", "描述"),
    },
    required=("id",),
)
UNTYPED = "entity"
MAX_TYPES = 10_000


def read_entities(path: File, diagnostics: Diagnostics) -> Sheet:
    """Read an entities table. If it has no type column, report its unused columns."""
    sheet = read_sheet(path, ENTITIES)
    if not sheet.has_column("type") and not is_record_file(path):
        header = max(read_header_candidates(path), key=ENTITIES.score_header)
        used = ENTITIES.locate_columns(header).values()
        if unused := [name for index, name in enumerate(header) if name and index not in used]:
            diagnostics.report_skipped(
                path.name, f"has no 'type' column; ignored {format_examples(unused)}"
            )
    return sheet


def resolve_id_spaces(
    edges: pl.DataFrame, sheets: Sequence[Sheet]
) -> tuple[pl.DataFrame, list[Sheet], pl.DataFrame | None]:
    """Write ids as ``space:id`` if two id spaces share one. Also return each id's space."""
    if "head_space" not in edges.columns and not any(sheet.has_column("space") for sheet in sheets):
        return edges, list(sheets), None
    edges = edges.with_columns(
        Sheet(Path(), edges).get_column(f"{end}_space").fill_null("") for end in ENDPOINTS
    )
    members = pl.concat(
        [edges.select(id=end, space=f"{end}_space") for end in ENDPOINTS]
        + [sheet.frame.select("id", "space") for sheet in sheets if sheet.has_column("space")]
    ).unique()
    if members["id"].is_duplicated().any():
        edges = edges.with_columns(_qualify_id(end, f"{end}_space") for end in ENDPOINTS)
        members = members.with_columns(_qualify_id("id", "space"))
        sheets = [
            sheet.with_columns(id=_qualify_id("id", "space"))
            if sheet.has_column("space")
            else sheet
            for sheet in sheets
        ]
    spaces = members.filter(pl.col("space") != "").select("id", type="space")
    return edges, list(sheets), spaces.sort("type").unique("id", keep="first")


def collect_nodes(
    edges: pl.DataFrame,
    sheets: Sequence[Sheet],
    defaults: Sequence[pl.DataFrame],
    diagnostics: Diagnostics,
) -> pl.DataFrame:
    """Return the id, type, name and text of each node, sorted by type and id.

    `defaults` fill the cells that `sheets` leave empty, and add no node.
    """
    nodes = pl.concat([edges[end].unique() for end in ENDPOINTS]).unique().to_frame("id")
    if sheets:
        nodes = _merge_entities(nodes, sheets, diagnostics)
    nodes = pl.DataFrame(Sheet(Path(), nodes).get_column(name) for name in ENTITIES.columns)
    for frame in defaults:
        nodes = nodes.join(frame, "id", "left").select(
            pl.coalesce(f"^{name}(_right)?$").alias(name) for name in ENTITIES.columns
        )
    return nodes.with_columns(pl.col("type").fill_null(UNTYPED)).fill_null("").sort("type", "id")


def _qualify_id(id_column: str, space_column: str) -> pl.Expr:
    space = pl.col(space_column).replace("", None)
    return pl.concat_str(space, id_column, separator=":", ignore_nulls=True).alias(id_column)


def _merge_entities(
    nodes: pl.DataFrame, sheets: Sequence[Sheet], diagnostics: Diagnostics
) -> pl.DataFrame:
    sheet = concatenate_sheets(sheets)
    if len(sheets) > 1:  # two graphs may describe the same node
        described = pl.struct(pl.exclude("row", "file"))
        sheet = Sheet(sheet.path, sheet.frame.filter(described.is_first_distinct()))
    sheet.require_unique("id")
    sheet = unify_spellings(sheet, "type", (), diagnostics)
    unlisted = nodes.join(sheet.frame, "id", "anti")["id"].sort()
    if len(unlisted) == len(nodes):
        sheet.reject_invalid_rows(
            sheet.get_column("id").is_not_null(),
            "id",
            "no triple names {}, nor any other id here. Spell the ids as the triples do.",
        )
    if len(unlisted):
        diagnostics.report_doubtful(
            sheet.path.name,
            f"lacks {format_count(len(unlisted), 'node')} that triples name "
            f"({format_examples(unlisted.head(4).to_list())}); they have no type or text",
        )
    if sheet.get_column("type").n_unique() > MAX_TYPES:
        raise InputError(f"{sheet.path}: has more than {MAX_TYPES:,} node types. Use broader ones.")
    return pl.concat([sheet.frame, unlisted.to_frame()], how="diagonal")
