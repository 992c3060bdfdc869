"""The role of each column in an edge file's header."""

import re
from collections.abc import Sequence

from kg.readers.tabular.sheets import normalize_column_name

type Roles = dict[str, int]  # the column index of "head", "tail", "relation" and "weight"

ENDPOINTS = ("head", "tail")


def _split_names(names: str) -> list[str]:
    return [normalize_column_name(name) for name in names.split()]


# Each list is in order of precedence.
ROLE_NAMES = {
    "head": _split_names(
        """head h subject s source src from lhs head_id entity1 node1 source_id src_id from_id
        subject_id start_id start origin u subj sub sender parent follower citing
        quelle von subjekt kopf sujet origine de sujeto origen fuente desde sujeito origem
        soggetto sorgente bron van źródło источник субъект
        头实体 头 主体 主语 源 源节点 起点 主語 始点 주어"""
    ),
    "relation": _split_names(
        """relation r predicate p rel type label edge relation_id relation_type relationship
        edge_type relationship_type rel_type rel_id relation_name predicate_id edge_label
        metaedge interaction interaction_type association pred property attribute verb kind
        link_type link action effect connection etype
        beziehung prädikat typ prédicat relación relacion predicado tipo relação
        relazione predicato relatie relacja отношение связь предикат
        关系 關係 关系类型 谓语 谓词 関係 述語 관계"""
    ),
    "tail": _split_names(
        """tail t object o target dst to rhs tail_id entity2 node2 target_id dst_id to_id
        object_id end_id end destination dest tgt v obj receiver recipient child followee cited
        ziel nach objekt cible objet vers objeto destino hasta alvo oggetto destinazione doel naar
        cel цель объект 尾实体 尾 客体 宾语 目标 目标节点 终点 目的語 終点 목적어"""
    ),
    "weight": _split_names(
        """weight weights edge_weight w wt score combined_score confidence strength probability
        rating value count frequency similarity cost distance capacity sign
        gewicht poids peso waga вес 权重 權重 重み 가중치"""
    ),
}
METADATA_NAMES = _split_names(
    """_ unnamed0 id edge_id index key time timestamp unixts ts date year timeset interval color
    description comment comments note notes remark remarks"""
)
# Two columns named after different node types hold ids from separate id spaces.
NODE_TYPES = _split_names(
    "user customer item product movie book gene disease drug author paper student course"
)
_NODE_NOUNS = {*NODE_TYPES, "entity", "node", "person", "friend", "protein", "actor", "word"}
_NEO4J_FIELD = re.compile(r"([^:]*):(\w+)(?:\[\])?(?:\(([^()]*)\))?(?:\{.*\})?")
_NEO4J_ROLES = {"START_ID": "head", "END_ID": "tail", "TYPE": "relation"}
_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_PAIR_MARKERS = {"1": "2", "a": "b", "x": "y"}
_MAX_NAME_LENGTH = 200


def parse_neo4j_field(cell: str) -> tuple[str, str, str]:
    """Split ``name:KEYWORD(id space)``. A plain name has no keyword and no id space."""
    match = _NEO4J_FIELD.fullmatch(cell.strip()[:_MAX_NAME_LENGTH])
    return (match[1], match[2].upper(), match[3] or "") if match else (cell, "", "")


def find_neo4j_table(header: Sequence[str]) -> str | None:
    """Return "edges" or "entities" for the header of a Neo4j import file."""
    keywords = {parse_neo4j_field(cell)[1] for cell in header}
    if {"START_ID", "END_ID"} <= keywords:
        return "edges"
    return "entities" if "ID" in keywords else None


def get_property_names(header: Sequence[str]) -> list[str]:
    """Return the normalized property name of each Neo4j field; empty if it has a keyword."""
    reserved = {*_NEO4J_ROLES, "ID", "LABEL", "IGNORE"}
    fields = map(parse_neo4j_field, header)
    return [
        "" if keyword in reserved else normalize_column_name(name) for name, keyword, _ in fields
    ]


def locate_roles(header: Sequence[str]) -> Roles:
    """Map each role that a name in `header` identifies to its column index."""
    roles: Roles = {}
    names = list(map(normalize_column_name, header))
    if find_neo4j_table(header) == "edges":
        keywords = [parse_neo4j_field(cell)[1] for cell in header]
        roles = {role: keywords.index(key) for key, role in _NEO4J_ROLES.items() if key in keywords}
        names = get_property_names(header)
    for role, aliases in ROLE_NAMES.items():
        if alias := next((alias for alias in aliases if alias in names), None):
            roles.setdefault(role, names.index(alias))
    if has_endpoints(roles) or is_generated_header(header):
        return roles
    return roles | _locate_pair(header)


def is_generated_header(header: Sequence[str]) -> bool:
    """Return whether the names only number the columns, as ``col1, col2, col3`` do."""
    return all(
        re.fullmatch(r"(col|column|field)\d+", normalize_column_name(cell)) for cell in header
    )


def has_endpoints(roles: Roles) -> bool:
    """Return whether `roles` holds both the head and the tail."""
    return "head" in roles and "tail" in roles


def get_node_noun(cell: str) -> str:
    """Return ``user`` for ``userId`` or ``user_name``; empty unless `cell` names a node type."""
    name = normalize_column_name(cell)
    noun = re.sub("(id|name)$", "", name)
    return noun if noun in _NODE_NOUNS or _tokenize(cell)[1:][-1:] in (["id"], ["name"]) else ""


def _locate_pair(header: Sequence[str]) -> Roles:
    """Find two names that differ in one marker: ``FromNodeId, ToNodeId``, ``gene_a, gene_b``."""
    indices: dict[tuple[str, ...], Roles] = {}
    for index, tokens in enumerate(map(_tokenize, header)):
        if len(tokens) < 2 or "type" in tokens:
            continue
        for marker, *stem in (tokens, tokens[-1:] + tokens[:-1]):
            for role, markers in zip(
                ENDPOINTS, (_PAIR_MARKERS, _PAIR_MARKERS.values()), strict=True
            ):
                if marker in markers or (len(marker) > 1 and marker in ROLE_NAMES[role]):
                    indices.setdefault(tuple(stem), {}).setdefault(role, index)
    return next((pair for pair in indices.values() if len(set(pair.values())) == 2), {})


def _tokenize(cell: str) -> list[str]:
    return [token.lower() for token in _TOKEN.findall(cell[:_MAX_NAME_LENGTH])]
