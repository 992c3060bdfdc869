"""RDF as N-Triples, N-Quads, Turtle or TriG. No IRI is dereferenced."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched
from typing import TYPE_CHECKING

import polars as pl

from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.io.files import PREFIX_BYTES, File
from kg.readers.tabular.sheets import normalize_cells, split_file_name
from kg.utils.text import format_count, truncate_text

if TYPE_CHECKING:
    from pyoxigraph import Quad

RDF_SUFFIXES = (".nt", ".ntriples", ".nq", ".nquads", ".ttl", ".turtle", ".trig", ".n3")
MAX_TRIPLE_TERM_DEPTH = 100

_RDFS, _SKOS = "http://www.w3.org/2000/01/rdf-schema#", "http://www.w3.org/2004/02/skos/core#"
_FOAF = "http://xmlns.com/foaf/0.1/"
_DUBLIN_CORE = ("http://purl.org/dc/terms/", "http://purl.org/dc/elements/1.1/")
_SCHEMA_ORG = ("http://schema.org/", "https://schema.org/")
# Standard predicates in order of precedence. After them come any with one of the local names.
_PREDICATES = {
    "name": [
        *(f"{_SKOS}prefLabel", f"{_RDFS}label", f"{_FOAF}name"),
        *(f"{prefix}name" for prefix in _SCHEMA_ORG),
        *(f"{prefix}title" for prefix in _DUBLIN_CORE),
    ],
    "text": [
        *(f"{_SKOS}definition", "http://purl.obolibrary.org/obo/IAO_0000115", f"{_RDFS}comment"),
        *(f"{prefix}description" for prefix in (*_SCHEMA_ORG, *_DUBLIN_CORE)),
    ],
}
_LOCAL_NAMES = {"name": "label|name|title", "text": "description|definition|abstract|comment"}
_FIRST_LINE = re.compile(r"^[ \t]*+[^#\s].*", re.M)
_DIRECTIVE = re.compile(r"\s*@?(prefix\s+[\w.-]*:\s*|base\s+)<[^<>\s]*>", re.I)
_STATEMENT = re.compile(r"\s*(<[^<>\s]+>|_:\S+)\s*(<[^<>\s]+>|a\s)\s*[<\"_\[(].*")
_TERMINATOR = re.compile(r"[>\"\s][.;,]\s*(#[^<>\"]*)?$|[\w-]\.\s*$")
_GENERATED_LABEL = re.compile("[0-9a-f]{20,32}")
_BASE_IRI = "relative:/"  # removed after parsing, so that relative IRIs stay relative
_MAX_COMMENT_LENGTH = 500
_BATCH_SIZE = 100_000
_COLUMNS = dict.fromkeys(("head", "relation", "tail", "literal", "language"), pl.String)


@dataclass
class BlankNodeIds:
    """Gives blank nodes reproducible ids, as the parser labels anonymous ones at random."""

    file_index: int = 0  # among the files of one split, each of which has its own labels
    _generated: dict[str, str] = field(default_factory=dict)

    def get_id(self, label: str) -> str:
        """Return the node id for `label` in the current file."""
        if _GENERATED_LABEL.fullmatch(label):
            return self._generated.setdefault(label, f"_:#{len(self._generated) + 1}")
        return f"_:{label}~{self.file_index + 1}" if self.file_index else f"_:{label}"


def is_rdf(path: File, text: str) -> bool:
    """Return whether the suffix of `path`, or else the first statement of `text`, is RDF."""
    if split_file_name(path)[1] in RDF_SUFFIXES:
        return True
    line = match[0] if (match := _FIRST_LINE.search(text[:PREFIX_BYTES])) else ""
    is_statement = _STATEMENT.match(line) and _TERMINATOR.search(line[-_MAX_COMMENT_LENGTH:])
    return bool(is_statement or _DIRECTIVE.match(line))


def read_rdf(
    path: File, text: str, blank_nodes: BlankNodeIds, diagnostics: Diagnostics
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the edges, and the literals for `select_node_literals`."""
    statements = _parse_statements(path, text, blank_nodes)
    edges = statements.filter(pl.col("tail").is_not_null()).select("head", "relation", "tail")
    literals = statements.filter(pl.col("literal").is_not_null()).drop("tail")
    literals = literals.with_columns(normalize_cells(literals["literal"])).filter(
        pl.any_horizontal(_rank_predicate(column).is_not_null() for column in _PREDICATES)
    )
    if skipped_count := len(statements) - len(edges) - len(literals):
        diagnostics.report_skipped(
            path.name,
            f"skipped {format_count(skipped_count, 'statement')} whose object is "
            "no node, label or description",
        )
    return edges, literals


