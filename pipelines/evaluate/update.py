"""``kg evaluate update``: link prediction for nodes that ``kg update`` adds to a table."""

import warnings
from dataclasses import replace
from typing import Literal

import numpy as np

from encoders.links.frequency import compute_frequency_ranks
from encoders.links.held_out import create_split_task
from encoders.metrics import compute_ranking_metrics
from encoders.registry import load_table_method
from kg.construction.edges import build_training_graph
from kg.errors import InputError
from kg.graph import Graph, Split
from kg.table import EmbeddingTable, load_table
from kg.utils.arrays import Bools, Floats, Ints
from kg.utils.progress import Progress, ignore_progress
from pipelines.evaluate.results import EvaluationResult
from pipelines.inputs import GraphLike, TableLike, get_display_name, resolve_graph
from pipelines.update import find_old_rows, update


def evaluate_update(
    graph: GraphLike,
    table: TableLike,
    *,
    split: Literal["test", "valid"] = "test",
    encoder: str | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> list[EvaluationResult]:
    """Update `table` without the held-out edges of the graph's new nodes, and rank those edges.

    `table` is the link model from before the update, so it cannot have seen an edge of a new node.
    The breakdown also ranks the unseen edges between old nodes, where new nodes are wrong answers.
    """
    graph_name, graph = get_display_name(graph), resolve_graph(graph)
    table_name = table.method if isinstance(table, EmbeddingTable) else str(table)
    table = table if isinstance(table, EmbeddingTable) else load_table(table)
    table.require_relation_vectors()
    old_rows = find_old_rows(graph, table)
    is_new = old_rows < 0
    if not is_new.any():
        raise InputError(
            f"{table_name}: has every node of the graph. Pass the table from before kg update."
        )
    edges = graph.get_split_edges(Split[split.upper()])
    edges = edges[_mark_unseen_edges(edges, graph.relations, table, old_rows)]
    is_new_target = is_new[edges[:, ::2]]
    has_new_node = is_new_target.any(axis=1)
    if not has_new_node.any():
        raise InputError(
            f"{graph_name}: none of its {is_new.sum():,} new nodes has a {split} edge. "
            f"Put some of their triples in a {split} table."
        )
    visible_graph = _hide_held_out_edges(graph, table, old_rows)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*nodes have changed since it was trained")
        updated = update(visible_graph, table, encoder=encoder, seed=seed, progress=progress).table
    task = create_split_task(graph, Split[split.upper()])
    training_edges = visible_graph.get_split_edges(Split.TRAIN)
    is_trained = np.isin(np.arange(len(is_new)), training_edges[:, ::2])
    protocol = {
        "task": "links",
        "split": split,
        "new_nodes": int(is_new.sum()),
        "edges": int(has_new_node.sum()),
        "with_unseen_nodes": int((~is_trained[edges[has_new_node, ::2]]).any(axis=1).sum()),
        "filter": "train, valid and test" if split == "test" else "train and valid",
        "ties": "mean rank",
    }
    masks = {
        "old answer": ~is_new_target & has_new_node[:, None],
        "new answer": is_new_target,
        "between old nodes": ~is_new_target & ~has_new_node[:, None],
    }

    def create_result(name: str, is_baseline: bool, ranks: Floats) -> EvaluationResult:
        breakdown = {
            subset: {"edges": int(mask.any(axis=1).sum())} | compute_ranking_metrics(ranks[mask])
            for subset, mask in masks.items()
            if mask.any()
        }
        metrics = compute_ranking_metrics(ranks[has_new_node])
        return EvaluationResult(name, is_baseline, metrics, protocol, breakdown=breakdown)

    ranks = load_table_method(table).compute_ranks(updated, task, edges, "cpu")
    return [
        create_result(f"{table_name}, updated", False, ranks),
        create_result(
            "relation frequency", True, compute_frequency_ranks(training_edges, task, edges)
        ),
    ]


def _mark_unseen_edges(
    edges: Ints, relations: list[str], table: EmbeddingTable, old_rows: Ints
) -> Bools:
    """Mark the edges that `table` is known not to have been trained on."""
    heads, tails = old_rows[edges[:, ::2]].T
    has_new_node, source = (heads < 0) | (tails < 0), table.source_edges
    # After an update or a change in torch, `source` may omit edges that the rows have learnt.
    if not source or table.settings.keys() & {"changed_nodes", "modified_in_torch"}:
        return has_new_node
    index_by_name = {name: index for index, name in enumerate(source.relations)}
    old_relations = np.array([index_by_name.get(name, 0) for name in relations])[edges[:, 1]]
    shape = len(table.ids), len(source.relations), len(table.ids)
    keys = np.ravel_multi_index((heads, old_relations, tails), shape, mode="clip")
    return has_new_node | ~np.isin(keys, np.ravel_multi_index(tuple(source.edges.T), shape))


def _hide_held_out_edges(graph: Graph, table: EmbeddingTable, old_rows: Ints) -> Graph:
    """Remove the held-out edges that `table` has not seen, and all edges derived from them."""
    graph = build_training_graph(graph)
    is_unseen = _mark_unseen_edges(graph.edges, graph.relations, table, old_rows)
    is_kept = (graph.splits == Split.TRAIN) | ~is_unseen
    return replace(
        graph,
        edges=graph.edges[is_kept],
        splits=graph.splits[is_kept],
        weights=graph.weights[is_kept] if len(graph.weights) else graph.weights,
    )
