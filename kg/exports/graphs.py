"""Export of a graph to networkx, GraphML and triple files."""

import re
from pathlib import Path

import networkx as nx
import polars as pl

from kg.construction.edges import build_training_graph
from kg.exports.keys import build_node_keys, expand_node_types, sanitize_names
from kg.graph import Graph, Split
from kg.io.atomic import open_with_deferred_errors

_INVALID_IN_XML = r"\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
_INVALID_IN_TSV = r"\t\r\n"


def to_networkx(graph: Graph) -> nx.MultiDiGraph:
    """Convert `graph`. Nodes get type and name; edges get relation, split and any weight."""
    keys, nx_graph = build_node_keys(graph.types, graph.ids, _INVALID_IN_XML), nx.MultiDiGraph()
    for key, node_type, name in zip(keys, expand_node_types(graph.types), graph.names, strict=True):
        nx_graph.add_node(key, type=_sanitize_xml(node_type), name=_sanitize_xml(name))
    relations = list(map(_sanitize_xml, graph.relations))
    splits, weights = [split.name.lower() for split in Split], graph.weights.tolist()
    for index, ((head, relation, tail), split) in enumerate(
        zip(graph.edges.tolist(), graph.splits.tolist(), strict=True)
    ):
        attributes = {"relation": relations[relation], "split": splits[split]}
        # The key becomes the edge's id in GraphML, where it must be unique.
        weight = {"weight": weights[index]} if weights else {}
        nx_graph.add_edge(keys[head], keys[tail], index, **attributes, **weight)
    return nx_graph


def write_graphml(graph: Graph, path: Path) -> None:
    """Write the result of `to_networkx` as GraphML."""
    with open_with_deferred_errors(path) as file:
        nx.write_graphml(to_networkx(graph), file)


def write_triples(graph: Graph, directory: Path) -> None:
    """Write the entities and each split's triples. No training edge derives from a held-out one."""
    graph = build_training_graph(graph)
    keys = pl.Series(build_node_keys(graph.types, graph.ids, _INVALID_IN_TSV), dtype=pl.String)
    relations = pl.Series(sanitize_names(graph.relations, _INVALID_IN_TSV), dtype=pl.String)
    entities = {"id": keys, "type": expand_node_types(graph.types), "name": graph.names}
    with open_with_deferred_errors(directory / "entities.jsonl") as file:
        pl.DataFrame(entities | {"text": graph.texts}).write_ndjson(file)
    for split in Split:
        if len(edges := graph.get_split_edges(split)):
            heads, relation_indices, tails = edges.T
            rows = pl.DataFrame(
                {"h": keys[heads], "r": relations[relation_indices], "t": keys[tails]}
            )
            if len(graph.weights) and not graph.curriculum:  # a catalogue's weights are derived
                rows = rows.with_columns(weight=graph.weights[graph.splits == split])
            with open_with_deferred_errors(directory / f"{split.name.lower()}.tsv") as file:
                rows.write_csv(file, include_header=False, separator="\t", quote_style="never")


def _sanitize_xml(text: str) -> str:
    return re.sub(f"[{_INVALID_IN_XML}]", " ", text)
