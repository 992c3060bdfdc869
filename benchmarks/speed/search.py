"""The time of ``kg search``: its first and later processes, and queries within one process."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    KG,
    format_markdown_table,
    format_median_range,
    run_process,
    write_report,
)
from pipelines.context import QueryContext
from pipelines.search import search_passages

_PROCESS_COUNT, _WORD_COUNT = 5, 8


def sample_queries(context: QueryContext, count: int) -> list[str]:
    """Return `count` runs of consecutive words from random lectures."""
    graph, rng, queries = context.course_graph, np.random.default_rng(0), []
    for node in rng.choice(graph.lecture_nodes, count):
        words = graph.get_document(node).split()
        start = rng.integers(max(1, len(words) - _WORD_COUNT))
        queries.append(" ".join(words[start : start + _WORD_COUNT]))
    return queries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs=2, metavar="FILE", help="a graph and its table")
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("-o", "--output", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    context = QueryContext(*arguments.files)
    queries = sample_queries(context, arguments.queries)
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [*KG, "search", *arguments.files, "--"], {"KG_CACHE_DIR": cache}
        first, *later = (
            run_process(*command, query, environment=environment).seconds
            for query in queries[: _PROCESS_COUNT + 1]
        )
    context.passage_search.warm_up()
    latencies = []
    for query in queries:
        started = time.perf_counter()
        search_passages(context, query)
        latencies.append(1000 * (time.perf_counter() - started))
    rows = [
        ["first process, with an empty cache (s)", f"{first:.1f}"],
        ["later processes (s)", format_median_range(later, ".2f")],
        *([f"one query, p{q} (ms)", f"{np.percentile(latencies, q):.0f}"] for q in (50, 99)),
    ]
    records = {"first": first, "later": later, "latencies": latencies}
    text = format_markdown_table(["kg search", "time"], rows)
    write_report(arguments.output / "search-speed", text, records)


if __name__ == "__main__":
    main()
