"""The MRR of the default link model, alone and reranked, and the error of its probabilities."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from encoders.links.reranking.adjacency import TripleSet, orient_edges
from encoders.links.reranking.config import RerankerConfig
from encoders.links.reranking.records import RerankerPlan
from encoders.links.reranking.scoring import find_distinct_queries
from encoders.registry import load_table_method
from kg.graph import Graph, Split
from kg.table import EmbeddingTable, load_table
from kg.utils.progress import ignore_progress
from pipelines.build import build
from pipelines.context import QueryContext
from pipelines.evaluate.links import evaluate_links
from pipelines.pretrain import pretrain

GRAPHS = "codex-s", "wn18rr", "fb15k-237", "yago3-10"
HEADER = ["graph", "baseline", "table", "reranked", "without direct edges", "ECE", "seconds"]


def refit_reranker(graph: Graph, table: EmbeddingTable, direct_edges: bool) -> EmbeddingTable:
    """Return `table`, which has not seen the validation edges, with a newly fitted reranker."""
    config, scorer = RerankerConfig(True, direct_edges), load_table_method(table).get_scorer()
    plan = RerankerPlan(graph, scorer, config, 0, ignore_progress)
    assert table.relation_vectors is not None
    arrays = plan.fit_arrays(table.vectors, table.relation_vectors, table.biases)
    _, reranker, settings = plan.split_arrays(arrays)
    return replace(table, reranker=reranker, settings=table.settings | settings)


def compute_calibration_error(graph: Graph, table: EmbeddingTable) -> float:
    """Return the expected calibration error, in 10 bins, of each test query's first answer.

    Validation answers are skipped, as the calibration counts one held-out split as missing.
    """
    counts = len(graph.ids), len(graph.relations)
    test_edges = graph.get_split_edges(Split.TEST)
    queries = find_distinct_queries(orient_edges(test_edges, counts[1]))[0]
    predictor = QueryContext(graph, table).links.predictor
    targets, scores = predictor.predict_targets(queries, 10, keeps_held_out=True)
    is_valid = TripleSet(graph.get_split_edges(Split.VALID), *counts).contains(queries, targets)
    first = np.arange(len(queries)), is_valid.argmin(axis=1)
    labels, scores = TripleSet(test_edges, *counts).contains(queries, targets)[first], scores[first]
    errors = np.bincount(np.minimum(scores * 10, 9).astype(int), scores - labels)
    return float(np.abs(errors).sum() / len(scores))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS[:3])
    parser.add_argument("--text", action="store_true", help="initialize from the nodes' text")
    parser.add_argument("--table", type=Path, help="refit the reranker of one graph's table")
    arguments = parser.parse_args()
    rows, records = [], []
    for name in arguments.graphs:
        with tempfile.TemporaryDirectory() as directory:
            start_time = time.perf_counter()
            graph = build(arguments.data / "triples" / name, Path(directory) / "graph.h5")
            if arguments.table:
                table = refit_reranker(graph, load_table(arguments.table, graph), True)
            else:
                table = pretrain(graph, Path(directory) / "table.h5", text=arguments.text)
            results = evaluate_links(graph, table)
            seconds = time.perf_counter() - start_time  # from the files to the figures
        ablated = results
        if table.settings["reranker"]["selected"] == "with_direct_edges":
            ablated = evaluate_links(graph, refit_reranker(graph, table, False))
        # The row before the baseline is the table's own if validation disabled the reranker.
        reported = [results[-1], results[0], results[-2], ablated[-2]]
        values = [result.metrics["mrr"] for result in reported]
        values.append(compute_calibration_error(graph, table))
        rows.append([name, *(f"{value:.3f}" for value in values), f"{seconds:.0f}"])
        metrics = dict(zip(HEADER[1:], (result.metrics for result in reported), strict=False))
        records.append({"graph": name, "settings": table.settings, "metrics": metrics})
        print(rows[-1], table.settings, flush=True)
    write_report(arguments.output / "reranking", format_markdown_table(HEADER, rows), records)


if __name__ == "__main__":
    main()
