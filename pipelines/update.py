"""``kg update``: embed a changed graph in the vector space of an existing table."""

import warnings
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from encoders.context import FoldInContext
from encoders.registry import load_table_method
from encoders.retrieval.text_projection import TextProjection
from kg.construction.source_edges import (
    EdgeDiff,
    SourceEdges,
    collect_source_edges,
    diff_source_edges,
)
from kg.errors import InputError
from kg.graph import CONCEPT, COURSE, LECTURE, Graph, require_course_graph
from kg.io.files import PathLike
from kg.io.output_guard import OutputGuard
from kg.table import EmbeddingTable, get_library_versions, load_table, save_table
from kg.utils.arrays import Bools, Floats, Ints
from kg.utils.progress import Progress, ignore_progress
from kg.utils.text import format_examples
from pipelines.inputs import (
    GraphLike,
    TableLike,
    collect_input_paths,
    get_display_name,
    resolve_graph,
)

_MAX_CHANGED_FRACTION = 0.25  # of the nodes, above which retraining is recommended

type ChangeCounts = dict[str, dict[str, int]]


@dataclass(frozen=True)
class UpdateResult:
    """The new table, and the counts of kept, new, edited and removed nodes by node type."""

    table: EmbeddingTable
    changes: ChangeCounts


def update(
    graph: GraphLike,
    table: TableLike,
    output: PathLike | None = None,
    *,
    encoder: str | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> UpdateResult:
    """Embed the graph's new and edited nodes. Every other row of `table` stays bit for bit.

    A node is edited if its name, its text, or its triples or given tags with old nodes changed.
    `encoder` is the location of the table's text model, if it has moved. `force` replaces an
    `output` that was edited or is not a table.
    """
    if output is not None:
        OutputGuard("table", force).check_file(output, collect_input_paths(graph, table, encoder))
    graph_name, graph = get_display_name(graph), resolve_graph(graph)
    old_table = table if isinstance(table, EmbeddingTable) else load_table(table)
    table_name = "The table" if isinstance(table, EmbeddingTable) else str(table)
    old_rows, digests = find_old_rows(graph, old_table), graph.compute_node_digests()
    has_new_text = _find_new_texts(graph, old_table, old_rows, digests, table_name)
    if _mark_courses(graph, has_new_text).all():
        raise InputError(f"{graph_name}: shares no unchanged node with the table. Run kg pretrain.")
    relation_vectors = _reorder_relation_vectors(graph, old_table, graph_name)
    diff, source_edges = _compare_edges(graph, old_table, old_rows, table_name)
    has_new_edges = np.isin(np.arange(len(old_rows)), diff.changed_nodes)
    is_stale = _mark_courses(graph, has_new_text | has_new_edges)

    anchor_nodes, stale_nodes = np.flatnonzero(~has_new_text), np.flatnonzero(is_stale)
    anchor_rows = old_rows[anchor_nodes]
    vectors = np.zeros((len(old_rows), old_table.vectors.shape[1]), np.float32)
    biases = np.zeros(len(old_rows), np.float32)
    vectors[anchor_nodes] = old_table.vectors[anchor_rows]
    biases[anchor_nodes] = 0 if old_table.biases is None else old_table.biases[anchor_rows]

    @cache
    def get_projection() -> TextProjection:
        return TextProjection(graph, old_table, (anchor_nodes, anchor_rows), encoder, progress)

    if len(stale_nodes):
        context = FoldInContext(
            graph,
            old_table,
            vectors,
            biases,
            relation_vectors,
            has_new_text,
            stale_nodes,
            diff.added_edges,
            seed,
            lambda nodes: get_projection().project_nodes(nodes),
        )
        vectors[stale_nodes], new_biases = load_table_method(old_table).fold_in(context)
        if new_biases is not None:
            biases[stale_nodes] = new_biases

    matches, concepts = old_table.ontology_matches, graph.get_node_slice(CONCEPT)
    if matches and has_new_text[concepts].any():
        from encoders.ontology.matching import match_by_meaning

        matches = match_by_meaning(require_course_graph(graph), get_projection().encoder, progress)
    elif matches:
        matches = matches.select_rows(old_rows[concepts]) if graph.count_nodes(CONCEPT) else None

    changes = _count_changes(graph, old_table, old_rows, is_stale)
    is_unchanged = old_table.graph_fingerprint == graph.fingerprint and not len(stale_nodes)
    new_table = replace(
        old_table,
        types=graph.types,
        ids=graph.ids,
        vectors=vectors,
        settings=old_table.settings
        if is_unchanged
        else _update_settings(graph, old_table, changes, table_name),
        graph_fingerprint=graph.fingerprint,
        relations=[] if relation_vectors is None else graph.relations,
        relation_vectors=relation_vectors,
        biases=None if old_table.biases is None else biases,
        versions=get_library_versions(),
        digests=digests,
        source_edges=source_edges,
        recorded_ranks=old_table.recorded_ranks if is_unchanged else None,
        ontology_matches=matches,
    )
    if output is not None:
        save_table(new_table, output)
    return UpdateResult(new_table, changes)


def find_old_rows(graph: Graph, table: EmbeddingTable) -> Ints:
    """Return each node's row in `table`, or -1."""
    row_by_key = {(name, table.ids[row]): row for name, rows in table.types.items() for row in rows}
    keys = ((name, graph.ids[node]) for name, nodes in graph.types.items() for node in nodes)
    return np.array([row_by_key.get(key, -1) for key in keys], np.int64)


def _find_new_texts(
    graph: Graph, table: EmbeddingTable, old_rows: Ints, digests: Ints, table_name: str
) -> Bools:
    """Mark the nodes that are new, or whose name or text changed."""
    if table.digests is not None:
        return (old_rows < 0) | (table.digests[old_rows] != digests)
    if table.graph_fingerprint != graph.fingerprint:
        warnings.warn(
            f"{table_name}: does not record its texts, so edited nodes keep their rows. To record "
            "them, first run kg update with the graph that it was trained on",
            stacklevel=3,
        )
    return old_rows < 0


def _compare_edges(
    graph: Graph, table: EmbeddingTable, old_rows: Ints, table_name: str
) -> tuple[EdgeDiff, SourceEdges | None]:
    """Return the changes to the triples or given tags, and the edges for the new table."""
    if not table.settings.get("edges"):  # the method reads no edges
        return EdgeDiff(), None
    if table.source_edges:
        new_edges = collect_source_edges(graph, table.is_trained_on_given_splits)
        return diff_source_edges(table.source_edges, new_edges, old_rows, len(table.ids)), new_edges
    if table.graph_fingerprint == graph.fingerprint:
        # Every split is recorded, as a graph file without drawn_splits reads as all given.
        return EdgeDiff(), collect_source_edges(graph, with_given_splits=True)
    warnings.warn(
        f"{table_name}: does not record its edges, so nodes whose triples or tags changed keep "
        "their rows. To record them, first run kg update with the graph that it was trained on, "
        "or run kg pretrain",
        stacklevel=3,
    )
    return EdgeDiff(), None


def _mark_courses(graph: Graph, is_changed: Bools) -> Bools:
    """Also mark, in place, each course in which most lectures are marked; return `is_changed`."""
    if graph.curriculum:
        votes = is_changed[graph.get_node_slice(LECTURE)] - 0.5
        totals = np.bincount(graph.curriculum.lecture_course, votes, graph.count_nodes(COURSE))
        is_changed[graph.get_node_slice(COURSE)] |= totals > 0
    return is_changed


def _reorder_relation_vectors(
    graph: Graph, table: EmbeddingTable, graph_name: str
) -> Floats | None:
    """Return the table's relation vectors in the relation order of `graph`."""
    if table.relation_vectors is None:
        return None
    index_by_name = {name: index for index, name in enumerate(table.relations)}
    if unknown_names := [name for name in graph.relations if name not in index_by_name]:
        raise InputError(
            f"{graph_name}: has new relations ({format_examples(unknown_names)}). Run kg pretrain."
        )
    indices = np.array([index_by_name[name] for name in graph.relations])
    return table.relation_vectors[np.concatenate([indices, indices + len(index_by_name)])]


def _count_changes(
    graph: Graph, table: EmbeddingTable, old_rows: Ints, is_stale: Bools
) -> ChangeCounts:
    changes = {}
    for node_type in {**graph.types, **table.types}:
        nodes = graph.get_node_slice(node_type)
        is_old, is_changed = old_rows[nodes] >= 0, is_stale[nodes]
        changes[node_type] = {
            "kept": int((~is_changed).sum()),
            "new": int((~is_old).sum()),
            "edited": int((is_old & is_changed).sum()),
            "removed": len(table.types.get(node_type, ())) - int(is_old.sum()),
        }
    return changes


def _update_settings(
    graph: Graph, table: EmbeddingTable, changes: ChangeCounts, table_name: str
) -> dict[str, Any]:
    """Return the table's settings, with the count of changed nodes since training."""
    changed_count = table.settings.get("changed_nodes", 0)
    changed_count += sum(sum(counts.values()) - counts["kept"] for counts in changes.values())
    if changed_count > _MAX_CHANGED_FRACTION * len(graph.ids):
        warnings.warn(
            f"{table_name}: {changed_count:,} nodes have changed since it was trained, and it has "
            f"{len(graph.ids):,}. Training again with kg pretrain will now give better vectors",
            stacklevel=3,
        )
    # The new graph holds out other edges, which the unchanged rows may have been trained on.
    edges = table.settings["edges"] and "all"
    settings = table.settings | {"changed_nodes": changed_count, "edges": edges}
    if edges and not table.is_trained_on_given_splits:
        settings["added_splits"] = [split.name.lower() for split in graph.drawn_splits]
    return settings
