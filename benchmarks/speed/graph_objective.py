"""MOOCRep's graph objective against PyTorch-BigGraph on the OpenStax graph.

Both train the cosine with a ranking loss on every edge, with typed negatives and no operator.
Only the passes over the edges are timed; PBG's time is its own count, without its file I/O.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    create_argument_parser,
    format_markdown_table,
    format_median_range,
    write_report,
)
from encoders.distributed import get_thread_count
from encoders.engine.cpu.memory import allocate_aligned_zeros
from encoders.engine.trainer import Trainer
from encoders.moocrep.config import MoocrepConfig
from encoders.moocrep.training import build_undirected_index
from encoders.pbg import files as pbg_files
from encoders.pbg.process import run_pbg
from kg.graph import Graph, Split
from pipelines.build import build

EPOCHS = 5
PBG_BATCH_SIZES = (1000, 5000)
SETTINGS = MoocrepConfig()


def time_kg_epochs(graph: Graph, dim: int) -> list[float]:
    """Return the seconds of each epoch."""
    rng = np.random.default_rng(0)
    nodes = allocate_aligned_zeros(len(graph.ids), dim)
    nodes[:] = rng.standard_normal(nodes.shape) / dim**0.5
    relations = np.zeros((len(graph.relations), dim), np.float32)
    trainer = Trainer(
        nodes,
        relations,
        build_undirected_index(graph, graph.edges.copy()),
        SETTINGS.build_trainer_config(),
        rng,
    )
    seconds = []
    for _ in range(EPOCHS + 1):
        started = time.perf_counter()
        for chunks in trainer.plan_rounds():
            trainer.train_round(chunks)
        seconds.append(time.perf_counter() - started)
    return seconds


def time_pbg_epochs(graph: Graph, dim: int, batch_size: int) -> list[float]:
    """Return the seconds of each epoch."""
    layout, trainer_config = (
        pbg_files.PbgLayout.create_typed(graph),
        SETTINGS.build_trainer_config(),
    )
    assert layout
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        settings = {
            "dimension": dim,
            "comparator": "cos",
            "loss_fn": "ranking",
            "margin": trainer_config.margin,
            "num_batch_negs": trainer_config.in_batch,
            "num_uniform_negs": trainer_config.uniform,
            "num_epochs": EPOCHS + 1,
            "batch_size": batch_size,
            "workers": get_thread_count(),
        }
        config = layout.build_config(directory, settings)
        for relation in config["relations"]:
            relation["operator"] = "none"
        pbg_files.write_config(directory, config)
        pbg_files.write_names(directory, layout, graph.ids)
        pbg_files.write_edges(directory, layout, {Split.TRAIN: graph.edges})
        return list(run_pbg(directory))


def main() -> None:
    arguments = create_argument_parser(__doc__).parse_args()
    graph = build(arguments.data / "openstax").merge_splits()
    rows, records = [], []
    for dim in (128, 384):
        # The first epoch of each system holds its start-up, and is left out.
        kg_values = time_kg_epochs(graph, dim)[1:]
        by_batch_size = {size: time_pbg_epochs(graph, dim, size)[1:] for size in PBG_BATCH_SIZES}
        peer_seconds = min(by_batch_size.values(), key=statistics.median)
        rates = [
            format_median_range((len(graph.edges) / s for s in times), ",.0f")
            for times in (kg_values, peer_seconds)
        ]
        rows.append(
            [dim, *rates, f"{statistics.median(peer_seconds) / statistics.median(kg_values):.1f}x"]
        )
        records.append({"dimension": dim, "kg": kg_values, "pbg by batch size": by_batch_size})
    table = format_markdown_table(["dimension", "kg, edges/s", "PBG, edges/s", "ratio"], rows)
    write_report(arguments.output / "graph-objective", table, records)


if __name__ == "__main__":
    main()
