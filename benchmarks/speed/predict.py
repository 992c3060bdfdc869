"""``kg predict`` for every test query, against PyKEEN's prediction at the same dimension.

Our time is the whole command: start-up, files, reranking and the CSV. PyKEEN's is only its batched
prediction, the filter and the top k, in a warm process with an untrained model of the same kind.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import (
    KG,
    create_argument_parser,
    format_markdown_table,
    run_process,
    write_report,
)
from kg.graph import Graph, Split
from kg.table import EmbeddingTable, load_table
from kg.utils.arrays import Ints
from pipelines.build import build
from pipelines.pretrain import pretrain

K = 10
PYKEEN_BATCH_SIZES = 4, 16, 64, 256  # the fastest on a trial is used
_MAX_BROADCAST_VALUES = 2**28


def write_queries(graph: Graph, edges: Ints, path: Path) -> None:
    """Write the tail query and the head query of each edge."""
    ids, relations = pl.Series(graph.ids), pl.Series(graph.relations)
    heads = pl.DataFrame({"head": ids[edges[:, 0]], "relation": relations[edges[:, 1]]})
    tails = pl.DataFrame({"relation": relations[edges[:, 1]], "tail": ids[edges[:, 2]]})
    pl.concat([heads, tails], how="diagonal").write_csv(path)


def time_pykeen(graph: Graph, table: EmbeddingTable, edges: Ints) -> float:
    """Return the seconds for the filtered top k of the distinct queries of `edges`."""
    import torch
    from pykeen.models import ComplEx, RotatE
    from pykeen.triples import CoreTriplesFactory

    from encoders.links.reranking.adjacency import build_adjacency
    from encoders.links.reranking.candidates import find_known_ranges

    triples = torch.from_numpy(graph.edges.astype(np.int64))
    factory = CoreTriplesFactory(triples, len(graph.ids), len(graph.relations))
    model_class = ComplEx if table.method == "complex" else RotatE
    # PyKEEN counts complex entries, each of which is two of our columns.
    model = model_class(
        triples_factory=factory, embedding_dim=table.vectors.shape[1] // 2, random_seed=0
    )
    adjacency = build_adjacency(graph.edges, len(graph.ids), graph.relations)

    @torch.inference_mode()
    def predict_edges(rows: Ints, batch_size: int) -> float:
        start_time = time.perf_counter()
        for is_head, predict in enumerate((model.predict_t, model.predict_h)):
            pairs = np.unique(rows[:, 1:] if is_head else rows[:, :2], axis=0).astype(np.int64)
            queries = pairs[:, ::-1] + np.array([0, len(graph.relations)]) if is_head else pairs
            ranges = find_known_ranges(adjacency, np.ascontiguousarray(queries))
            for start in range(0, len(pairs), batch_size):
                scores = predict(torch.from_numpy(pairs[start : start + batch_size]))
                for row, known in zip(scores.numpy(), ranges[start:], strict=False):
                    row[adjacency.neighbors[known[0] : known[1]]] = -np.inf
                scores.topk(K)
        return time.perf_counter() - start_time

    # RotatE materializes a value for each query, node and column.
    max_size = _MAX_BROADCAST_VALUES // table.vectors.size if model_class is RotatE else np.inf
    sizes = [size for size in PYKEEN_BATCH_SIZES if size <= max_size] or [1]
    predict_edges(edges[:4], sizes[0])
    return predict_edges(edges, min(sizes, key=lambda size: predict_edges(edges[:256], size)))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--graph", default="fb15k-237")
    parser.add_argument("--table", type=Path, help="a table of that graph; default: train one")
    parser.add_argument("--edges", type=int, help="use only this many test edges")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        graph = build(arguments.data / "triples" / arguments.graph, directory / "graph.h5")
        if not (table_path := arguments.table):
            pretrain(graph, table_path := directory / "table.h5", text=False)
        table, edges = load_table(table_path, graph), graph.get_split_edges(Split.TEST)
        edges = edges[: arguments.edges]
        command = [*KG, "predict", directory / "graph.h5", table_path, "-k", K, "--queries"]
        for file_name, rows in (("warm-up", edges[:1]), ("all", edges)):
            write_queries(graph, rows, path := directory / f"{file_name}.csv")
            seconds = run_process(*command, path, "-o", directory / "answers.csv").seconds
    peer_seconds = time_pykeen(graph, table, edges)
    record = {
        "graph": arguments.graph,
        "model": f"{table.method}, {table.vectors.shape[1]}",
        "reranker": table.settings.get("reranker", {}).get("selected"),
        "queries": 2 * len(edges),
        "kg predict, s": round(seconds, 1),
        "PyKEEN, s": round(peer_seconds, 1),
        "ratio": round(peer_seconds / seconds, 1),
    }
    text = format_markdown_table(list(record), [list(record.values())])
    write_report(arguments.output / "predict-speed", text, record)


if __name__ == "__main__":
    main()
