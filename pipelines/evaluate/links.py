"""``kg evaluate links``."""

from typing import Any, Literal

import numpy as np

from encoders.hardware import select_engine_device, translate_gpu_memory_errors
from encoders.links.frequency import compute_frequency_ranks
from encoders.links.held_out import create_split_task
from encoders.links.reranking.config import RERANKED_SUFFIX
from encoders.metrics import compute_ranking_metrics
from encoders.registry import load_table_method
from kg.errors import InputError
from kg.graph import Graph, Split
from kg.table import EmbeddingTable
from kg.utils.arrays import Floats
from pipelines.evaluate.results import EvaluationResult
from pipelines.inputs import (
    GraphLike,
    TablesLike,
    get_display_name,
    resolve_graph,
    resolve_named_tables,
)


def evaluate_links(
    graph: GraphLike,
    tables: TablesLike,
    *,
    split: Literal["test", "valid"] = "test",
    device: str = "auto",
) -> list[EvaluationResult]:
    """Rank the head and the tail of each held-out edge among all nodes of the matching types.

    A table that was fine-tuned on those edges is scored by the ranks that it recorded before.
    The result of a table is followed by that of its reranker, if it uses one.
    """
    graph_name, graph = get_display_name(graph), resolve_graph(graph)
    named_tables = resolve_named_tables(tables, graph)
    edges = graph.get_split_edges(Split[split.upper()])
    training_edges = graph.get_split_edges(Split.TRAIN)
    if not len(edges):
        raise InputError(
            f"{graph_name}: has no {split} edges, as it is too small to hold any out. "
            f"Add a {split} table, or build a larger graph."
        )
    recorded_ranks = [_load_recorded_ranks(name, table, split) for name, table in named_tables]
    task = create_split_task(graph, Split[split.upper()])
    is_seen = np.zeros(len(graph.ids), bool)
    is_seen[training_edges[:, ::2]] = True
    protocol: dict[str, Any] = {
        "task": "links",
        "split": split,
        "edges": len(edges),
        "with_unseen_nodes": int((~is_seen[edges[:, ::2]]).any(axis=1).sum()),
        "filter": "train, valid and test" if split == "test" else "train and valid",
        "ties": "mean rank",
    }
    device, rankings, recorded_names = select_engine_device(device), [], []
    for (name, table), ranks in zip(named_tables, recorded_ranks, strict=True):
        is_recorded = ranks is not None
        if ranks is None:
            with translate_gpu_memory_errors():
                ranks = load_table_method(table).compute_ranks(table, task, edges, device)
        else:
            recorded_names.append(name)
        rankings.append((name, False, ranks))
        if table.reranker and len(table.reranker["networks"]):
            reranked = _compute_reranked_ranks(graph, table, split, ranks, is_recorded)
            if reranked is not None:
                rankings.append((f"{name}, reranked", False, reranked))
            else:
                protocol.setdefault("notes", []).append(
                    f"{name}: its reranker has no out-of-fold ranks for every {split} edge. "
                    "kg info shows its MRR on a sample of the validation edges"
                )
    if recorded_names:
        protocol["ranks_recorded_before_training_on_held_out_edges"] = ", ".join(recorded_names)
    baseline_ranks = compute_frequency_ranks(training_edges, task, edges)

    def create_result(name: str, is_baseline: bool, ranks: Floats) -> EvaluationResult:
        breakdown = {
            graph.relations[relation]: {"edges": int(count)}
            | compute_ranking_metrics(ranks[edges[:, 1] == relation])
            for relation, count in zip(*np.unique(edges[:, 1], return_counts=True), strict=True)
        }
        metrics = compute_ranking_metrics(ranks)
        return EvaluationResult(name, is_baseline, metrics, protocol, breakdown=breakdown)

    rankings.append(("relation frequency", True, baseline_ranks))
    return [create_result(*ranking) for ranking in rankings]


def _compute_reranked_ranks(
    graph: Graph, table: EmbeddingTable, split: str, table_ranks: Floats, is_recorded: bool
) -> Floats | None:
    """Return None if the table or the reranker has seen `split`, and no ranks were recorded."""
    from encoders.links.reranking.predictor import LinkPredictor
    from encoders.links.reranking.scoring import decode_ranks

    if is_recorded or split == "valid":
        encoded_ranks = table.get_recorded_ranks(split + RERANKED_SUFFIX)
    else:
        predictor = LinkPredictor(graph, table, load_table_method(table).get_scorer())
        encoded_ranks = predictor.compute_encoded_ranks(
            graph.get_split_edges(Split.TEST), graph.edges
        )
    return None if encoded_ranks is None else decode_ranks(encoded_ranks, table_ranks)


def _load_recorded_ranks(name: str, table: EmbeddingTable, split: str) -> Floats | None:
    """Return None if the split can be ranked with the table's vectors; raise if it leaked."""
    ranks, settings = table.get_recorded_ranks(split), table.settings
    is_trained_on = settings.get("edges") == "all" or split in settings.get("added_splits", ())
    if ranks is None and is_trained_on:
        raise InputError(
            f"{name}: was trained on the held-out edges too, and has no recorded ranks for these "
            'vectors and this graph. Run kg pretrain with edges set to "train". '
            "For the new nodes of kg update, run kg evaluate update."
        )
    return ranks
