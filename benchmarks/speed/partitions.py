"""What PBG's partitions cost in quality, and save in memory.

python -m benchmarks.speed.partitions DATA
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import (
    KG,
    create_argument_parser,
    format_markdown_table,
    format_median_range,
    run_process,
    write_report,
)
from kg.io.scratch import create_scratch_directory
from pipelines.build import build


def measure_quality(
    source: Path, partitions: list[int], runs: int, directory: Path
) -> list[dict[str, Any]]:
    """Return the filtered test MRR of each run. PBG takes no seed."""
    graph, table, records = directory / "real.h5", directory / "table.h5", []
    build(source, graph)
    for count in partitions * runs:
        trained = run_process(
            *KG, "pretrain", graph, "-o", table, "--method", "pbg", "--partitions", count
        )
        kg_values, baseline = json.loads(
            run_process(*KG, "evaluate", "links", graph, table, "--json").stdout
        )
        scores = {"mrr": kg_values["metrics"]["mrr"], "baseline": baseline["metrics"]["mrr"]}
        records.append({"partitions": count, "seconds": trained.seconds, **scores})
    return records


def measure_memory(
    nodes: int, dim: int, partitions: list[int], directory: Path
) -> list[dict[str, Any]]:
    """Train one epoch on so few random edges that the embeddings dominate memory."""
    graph, table, records = directory / "generated.h5", directory / "table.h5", []
    heads, tails = np.random.default_rng(0).permutation(nodes // 2 * 2).reshape(2, -1)
    triples = pl.DataFrame({"head": heads, "relation": "r", "tail": tails})
    triples.write_csv(directory / "train.tsv", separator="\t", include_header=False)
    run_process(*KG, "build", directory / "train.tsv", "-o", graph)
    for count in partitions:
        options = ["--method", "pbg", "--partitions", count, "--dim", dim, "--epochs", 1]
        trained = run_process(*KG, "pretrain", graph, "-o", table, *options)
        records.append(
            {"partitions": count, "seconds": trained.seconds, "megabytes": trained.peak_megabytes}
        )
    return records


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--graph", default="codex-s")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--dim", type=int, default=400)
    arguments = parser.parse_args()
    with create_scratch_directory(arguments.output.absolute()) as directory:
        os.environ["KG_CACHE_DIR"] = str(directory / "cache")
        real = measure_quality(
            arguments.data / "triples" / arguments.graph, [1, 4], arguments.runs, directory
        )
        generated = measure_memory(arguments.nodes, arguments.dim, [1, 4, 8], directory)

    def column(count: int, key: str, style: str) -> str:
        return format_median_range(
            (record[key] for record in real if record["partitions"] == count), style
        )

    scores = [[n, column(n, "mrr", ".3f"), column(n, "seconds", ".0f")] for n in (1, 4)]
    scores.append(["relation frequency (baseline)", column(1, "baseline", ".3f"), ""])
    peaks = [[r["partitions"], f"{r['megabytes']:,.0f}", f"{r['seconds']:.0f}"] for r in generated]
    sections = [
        f"{arguments.graph}, median (range) of {arguments.runs} runs",
        format_markdown_table(["partitions", "MRR", "seconds"], scores),
        f"{arguments.nodes:,} nodes, a table of "
        f"{arguments.nodes * arguments.dim * 4 / 1e6:,.0f} MB, one epoch",
        format_markdown_table(["partitions", "peak MB, all processes", "seconds"], peaks),
    ]
    records = {"quality": real, "memory": generated}
    write_report(arguments.output / "partitions", "\n\n".join(sections), records)


if __name__ == "__main__":
    main()
