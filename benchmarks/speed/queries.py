"""``kg similar``, neighbours beside faiss, and ``kg update`` beside training again, on OpenStax."""

import statistics
import tempfile
import time
from pathlib import Path

import faiss
import numpy as np
import polars as pl

from benchmarks.harness import (
    KG,
    create_argument_parser,
    format_markdown_table,
    run_process,
    write_report,
)
from kg.construction.edges import build_tag_matrix
from kg.graph_file import load_graph
from kg.table import load_table
from kg.utils.arrays import normalize_rows
from kg.utils.knn import find_nearest_neighbors
from pipelines.build import build
from pipelines.similar import SimilarityIndex

BOOK = "university-physics-volume-2"


def remove_book(source: Path, directory: Path, book: str) -> Path:
    """Return the catalogue without one book and the concepts that only it names."""
    graph = build(source)
    selected = graph.curriculum.lecture_course == graph.ids[graph.get_node_slice("course")].index(
        book
    )
    tags = build_tag_matrix(graph)
    exclusive = np.flatnonzero(
        (tags[selected].sum(axis=0) > 0) & (tags[~selected].sum(axis=0) == 0)
    )
    removed = {
        "concepts": ("id", [graph.ids[i] for i in exclusive]),
        "lectures": ("course", [book]),
    }
    directory.mkdir()
    for name, (column, values) in removed.items():
        rows = pl.read_ndjson(source / f"{name}.jsonl.gz", infer_schema_length=None)
        rows.filter(~pl.col(column).is_in(values)).write_parquet(directory / f"{name}.parquet")
    courses = pl.read_csv(source / "courses.csv")
    courses.filter(pl.col("id") != book).write_csv(directory / "courses.csv")
    return directory


def compute_tag_recall(graph, table, book: str) -> float:
    """Return the fraction of the book's tags among each lecture's ten nearest concepts."""
    selected = graph.curriculum.lecture_course == graph.ids[graph.get_node_slice("course")].index(
        book
    )
    lectures, concepts = (
        normalize_rows(table.get_type_vectors(name)) for name in ("lecture", "concept")
    )
    tagged = build_tag_matrix(graph)[selected].toarray() > 0
    results = np.take_along_axis(
        tagged, find_nearest_neighbors(lectures[selected], concepts, 10)[0], axis=1
    )
    return results.sum() / tagged.sum()


def measure_median_seconds(job, runs: int = 7) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def compare_neighbor_search(graph, table) -> list[list[str]]:
    nodes = np.arange(len(graph.ids))

    def kg_values():
        return SimilarityIndex(graph, table).query_nodes(nodes, 10).scores.reshape(-1, 10)

    def flat_index():
        vectors = table.vectors.copy()
        faiss.normalize_L2(vectors)
        index = faiss.IndexFlatIP(vectors.shape[1])
        index.add(vectors)
        return index.search(vectors, 11)[0][:, 1:]

    return [
        ["10 neighbours of every node", f"{measure_median_seconds(kg_values):.3f} s"],
        ["the same with a faiss flat index", f"{measure_median_seconds(flat_index):.3f} s"],
        ["largest difference in their cosines", f"{np.abs(kg_values() - flat_index()).max():.0e}"],
    ]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--book", default=BOOK)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory, source = Path(name), arguments.data / "openstax"
        graph, smaller, full, old, new = (directory / f"{i}.h5" for i in range(5))
        whole = build(source, graph)
        build(remove_book(source, directory / "smaller", arguments.book), smaller)
        first, second = ({"KG_CACHE_DIR": str(directory / cache)} for cache in "ab")
        training = run_process(*KG, "pretrain", graph, "-o", full, environment=first).seconds
        run_process(*KG, "pretrain", smaller, "-o", old, environment=first)
        updating = run_process(*KG, "update", graph, old, "-o", new, environment=second).seconds
        recalls = [
            compute_tag_recall(whole, load_table(path), arguments.book) for path in (full, new)
        ]
        query = measure_median_seconds(
            lambda: run_process(*KG, "similar", graph, full, "chain rule")
        )
        rows = [
            ["`kg similar` by name, whole process", f"{query:.2f} s"],
            *compare_neighbor_search(load_graph(graph), load_table(full)),
            ["`kg pretrain`, empty cache", f"{training:.1f} s"],
            ["`kg update` with one new book, empty cache", f"{updating:.1f} s"],
            ["recall@10 of that book's tags after `kg pretrain`", f"{recalls[0]:.3f}"],
            ["the same after `kg update`", f"{recalls[1]:.3f}"],
        ]
    write_report(arguments.output / "queries", format_markdown_table(["", "measured"], rows), rows)


if __name__ == "__main__":
    main()