def select_node_literals(literals: pl.DataFrame) -> pl.DataFrame:
    """Select a name and a text per id: English or untagged, else in the commonest language."""
    language = pl.col("language")
    is_foreign = ~language.str.contains("^en(-|$)").fill_null(True)
    ranked = literals.drop_nulls("literal").with_columns(frequency=pl.len().over(language))
    nodes = literals.select(id=pl.col("head").unique())
    for column in _PREDICATES:
        rank = _rank_predicate(column)
        best = (
            ranked.filter(rank.is_not_null())
            .sort(is_foreign, rank, -pl.col("frequency").cast(pl.Int64), language, "literal")
            .unique("head", keep="first")
        )
        nodes = nodes.join(best.select(id="head", **{column: "literal"}), "id", "left")
    return nodes


def _rank_predicate(column: str) -> pl.Expr:
    """Return each predicate's precedence as a source of `column`; null if it is no source."""
    ranks = {iri: rank for rank, iri in enumerate(_PREDICATES[column])}
    predicate = pl.col("relation")
    has_local_name = predicate.str.contains(f"(?i)[/#:]({_LOCAL_NAMES[column]})$")
    standard_rank = predicate.replace_strict(ranks, default=None, return_dtype=pl.Int32)
    return standard_rank.fill_null(pl.when(has_local_name).then(len(ranks)))


def _parse_statements(path: File, text: str, blank_nodes: BlankNodeIds) -> pl.DataFrame:
    from pyoxigraph import RdfFormat, parse

    _check_nesting(path, text)
    errors = []
    # N-Quads includes N-Triples, and TriG includes Turtle.
    for rdf_format in (RdfFormat.N_QUADS, RdfFormat.TRIG):
        rows = _convert_quads(
            parse(text, rdf_format, base_iri=_BASE_IRI, lenient=True), blank_nodes
        )
        try:
            frames = [
                pl.DataFrame(batch, _COLUMNS, orient="row")
                for batch in batched(rows, _BATCH_SIZE, strict=False)
            ]
        except SyntaxError as error:
            errors.append(error)
        else:
            return pl.concat([pl.DataFrame(schema=_COLUMNS), *frames])
    last = max(reversed(errors), key=lambda error: error.lineno or 0)
    raise InputError(
        f"{path}, row {last.lineno}: not valid N-Triples, N-Quads or Turtle "
        f"({truncate_text(last.msg.partition(': ')[2] or last.msg)}). Correct "
        "it, or export it again."
    ) from last


def _check_nesting(path: File, text: str) -> None:
    """Reject deeply nested triple terms, on which the parser would overflow the stack."""
    depth = 0
    for bracket in re.finditer(r"<<\(|\)>>", text) if "<<(" in text else ():
        depth = depth + 1 if bracket[0] == "<<(" else max(depth - 1, 0)
        if depth > MAX_TRIPLE_TERM_DEPTH:
            raise InputError(
                f"{path}: nests triple terms more than {MAX_TRIPLE_TERM_DEPTH} deep. Remove them."
            )


def _convert_quads(
    quads: Iterable[Quad], blank_nodes: BlankNodeIds
) -> Iterator[tuple[str | None, ...]]:
    from pyoxigraph import BlankNode, Literal, NamedNode

    def get_id(term: object) -> str | None:
        if isinstance(term, NamedNode):
            return term.value.removeprefix(_BASE_IRI)
        return blank_nodes.get_id(term.value) if isinstance(term, BlankNode) else None

    for subject, predicate, term, _ in quads:
        head, relation = get_id(subject), get_id(predicate)
        if isinstance(term, Literal):
            yield head, relation, None, term.value, term.language
        else:
            yield head, relation, get_id(term), None, None
